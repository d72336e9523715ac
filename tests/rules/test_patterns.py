"""LLVM_PROFILE_FILE patterns, compared with the behaviour of clang 22's runtime."""

import json
import os
import random
import re
import socket
import subprocess
from pathlib import Path

import pytest

from covlint.model.inputs.patterns import ProcessInfo, predict_file_names
from covlint.model.options import BuildOptions
from tests.support import programs, tools
from tests.support.checks import get_rule_names, get_single_finding, run_check
from tests.support.loading import load_build

RELOCATION_FLAGS = ("-mllvm", "-runtime-counter-relocation")
BUILD_ID_FLAG = "-Wl,--build-id"
PATTERN_TOKENS = [
    "%p",
    "%h",
    "%t",
    "%b",
    "%c",
    "%m",
    "%4m",
    "%20m",
    "%0m",
    "%007m",
    "%4294967299m",
    "%z",
    "%%",
    "%12z",
    "%3",
    "%",
    "m",
    "p",
    "-",
    "a",
    "7",
    "é",
]


def run_with_pattern(program, pattern, directory, **environment):
    """Run `program` in the new `directory`. Return its pid, the files written, and its stderr."""
    os.mkdir(directory)
    environment = os.environ | environment | {"LLVM_PROFILE_FILE": pattern}
    with subprocess.Popen(
        [os.path.abspath(program)],
        cwd=directory,
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        stderr = process.communicate()[1]
    return (
        process.pid,
        [str(path.relative_to(directory)) for path in Path(directory).rglob("*") if path.is_file()],
        stderr,
    )


def get_suggested_pattern(finding):
    return re.search(r"use `(.*)`", finding.fix)[1]


def test_predicted_file_name_matches_the_runtime():
    apps = [
        tools.compile_with_clang(
            "with-id", {"app.c": programs.C}, BUILD_ID_FLAG, *RELOCATION_FLAGS
        ),
        tools.compile_with_clang(
            "without-id", programs.CPP, "-Wl,--build-id=none", *RELOCATION_FLAGS
        ),
    ]
    binaries = load_build(apps, BuildOptions(), jobs=0).build.binaries
    for seed in range(300):
        rng = random.Random(seed)
        pattern = "x" + "".join(rng.choices(PATTERN_TOKENS, k=rng.randrange(1, 6)))
        tmpdir = {"TMPDIR": "tmp"} if seed % 3 else {}
        pid, files, _ = run_with_pattern(apps[seed % 2], pattern, f"run{seed}", **tmpdir)

        predicted = predict_file_names(
            binaries[seed % 2],
            pattern,
            ProcessInfo(pid, socket.gethostname(), tmpdir.get("TMPDIR")),
        )
        assert [os.path.normpath(name) for name in predicted if not name.endswith("/")] == files, (
            pattern
        )


@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("-s",),
        ("-fuse-ld=lld", "-O2"),
        ("-fcoverage-mcdc",),
        ("-mllvm", "-enable-single-byte-coverage"),
        ("-mllvm", "-profile-correlate=binary"),
        ("-mllvm", "-enable-value-profiling"),
    ],
    ids=" ".join,
)
def test_predicted_signature_matches_the_runtime(flags):
    _, files, _ = run_with_pattern(
        tools.compile_with_clang("app", {"app.c": programs.C}, *flags), "app-%m.profraw", "run"
    )
    result = tools.run_covlint("match", "--pattern", "app-%m.profraw", "app", "--format", "json")

    assert json.loads(result.stdout)["binaries"] == [
        {"path": "app", "member": None, "files": files}
    ]


@pytest.mark.parametrize("release", [9, 13, 14, 16, 18, 19, 21, 22, 23])
def test_predicted_signature_matches_samples_of_other_releases(release):
    directory = tools.SAMPLES / f"profile/ok-llvm{release}"
    (binary,) = load_build([str(directory / "app")], BuildOptions(), jobs=0).build.binaries

    assert predict_file_names(binary, "app-%m.profraw", ProcessInfo()) == [
        path.name for path in (directory / "raw").iterdir()
    ]


def test_match_prints_placeholders_and_uses_the_embedded_pattern():
    app = tools.SAMPLES / "pattern/ok-embedded-name/app"

    assert (
        "raw/built-in-14693249210926379304_0.profraw"
        in tools.run_covlint("match", "--pattern", "", app).stdout
    )
    assert "<host>-<pid>" in tools.run_covlint("match", "--pattern", "%h-%p", app).stdout
    assert (
        "ci-7-14693249210926379304_3"
        in tools.run_covlint(
            "match", "--pattern", "%h-%p-%4m", "--pid", 7, "--host", "ci", app
        ).stdout
    )


@pytest.mark.parametrize(
    ("pattern", "rule", "corrected"),
    [
        ("a.profraw", "fixed-profile-name", "a-%m.profraw"),
        ("out.d/%h", "fixed-profile-name", "out.d/%h-%m"),
        ("%m-%2m.profraw", "repeated-specifier", "%2m.profraw"),
        ("a%c%c-%m.profraw", "repeated-specifier", "a%c-%m.profraw"),
        ("a-%z-%p.profraw", "unknown-specifier", "a-%p.profraw"),
        ("a-%%p.profraw", "unknown-specifier", "a-p-%m.profraw"),
        ("raw/%p/a.profraw", "pid-in-folder", "raw/%p/a-%m.profraw"),
        ("%t/a-%p.profraw", "tmpdir-unset", "./a-%p.profraw"),
        ("a-%p.profraw", "pid-without-host", "a-%p-%h.profraw"),
    ],
)
def test_suggested_pattern_has_no_findings(pattern, rule, corrected):
    is_shared = rule == "pid-without-host"
    finding = get_single_finding(pattern=pattern, shared_storage=is_shared)

    assert (finding.rule, get_suggested_pattern(finding)) == (rule, corrected)
    assert get_rule_names(pattern=corrected, shared_storage=is_shared) == []


@pytest.mark.parametrize(
    ("pattern", "last_unsupported_release"), [("%20m", 9), ("%c%m", 9), ("%b-%p", 20)]
)
def test_specifier_is_unknown_before_the_release_that_added_it(pattern, last_unsupported_release):
    assert get_rule_names(pattern=pattern, llvm=last_unsupported_release) == ["unknown-specifier"]
    assert get_rule_names(pattern=pattern, llvm=last_unsupported_release + 1) == []


def test_build_id_specifier_support_is_detected_from_the_runtime():
    old_program, new_program = (
        tools.SAMPLES / f"profile/ok-llvm{release}/app" for release in (19, 21)
    )

    assert get_rule_names(old_program, pattern="%b-%p") == ["unknown-specifier"]
    assert get_rule_names(new_program, pattern="%b-%p") == []


@pytest.mark.parametrize(
    ("pattern", "rule"),
    [
        ("%m%m", "repeated-specifier"),
        ("%t/%p", "tmpdir-unset"),
        ("%b%p", "missing-build-id"),
        ("%c%m", "continuous-without-relocation"),
    ],
)
def test_runtime_prints_the_quoted_message(pattern, rule):
    finding = get_single_finding(
        tools.compile_with_clang("app", {"app.c": programs.C}, "-Wl,--build-id=none"),
        pattern=pattern,
    )

    assert finding.rule == rule
    assert finding.llvm_says in run_with_pattern("app", pattern, "original")[2]
    assert run_with_pattern("app", get_suggested_pattern(finding), "corrected")[2] == ""


def test_fixed_name_keeps_only_the_last_run():
    tools.compile_with_clang(
        "app",
        {"app.c": programs.C},
        coverage=["-fprofile-instr-generate=last.profraw", "-fcoverage-mapping"],
    )
    for _ in range(2):
        tools.run_command("./app")

    assert get_single_finding("app").rule == "fixed-profile-name"
    assert get_rule_names("app", pattern="%m.profraw") == []
    assert (
        tools.export_call_counts("app", profile=tools.make_indexed_profile("last.profraw"))["main"]
        == 1
    )


def test_child_process_does_not_create_its_pid_directory():
    tools.compile_with_clang("child", {"child.c": programs.C})
    tools.compile_with_clang(
        "parent", {"parent.c": '#include <stdlib.h>\nint main(void) { return system("../child"); }'}
    )
    finding = get_single_finding("parent", "child", pattern="%p/a.profraw")

    assert finding.llvm_says in run_with_pattern("parent", "%p/a.profraw", "original")[2]
    assert len(run_with_pattern("parent", get_suggested_pattern(finding), "corrected")[1]) == 2


def test_continuous_mode_needs_merging_with_a_shared_library():
    tools.compile_with_clang(
        "libf.so", {"f.c": "int f(void) { return 0; }"}, "-shared", "-fPIC", *RELOCATION_FLAGS
    )
    tools.compile_with_clang(
        "app",
        {"app.c": "int f(void);\nint main(void) { return f() + f(); }"},
        "-L.",
        "-lf",
        "-Wl,-rpath,$ORIGIN",
        *RELOCATION_FLAGS,
    )
    finding = get_single_finding("app", "libf.so", pattern="%p%c.profraw")

    def measure_call_counts(pattern, directory):
        run_with_pattern("app", pattern, directory)
        return tools.export_call_counts(
            "app", "-object=libf.so", profile=tools.make_indexed_profile(directory)
        )

    assert finding.rule == "continuous-without-merging"
    assert (
        measure_call_counts("%p%c.profraw", "original")
        != measure_call_counts(get_suggested_pattern(finding), "corrected")
        == {"main": 1, "f": 2}
    )


def test_continuous_mode_with_a_stripped_binary_is_a_note():
    finding = get_single_finding(
        tools.compile_with_clang("app", {"app.c": programs.C}, "-s"), pattern="%c%m"
    )

    assert (finding.rule, finding.severity) == ("continuous-without-relocation", "note")


def test_signature_collision_is_reported_as_the_runtime_does():
    tools.compile_with_clang(
        "one", {"one.c": "int main(int c, char **v) { if (c > 9) c++; return 0; }"}
    )
    tools.compile_with_clang(
        "two", {"two.c": "int main(int c, char **v) { while (c > 9) c--; return 0; }"}
    )
    (finding,) = run_check("one", "two", pattern="%m.profraw").findings
    tools.collect_profile("one", name="%m.profraw")

    assert finding.rule == "signature-collision"
    assert (
        finding.llvm_says
        in tools.run_command("./two", env={"LLVM_PROFILE_FILE": "%m.profraw"}).stderr
    )
    assert get_rule_names("one", "two", pattern=get_suggested_pattern(finding)) == []


def test_only_the_first_module_creates_its_build_id_directory():
    tools.compile_with_clang(
        "libf.so", {"f.c": "int f(void) { return 0; }"}, "-shared", "-fPIC", BUILD_ID_FLAG
    )
    main = {"app.c": "int f(void);\nint main(void) { return f(); }"}
    tools.compile_with_clang("app", main, "-L.", "-lf", "-Wl,-rpath,$ORIGIN", BUILD_ID_FLAG)
    finding = get_single_finding("app", "libf.so", pattern="%b/%p.profraw")

    assert (finding.rule, finding.severity) == ("build-id-in-folder", "warning")
    assert finding.llvm_says in run_with_pattern("app", "%b/%p.profraw", "original")[2]
    assert len(run_with_pattern("app", get_suggested_pattern(finding), "corrected")[1]) == 2
    assert get_single_finding(pattern="%b/%p.profraw").severity == "note"


def test_static_pie_programs_are_not_libraries():
    for name, source in (("one", {"one.c": programs.C}), ("two", {"two.c": "int main() {}"})):
        tools.compile_with_clang(name, source, "-static-pie", "-fPIE", *RELOCATION_FLAGS)

    assert (
        get_rule_names("one", "two", pattern="%p%c.profraw", select=["continuous-without-merging"])
        == []
    )
    assert run_with_pattern("one", "%p%c.profraw", "run")[2] == ""


def test_exit_on_signal_specifier_is_valid_unless_the_runtime_lacks_it():
    finding = get_single_finding(
        tools.compile_with_clang("app", {"app.c": programs.C}), pattern="a-%p%15x"
    )
    pid, files, _ = run_with_pattern("app", "a-%p%15x", "run")

    assert get_rule_names(pattern="a-%p%15x") == []
    assert (finding.rule, get_suggested_pattern(finding)) == ("unknown-specifier", "a-%p")
    assert files == [f"a-{pid}5x"]


def link_for_darwin(output, source, *link_flags):
    """Link `output` without a profile runtime, so that only its section layout can be checked."""
    tools.compile_with_clang(
        f"{output}.o", {f"{output}.c": source}, "-c", "--target=arm64-apple-macos11"
    )
    target = ("-arch", "arm64", "-platform_version", "macos", "11", "11")
    linker = (tools.require_tool("ld64.lld-22"), *target, "-undefined", "dynamic_lookup")
    tools.run_command(*linker, *link_flags, f"{output}.o", "-o", output)
    return output


def test_continuous_mode_on_darwin_needs_alignment_but_no_merging():
    main = "int main(void) { return 0; }"
    finding = get_single_finding(link_for_darwin("unaligned", main), pattern="%p%c")
    suggested_flags = [
        word for flag in re.findall(r"-Wl,(\S+0x4000)", finding.fix) for word in flag.split(",")
    ]
    app = link_for_darwin("app", main, *suggested_flags)
    library = link_for_darwin("libf", "int f(void) { return 0; }", "-dylib", *suggested_flags)

    assert (finding.rule, get_suggested_pattern(finding)) == ("continuous-without-alignment", "%p")
    assert get_rule_names(app, library, pattern="%p%c") == []
