"""Find the programs that were built from an earlier version of the sources."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from covlint.model.inputs.binary import Binary
from covlint.model.sources import Sources
from covlint.support.arrays import sort_unique
from covlint.toolchain.cargo import DOCTEST_CRATE, get_target_name


class Superseded(NamedTuple):
    by: Binary
    file: int  # a source that it no longer matches
    is_proved: bool  # false if the only evidence is that `file` does not exist


def _get_start_files(binary: Binary) -> set[int]:
    return set(
        sort_unique(binary.contents.record_table.start_file[binary.contents.selected_rows]).tolist()
    )


def _find_changed_files(binary: Binary, sources: Sources) -> set[int]:
    """Return the files that `binary` no longer matches. A doctest's regions never match."""
    record_table, rows = binary.contents.record_table, binary.contents.selected_rows
    rows = rows[sources.has_position_mismatch[rows]]

    def is_doctest(row: int) -> bool:
        name = binary.get_function_id(int(record_table.name_hash[row])).name
        return bool(DOCTEST_CRATE.search(name or b""))

    return {
        file
        for file in sort_unique(record_table.start_file[rows]).tolist()
        if not record_table.is_rust[file]
        or not all(map(is_doctest, rows[record_table.start_file[rows] == file].tolist()))
    }


def find_superseded(
    programs: list[Binary], sources: Sources, modification_times: Mapping[str, float]
) -> dict[Binary, Superseded]:
    """Return the older builds among `programs`, each with the build that supersedes it.

    A program is superseded if it no longer matches a source that another program matches, and
    either
    both have the same target name or one of its sources was deleted. A name and a modification time
    alone prove nothing: two current builds may differ only in a feature.
    """
    missing = [file for file, source in sources.files.items() if not source.resolved_path]
    deleted = set() if sources.are_all_missing else set(missing)
    if not (deleted or sources.has_position_mismatch.any()):
        return {}
    get_files = cache(_get_start_files)
    changed = {binary: _find_changed_files(binary, sources) for binary in programs}
    names = {binary: get_target_name(binary.path) for binary in programs}
    candidates = sorted(
        programs, key=lambda program: (len(changed[program]), -modification_times[program.path])
    )

    def compare_programs(old: Binary, new: Binary) -> Superseded | None:
        has_same_name = names[old] == names[new]
        is_older = modification_times[old.path] < modification_times[new.path]
        if changed[new] - changed[old] or not (has_same_name or (is_older and changed[old])):
            return None
        deleted_files = (get_files(old) & deleted) - get_files(new)
        matching_files = (get_files(new) & sources.files.keys()) - changed[new] - deleted
        if (files := changed[old] & matching_files) and (has_same_name or deleted_files):
            return Superseded(by=new, file=min(files), is_proved=True)
        # Programs of one name in two directories may have nothing else in common.
        if has_same_name and is_older and deleted_files and get_files(old) & matching_files:
            return Superseded(by=new, file=min(deleted_files), is_proved=False)
        return None

    superseded = {}
    for old in programs:
        if changed[old] or get_files(old) & deleted:
            comparisons = (compare_programs(old, new) for new in candidates if new is not old)
            if result := next(filter(None, comparisons), None):
                superseded[old] = result
    return superseded
