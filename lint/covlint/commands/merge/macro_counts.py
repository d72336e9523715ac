"""Preserve the counts that functions in ignored files contribute to first-party macros.

llvm-cov applies `-ignore-filename-regex` to files, not to functions. So a macro that only an
ignored test executed is reported as covered.
"""

import numpy as np

from covlint.analysis.lines import count_lines, get_key_files, get_key_lines, make_line_keys
from covlint.commands.merge.functions import MergedFunctions, get_main_file
from covlint.formats.mapping.block import RegionKind
from covlint.model.counts.actual import ActualCounts
from covlint.model.sources import Sources
from covlint.repair.bitmaps import strip_mcdc
from covlint.support.arrays import Mask, make_mask
from covlint.toolchain.releases import Release


def find_macro_users(actual_counts: ActualCounts, sources: Sources, release: Release) -> Mask:
    """Return a mask by record row of the ignored functions that a covered line depends on.

    There is one such function for each line that only ignored functions executed.
    """
    record_table = actual_counts.record_table
    is_ignored = sources.is_ignored[record_table.start_file[actual_counts.functions]]
    if not is_ignored.any():
        return np.zeros(len(record_table), bool)
    users = actual_counts.instantiations.take_rows(
        is_ignored & actual_counts.instantiations.is_executed
    )
    regions = users.evaluate_regions(sources.is_first_party)
    files = make_mask(regions.file, len(sources.is_first_party))
    # A pair of a function and a file replaces the file index, so that functions are not summed.
    pairs, pair_index = np.unique(
        make_line_keys(regions.function, regions.file), return_inverse=True
    )
    covered_keys = count_lines(regions._replace(file=pair_index), release).covered_keys
    pairs = pairs[get_key_files(covered_keys)]
    keys, first_indexes = np.unique(
        make_line_keys(get_key_lines(pairs), get_key_lines(covered_keys)), return_index=True
    )
    is_only_in_ignored = (
        actual_counts.instantiations.take_rows(~is_ignored)
        .compute_line_counts(release, files)
        .lookup_counts(keys)[1]
        == 0
    )
    return make_mask(
        users.rows[get_key_files(pairs[first_indexes[is_only_in_ignored]])], len(record_table)
    )[record_table.canonical_rows]


def strip_ignored_bodies(functions: MergedFunctions, sources: Sources) -> None:
    """Reduce each function that starts in an ignored file to its macros.

    It then adds no line to a report that is made without `-ignore-filename-regex`.
    """
    ignored = np.flatnonzero(sources.is_ignored[functions.record_table.start_file[functions.rows]])
    for index, mapping in functions.decode_mappings(ignored).items():
        if get_main_file(mapping) != 0:
            continue  # without its expansions, llvm-cov would take file 0 for the main file
        body, *other_regions = strip_mcdc(mapping).regions
        gap = body._replace(kind=RegionKind.GAP, end_line=body.line, end_column=body.column + 1)
        macros = [region for region in other_regions if region.file != 0]
        functions.edited_mappings[index] = mapping._replace(regions=[gap, *macros])
