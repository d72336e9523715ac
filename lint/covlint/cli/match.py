"""`covlint match`."""

from typing import Annotated, Any

from typer import Argument, Exit, Option

from covlint.cli import console, outputs
from covlint.cli.options import (
    LlvmCov,
    LlvmProfdata,
    LoadOptions,
    ProjectOptions,
    SimpleFormat,
    TextOrJson,
)
from covlint.cli.status import show_progress
from covlint.commands.exit_status import ExitStatus
from covlint.support.errors import CovlintError
from covlint.support.outputs import encode_text, refuse_to_overwrite
lazy from covlint.commands import pipeline
lazy from covlint.commands.match import (
    SkippedProfile,
    format_list_line,
    match_profiles,
    partition_mergeable_profiles,
)
lazy from covlint.model import Build
lazy from covlint.model.inputs.patterns import ProcessInfo, predict_file_names, writes_profiles
lazy from covlint.output.findings.json import write_object
lazy from covlint.output.match import write_file_names, write_origins


def run_match(
    options: LoadOptions,
    paths: Annotated[
        list[str], Argument(metavar="PATH", help="Binaries and profiles, or directories of them.")
    ],
    llvm_cov: LlvmCov = None,
    llvm_profdata: LlvmProfdata = None,
    good_list: Annotated[
        str | None,
        Option(metavar="FILE", help="List the mergeable profiles, for llvm-profdata merge -f."),
    ] = None,
    pattern: Annotated[
        str | None,
        Option(
            metavar="TEXT",
            help="Print the file that each binary will write; '' selects its built-in pattern.",
        ),
    ] = None,
    pid: Annotated[
        int | None, Option(min=0, metavar="N", help="With --pattern: the process id.")
    ] = None,
    host: Annotated[
        str | None, Option(metavar="NAME", help="With --pattern: the host name.")
    ] = None,
    output_format: SimpleFormat = TextOrJson.TEXT,
) -> None:
    """Show which binary wrote, or will write, each profile."""
    if pattern is not None and good_list:
        raise CovlintError("pass --pattern or --good-list, not both")
    settings = ProjectOptions(
        paths=paths, llvm=options.llvm, llvm_cov=llvm_cov, arch=options.arch, isolated=True
    ).build_settings(llvm_profdata=llvm_profdata, pattern=pattern)
    destinations = [outputs.describe_good_list(good_list)] if good_list else []
    refuse_to_overwrite(destinations, settings.protected_files)
    with show_progress() as progress:
        loaded = pipeline.load_inputs(settings, options.job_count, progress)
    build = loaded.build
    problems = [*map(str, loaded.failures), *_describe_unusable_binaries(build)]
    for problem in problems:
        console.print_error(problem)
    as_json = output_format is TextOrJson.JSON
    refuse_to_overwrite(destinations, (input_file.path for input_file in build.inputs))
    if pattern is None:
        _print_origins(build, good_list, as_json, has_failed=bool(problems))
    else:
        _print_file_names(build, pattern, ProcessInfo(pid, host, build.options.tmpdir), as_json)
    raise Exit(ExitStatus.FAILURE if problems else ExitStatus.SUCCESS)


def _describe_unusable_binaries(build: Build) -> list[str]:
    return [
        f"{binary.label}: {binary.file.defect_message or 'it is not an instrumented binary'}"
        for binary in build.binaries
        if not binary.file.in_archive and not (binary.container and binary.container.sections)
    ]


def _print_origins(build: Build, good_list: str | None, as_json: bool, has_failed: bool) -> None:
    if not build.profiles and (good_list or not build.binaries):
        raise CovlintError("found no profile")
    matches = list(match_profiles(build))
    unprofiled_paths = [binary.path for binary in build.selection.unprofiled_binaries]
    fields: dict[str, Any] = {
        "profiles": [match._asdict() for match in matches],
        "unprofiled": unprofiled_paths,
    }
    if good_list:
        skipped_profiles = _write_good_list(build, good_list, has_failed)
        fields["left_out"] = [profile._asdict() for profile in skipped_profiles]
    with console.open_stdout() as out:
        if as_json:
            write_object(out, fields)
        else:
            write_origins(out, matches, unprofiled_paths, console.get_column_count())


def _write_good_list(build: Build, path: str, has_failed: bool) -> list[SkippedProfile]:
    """Write the mergeable profiles to `path`, and return the skipped ones."""
    mergeable_profiles, skipped_profiles = partition_mergeable_profiles(build)
    for skipped in skipped_profiles:
        console.print_error(f"left out {skipped.path}: {skipped.reason}")
    if not any(profile.has_counts for profile in mergeable_profiles):
        raise CovlintError(f"no profile with counts is left to merge, so {path} was not written")
    lines = [format_list_line(profile.path) for profile in mergeable_profiles]
    if outputs.write_outputs({path: encode_text(lambda file: file.writelines(lines))}, has_failed):
        console.print_error(f"listed {len(lines):,} of {len(build.profiles):,} profiles in {path}")
    return skipped_profiles


def _print_file_names(build: Build, pattern: str, process: ProcessInfo, as_json: bool) -> None:
    names_by_binary = {
        binary: predict_file_names(binary, pattern, process)
        for binary in build.binaries
        if writes_profiles(binary)
    }
    if not names_by_binary:
        raise CovlintError("found no linked binary that writes a profile")
    with console.open_stdout() as out:
        if as_json:
            rows = [
                {"path": binary.path, "member": binary.member, "files": names}
                for binary, names in names_by_binary.items()
            ]
            write_object(out, {"binaries": rows})
        else:
            names_by_label = {binary.label: names for binary, names in names_by_binary.items()}
            write_file_names(out, names_by_label, console.get_column_count())
