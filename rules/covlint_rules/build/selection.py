"""Skipped profiles."""

from collections.abc import Iterator

from covlint.model import Build, IndexedProfile, InputRole, Profile, is_merged_object
from covlint.rule import RuleProperty, Violation, define_rule, predict_misreport, predict_no_impact
from covlint_rules._messages import format_count


@define_rule(
    "unselected-profile",
    predict_no_impact("its counts are not in the result"),
    properties=RuleProperty.SINGLE_FINDING,
)
def check_unselected_profile(build: Build) -> Iterator[Violation]:
    """A profile is in the build directory, but outside the profile directory that was passed.

    `covlint check build build/profiles` selects the profiles in `build/profiles`. The others, such
    as the `default.profraw` of a program that the build ran, are skipped. So are the profiles that
    predate `covlint run`, whenever its directory is among the inputs.
    """
    runs = {run.path: run for run in build.run_directories}
    for profile, directory in build.plan.unselected.items():
        reason = f"{directory} selects the profiles"
        if (run := runs.get(directory)) and profile.path in run.skipped_paths:
            reason = f"it predates the run in {directory}"
        yield Violation(
            message=f"is skipped, because {reason}",
            location=profile.get_location(),
            fix="to include it, pass the file itself too",
        )


def _predates_build(build: Build, profile: Profile) -> bool:
    """Return whether `profile` was written before its programs were last linked."""
    origins = [
        origin for origin in build.matching.origins[profile] if not origin.is_from_build_tool
    ]
    writers = [binary for origin in origins for binary in origin.binaries]
    if writers and not all(map(is_merged_object, writers)):
        return False
    link_times = (
        build.modification_times[binary.path]
        for binary in build.plan.reported_binaries
        if binary.is_linked
    )
    return any(build.modification_times[profile.path] < link_time for link_time in link_times)


@define_rule(
    "skipped-indexed-profile", predict_misreport("if it has another run's counts, they are lost")
)
def check_skipped_indexed_profile(build: Build) -> Iterator[Violation]:
    """An indexed profile or a merged artifact is skipped, but has counts that the result lacks.

    Beside raw profiles, such a file is usually the output of the previous report, and adding it
    would count each run twice. It is skipped without a finding if it shows no further line as
    executed, or if its programs were rebuilt since. Otherwise it may be another job's result.
    """
    for profile in build.profiles:
        if not isinstance(profile, IndexedProfile) or not profile.has_counts:
            continue
        if (
            build.plan.roles.get(profile) is not InputRole.LEFTOVER
            or not build.selection.has_programs_and_profiles
        ):
            continue
        if _predates_build(build, profile) or any(
            profile.path in run.skipped_paths for run in build.run_directories
        ):
            continue
        origins = build.matching.origins[profile]
        if line_count := build.counts.count_additional_lines(profile):
            message = (
                f"is skipped, but only it shows {format_count(line_count, 'line')} as executed"
            )
        elif origins and not any(origin.binaries for origin in origins):
            message = "is skipped, but has the counts of a build that is not among the inputs"
        else:
            continue
        yield Violation(
            message=message,
            location=profile.get_location(),
            cause="it is the output of an earlier report, or the result of another job",
            fix="pass it as an input to add its counts, or omit it with --exclude",
            is_undecided=True,
        )
