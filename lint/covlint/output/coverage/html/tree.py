"""The directory tree of the reported files, with the totals of each directory."""

from collections import defaultdict
from dataclasses import asdict

from covlint.commands.coverage_report import CoverageReport, FileReport, Metric
from covlint.coverage.totals import Totals
from covlint.output.coverage.wording import format_percent
from covlint.support.escaping import escape_unprintable


def encode_tree(report: CoverageReport) -> list[dict[str, object]]:
    """Return the top-level nodes.

    A node has `path`, `label`, the totals of each metric, and either `children` or `index`, its
    index in `report.files`. A directory whose only child is a directory shares a node with it.
    """
    return _encode_children(list(enumerate(report.files)), prefix_length=0)


def _encode_children(
    files: list[tuple[int, FileReport]], prefix_length: int
) -> list[dict[str, object]]:
    """Return the nodes of a directory whose path is the first `prefix_length` characters."""
    nodes, files_by_directory = [], defaultdict(list)
    for index, file in files:
        if separator_end := file.name.find("/", prefix_length) + 1:
            files_by_directory[file.name[:separator_end]].append((index, file))
        else:
            nodes.append(_encode_node(file.name, prefix_length, [file]) | {"index": index})
    for members in files_by_directory.values():
        member_files = [file for _, file in members]
        directory = _find_common_directory(member_files[0].name, member_files[-1].name)
        children = _encode_children(members, len(directory))
        nodes.append(_encode_node(directory, prefix_length, member_files) | {"children": children})
    return nodes


def _find_common_directory(first_name: str, last_name: str) -> str:
    """Return the longest directory, with its slash, of the sorted names between the two."""
    directory = first_name[: first_name.rfind("/") + 1]
    while not last_name.startswith(directory):
        directory = directory[: directory.rfind("/", 0, -1) + 1]
    return directory


def _encode_node(path: str, prefix_length: int, files: list[FileReport]) -> dict[str, object]:
    node: dict[str, object] = {
        "path": escape_unprintable(path),
        "label": escape_unprintable(path[prefix_length:]),
    }
    for metric in Metric:
        parts = [getattr(file.totals, metric) for file in files]
        totals = Totals(
            covered=sum(part.covered for part in parts), total=sum(part.total for part in parts)
        )
        node[metric] = asdict(totals) | {"percent": format_percent(totals)}
    return node
