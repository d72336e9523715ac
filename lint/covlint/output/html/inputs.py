"""The inputs of the audit, by role."""

from collections import defaultdict

from covlint.commands.report import CheckedInput, Report
from covlint.model import InputRole
from covlint.model.enums import Verdict
from covlint.output import common
from covlint.output.html.markup import Html, render_element, render_truncation_notice

MAX_LISTED, MAX_LIST_BYTES = 200, 25_000  # for each role
GCOV_AND_SCRIPTS, WITHOUT_COVERAGE = "other", "skipped"
USED_ROLES: dict[str, str] = {
    InputRole.REPORTED: "Programs, libraries and objects for llvm-cov, in this order",
    InputRole.SUPERSEDED: "Superseded builds, which llvm-cov will also load",
    InputRole.MERGED: "Profiles for llvm-profdata to merge",
    GCOV_AND_SCRIPTS: "Files that were checked individually",
}
UNUSED_ROLES: dict[str, str] = {
    InputRole.INTERMEDIATE: "Objects and archives, since the linked programs are used",
    InputRole.BUILD_TOOL: "The build system's own programs, and their profiles",
    InputRole.LEFTOVER: "Outputs of an earlier merge",
    InputRole.DUPLICATE: "Merged artifacts whose counts another artifact contains",
    InputRole.UNSELECTED: "Profiles outside the selected profile directory",
    WITHOUT_COVERAGE: "Without coverage data, or in an unsupported format",
}


def render_inputs_section(report: Report) -> Html | None:
    by_role: dict[str, dict[str, Verdict]] = defaultdict(dict)
    for checked in report.inputs:
        files = by_role[_get_role(checked)]
        if files.get(checked.path, Verdict.SOUND) is Verdict.SOUND:  # an archive is listed once
            files[checked.path] = checked.verdict
    parts = [
        render_element("div", render_element("h3", title), lists)
        for title, roles in (("Used", USED_ROLES), ("Not used", UNUSED_ROLES))
        if (
            lists := [
                _render_list(text, by_role[role]) for role, text in roles.items() if by_role[role]
            ]
        )
    ]
    skipped_text = f"Skipped files of other types: {report.other_files:,}."
    note = render_element("p.quiet", skipped_text) if report.other_files else None
    return (
        render_element("section", render_element("h2", "Inputs"), parts, note, id="inputs")
        if parts
        else None
    )


def _get_role(checked: CheckedInput) -> str:
    return checked.role or (
        WITHOUT_COVERAGE if checked.verdict is Verdict.SKIPPED else GCOV_AND_SCRIPTS
    )


def _render_list(title: str, files: dict[str, Verdict]) -> Html:
    def render_item(path: str) -> Html:
        stops_tool = files[path] in (Verdict.REJECTED, Verdict.CRASHES)
        return render_element(
            "li",
            render_element("code", path),
            render_element("span.badge.error", files[path]) if stops_tool else None,
        )

    items = common.take_within_budget(MAX_LIST_BYTES, map(render_item, list(files)[:MAX_LISTED]))
    return render_element(
        "details",
        render_element("summary", title, ": ", render_element("b", f"{len(files):,}")),
        render_element("ul.paths", items),
        render_truncation_notice(len(files) - len(items), "file"),
    )
