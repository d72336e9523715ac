"""The role of every input in the report, shared by `check`, `match`, `why` and `merge`."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from covlint.containers.base import SectionRole
from covlint.model.enums import InputRole
from covlint.model.inputs.base import Input
from covlint.model.inputs.binary import Binary
from covlint.model.inputs.profiles import IndexedProfile, Profile, RawProfile
from covlint.model.matching.origins import MERGE_MARK as MERGE_MARK
from covlint.model.matching.origins import (
    MatchEvidence,
    ProfileMatching,
    collect_writers,
    is_merged_object,
)
from covlint.model.profile_selection import find_separate_paths, find_unselected_profiles
from covlint.model.run_record import RunDirectory
from covlint.model.sources import Sources
from covlint.model.superseded import Superseded, find_superseded

MERGED_OBJECT, MERGED_PROFILE = "coverage.o", "coverage.profdata"
_SKIPPED_ROLES = (InputRole.LEFTOVER, InputRole.UNSELECTED, InputRole.DUPLICATE)


class Plan(NamedTuple):
    roles: dict[Input, InputRole]  # gcov files, scripts and skipped files have none
    superseded: dict[Binary, Superseded]
    unselected: dict[Profile, str]  # with the profile directory or run directory that deselects it

    def get_binaries(self, *roles: InputRole) -> list[Binary]:
        return [
            binary
            for binary, role in self.roles.items()
            if role in roles and isinstance(binary, Binary)
        ]

    @property
    def reported_binaries(self) -> list[Binary]:
        return self.get_binaries(InputRole.REPORTED)

    @property
    def llvm_cov_binaries(self) -> list[Binary]:
        """The binaries that are passed to llvm-cov, in order."""
        return self.get_binaries(InputRole.REPORTED, InputRole.SUPERSEDED)

    @property
    def profiles(self) -> list[Profile]:
        """The profiles that are passed to llvm-profdata, including those of build tools."""
        return [
            item
            for item, role in self.roles.items()
            if isinstance(item, Profile) and role not in _SKIPPED_ROLES
        ]

    def is_unused_input(self, item: Input) -> bool:
        """Return whether no LLVM tool will read `item`."""
        role = self.roles.get(item)
        is_build_tool = role is InputRole.BUILD_TOOL and isinstance(item, Binary)
        return is_build_tool or role in (InputRole.INTERMEDIATE, *_SKIPPED_ROLES)


def make_plan(
    inputs: list[Input],
    matching: ProfileMatching,
    sources: Sources,
    modification_times: Mapping[str, float],
    directories: Mapping[str, set[str]],
    run_directories: Sequence[RunDirectory] = (),
) -> Plan:
    """Return the roles of `inputs`.

    `directories` maps each directory argument to its input paths.
    """
    binaries = [item for item in inputs if isinstance(item, Binary)]
    unselected = find_unselected_profiles(inputs, directories, run_directories)
    separate_paths = find_separate_paths(inputs, directories)
    requested = {item for item in inputs if item.is_explicit or item.path in separate_paths}
    # Requesting the profile of a merged artifact requests its object too.
    requested_writers = collect_writers(
        origins for profile, origins in matching.origins.items() if profile in requested
    )
    requested |= {binary for binary in requested_writers if is_merged_object(binary)}
    writers = collect_writers(
        origins for profile, origins in matching.origins.items() if profile not in unselected
    )
    roles = _assign_binary_roles(binaries, writers, requested)
    programs = [
        binary
        for binary in binaries
        if roles.get(binary) is InputRole.REPORTED and binary.is_linked
    ]
    superseded = find_superseded(programs, sources, modification_times)
    roles |= dict.fromkeys(superseded, InputRole.SUPERSEDED)
    roles |= _assign_profile_roles(matching, roles, requested, unselected)
    return Plan(
        roles={item: roles[item] for item in inputs if item in roles},
        superseded=superseded,
        unselected={
            profile: unselected[profile]
            for profile in matching.origins
            if roles[profile] is InputRole.UNSELECTED
        },
    )


def _select_slices(binaries: list[Binary], writers: set[Binary]) -> dict[str, str | None]:
    """Return, by path, the slice that llvm-cov reads: that of one of `writers`, else the first."""
    slices: dict[str, str | None] = {}
    for binary in sorted(binaries, key=lambda binary: binary not in writers):
        slices.setdefault(binary.path, binary.file.slice)
    return slices


def _assign_binary_roles(
    binaries: list[Binary], writers: set[Binary], requested: set[Input]
) -> dict[Input, InputRole]:
    def is_build_tool(binary: Binary) -> bool:
        is_macro = binary.container is not None and binary.container.proc_macro
        return binary.is_build_tool or (
            is_macro and not binary.is_explicit and binary not in writers
        )

    project_binaries = [
        binary for binary in binaries if not is_build_tool(binary) and not is_merged_object(binary)
    ]
    has_program = any(
        binary.is_linked and (not binary.skipped or binary.file.get_sections(SectionRole.COUNTERS))
        for binary in project_binaries
    )
    has_project_binaries = any(not binary.skipped for binary in project_binaries)
    slices = _select_slices(binaries, writers)

    def get_role(binary: Binary) -> InputRole:
        if is_build_tool(binary):
            return InputRole.BUILD_TOOL
        if is_merged_object(binary):
            is_leftover = has_project_binaries and binary not in requested
            return InputRole.LEFTOVER if is_leftover else InputRole.REPORTED
        if has_program and not (
            binary.is_linked or binary.is_damaged_program or binary.is_explicit
        ):
            return InputRole.INTERMEDIATE
        return InputRole.REPORTED

    return {
        binary: get_role(binary)
        for binary in binaries
        if not binary.skipped and binary.file.slice in (None, slices[binary.path])
    }


def _assign_profile_roles(
    matching: ProfileMatching,
    binary_roles: Mapping[Input, InputRole],
    requested: set[Input],
    unselected: Mapping[Profile, str],
) -> dict[Input, InputRole]:
    tool_profiles = {
        profile
        for profile, origins in matching.origins.items()
        if origins and all(origin.is_from_build_tool for origin in origins)
    }
    raw_origins = [
        origins
        for profile, origins in matching.origins.items()
        if isinstance(profile, RawProfile)
        and profile not in tool_profiles
        and profile not in unselected
    ]
    raw_writers = collect_writers(raw_origins)
    leftover_paths = {
        os.path.join(os.path.dirname(binary.path), MERGED_PROFILE)
        for binary, role in binary_roles.items()
        if role is InputRole.LEFTOVER
    }

    def may_repeat_raw_profiles(profile: Profile) -> bool:
        """Return False if the build ids of `profile` prove that it has only other programs."""
        origins = matching.origins[profile]
        return not origins or not all(
            origin.evidence is MatchEvidence.BUILD_ID and raw_writers.isdisjoint(origin.binaries)
            for origin in origins
        )

    def get_role(profile: Profile) -> InputRole:
        if profile in tool_profiles:
            return InputRole.BUILD_TOOL
        if isinstance(profile, IndexedProfile) and not profile.is_text:
            objects = list(filter(is_merged_object, collect_writers([matching.origins[profile]])))
            if any(
                binary_roles.get(merged_object) is InputRole.REPORTED for merged_object in objects
            ):
                return InputRole.MERGED
            if profile not in requested and (objects or profile.path in leftover_paths):
                return InputRole.LEFTOVER
            if profile not in unselected and profile not in requested and raw_origins:
                return InputRole.LEFTOVER if may_repeat_raw_profiles(profile) else InputRole.MERGED
        return InputRole.UNSELECTED if profile in unselected else InputRole.MERGED

    return {profile: get_role(profile) for profile in matching.origins}
