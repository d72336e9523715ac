"""Reference reports from the LLVM tools."""

import os
from collections import Counter

from tests.support.tools import merge_profiles, run_command, run_llvm_cov


def run_program(program, *arguments, profile_directory="build/profiles"):
    pattern = os.path.abspath(f"{profile_directory}/%m-%p.profraw")
    run_command(f"./{program}", *arguments, env={"LLVM_PROFILE_FILE": pattern}, check=False)


def export_lcov(objects, profile, *options, **tool):
    object_options = (f"-object={path}" for path in objects)
    result = run_llvm_cov(
        "export",
        "-format=lcov",
        "-num-threads=1",
        f"-instr-profile={profile}",
        *object_options,
        *options,
        **tool,
    )
    assert result.status == 0, result.stderr
    return result


def parse_line_counts(exported, relative=True):
    """Return counts by (path, line). If `relative`, strip the working directory from each path."""
    counts, prefix = {}, os.path.join(os.getcwd(), "") if relative else ""
    for row in exported.stdout.splitlines():
        if row.startswith("SF:"):
            file = row[3:].removeprefix(prefix)
        elif row.startswith("DA:"):
            line, count = map(int, row[3:].split(","))
            counts[file, line] = count
    return counts


def export_standard_report(objects, profiles, *options, **tool):
    """Merge all `profiles` into usual.profdata, and export lcov for all `objects`."""
    merged = merge_profiles("usual.profdata", *profiles, **tool)
    assert merged.status == 0, merged.stderr
    return export_lcov(objects, "usual.profdata", *options, **tool)


def measure_actual_counts(profiles_by_binary):
    """Return the sum of each binary's line counts, exported with only the profiles that it
    wrote.
    """
    total = Counter()
    for binary, profiles in profiles_by_binary.items():
        total.update(parse_line_counts(export_standard_report([binary], profiles)))
    return dict(total)


def export_merged_report(artifact, *options, **tool):
    """Export lcov for the merged `artifact`, and assert that llvm-cov prints no warning."""
    result = export_lcov([artifact.object], artifact.profile, *options, **tool)
    assert result.stderr == ""
    return result


def get_covered_lines(counts):
    return {line for line, count in counts.items() if count}
