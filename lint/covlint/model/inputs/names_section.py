"""Which names section llvm-cov uses, when there is not exactly one."""

from typing import NamedTuple

from covlint.containers.base import Format, Section, SectionRole
from covlint.containers.objects import ObjectFile
from covlint.toolchain import releases
from covlint.toolchain.releases import Release

# The two zero bytes that the Windows runtime puts around the names.
BARE_COFF_NAMES_SIZE = 2


class NamesSelection(NamedTuple):
    role: SectionRole
    candidates: list[Section]
    duplicate_count: int  # the number of names sections if there are several, else 0

    @property
    def selected_section(self) -> Section | None:
        return self.candidates[0] if len(self.candidates) == 1 else None


def select_names_section(file: ObjectFile, release: Release) -> NamesSelection:
    """Return the sections of `file` from which the llvm-cov of `release` may read names."""
    sections = file.get_sections(SectionRole.NAMES)
    if len(sections.sizes) == 1 and sections.total_size > BARE_COFF_NAMES_SIZE:
        return NamesSelection(role=SectionRole.NAMES, candidates=list(sections), duplicate_count=0)
    ignored_sizes = [0] if release.has_behaviour(releases.IGNORES_EMPTY_NAMES_SECTION) else []
    is_coff = file.format in (Format.COFF, Format.PE)
    if is_coff and release.has_behaviour(releases.IGNORES_BARE_COFF_NAMES_SECTION):
        ignored_sizes.append(BARE_COFF_NAMES_SIZE)
    candidates = [section for section in sections if section.size not in ignored_sizes]
    if release.has_behaviour(releases.TAKES_FIRST_SECTION):
        candidates = candidates[:1]
    duplicate_count = len(candidates) if len(candidates) > 1 else 0
    falls_back = not candidates or (
        duplicate_count and release.has_behaviour(releases.FALLS_BACK_ON_REPEATED_NAMES)
    )
    if not (falls_back and release.has_behaviour(releases.READS_CORRELATED_NAMES)):
        return NamesSelection(
            role=SectionRole.NAMES, candidates=candidates, duplicate_count=duplicate_count
        )
    correlated = list(file.get_sections(SectionRole.COVNAMES))
    return NamesSelection(
        role=SectionRole.COVNAMES,
        candidates=correlated,
        duplicate_count=len(correlated) if len(correlated) > 1 else duplicate_count,
    )
