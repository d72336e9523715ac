"""Build the inputs, time each command against its reference, and print a Markdown table."""

import argparse
import compileall
import math
import re
import sys
from pathlib import Path

from benchmarks.inputs import BenchmarkInputs
from benchmarks.measure import measure_interleaved
from benchmarks.rows import list_benchmarks


def format_limits(benchmark):
    ratios = {"time": benchmark.max_time_ratio, "memory": benchmark.max_memory_ratio}
    limits = [f"{name} {ratio:.3g}" for name, ratio in ratios.items() if ratio and ratio < math.inf]
    if benchmark.make_alternative:
        limits.append("or faster than LLVM")
    if benchmark.max_megabytes:
        limits.append(f"{benchmark.max_megabytes} MB")
    return ", ".join(limits)


def run_benchmark(benchmark, command, reference, run_count):
    """Return the table cells of `benchmark`, and whether it is within its limits."""
    seconds, reference_seconds = measure_interleaved(command, reference, run_count)
    time_ratio = seconds / reference_seconds / benchmark.get_work_ratio()
    is_within_limits = time_ratio <= (benchmark.max_time_ratio or math.inf)
    if not is_within_limits and benchmark.make_alternative:
        seconds_again, alternative_seconds = measure_interleaved(
            command, benchmark.make_alternative(), run_count
        )
        is_within_limits = seconds_again < alternative_seconds
    memory_cell = ""
    if benchmark.max_memory_ratio:
        megabytes = command.measure_peak_bytes() / 1e6
        reference_megabytes = reference.measure_peak_bytes() / 1e6
        memory_ratio = megabytes / reference_megabytes
        memory_cell = f"{megabytes:,.0f} MB of {reference_megabytes:,.0f}: {memory_ratio:.2f}"
        is_within_limits &= memory_ratio <= benchmark.max_memory_ratio
        is_within_limits &= megabytes <= (benchmark.max_megabytes or math.inf)
    cells = (
        benchmark.name,
        f"{seconds:.2f} s",
        benchmark.reference_name,
        f"{reference_seconds:.2f} s",
        f"{time_ratio:.2f}",
        memory_cell,
        format_limits(benchmark),
    )
    return cells, is_within_limits


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex for `NAME / REFERENCE`")
    parser.add_argument("--limited", action="store_true", help="skip the rows without a limit")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"), help="needs 8 GB")
    parser.add_argument("--projects", type=Path, help="a directory with PROJECT/build/profiles")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    # A regular install compiles the bytecode, but an editable install may have none.
    for package in ("lint", "rules"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    selected = [
        (benchmark, benchmark.make_commands())
        for benchmark in list_benchmarks(BenchmarkInputs(options.work), options.projects)
        if re.search(options.pattern, f"{benchmark.name} / {benchmark.reference_name}")
        and (benchmark.max_time_ratio or not options.limited)
    ]

    print("| Benchmark | covlint | Reference | Reference time | Time ratio | Memory | Limit |")
    print("|---|--:|---|--:|--:|---|---|")
    missed_benchmarks = []
    for benchmark, commands in selected:
        cells, is_within_limits = run_benchmark(benchmark, *commands, options.runs)
        print(f"| {' | '.join(cells)} |", flush=True)
        if not is_within_limits:
            missed_benchmarks.append(benchmark)
    if missed_benchmarks:
        print("\nRows that missed their limit:\n")
    for benchmark in missed_benchmarks:
        print(f"- {benchmark.name} (against {benchmark.reference_name})")
    return 1 if missed_benchmarks else 0


sys.exit(main())
