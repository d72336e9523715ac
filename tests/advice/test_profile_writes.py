"""Modules that are written twice, too early or not at all, and the fixes for them."""

import os
import shutil
from glob import glob

import pytest

import covlint
from tests.support.advice import (
    assert_counts,
    assert_fixed,
    extract_code_span,
    extract_flags,
    get_finding,
    get_findings,
    get_reported_counts,
)
from tests.support.checks import get_rule_names
from tests.support.reports import export_standard_report, parse_line_counts
from tests.support.tools import (
    compile_with_clang,
    merge_profiles,
    require_tool,
    run_command,
    write_file,
)

DECLARATIONS = """\
#include <dlfcn.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
extern char **environ;
int __llvm_profile_write_file(void), __llvm_profile_dump(void);
void __llvm_profile_reset_counters(void);
int triple(int value);
"""
TRIPLE = {"triple.c": "int triple(int value) {\n  return 3 * value;\n}\n"}
TRIPLE_LINE = "triple.c", 2
LIBRARY_FLAGS = "-Lbuild", "-ltriple", "-Wl,-rpath,$ORIGIN"
RESET = "__llvm_profile_reset_counters();"
FORK = "triple(1);\nif (fork() == 0) {\n%s\nreturn triple(0);\n}\nwait(0);"
SPAWN = """\
if (argc > 1)
  return triple(0);
triple(1);
pid_t child;
posix_spawn(&child, argv[0], 0, 0, (char *[]){argv[0], "child", 0}, environ);
wait(0);"""
# Go's identifying section, and its way to exit.
GO_HOST = """\
#include <sys/syscall.h>
#include <unistd.h>
__attribute__((section(".go.buildinfo"), used)) char build_info[] = "\\377 Go buildinf:";
int triple(int value);
int main(void) { syscall(SYS_exit_group, triple(0)); }
"""


def build_app(body, *flags, sources=TRIPLE):
    """Build build/app, whose `main` has `body` from line 2 of main.c."""
    write_file("runtime.h", DECLARATIONS)
    os.makedirs("build", exist_ok=True)
    main = f"int main(int argc, char **argv) {{\n{body}\nreturn 0;\n}}\n"
    compile_with_clang("build/app", {"main.c": main} | sources, "-include", "runtime.h", *flags)


def build_library(*flags):
    os.makedirs("build", exist_ok=True)
    compile_with_clang("build/libtriple.so", TRIPLE, "-shared", "-fPIC", *flags)


def run_programs(*programs, pattern="%p.profraw"):
    """Run `programs`, by default build/app, into an empty profile directory."""
    shutil.rmtree("build/profiles", ignore_errors=True)
    for program in programs or ["build/app"]:
        environment = {"LLVM_PROFILE_FILE": os.path.abspath(f"build/profiles/{pattern}")}
        run_command(program, env=environment, check=False)


def export_line_counts(*objects):
    report = export_standard_report(objects or ["build/app"], glob("build/profiles/*"))
    return parse_line_counts(report)


def get_continuous_fix(finding):
    """Return the compiler flags and the pattern that `finding` gives for continuous mode."""
    return extract_flags(f"`{extract_code_span(finding, '-mllvm')}`"), extract_code_span(
        finding, "%c"
    )


@pytest.mark.follows_fix("module-written-twice")
def test_forked_child_repeats_counts_and_spawned_child_does_not():
    build_app(FORK % "")
    run_programs()
    finding = get_finding("module-written-twice", "build")

    assert export_line_counts()[TRIPLE_LINE] == 3
    assert "forked child" in finding.cause
    assert "start the child with posix_spawn" in finding.fix
    build_app(SPAWN)
    run_programs()
    assert_fixed(finding.rule, "build")
    assert_counts({TRIPLE_LINE: 2, ("main.c", 3): 1}, "build")


def test_spawned_child_that_appends_to_a_fixed_name_is_only_a_note():
    build_app(SPAWN)
    run_programs(pattern="all.profraw")
    finding = get_finding("module-written-twice", "build")

    assert export_line_counts()[TRIPLE_LINE] == 2
    assert (finding.severity, finding.cause[:18]) == ("note", "separate processes")


def test_reset_in_forked_child_loses_executed_lines():
    build_app(FORK % RESET)
    run_programs()
    finding = get_finding("counters-reset", "build")

    assert export_line_counts()["main.c", 5] == 0
    assert (finding.severity, finding.line) == ("warning", 4)
    assert get_rule_names("build") == ["counters-reset"]


def test_reset_in_forked_child_does_not_reach_a_library():
    build_library()
    build_app(FORK % RESET, *LIBRARY_FLAGS, sources={})
    run_programs()
    finding = get_finding("module-written-twice", "build")

    assert export_line_counts("build/libtriple.so")[TRIPLE_LINE] == 3
    assert "build/libtriple.so 2 times" in finding.message
    assert "each module has its own runtime" in finding.cause


@pytest.mark.parametrize("is_host_instrumented", [True, False])
def test_reloaded_plugin_has_correct_counts(is_host_instrumented):
    build_library()
    load = """{ void *plugin = dlopen("libtriple.so", RTLD_NOW);
        ((int (*)(int))dlsym(plugin, "triple"))(1); dlclose(plugin); }"""
    flags = [] if is_host_instrumented else ["-fno-profile-instr-generate", "-fno-coverage-mapping"]
    build_app(f"if (argc > 1) fork();\n{3 * load}", "-Wl,-rpath,$ORIGIN", *flags, sources={})
    run_programs()
    severities = [finding.severity for finding in get_findings("module-written-twice", "build")]

    assert export_line_counts("build/libtriple.so")[TRIPLE_LINE] == 3
    assert severities == ([] if is_host_instrumented else ["note"])


@pytest.mark.follows_fix("module-written-twice", "profile-written-before-exit")
@pytest.mark.parametrize(
    ("call", "pattern", "rule", "wrong_count"),
    [
        ("__llvm_profile_write_file();", "%p.profraw", "module-written-twice", 3),
        ("__llvm_profile_write_file();", "%m.profraw", "profile-written-before-exit", 3),
        ("__llvm_profile_dump();", "%m.profraw", "profile-written-before-exit", 1),
    ],
)
def test_explicit_write_is_fixed_by_a_reset_after_it(call, pattern, rule, wrong_count):
    build_app(f"triple(1);\n{call}\ntriple(2);")
    run_programs(pattern=pattern)
    finding = get_finding(rule, "build")

    assert get_rule_names("build") == [rule]
    assert export_line_counts()[TRIPLE_LINE] == wrong_count
    assert "fork" not in finding.cause
    build_app(f"triple(1);\n{call}\n{extract_code_span(finding)}();\ntriple(2);")
    run_programs(pattern=pattern)
    assert get_rule_names("build") == []
    assert_counts({TRIPLE_LINE: 2, ("main.c", 5): 1}, "build")


def test_comments_and_declarations_are_not_runtime_calls():
    build_app(f"// {RESET}\nif (argc > 1) {{\nextern void {RESET}\n}}\n#if 0\n{RESET}\n#endif")
    run_programs()

    assert get_rule_names("build") == []


@pytest.mark.follows_fix("counters-reset")
def test_reset_in_a_callee_clears_the_callers_and_is_fixed_by_a_write():
    def build_with_prefix(prefix):
        clear = f"void clear(void) {{\n{prefix}{RESET}\n}}\n"
        build_app("void clear(void);\nclear();\ntriple(1);", sources=TRIPLE | {"clear.c": clear})
        run_programs()

    build_with_prefix("")
    finding = get_finding("counters-reset", "build")
    answer = covlint.why("main.c:4", "build", jobs=0)

    assert export_line_counts()["main.c", 4] == 0
    assert "clear.c:2" in finding.cause
    assert (answer.lines[0].reason, answer.lines[0].true) == (finding.rule, None)
    build_with_prefix(f"{extract_code_span(finding)}();")
    assert_fixed(finding.rule, "build")
    assert_counts({("main.c", 4): 1, ("clear.c", 2): 1}, "build")


def test_reset_without_evidence_is_a_note():
    build_app(f"if (argc > 1) {{\n{RESET}\n}}")
    run_programs()

    assert get_finding("counters-reset", "build").severity == "note"


DESTRUCTOR = "#define AT_EXIT __attribute__((destructor%s))\nAT_EXIT %s void release(void) {\n}\n"


@pytest.mark.follows_fix("destructor-after-write")
@pytest.mark.parametrize(
    ("linker", "linkage"),
    [("bfd", "static"), ("bfd", ""), ("lld", '__attribute__((visibility("hidden")))')],
)
def test_destructor_is_counted_in_continuous_mode(linker, linkage):
    sources = {"release.c": DESTRUCTOR % ("", linkage)}
    build_app("", f"-fuse-ld={linker}", sources=sources)
    run_programs()
    finding = get_finding("destructor-after-write", "build")
    flags, pattern = get_continuous_fix(finding)

    assert (finding.function, export_line_counts()["release.c", 3]) == ("release", 0)
    build_app("", *flags, sources=sources)
    run_programs()
    assert "-mllvm" not in get_finding(finding.rule, "build").fix
    run_programs(pattern=pattern)
    assert_fixed(finding.rule, "build")
    assert_counts({("release.c", 3): 1}, "build")


GLOBAL_OBJECTS = """\
int open_count;
struct Log { ~Log(); };
Log::~Log() {
  open_count--;
}
struct Leaked { ~Leaked() { open_count++; } };
struct PerThread { ~PerThread() { open_count += 2; } };
Log global_log;
Leaked *leaked = new Leaked;
thread_local PerThread per_thread;
int main(int argc, char **) {
  if (argc > 5) { delete leaked; return !&per_thread; }
}
"""


@pytest.mark.follows_fix("destructor-after-write")
@pytest.mark.parametrize(
    "flags", [["-O0"], ["-O0", "-fuse-ld=lld"], ["-O2"], ["-O0", "-fno-pie", "-no-pie"]]
)
def test_only_the_destructor_of_a_global_object_runs_after_the_write(flags):
    os.makedirs("build")
    sources = {"log.cc": GLOBAL_OBJECTS}
    compile_with_clang("build/app", sources, *flags, "-lstdc++", "-w")
    run_programs()
    finding = get_finding("destructor-after-write", "build")
    fix_flags, pattern = get_continuous_fix(finding)

    assert (finding.function, export_line_counts()["log.cc", 4]) == ("Log::~Log()", 0)
    compile_with_clang("build/app", sources, *flags, *fix_flags, "-lstdc++", "-w")
    run_programs(pattern=pattern)
    assert_fixed(finding.rule, "build")
    assert_counts({("log.cc", 4): 1, ("log.cc", 6): 0, ("log.cc", 7): 0}, "build")


def test_global_destructor_is_found_beside_an_unreported_copy_of_its_record():
    os.makedirs("build")
    header = write_file("other.h", "int other() { return 0; }\n")  # gives the unit other files
    compile_with_clang("build/a.o", {"log.cc": GLOBAL_OBJECTS}, "-c", "-w", "-include", header)
    compile_with_clang("build/app", {"log.cc": GLOBAL_OBJECTS}, "-lstdc++", "-w")
    run_programs()

    assert get_finding("destructor-after-write", "build").function == "Log::~Log()"


@pytest.mark.parametrize(("priority", "count"), [("", 1), ("(200)", 0)])
def test_library_destructor_is_late_only_with_a_priority(priority, count):
    build_library(write_file("release.c", DESTRUCTOR % (priority, "")))
    build_app("triple(1);", *LIBRARY_FLAGS, sources={})
    run_programs()

    assert get_reported_counts("build")["release.c", 3] == count
    assert len(get_findings("destructor-after-write", "build")) == 1 - count


@pytest.mark.follows_fix("host-skips-exit-handlers")
def test_child_that_dumps_omits_its_counts_in_a_library():
    def build_with_exit(exit_function):
        child = f"triple(1);\n__llvm_profile_dump();\n{exit_function}(0);"
        build_app(f"if (fork() == 0) {{\n{child}\n}}\nwait(0);", *LIBRARY_FLAGS, sources={})
        run_programs(pattern="%m.profraw")

    build_library()
    build_with_exit("_exit")
    finding = get_finding("host-skips-exit-handlers", "build")

    assert export_line_counts("build/libtriple.so")[TRIPLE_LINE] == 0
    assert finding.fix.startswith("end it with exit")
    build_with_exit("exit")
    assert_fixed(finding.rule, "build")
    assert_counts({TRIPLE_LINE: 1}, "build")


@pytest.mark.follows_fix("unprofiled-binary")
def test_dump_before_exit_omits_a_library():
    body = "triple(1);\n__llvm_profile_dump();\n_exit(0);"
    build_library()
    build_app(body, *LIBRARY_FLAGS, sources={})
    run_programs(pattern="%m.profraw")
    finding = get_finding("unprofiled-binary", "build")
    flags, pattern = get_continuous_fix(finding)

    assert finding.cause.startswith("(1) __llvm_profile_dump at main.c:3 writes only its own")
    build_library(*flags)
    build_app(body, *LIBRARY_FLAGS, *flags, sources={})
    run_programs(pattern=pattern)
    assert_fixed(finding.rule, "build")
    assert_counts({TRIPLE_LINE: 1}, "build")


@pytest.mark.follows_fix("unprofiled-binary", "host-skips-exit-handlers")
@pytest.mark.parametrize(
    ("body", "rule", "count"),
    [("", "unprofiled-binary", 1), ("triple(1);", "host-skips-exit-handlers", 2)],
)
def test_go_host_needs_continuous_mode(body, rule, count):
    def build_with_flags(*flags):
        build_library(*flags)
        build_app(body, *(LIBRARY_FLAGS if body else ()), *flags, sources={})

    build_with_flags()
    compile_with_clang("build/host", {"host.c": GO_HOST}, *LIBRARY_FLAGS, coverage=())
    run_programs("build/app", "build/host", pattern="%m.profraw")
    finding = get_finding(rule, "build")
    flags, pattern = get_continuous_fix(finding)

    assert "build/host, which loads it, is a Go program" in finding.cause
    build_with_flags(*flags)
    run_programs("build/app", "build/host", pattern=pattern)
    assert_fixed(rule, "build")
    assert_counts({TRIPLE_LINE: count}, "build")


@pytest.mark.follows_fix("unprofiled-binary", "empty-profile")
@pytest.mark.parametrize(
    ("pattern", "rule", "cause"),
    [
        ("%m.profraw", "unprofiled-binary", "(2) it crashed"),
        ("%p.profraw", "unprofiled-binary", "(1) it crashed"),
        ("%p.profraw", "empty-profile", "crashed"),
    ],
)
def test_crashed_program_keeps_its_counts_in_continuous_mode(pattern, rule, cause):
    def build_and_run(flags, pattern):
        build_app("triple(1);\n__builtin_trap();", *flags)
        compile_with_clang("build/other", {"other.c": "int main(void) { return 0; }\n"}, *flags)
        run_programs("build/app", "build/other", pattern=pattern)

    build_and_run([], pattern)
    finding = get_finding(rule, "build")

    assert cause in finding.cause
    build_and_run(*get_continuous_fix(finding))
    assert_fixed(rule, "build")
    assert_counts({TRIPLE_LINE: 1}, "build")


@pytest.mark.follows_fix("unprofiled-binary")
def test_relative_pattern_in_a_script_is_the_first_cause():
    def run_script(pattern):
        shutil.rmtree("build/profiles", ignore_errors=True)
        write_file("ci.sh", f'export LLVM_PROFILE_FILE="{pattern}"\nbuild/app\n')
        run_command(require_tool("sh"), "ci.sh")

    build_app(
        'system("mkdir scratch && cd scratch && ../build/tool; rm -r ../scratch");', sources={}
    )
    compile_with_clang(
        "build/tool", {"tool.c": "int main(int n, char **v) {\nreturn n && !v;\n}\n"}
    )
    run_script("build/profiles/%m.profraw")
    finding = get_finding("unprofiled-binary", "build", "ci.sh")

    assert finding.cause.startswith("(1) it ran in another directory, and the pattern in ci.sh:1")
    run_script(extract_code_span(finding, "$PWD"))
    assert_fixed(finding.rule, "build", "ci.sh")
    assert_counts({("tool.c", 2): 1}, "build")


@pytest.mark.follows_fix("interleaved-profile")
def test_interleaved_writes_are_prevented_by_the_merge_lock():
    functions = "".join(f"int f{index}(void) {{ return 0; }}\n" for index in range(100))
    build_app("fork();\nwait(0);", sources={"functions.c": functions})
    run_programs()
    [path] = glob("build/profiles/*")
    with open(path, "rb") as stream:
        module = stream.read(os.path.getsize(path) // 2)
    write_file(path, 2 * module[:4096] + 2 * module[4096:])
    finding = get_finding("interleaved-profile", "build")

    assert merge_profiles("all.profdata", path).outcome == "rejected"
    assert get_rule_names("build") == [finding.rule]
    run_programs(pattern=f"%p-{extract_code_span(finding)}.profraw")
    assert_fixed(finding.rule, "build")
    assert_counts({("main.c", 3): 2}, "build")
