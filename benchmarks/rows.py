"""The benchmarks that compare covlint with a reference command."""

import math
from functools import partial

from benchmarks.commands import (
    API_SCRIPT,
    IMPORTS_ONLY,
    IMPORTS_SCRIPT,
    LLVM_PIPELINE,
    LOAD_COMMAND,
    TENTH_OF_INPUT,
    TYPER_SCRIPT,
    VALID_BUILD,
    VALID_FUNCTIONS,
    Benchmark,
    Project,
    compare_check_with_imports,
    compare_check_with_load,
    make_covlint_command,
    make_load_command,
    make_per_file_command,
    make_python_command,
)
from benchmarks.growth import list_growth_benchmarks
from benchmarks.inputs import CROSS_TARGETS, MILLION
from benchmarks.measure import Command
from covlint import check
from tests.support.tools import SAMPLES

# Runs `covlint` with the remaining arguments, after the import that Mach-O and PE files need.
LIEF_SCRIPT = "import lief; from covlint.__main__ import main; main()"


def list_many_program_benchmarks(inputs):
    output_directory = inputs.work_directory

    def get_project(program_count=300):
        return Project(inputs.build_many_programs(program_count), output_directory)

    def compare_why():
        project = get_project()
        command = make_covlint_command("why", "gtest.cc:2700", "build", cwd=project.root_directory)
        return command, project.make_check_command()

    def compare_with_30_programs():
        return get_project().make_check_command(), get_project(30).make_check_command()

    def compare_api():
        project = get_project()
        command = make_python_command(API_SCRIPT, project.root_directory / "build")
        return command, project.make_llvm_command()

    def compare_with_valid_build(*paths):
        return get_project().make_check_command(*paths), get_project().make_check_command()

    yield Benchmark(
        "check, 300 programs",
        LLVM_PIPELINE,
        lambda: get_project().compare_check(),
        max_time_ratio=1 / 3,
        max_memory_ratio=math.inf,
        max_megabytes=300,
    )
    yield Benchmark(
        "merge and export, 300 programs",
        LLVM_PIPELINE,
        lambda: get_project().compare_merge(),
        max_time_ratio=1 / 2,
        max_memory_ratio=math.inf,
    )
    yield Benchmark(
        "report, 300 programs",
        LLVM_PIPELINE,
        lambda: get_project().compare_report(),
        max_time_ratio=1 / 4,
        max_memory_ratio=math.inf,
        max_megabytes=250,
    )
    yield Benchmark(
        "report, 10,000 raw profiles",
        LLVM_PIPELINE,
        lambda: Project(inputs.build_spawned_program(10_000), output_directory).compare_report(),
        max_time_ratio=1 / 2,
        max_memory_ratio=math.inf,
    )
    yield Benchmark(
        "report, 300 indexed profiles",
        LLVM_PIPELINE,
        lambda: Project(inputs.build_indexed_programs(300), output_directory).compare_report(),
        max_time_ratio=1 / 2,
        max_memory_ratio=math.inf,
        max_megabytes=300,
    )
    yield Benchmark(
        "diff, 300 programs",
        "report",
        lambda: (get_project().make_diff_command(), get_project().make_report_command()),
        max_time_ratio=1.5,
    )
    yield Benchmark("why, 300 programs", "check", compare_why, max_time_ratio=1)
    yield Benchmark(
        "check, 300 programs",
        TENTH_OF_INPUT,
        compare_with_30_programs,
        max_time_ratio=12,
        max_memory_ratio=12,
    )
    yield Benchmark("Python API, 300 programs", LLVM_PIPELINE, compare_api)
    yield Benchmark(
        "300 programs and 200 orphan profiles",
        VALID_BUILD,
        lambda: compare_with_valid_build("build", inputs.build_profiles()),
        max_memory_ratio=math.inf,
    )
    yield Benchmark(
        "300 programs with a missing name",
        VALID_BUILD,
        lambda: compare_with_valid_build(inputs.build_programs_missing_name(300), "build/profiles"),
        max_memory_ratio=math.inf,
    )


def list_million_function_benchmarks(inputs):
    def get_clone(language="cpp", variant="whole", function_count=MILLION):
        return inputs.build_clone(language, function_count, variant) / "program"

    def compare_with_report(*arguments):
        profile = get_clone().with_name("counts.profdata")
        reference = Command(["llvm-cov-22", "report", f"-instr-profile={profile}", get_clone()])
        return make_covlint_command(*arguments, get_clone(), profile), reference

    def make_check_command(variant, *options, function_count=MILLION, status=0):
        """Run in the clone's directory, so that the source search finds no other clone's files."""
        directory = get_clone("cpp", variant, function_count).parent
        return make_covlint_command("check", "program", *options, statuses=(status,), cwd=directory)

    def make_findings_command(output_format):
        return make_check_command("unnamed", "--format", output_format, status=1)

    def compare_findings(output_format, reference_format):
        return make_findings_command(output_format), make_findings_command(reference_format)

    def compare_with_export(directory, *options):
        arguments = ("report", "program", "counts.profdata", "--all-sources", "--format", "lcov")
        reference = "llvm-cov-22 export -format=lcov -instr-profile=counts.profdata program"
        return (
            make_covlint_command(*arguments, *options, statuses=(0, 1), cwd=directory),
            Command(reference.split(), cwd=directory),
        )

    def compare_many_sources_with_export():
        directory = inputs.build_clone("rust", MILLION, "moved").absolute()
        equivalence = f"--path-equivalence={directory}/sources,{directory}/checkout"
        return compare_with_export(directory, equivalence)

    def compare_foreign_program(directory):
        command = make_covlint_command("check", "program", statuses=(0, 1), cwd=directory)
        return command, make_load_command(directory / "program")

    def compare_ten_million():
        return make_check_command("bare", function_count=10 * MILLION), make_check_command("bare")

    def compare_with_load(command, *options):
        return make_covlint_command(command, get_clone(), *options), make_load_command(get_clone())

    yield Benchmark(
        "report, 1M functions",
        "llvm-cov export",
        lambda: compare_with_export(get_clone().parent),
        max_time_ratio=1 / 2,
        max_memory_ratio=1 / 2,
    )
    yield Benchmark(
        "report, 1M functions in 27,135 sources",
        "llvm-cov export",
        compare_many_sources_with_export,
        max_memory_ratio=math.inf,
    )
    for name, language in (("C++", "cpp"), ("Rust", "rust")):
        yield Benchmark(
            f"check, 1M functions, {name}",
            "llvm-cov",
            lambda language=language: compare_check_with_load(get_clone(language)),
            max_time_ratio=1 / 3.5,
            max_memory_ratio=1 / 4,
        )
    yield Benchmark(
        "check, 1M functions, sources missing",
        "llvm-cov",
        lambda: compare_foreign_program(inputs.build_foreign_program()),
        max_time_ratio=1 / 3.5,
    )
    yield Benchmark(
        "check, 1M functions, sources moved",
        "llvm-cov",
        lambda: compare_foreign_program(inputs.build_clone("rust", MILLION, "moved")),
        max_time_ratio=1 / 3.5,
    )
    yield Benchmark(
        "1M findings as text",
        VALID_FUNCTIONS,
        lambda: (make_findings_command("text"), make_check_command("bare")),
        max_time_ratio=2,
    )
    yield Benchmark(
        "10M functions", TENTH_OF_INPUT, compare_ten_million, max_time_ratio=12, max_memory_ratio=12
    )
    yield Benchmark(
        "repair, 1M functions",
        "llvm-cov",
        partial(compare_with_load, "repair", "-o", inputs.work_directory / "repaired"),
        max_time_ratio=1,
    )
    yield Benchmark(
        "Python API, 1M functions",
        "llvm-cov",
        lambda: (make_python_command(API_SCRIPT, get_clone()), make_load_command(get_clone())),
    )
    yield Benchmark("inspect, 1M functions", "llvm-cov", partial(compare_with_load, "inspect"))
    artifact_directory = inputs.work_directory / "artifact-1M"
    for arguments in (["check"], ["why", "gtest.cc:2700"], ["merge", "-o", artifact_directory]):
        yield Benchmark(
            f"{arguments[0]}, 1M functions with counts",
            "llvm-cov report",
            partial(compare_with_report, *arguments),
        )
    for name in ("json", "sarif", "markdown"):
        yield Benchmark(
            f"1M findings as {name}",
            "as text",
            partial(compare_findings, name, "text"),
            max_time_ratio=2 if name == "json" else None,
        )


def list_many_file_benchmarks(inputs):
    def make_check_command(object_count):
        return make_covlint_command("check", inputs.build_objects(object_count))

    def compare_objects():
        reference = make_per_file_command(inputs.build_objects(1000), "*.o", LOAD_COMMAND)
        return make_check_command(1000), reference

    def compare_profiles(command):
        profiles, merged = inputs.build_profiles(), inputs.work_directory / "merged"
        reference = Command(["llvm-profdata-22", "merge", "-j", "2", profiles, "-o", merged])
        return make_covlint_command(command, inputs.get_program("cpp"), profiles), reference

    def compare_gcov():
        directory = inputs.build_gcov_pairs()
        reference = make_per_file_command(directory, "*.gcda", "llvm-cov-22 gcov -n")
        return make_covlint_command("check", directory), reference

    def compare_hook():
        files = sorted(inputs.build_ordinary_files().iterdir())
        command = make_covlint_command("check", "--committed", *files)
        return command, make_python_command(TYPER_SCRIPT)

    yield Benchmark(
        "Archive of 1,000 objects",
        IMPORTS_ONLY,
        lambda: compare_check_with_imports(inputs.build_archive()),
        max_time_ratio=2,
    )
    yield Benchmark(
        "Hook, 50 files with no coverage data",
        "an empty typer command",
        compare_hook,
        max_time_ratio=1.5,
    )
    yield Benchmark(
        "1,000 small objects", "llvm-cov per file", compare_objects, max_time_ratio=1 / 5
    )
    yield Benchmark(
        "10,000 small objects",
        TENTH_OF_INPUT,
        lambda: (make_check_command(10_000), make_check_command(1000)),
        max_time_ratio=12,
        max_memory_ratio=12,
    )
    yield Benchmark(
        "200 profiles and their program",
        "llvm-profdata merge",
        partial(compare_profiles, "check"),
        max_time_ratio=1 / 3,
    )
    yield Benchmark(
        "match, 200 profiles", "llvm-profdata merge", partial(compare_profiles, "match")
    )
    yield Benchmark("2,000 gcov pairs", "llvm-cov gcov per file", compare_gcov, max_time_ratio=1)


def list_single_file_benchmarks(inputs):
    def get_small_object():
        return inputs.build_objects(1000) / "o7.o"

    def list_large_objects():
        return sorted((inputs.build_googletest() / "objects").glob("gmock-matchers-*.o"))

    def compare_many_sections():
        reference = make_covlint_command("check", inputs.get_program("cpp"))
        return make_covlint_command("check", *list_large_objects()), reference

    def count_functions(*paths):
        return sum(file.functions for file in check(paths).inputs)

    def compare_api():
        command = make_python_command(API_SCRIPT, get_small_object())
        return command, make_python_command(IMPORTS_SCRIPT)

    def compare_html():
        directory, output_path = (
            inputs.build_googletest(),
            inputs.work_directory / "googletest-html",
        )
        options = ("--all-sources", "--output", f"html:{output_path}.html")
        reference = "llvm-cov-22 show -format=html -instr-profile=tests.profdata tests"
        return (
            make_covlint_command(
                "report", "tests", "tests.profdata", *options, statuses=(0, 1), cwd=directory
            ),
            Command([*reference.split(), f"-output-dir={output_path}"], cwd=directory),
        )

    def compare_container(name):
        return (
            make_covlint_command("check", inputs.build_cross_target(name)),
            make_python_command(LIEF_SCRIPT, "check", inputs.build_cross_target("ELF")),
        )

    def compare_dwarf_units():
        return tuple(
            make_covlint_command("check", ".", cwd=inputs.build_dwarf_library(unit_count))
            for unit_count in (1000, 1)
        )

    yield Benchmark(
        "One small ELF file",
        IMPORTS_ONLY,
        lambda: compare_check_with_imports(get_small_object()),
        max_time_ratio=1.25,
    )
    yield Benchmark(
        "Objects of 50,000 sections, per function",
        "the linked program",
        compare_many_sections,
        max_time_ratio=3,
        get_work_ratio=lambda: (
            count_functions(*list_large_objects()) / count_functions(inputs.get_program("cpp"))
        ),
    )
    yield Benchmark("report as HTML, googletest", "llvm-cov show", compare_html, max_time_ratio=1)
    for name in ("Mach-O", "PE", "Wasm"):
        yield Benchmark(
            f"check, 50,000 functions in {name}",
            "ELF, and importing lief",
            partial(compare_container, name),
            max_time_ratio=1.3,
        )
    yield Benchmark("Library of 1,000 DWARF units", "a library of one unit", compare_dwarf_units)
    yield Benchmark("Python API, one small file", IMPORTS_ONLY, compare_api)
    path_getters = {
        "One small ELF file": get_small_object,
        "googletest program": partial(inputs.get_program, "cpp"),
        "Archive of 1,000 objects": inputs.build_archive,
        **{
            f"{name}, 50,000 functions": partial(inputs.build_cross_target, name)
            for name in CROSS_TARGETS
        },
        "One function of 200,000 regions": inputs.build_giant_function,
    }
    for name, get_path in path_getters.items():
        yield Benchmark(
            name, "llvm-cov", lambda get_path=get_path: compare_check_with_load(get_path())
        )


def list_project_benchmarks(projects_directory, output_directory):
    """Yield the benchmarks of each project. Its optional file `llvm` has its LLVM release."""
    tour_command = make_covlint_command("check", "samples/tour", statuses=(1,), cwd=SAMPLES.parent)
    for build_directory in sorted(projects_directory.absolute().glob("*/build/")):
        root_directory = build_directory.parent
        release_path = root_directory / "llvm"
        release = int(release_path.read_text()) if release_path.exists() else 22
        project, name = Project(root_directory, output_directory, release), root_directory.name
        yield Benchmark(f"check, {name}", LLVM_PIPELINE, project.compare_check)
        yield Benchmark(f"merge and export, {name}", LLVM_PIPELINE, project.compare_merge)
        yield Benchmark(f"report, {name}", LLVM_PIPELINE, project.compare_report)
        yield Benchmark(
            f"report, {name}",
            "check samples/tour",
            lambda project=project: (project.make_report_command(), tour_command),
            max_time_ratio=3,
            make_alternative=project.make_llvm_command,
        )


def list_benchmarks(inputs, projects_directory):
    yield from list_many_program_benchmarks(inputs)
    yield from list_million_function_benchmarks(inputs)
    yield from list_many_file_benchmarks(inputs)
    yield from list_single_file_benchmarks(inputs)
    yield from list_growth_benchmarks(inputs)
    if projects_directory:
        yield from list_project_benchmarks(projects_directory, inputs.work_directory)
