"""The benchmark inputs. Each is built on first use and cached in the work directory."""

import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import wraps

from benchmarks.clone import clone_program
from covlint.containers.base import SectionRole
from covlint.containers.objects import open_first_object
from covlint.formats.names import hash_name
from tests.support import craft, large
from tests.support.tools import COVERAGE_FLAGS, run_command, write_file

MILLION = 1_000_000
STATEMENTS = (
    "if (x > {n}) x -= {n};",
    "for (int i = 0; i < {n}; i++) x += i & 1 ? 1 : -1;",
    "while (x > {n} && x % 2) x /= 3;",
    "switch (x % {n}) {{ case 0: x++; break; case 1: return 1; default: x--; }}",
    "x = MAX(x, {n});",
)
CROSS_TARGETS = {
    "ELF": ("x86_64-linux-gnu", "ld.lld-22 -e main -o"),
    "Mach-O": (
        "arm64-apple-macos12",
        "ld64.lld-22 -arch arm64 -platform_version macos 12 12 -e _main -o",
    ),
    "PE": ("x86_64-pc-windows-msvc", "lld-link-22 /entry:main /subsystem:console /nodefaultlib"),
    "Wasm": ("wasm32", "wasm-ld-22 --no-entry --no-gc-sections -o"),
}
MAIN_SOURCE = """\
namespace testing {
void InitGoogleTest(int *, char **);
struct UnitTest { static UnitTest *GetInstance(); int Run(); };
}
int main(int argc, char **argv) {
  testing::InitGoogleTest(&argc, argv);
  return testing::UnitTest::GetInstance()->Run() + !FUNCTION(argc);
}
"""
SELECTING_MAIN_SOURCE = """\
#include <stdlib.h>
static int (*const functions[])(int) = {FUNCTIONS};
int main(int argc, char **argv) {
  int seed = atoi(argv[1]);
  for (unsigned i = seed % 3; i < sizeof functions / sizeof *functions; i += 3) functions[i](seed);
}
"""
# It has only static definitions, so its object can be linked many times.
DWARF_UNIT_SOURCE = """\
#include <map>
#include <string>
__attribute__((used)) static int count_keys(const std::map<std::string, int> &values) {
  return values.size();
}
"""
RUNTIME_SOURCE = """\
int __llvm_profile_runtime;
#ifdef _WIN32
__attribute__((section(".lprfn$A"), used)) const char names_begin = 0;
#endif
"""


def generate_c_source(seed, function_count):
    """Return a C source and its function names. Names, structure and positions vary with `seed`."""
    rng, lines = random.Random(seed), ["#define MAX(a, b) ((a) > (b) ? (a) : (b))"]
    names = [f"f{seed}_{index}" for index in range(function_count)]
    for name in names:
        body = (
            rng.choice(STATEMENTS).format(n=rng.randrange(2, 99))
            for _ in range(rng.randrange(1, 5))
        )
        lines += [
            f"int {name}(int x) {{",
            *(f"  {statement}" for statement in body),
            "  return x;",
            "}",
        ]
    return "\n".join(lines) + "\n", names


def generate_main(names):
    """Return a `main` that calls a third of the functions in `names`. Its argument selects them."""
    return SELECTING_MAIN_SOURCE.replace("FUNCTIONS", ",\n".join(names))


def link_program(root_directory, source_names, program_name="app"):
    program = root_directory / "build" / program_name
    program.parent.mkdir(exist_ok=True)
    flags = ("-fuse-ld=lld", "-Wl,--build-id", *COVERAGE_FLAGS)
    run_command("clang-22", *flags, *source_names, "-o", program, cwd=root_directory)
    return program


def run_program(program, seed):
    profile_path = program.parent / f"profiles/{program.name}-{seed}.profraw"
    run_command(program, seed, env={"LLVM_PROFILE_FILE": profile_path})


def run_in_parallel(function, items):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(function, items))


def cache_input(name):
    """Make a builder run once for each set of arguments, and return the path `name`-ARGUMENTS."""

    def decorate_builder(build_input):
        @wraps(build_input)
        def get_path(self, *arguments):
            target = self.work_directory / "-".join([name, *map(str, arguments)])
            stamp_path = target.with_name(f"{target.name}.done")
            if not stamp_path.exists():
                print(f"building {target.name}", flush=True)
                build_input(self, target, *arguments)
                stamp_path.touch()
            return target

        return get_path

    return decorate_builder


class BenchmarkInputs:
    def __init__(self, work_directory):
        self.work_directory = work_directory.absolute()
        self.work_directory.mkdir(parents=True, exist_ok=True)

    @cache_input("googletest")
    def build_googletest(self, target):
        _, profile = large.build_googletest(target)
        run_command("llvm-profdata-22", "merge", profile, "-o", target / "tests.profdata")

    @cache_input("rust")
    def build_rust_program(self, target):
        large.build_rust_program(target)

    def get_program(self, language):
        return (
            self.build_googletest() / "tests"
            if language == "cpp"
            else self.build_rust_program() / "target/debug/large"
        )

    @cache_input("cloned")
    def build_clone(self, target, language, function_count, variant):
        """Build a clone.

        Variant "whole" has sources and counts, "bare" neither, "unnamed" no names. "moved" has
        separate sources for each copy, in another directory than the one that its mappings name.
        """
        program = self.get_program(language)
        profile = (
            self.build_googletest() / "tests.profraw"
            if language == "cpp"
            else self.build_rust_program() / "large.profraw"
        )
        clone_program(
            program,
            profile,
            target,
            function_count,
            with_sources=variant in ("whole", "moved"),
            with_names=variant != "unnamed",
            splits_sources=variant == "moved",
        )
        if variant == "moved":
            (target / "sources").rename(target / "checkout")

    @cache_input("foreign_rust")
    def build_foreign_program(self, target):
        """Link the program whose sources were moved into a directory that has no sources."""
        target.mkdir(exist_ok=True)
        (target / "program").hardlink_to(self.build_clone("rust", MILLION, "moved") / "program")

    @cache_input("many_programs")
    def build_many_programs(self, target, count):
        """Link each program from googletest, one test and a unique `main`, in random order."""
        objects = sorted((self.build_googletest() / "objects").iterdir())
        library = [path for path in objects if path.stem.endswith("-all")]
        # The spec-builders test defines `main`.
        tests = [path for path in objects if path not in library and "spec-" not in path.name]
        (target / "build").mkdir(parents=True, exist_ok=True)

        def build_and_run(index):
            source, names = generate_c_source(index, 2)
            main = write_file(
                target / f"src/main{index}.cc", source + MAIN_SOURCE.replace("FUNCTION", names[0])
            )
            inputs = [main, *library, tests[index % len(tests)]]
            random.Random(index).shuffle(inputs)
            program = target / f"build/test{index}"
            run_command(
                "clang++-22",
                "-fuse-ld=lld",
                "-Wl,--build-id",
                *COVERAGE_FLAGS,
                *inputs,
                "-o",
                program,
            )
            profile = {"LLVM_PROFILE_FILE": target / f"build/profiles/{index}.profraw"}
            run_command(
                program,
                "--gtest_filter=-*Death*:*Thread*:*Mutex*",
                env=profile,
                cwd=target,
                check=False,
            )

        run_in_parallel(build_and_run, range(count))

    @cache_input("indexed")
    def build_indexed_programs(self, target, count):
        """Link the programs into `target`, and convert each raw profile to an indexed one."""
        build_directory = self.build_many_programs(count) / "build"
        (target / "build/profiles").mkdir(parents=True, exist_ok=True)

        def convert_profile(index):
            (target / f"build/test{index}").hardlink_to(build_directory / f"test{index}")
            raw_path = build_directory / f"profiles/{index}.profraw"
            indexed_path = target / f"build/profiles/{index}.profdata"
            run_command("llvm-profdata-22", "merge", raw_path, "-o", indexed_path)

        run_in_parallel(convert_profile, range(count))

    @cache_input("spawned")
    def build_spawned_program(self, target, run_count):
        """Build one program of 300 functions. Each run calls a third of them, and has a profile."""
        source, names = generate_c_source(0, 299)
        write_file(target / "app.c", source + generate_main(names))
        program = link_program(target, ["app.c"])
        run_in_parallel(lambda index: run_program(program, index), range(run_count))

    @cache_input("without_a_name")
    def build_programs_missing_name(self, target, count):
        """Copy the programs, and corrupt the name hash of one library function in each."""
        name_hash = hash_name(b"_ZN7testing8UnitTest3RunEv").to_bytes(8, "little")
        for program in self.build_many_programs(count).glob("build/test*"):
            [covfun], contents = (
                open_first_object(str(program)).get_sections(SectionRole.COVFUN),
                program.read_bytes(),
            )
            offset = contents.index(name_hash, covfun.offset)
            write_file(target / program.name, craft.patch_bytes(contents, offset, b"lost"))

    @cache_input("ordinary_files")
    def build_ordinary_files(self, target):
        """Write the files of a typical commit, none of which has coverage data."""
        for index in range(50):
            suffix = (".c", ".h", ".md", ".py", ".rs")[index % 5]
            write_file(target / f"file{index}{suffix}", generate_c_source(index, 20)[0])

    @cache_input("profiles")
    def build_profiles(self, target):
        for index in range(200):
            shard = {"GTEST_TOTAL_SHARDS": 200, "GTEST_SHARD_INDEX": index}
            environment = shard | {"LLVM_PROFILE_FILE": target / f"{index}.profraw"}
            run_command(
                self.get_program("cpp"),
                "--gtest_filter=-*Death*",
                env=environment,
                cwd=self.work_directory,
                check=False,
            )

    @cache_input("objects")
    def build_objects(self, target, count):
        def compile_batch(first_seed):
            seeds = range(first_seed, first_seed + 50)
            sources = [
                write_file(f"{target}-src/o{seed}.c", generate_c_source(seed, 3 + seed % 15)[0])
                for seed in seeds
            ]
            run_command("clang-22", *COVERAGE_FLAGS, "-c", *sources, cwd=target)

        target.mkdir(exist_ok=True)
        run_in_parallel(compile_batch, range(0, count, 50))

    @cache_input("archive")
    def build_archive(self, target):
        run_command("llvm-ar-22", "rc", target, *sorted(self.build_objects(1000).glob("*.o")))

    @cache_input("foreign")
    def build_cross_target(self, target, container):
        triple, linker = CROSS_TARGETS[container]
        directory = target.with_name(f"{target.name}-parts")
        sources = [
            write_file(directory / f"p{seed}.c", generate_c_source(seed, 5000)[0])
            for seed in range(10)
        ]
        sources.append(
            write_file(directory / "main.c", RUNTIME_SOURCE + "int main(void) { return 0; }\n")
        )
        run_in_parallel(
            lambda source: run_command(
                "clang-22", "-target", triple, *COVERAGE_FLAGS, "-c", source, cwd=directory
            ),
            sources,
        )
        output = [f"/out:{target}"] if container == "PE" else [target]
        run_command(*linker.split(), *output, *sorted(directory.glob("*.o")))
        shutil.rmtree(directory)

    @cache_input("dwarf_library")
    def build_dwarf_library(self, target, unit_count):
        """Build an instrumented library that also has `unit_count` uninstrumented DWARF units."""
        write_file(target / "unit.cpp", DWARF_UNIT_SOURCE)
        write_file(target / "api.c", generate_c_source(0, 3)[0])
        run_command("clang++-22", "-g", "-fPIC", "-c", "unit.cpp", cwd=target)
        run_command("clang-22", *COVERAGE_FLAGS, "-g", "-fPIC", "-c", "api.c", cwd=target)
        objects = ["unit.o"] * unit_count + ["api.o"]
        linker = ("clang++-22", "-fuse-ld=lld", "-shared", *COVERAGE_FLAGS)
        run_command(*linker, *objects, "-o", "libunits.so", cwd=target)
        for path in target.glob("*.o"):
            path.unlink()

    @cache_input("giant_function")
    def build_giant_function(self, target):
        regions = [craft.make_code_region(span=(1, 1, 200_000, 2))]
        for index in range(100_000):
            regions += [
                craft.make_code_region(craft.encode_counter(index), (1, 3, 0, 20)),
                craft.make_branch_region(craft.encode_counter(index)),
            ]
        write_file(target, craft.make_binary_with_mapping(craft.make_mapping(regions)))

    @cache_input("gcov_pairs")
    def build_gcov_pairs(self, target):
        def build_batch(first_seed):
            directory, calls = target / str(first_seed), []
            for seed in range(first_seed, first_seed + 99):
                source, names = generate_c_source(seed, 3 + seed % 15)
                write_file(directory / f"g{seed}.c", source)
                calls += [f"{{ int {name}(int); {name}(argc + {seed}); }}" for name in names]
            write_file(
                directory / "main.c",
                "int main(int argc, char **argv) {\n" + "\n".join(calls) + "\n}\n",
            )
            run_command(
                "clang-22", "--coverage", "-c", *sorted(directory.glob("*.c")), cwd=directory
            )
            run_command(
                "clang-22", "--coverage", *sorted(directory.glob("*.o")), "-o", directory / "app"
            )
            run_command(directory / "app")
            for path in (*directory.glob("*.[co]"), directory / "app"):
                path.unlink()

        run_in_parallel(build_batch, range(0, 2000, 100))
