"""Run a test command with a profile directory of its own, and record what it wrote."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from covlint.commands import pipeline
from covlint.commands.coverage_report import CoverageReport
from covlint.commands.reporting.builder import build_coverage_report
from covlint.commands.run import cargo_build, snapshots
from covlint.commands.run.cargo_command import CargoCommand
from covlint.commands.run.directory import (
    PROFILES_NAME,
    make_literal_path,
    open_run_directory,
    prepare_profile_directory,
    refuse_symlink,
    write_run_record,
)
from covlint.commands.run.process import ProcessResult, require_program, run_process
from covlint.config.settings import Settings
from covlint.loading.discovery.run_records import make_record_path, read_run_record
from covlint.model.inputs.binary import Binary
from covlint.model.inputs.patterns import writes_profiles
from covlint.model.run_patterns import select_pattern
from covlint.model.run_record import RUN_DIRECTORY_NAME, CommandFailure, RunRecord
from covlint.support.environment import copy_user_environment
from covlint.support.errors import CovlintError
from covlint.support.files import find_repository_root, name_errors
from covlint.support.progress import Phase, ProgressCallback, Step, ignore_progress

NO_PROFILE_OUTCOME = "no instrumented program wrote a profile"
NO_PROFILE_CAUSES = (
    "its output may show that it started none, or that each crashed or was killed; otherwise the "
    "programs call _exit, or the command changes LLVM_PROFILE_FILE or runs them in a container"
)


@dataclass(frozen=True, kw_only=True)
class RunLayout:
    """Where a run writes, and where it looks for profiles."""

    settings: Settings  # whose `paths` contain `directory`
    directory: str
    search_directories: Sequence[str]  # where the tests may write a `default*.profraw`
    cargo: CargoCommand | None
    notes: Sequence[str]  # for the report


@dataclass(frozen=True, kw_only=True)
class PreparedRun:
    """A locked and emptied run directory, and the command that will fill it."""

    layout: RunLayout
    command: Sequence[str]
    environment: dict[str, str]
    record: RunRecord
    snapshot: snapshots.Snapshot

    def run_command(self, *, redirect_stdout: bool = False) -> ProcessResult:
        """Run the command. With `redirect_stdout`, its stdout goes to stderr."""
        return run_process(self.command, self.environment, redirect_stdout=redirect_stdout)

    def record_result(
        self, result: ProcessResult, progress: ProgressCallback = ignore_progress
    ) -> None:
        """Record the status of the command, and the profiles that it wrote elsewhere."""
        progress(Step(Phase.FINDING))
        layout, record = self.layout, self.record
        if result.status:
            failure = CommandFailure(os.path.basename(self.command[0]), result.status)
            record = record._replace(failures=[*record.failures, failure])
        input_files = pipeline.find_inputs(layout.settings).input_files
        after = snapshots.take_snapshot(layout.directory, input_files, layout.search_directories)
        record = snapshots.record_new_profiles(record, layout.directory, self.snapshot, after)
        write_run_record(layout.directory, record)

    def build_report(
        self, result: ProcessResult, jobs: int, progress: ProgressCallback = ignore_progress
    ) -> CoverageReport:
        """Return the report of the recorded run. Raise `CovlintError` if there is none."""
        try:
            report = build_coverage_report(self.layout.settings, jobs, progress)
        except CovlintError as error:
            has_profiles = self._has_profiles()
            if has_profiles and not result.status:
                raise
            outcome = f"failed with exit status {result.status}" if result.status else "succeeded"
            detail = str(error)
            if not has_profiles:
                outcome += f", {'and' if result.status else 'but'} {NO_PROFILE_OUTCOME}"
                if _load_writers(self.layout.settings, jobs, progress):
                    detail = NO_PROFILE_CAUSES
            raise CovlintError(f"`{self.command[0]}` {outcome}; {detail}") from None
        return replace(
            report, command_status=result.status, notes=[*report.notes, *self.layout.notes]
        )

    def _has_profiles(self) -> bool:
        """Return whether a profile was written, in the run directory or elsewhere."""
        directory = self.layout.directory
        if any(Path(directory, PROFILES_NAME).glob("*")):
            return True
        with name_errors(directory):
            return bool(read_run_record(directory).external_profiles)


def _is_inside(path: str, directory: str) -> bool:
    return PurePath(os.path.realpath(path)).is_relative_to(os.path.realpath(directory))


def _remove_nested_directories(directories: list[str]) -> list[str]:
    real_paths = {Path(directory).resolve() for directory in directories}
    return sorted(str(path) for path in real_paths if real_paths.isdisjoint(path.parents))


def _shorten_path(path: str) -> str:
    return os.path.relpath(os.path.realpath(path)) if _is_inside(path, os.curdir) else path


def _plan_layout(command: Sequence[str], settings: Settings) -> RunLayout:
    """Return the layout of a run of `command`. This writes nothing."""
    if not command:
        raise CovlintError("pass the test command after `--`, as in `covlint run build -- ctest`")
    require_program(command[0])
    cargo = CargoCommand.parse_command(command, copy_user_environment())
    paths, roots = list(settings.paths) or [os.curdir], [find_repository_root()]
    parent = os.path.dirname(paths[0]) if os.path.isfile(paths[0]) else paths[0]
    notes: list[str] = []
    if cargo:
        workspace = cargo.locate_workspace()
        notes += cargo_build.describe_doctests(cargo, workspace)
        roots.append(workspace.root_directory)
        if paths == [os.curdir]:  # the default, which would add the builds of other commands
            parent, paths = _shorten_path(workspace.target_directory), []
    directory = os.path.normpath(os.path.join(parent, RUN_DIRECTORY_NAME))
    if parent not in paths:
        paths.append(directory)
    return RunLayout(
        settings=settings._replace(paths=paths),
        directory=directory,
        search_directories=_remove_nested_directories([*roots, *filter(os.path.isdir, paths)]),
        cargo=cargo,
        notes=notes,
    )


@contextmanager
def prepare_run(
    command: Sequence[str],
    settings: Settings,
    jobs: int,
    progress: ProgressCallback = ignore_progress,
    *,
    append: bool,
) -> Iterator[PreparedRun]:
    """Yield the run of `command`. The run directory stays locked until the block ends."""
    layout = _plan_layout(command, settings)
    directory, environment = layout.directory, copy_user_environment()
    with open_run_directory(directory) as previous_record:
        writers, is_continuous = _load_writers(layout.settings, jobs, progress), None
        if cargo := layout.cargo:
            progress(Step(Phase.PREPARING))
            target_directory = os.path.join(directory, cargo_build.TARGET_NAME)
            refuse_symlink(target_directory)
            user_flags = cargo.resolve_rustflags(directory)
            environment |= cargo_build.build_cargo_environment(cargo, user_flags, target_directory)
            is_continuous = cargo_build.relocates_counters(user_flags)
            if not append:
                cargo_build.remove_local_outputs(target_directory)
        profile_directory = prepare_profile_directory(directory, append=append)

        progress(Step(Phase.FINDING))
        input_files = pipeline.find_inputs(layout.settings).input_files
        snapshot = snapshots.take_snapshot(directory, input_files, layout.search_directories)
        record = snapshots.record_old_profiles(previous_record if append else RunRecord(), snapshot)
        record = record._replace(
            pattern=select_pattern(writers, is_continuous),
            paths=[make_record_path(path, directory) for path in layout.settings.paths],
        )
        write_run_record(directory, record)

        with make_literal_path(profile_directory) as literal_path:
            # With a prefix for each run, `%m` never adds to the file of an earlier build.
            file_name = f"{os.urandom(4).hex()}-{record.pattern}"
            environment["LLVM_PROFILE_FILE"] = os.path.join(literal_path, file_name)
            yield PreparedRun(
                layout=layout,
                command=layout.cargo.command if layout.cargo else command,
                environment=environment,
                record=record,
                snapshot=snapshot,
            )


def _load_writers(settings: Settings, jobs: int, progress: ProgressCallback) -> list[Binary]:
    """Return the instrumented programs and shared libraries that exist before the run."""
    paths = [
        file.path
        for file in pipeline.find_inputs(settings).input_files
        if file.has_program_header and not file.is_build_tool
    ]
    if not paths:
        return []
    build = pipeline.load_inputs(settings._replace(paths=paths), jobs, progress).build
    return list(filter(writes_profiles, build.binaries))
