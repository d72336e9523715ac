"""Write a repaired object for each input, and check the written objects."""

import os
import shlex
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from covlint.commands import pipeline
from covlint.commands.exit_status import ExitStatus
from covlint.commands.repair import repaired_object
from covlint.commands.report import Report
from covlint.config.settings import Settings
from covlint.engine.runner import RuleContext
from covlint.model import Binary, Build, IndexedProfile, Profile
from covlint.model.enums import Severity
from covlint.repair import collisions
from covlint.repair.changes import Change, list_unreadable_parts
from covlint.repair.selection import RecordSelection
from covlint.support.errors import CovlintError, Failure
from covlint.support.outputs import Output, refuse_to_overwrite, replace_together, would_replace
from covlint.toolchain import releases
from covlint.toolchain.releases import Release


class RepairedObject(NamedTuple):
    path: str
    output: str | None  # None if nothing is written; `refusal` then has the reason
    functions: int = 0
    changes: tuple[Change, ...] = ()
    refusal: str | None = None


@dataclass(frozen=True, kw_only=True)
class RepairResult:
    repaired_objects: list[RepairedObject]
    recheck: Report
    failures: list[Failure]
    profile: str | None

    @property
    def command(self) -> list[str]:
        """The llvm-cov command line for the written objects; empty if there are none."""
        outputs = [
            os.path.join(os.curdir, repaired.output)
            if repaired.output.startswith("-")
            else repaired.output
            for repaired in self.repaired_objects
            if repaired.output
        ]
        objects = [argument for output in outputs for argument in ("-object", output)][1:]
        return (
            ["llvm-cov", "report", *objects, f"-instr-profile={self.profile or 'PROFILE.profdata'}"]
            if outputs
            else []
        )

    @property
    def exit_status(self) -> int:
        if self.failures or self.recheck.failures:
            return ExitStatus.FAILURE
        has_refusal = any(repaired.refusal for repaired in self.repaired_objects)
        if has_refusal:
            return ExitStatus.FINDINGS
        return self.recheck.exit_status(allow_empty=True)


def repair_binaries(
    paths: list[str], output_directory: str, llvm: int | None, arch: str | None, jobs: int
) -> RepairResult:
    """Repair the binaries among `paths`. Profiles among them only help to recover names."""
    build, failures = _load_files(paths, output_directory, llvm, arch, jobs)
    inputs = _group_members_by_path(build, {failure.path for failure in failures})
    if not inputs and not failures:
        raise CovlintError("no binary is among the paths")
    output_paths = _assign_output_paths(list(inputs), output_directory)
    refuse_to_overwrite(
        [
            Output(path, "an object that repair wrote", repaired_object.is_repaired_object)
            for path in output_paths.values()
        ],
        [*paths, *(binary.file.extent.path for binary in build.binaries)],
    )

    repaired_objects, selections = [], _select_records(inputs, build)
    for path, members in selections.items():
        try:
            repaired_objects.append(_plan_object(output_paths[path], inputs[path], members, build))
        except CovlintError as error:
            failures.append(Failure(path, str(error)))
    if failures:
        repaired_objects = list(map(_keep_earlier_output, repaired_objects))
    written_paths = _write_objects(repaired_objects, selections)
    recheck_settings = Settings(paths=written_paths, llvm=llvm or _select_recheck_release(build))
    indexed_profiles = (
        profile for profile in build.profiles if isinstance(profile, IndexedProfile)
    )
    return RepairResult(
        repaired_objects=repaired_objects,
        recheck=pipeline.check_inputs(recheck_settings, jobs),
        failures=failures,
        profile=next((profile.path for profile in indexed_profiles), None),
    )


def _load_files(
    paths: list[str], output_directory: str, llvm: int | None, arch: str | None, jobs: int
) -> tuple[Build, list[Failure]]:
    """Return the build of the files `paths`, and a failure for each that repair cannot use."""
    for path in filter(os.path.isdir, paths):
        command = shlex.join(["covlint", "merge", *paths, "-o", output_directory])
        raise CovlintError(
            f"{path}: it is a directory; name the files to repair, or run `{command}`"
        )
    loaded = pipeline.load_inputs(Settings(paths=paths, llvm=llvm, arch=arch), jobs)
    unusable_files = [
        Failure(input_file.path, "it is neither a binary nor a profile")
        for input_file in loaded.build.inputs
        if not isinstance(input_file, Binary | Profile)
    ]
    return loaded.build, [*loaded.failures, *unusable_files]


def _write_objects(
    repaired_objects: list[RepairedObject], selections: dict[str, list[RecordSelection]]
) -> list[str]:
    """Write the `repaired_objects` that have an output path, and return those paths."""
    writers = {
        repaired.output: partial(
            repaired_object.write_repaired_object,
            _select_nonempty_members(selections[repaired.path]),
        )
        for repaired in repaired_objects
        if repaired.output
    }
    replace_together(writers)
    return list(writers)


def _keep_earlier_output(planned: RepairedObject) -> RepairedObject:
    """Return `planned`, or a refusal if it would replace a file: exit status 2 changes none."""
    if not (planned.output and would_replace(planned.output)):
        return planned
    refusal = f"{planned.output} is left unchanged, because another input could not be repaired"
    return RepairedObject(path=planned.path, output=None, refusal=refusal)


def _select_nonempty_members(members: list[RecordSelection]) -> list[RecordSelection]:
    return [member for member in members if member.is_selected.any()]


def _group_members_by_path(build: Build, unreadable_paths: set[str]) -> dict[str, list[Binary]]:
    """Return the binaries of each readable path. An archive or a universal binary has several."""
    members_by_path: dict[str, list[Binary]] = {}
    for binary in build.binaries:
        if binary.path not in unreadable_paths:
            members_by_path.setdefault(binary.path, []).append(binary)
    return members_by_path


def _select_records(
    inputs: dict[str, list[Binary]], build: Build
) -> dict[str, list[RecordSelection]]:
    """Return, by path, the valid records of each member, without those that lose a name
    collision.
    """
    selections = {
        path: [
            RecordSelection(member, _select_reader_release(member), build)
            for member in members
            if member.has_functions
        ]
        for path, members in inputs.items()
    }
    for members in selections.values():
        collisions.resolve_name_collisions(members)
    if _select_reader_release(build).has_behaviour(releases.SEPARATES_HASHES_BY_BIT_60):
        collisions.drop_hiding_placeholders(
            [member for members in selections.values() for member in members]
        )
    return selections


def _select_recheck_release(build: Build) -> int | None:
    """Return 18 if the MC/DC indexes stay in that release's format; None selects the default.

    With a profile from LLVM 18, every llvm-cov reads MC/DC indexes as that release does.
    """
    if any(binary.has_clang_18_bitmaps and binary.has_old_profile for binary in build.binaries):
        return releases.INDEXES_MCDC_BY_PATH.start - 1
    return None


def _select_reader_release(source: Binary | Build) -> Release:
    """Return the `--llvm` release, or else a current one, even if an older one suits `source`."""
    return (
        source.release
        if source.release.is_explicit
        else Release(max(source.release.number, releases.DEFAULT))
    )


def _assign_output_paths(paths: list[str], output_directory: str) -> dict[str, str]:
    """Return the output path for each of `paths`. Raise `CovlintError` if two would be equal."""
    paths_by_name: dict[str, str] = {}
    for path in paths:
        name = os.path.basename(path)
        # Names that differ only in case are one file on macOS and Windows.
        if (first_path := paths_by_name.setdefault(name.casefold(), path)) != path:
            raise CovlintError(
                f"{first_path} and {path} would both be written as {name}; "
                "use a separate output directory for each"
            )
    return {path: os.path.join(output_directory, os.path.basename(path)) for path in paths}


def _explain_empty_input(binaries: list[Binary], build: Build) -> str:
    """Return the first error in `binaries`, the members of an input without usable functions."""
    contexts = (
        RuleContext(binary.get_parts(), _select_reader_release(binary), binary)
        for binary in binaries
    )
    for result in pipeline.run_rules_on_contexts(build, contexts).results:
        if result.outcome.severity is Severity.ERROR:
            violation = result.violation
            member = result.input.member if isinstance(result.input, Binary) else None
            subject = "a function" if violation.function else member or "it"
            cause = f"; {violation.cause}" if violation.cause else ""
            return f"{subject} {violation.message}{cause}"
    return "it has no functions"


def _plan_object(
    output_path: str, binaries: list[Binary], members: list[RecordSelection], build: Build
) -> RepairedObject:
    """Return what will be written for `binaries`, the members of one input, or a refusal."""
    if not collisions.have_identical_slices(members):
        raise CovlintError("its slices have different functions; choose one with --arch")
    path, changes = binaries[0].path, [*member.changes for member in members]
    if not (nonempty_members := _select_nonempty_members(members)):
        if changes and any(len(member.binary.contents.names.chunks) for member in members):
            refusal = "every function in it is invalid"
            return RepairedObject(path=path, output=None, changes=tuple(changes), refusal=refusal)
        return RepairedObject(path=path, output=None, refusal=_explain_empty_input(binaries, build))
    changes += [*list_unreadable_parts(binary) for binary in binaries]
    return RepairedObject(
        path=path,
        output=output_path,
        functions=sum(int(member.is_selected.sum()) for member in nonempty_members),
        changes=tuple(changes),
    )
