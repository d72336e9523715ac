"""The log of what a repair changed, since each change can affect the totals."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from covlint.containers.base import Section
from covlint.engine.finding import Finding
from covlint.formats.sections import read_section_contents
from covlint.model import Binary, Format, SectionRole
from covlint.model.enums import Severity
from covlint.rule import Violation, predict_no_impact


class Action(StrEnum):
    RESTORED = "restored"
    DROPPED = "dropped"
    CONVERTED = "converted"
    RENAMED = "renamed"


class Change(NamedTuple):
    action: Action
    finding: Finding  # supplies the function, the location and the message


def make_change(action: Action, violation: Violation) -> Change:
    finding = Finding(action, violation, predict_no_impact(""), Severity.NOTE)
    return Change(action=action, finding=finding)


def list_unreadable_parts(binary: Binary) -> list[Change]:
    """Return a `DROPPED` change for each undecoded part of `binary` that may contain functions."""
    return [make_change(Action.DROPPED, violation) for violation in _find_unreadable_parts(binary)]


def _find_unreadable_parts(binary: Binary) -> Iterator[Violation]:
    if problem := _describe_file_problem(binary):
        yield Violation(message=f"may lose functions: {problem}", location=binary.get_location())
    if binary.tables:
        for defect in binary.tables.record_defects:
            name_hash = defect.name_hash
            function = None if name_hash is None else binary.get_function_id(name_hash)
            yield Violation(
                message=defect.detail if function else f"may lose functions: {defect.detail}",
                location=binary.get_location(defect.offset),
                function=function,
            )
    for role, section in _find_unreadable_sections(binary):
        yield Violation(
            message=f"may lose functions: a {role} section cannot be read",
            location=binary.get_location(section.offset),
        )


def _describe_file_problem(binary: Binary) -> str | None:
    """Return why the file or its unit headers cannot be read, or None if they can."""
    if binary.file.format is Format.BITCODE:
        return "it is bitcode"
    if binary.tables and not binary.tables.covmap.is_complete:
        return binary.tables.covmap.defects[-1].detail
    return binary.file.defect_message or ("it is missing" if binary.file.missing else None)


def _find_unreadable_sections(binary: Binary) -> Iterator[tuple[SectionRole, Section]]:
    """Yield the mapping sections that have no contents, or that fail to decompress."""
    for role in (SectionRole.COVMAP, SectionRole.COVFUN):
        for section in binary.file.get_sections(role):
            is_uncompressed = section.has_contents and not section.compressed
            if is_uncompressed or not section.size or binary.container is None:
                continue
            if not read_section_contents(binary.file.extent.open_view(), binary.container, section):
                yield role, section
