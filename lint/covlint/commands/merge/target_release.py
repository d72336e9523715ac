"""Select the llvm-cov release to write for, and remove the regions that it cannot read."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from covlint.analysis.mcdc import group_conditions_by_range
from covlint.commands.merge.functions import MergedFunctions
from covlint.formats.mapping.block import RegionKind
from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.formats.mapping.regions import DecodedMapping
from covlint.formats.mapping.units import FIRST_WITH_COVFUN
from covlint.repair import bitmaps
from covlint.support.arrays import Mask
from covlint.support.errors import CovlintError
from covlint.toolchain import releases
from covlint.toolchain.releases import Release

OLDEST_TARGET = releases.find_mapping_readers(FIRST_WITH_COVFUN)[0]
FIRST_WITH_BRANCHES = releases.READS_BRANCHES.start
FIRST_WITH_OLD_MCDC, FIRST_WITH_NEW_MCDC = (
    releases.READS_MCDC.start,
    releases.INDEXES_MCDC_BY_PATH.start,
)


@dataclass(frozen=True, kw_only=True)
class TargetRelease:
    oldest: Release  # that reads the merged artifact; every later release does too
    without_branches: int = 0  # the number of functions whose branches were removed
    without_mcdc: int = 0  # the number of functions whose MC/DC decisions were removed

    @property
    def profile_version(self) -> int:
        """The indexed profile version to write. Later versions add nothing that llvm-cov uses."""
        return releases.FORMATS[min(self.oldest.number, FIRST_WITH_NEW_MCDC)].indexed


def select_reader_release(llvm: int | None) -> Release:
    """Return the release that `--llvm` names, or the newest if `llvm` is None."""
    if llvm is not None and llvm < OLDEST_TARGET:
        raise CovlintError(f"merge writes for llvm-cov {OLDEST_TARGET} and later, not for {llvm}")
    return Release(llvm or releases.NEWEST)


def _strip_branches(mapping: DecodedMapping) -> DecodedMapping:
    return mapping._replace(
        regions=[region for region in mapping.regions if region.kind < RegionKind.BRANCH]
    )


def _edit_mappings(
    functions: MergedFunctions, is_selected: Mask, edit: Callable[[DecodedMapping], DecodedMapping]
) -> int:
    """Apply `edit` to the functions that `is_selected` marks.

    Return how many lost all decisions.
    """
    stripped_count = 0
    for index, mapping in functions.decode_mappings(np.flatnonzero(is_selected)).items():
        functions.edited_mappings[index] = edit(mapping)
        stripped_count += _has_decisions(mapping) and not _has_decisions(
            functions.edited_mappings[index]
        )
    return stripped_count


def _has_decisions(mapping: DecodedMapping) -> bool:
    return any(region.kind is RegionKind.DECISION for region in mapping.regions)


def adapt_to_release(functions: MergedFunctions, reader: Release) -> TargetRelease:
    """Edit `functions` so that `reader` can read them, and return the oldest release that can.

    Regions are removed only if `reader` does not support them.
    """
    has_mcdc = functions.record_table.has_flags(MappingFlag.MCDC, functions.rows)
    has_branches = has_mcdc | functions.record_table.has_flags(MappingFlag.BRANCHES, functions.rows)
    if not has_branches.any() or not reader.has_behaviour(releases.READS_BRANCHES):
        stripped_count = _edit_mappings(functions, has_branches, _strip_branches)
        return TargetRelease(
            oldest=Release(OLDEST_TARGET),
            without_branches=int(has_branches.sum()),
            without_mcdc=stripped_count,
        )

    has_old_mcdc, has_new_mcdc = (
        has_mcdc & functions.is_from_clang_18,
        has_mcdc & ~functions.is_from_clang_18,
    )
    if has_new_mcdc.any() and reader.has_behaviour(releases.INDEXES_MCDC_BY_PATH):
        return _convert_to_new_mcdc(functions, reader, has_old_mcdc, has_new_mcdc)
    if has_old_mcdc.any() and reader.has_behaviour(releases.READS_MCDC):
        stripped_count = _edit_mappings(functions, has_new_mcdc, bitmaps.strip_mcdc)
        return TargetRelease(oldest=Release(FIRST_WITH_OLD_MCDC), without_mcdc=stripped_count)
    stripped_count = _edit_mappings(functions, has_mcdc, bitmaps.strip_mcdc)
    return TargetRelease(oldest=Release(FIRST_WITH_BRANCHES), without_mcdc=stripped_count)


def _convert_to_new_mcdc(
    functions: MergedFunctions, reader: Release, has_old_mcdc: Mask, has_new_mcdc: Mask
) -> TargetRelease:
    """Convert all decisions to the format of LLVM 19, since llvm-cov reads one format per
    profile.
    """
    stripped_count = _edit_mappings(
        functions, has_old_mcdc, lambda mapping: bitmaps.convert_mcdc(mapping).mapping
    )
    can_nest_by_binary = [
        binary.release.has_behaviour(releases.GROUPS_MCDC_DEPTH_FIRST)
        for binary in functions.binaries
    ]
    may_nest = has_new_mcdc & np.array(can_nest_by_binary)[functions.binary_index]
    is_nested = np.zeros(len(functions), bool)
    for index, mapping in functions.decode_mappings(np.flatnonzero(may_nest)).items():
        is_nested[index] = bool(group_conditions_by_range(mapping.regions).orphan_conditions)
    if is_nested.any() and reader.has_behaviour(releases.GROUPS_MCDC_DEPTH_FIRST):
        return TargetRelease(
            oldest=Release(releases.GROUPS_MCDC_DEPTH_FIRST.start), without_mcdc=stripped_count
        )
    stripped_count += _edit_mappings(functions, is_nested, bitmaps.strip_mcdc)
    return TargetRelease(oldest=Release(FIRST_WITH_NEW_MCDC), without_mcdc=stripped_count)
