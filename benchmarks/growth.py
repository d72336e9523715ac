"""The benchmarks that compare `report` and `diff` on one input and on a tenth of it."""

from functools import partial
from typing import NamedTuple

from benchmarks.commands import TENTH_OF_INPUT, Benchmark, make_covlint_command
from benchmarks.inputs import (
    generate_c_source,
    generate_main,
    link_program,
    run_in_parallel,
    run_program,
)
from tests.support.tools import write_file

MAX_GROWTH_RATIO = 12
FORMATS_BY_COMMAND = {
    "report": ("text", "json", "lcov", "cobertura", "sonar", "markdown", "html"),
    "diff": ("text", "json", "markdown", "github"),
}
EDITED_FUNCTION_STRIDE = 10  # the head edits every tenth function of the base


class ProjectSize(NamedTuple):
    file_count: int = 10
    function_count: int = 10  # in each file
    program_count: int = 1
    run_count: int = 1  # of each program
    merges_runs: bool = False  # whether each run is passed as a merged artifact of its own


# The smaller size of each dimension, and the field that the larger one multiplies by ten.
DIMENSIONS = {
    "files": (ProjectSize(file_count=200), "file_count"),
    "lines": (ProjectSize(file_count=1, function_count=2000), "function_count"),
    "programs": (ProjectSize(program_count=20), "program_count"),
    "profiles": (ProjectSize(run_count=500), "run_count"),
    "artifacts": (ProjectSize(run_count=20, merges_runs=True), "run_count"),
}


def write_sources(root_directory, size, is_edited):
    """Write `app.c`, which includes all other sources."""
    includes, names = [], []
    for seed in range(size.file_count):
        source, file_names = generate_c_source(seed, size.function_count)
        for name in file_names[::EDITED_FUNCTION_STRIDE] if is_edited else ():
            header = f"int {name}(int x) {{\n"
            source = source.replace(header, f"{header}  if (x < 0)\n    return 0;\n", 1)
        write_file(root_directory / f"src/{seed // 50}/f{seed}.c", source)
        includes.append(f'#include "src/{seed // 50}/f{seed}.c"\n')
        names += file_names
    write_file(root_directory / "app.c", "".join(includes) + generate_main(names))


def build_checkout(root_directory, size, is_edited):
    """Build and run the programs, and leave the inputs of covlint in `build`."""
    write_sources(root_directory, size, is_edited)

    def build_and_run(index):
        # A source of its own gives each program its own build id.
        write_file(root_directory / f"own{index}.c", f"int own{index}(void) {{ return 0; }}\n")
        program = link_program(root_directory, ["app.c", f"own{index}.c"], f"app{index}")
        for seed in range(size.run_count):
            run_program(program, index + seed)

    run_in_parallel(build_and_run, range(size.program_count))
    if size.merges_runs:
        unmerged = (root_directory / "build").rename(root_directory / "unmerged")
        for profile in unmerged.glob("profiles/*"):
            artifact_directory = root_directory / "build" / profile.stem
            run_covlint(root_directory, "merge", "unmerged/app0", profile, "-o", artifact_directory)


def run_covlint(root_directory, *arguments):
    make_covlint_command(*arguments, cwd=root_directory).measure_seconds()


def list_input_paths(root_directory, size):
    build_directory = root_directory / "build"
    return sorted(build_directory.iterdir()) if size.merges_runs else [build_directory]


def build_project(work_directory, size):
    """Return a directory with the checkout `head`, and the merged artifact `base`."""
    directory = work_directory / "-".join(["growth", *map(str, size)])
    if not (directory / "base").exists():
        print(f"building {directory.name}", flush=True)
        # The base is one artifact in any case, so it needs one run.
        base_size = size._replace(run_count=3, merges_runs=False)
        build_checkout(directory / "head", size, is_edited=True)
        build_checkout(directory / "main", base_size, is_edited=False)
        run_covlint(directory / "main", "merge", "build", "-o", directory / "base")
    return directory


def make_growth_command(work_directory, size, command, output_format):
    directory = build_project(work_directory, size)
    base = [directory / "base"] if command == "diff" else []
    arguments = (*base, *list_input_paths(directory / "head", size), "--format", output_format)
    return make_covlint_command(command, *arguments, cwd=directory / "head")


def compare_sizes(work_directory, dimension, command, output_format):
    small_size, field = DIMENSIONS[dimension]
    large_size = small_size._replace(**{field: 10 * getattr(small_size, field)})
    return tuple(
        make_growth_command(work_directory, size, command, output_format)
        for size in (large_size, small_size)
    )


def list_growth_benchmarks(inputs):
    for dimension in DIMENSIONS:
        for command, output_formats in FORMATS_BY_COMMAND.items():
            for output_format in output_formats:
                yield Benchmark(
                    f"growth in {dimension}, {command} as {output_format}",
                    TENTH_OF_INPUT,
                    partial(
                        compare_sizes, inputs.work_directory, dimension, command, output_format
                    ),
                    max_time_ratio=MAX_GROWTH_RATIO,
                )
