"""`covlint repair`, verified by running llvm-cov on the repaired object."""

import json
import os
import shutil
import struct
from pathlib import Path

import pytest

from covlint.commands.repair.run import repair_binaries
from tests.support import craft, programs, tools
from tests.support.checks import get_single_finding, run_check
from tests.support.corrupt_binaries import CORRUPT_BINARIES
from tests.support.craft import (
    make_binary,
    make_code_region,
    make_function,
    make_mapping,
    make_placeholder,
)

ALL_FUNCTIONS = {"start", "spare", "clamp", "never"}
# Sample that llvm-cov 22 fails on -> names or count of the functions after repair.
REPAIRABLE_SAMPLES = {
    "archive-uninstrumented-member/libx.a": {"clamp", "never"},
    "compressed-cov-sections/app": ALL_FUNCTIONS,
    "correlate-debug-info/app.o": {"start", "spare"},
    "isystem-include-in-body/step.o": {"step"},
    "ld-r-two-names-sections/both.o": ALL_FUNCTIONS,
    "mcdc-clang18-new-profile/gate": {"gate", "main"},
    "mixed-format3-and-format7/app": ALL_FUNCTIONS,
    "omp-linked-optimized/libwork.so": {"clamp", "never", "work"},
    "omp-parallel-format3/work.o": {"work"},
    "omp-parallel-no-counter/work.o": {"work"},
    "pe-names-without-sentinel/app.exe": ALL_FUNCTIONS,
    "rust-branch-only-record/demo.o": 1,
    "rust-rlib/libdemo.rlib": 6,
    "wasm-gc-drops-names/app.wasm": {"start", "spare"},
    "wasm-name-section-removed/app.wasm": ALL_FUNCTIONS,
    "wasm-relocatable-object/lib.o": {"clamp", "never"},
}
UNREPAIRABLE_SAMPLES = {
    "gc-sections-clang12/app": "no function names",
    "llvm-strip-drops-mapping/app": "stripped",
    "lto-bitcode-object/lib.o": "bitcode",
    "mapping-flag-forgotten/lib.o": "-fcoverage-mapping",
    "split-debug-file/app.debug": "debug file",
}


def run_repair(*paths, llvm=None, arch=None):
    return repair_binaries(list(map(str, paths)), "out", llvm, arch, jobs=0)


def list_changes(result):
    return [
        (action, finding.symbol)
        for repaired_object in result.repaired_objects
        for action, finding in repaired_object.changes
    ]


@pytest.mark.parametrize("sample", REPAIRABLE_SAMPLES)
def test_samples_load_after_repair(sample):
    result = run_repair(tools.SAMPLES / "binary" / sample)
    names = {
        name.rpartition(":")[2]
        for name in tools.export_functions(result.repaired_objects[0].output)
    }

    assert result.exit_status == 0
    assert REPAIRABLE_SAMPLES[sample] in (names, len(names))


@pytest.mark.parametrize("sample", UNREPAIRABLE_SAMPLES)
def test_nothing_is_written_for_an_unrepairable_sample(sample):
    process = tools.run_covlint("repair", tools.SAMPLES / "binary" / sample, "-o", "out")

    assert (process.returncode, os.path.exists("out")) == (1, False)
    assert UNREPAIRABLE_SAMPLES[sample] in process.stdout
    assert not any(
        finding.repairable for finding in run_check(tools.SAMPLES / "binary" / sample).findings
    )


@pytest.mark.parametrize("name", CORRUPT_BINARIES)
def test_finding_is_repairable_exactly_if_repair_succeeds(name):
    finding = get_single_finding(
        tools.write_file("app.o", CORRUPT_BINARIES[name].contents), llvm=22
    )
    result = run_repair("app.o")

    if finding.repairable:
        assert result.exit_status == 0
        assert tools.export_functions("out/app.o")
        assert tools.load_with_llvm_cov("out/app.o", "-format=lcov").outcome == "loads"
    else:
        assert result.exit_status == 1


@pytest.mark.parametrize(
    ("field_offset", "replacement"),
    [(0, b"\0"), (8, b"\xff\xff"), (8, b"\x05"), (20, b"\0"), (29, b"\x7f")],
)
def test_dropping_a_corrupt_record_preserves_the_other_counts(field_offset, replacement):
    tools.compile_with_clang("app", {"app.c": programs.C}, "-Wl,--build-id")
    profile = tools.make_indexed_profile(tools.collect_profile("app"))
    expected = tools.export_functions("app", profile=profile)
    del expected["classify"]
    contents = Path("app").read_bytes()
    record_offset = contents.rindex(struct.pack("<Q", craft.compute_md5("classify")))
    corrupted = craft.patch_bytes(contents, record_offset + field_offset, replacement)
    os.utime(tools.write_file("app", corrupted), (0, 0))
    assert tools.run_llvm_cov("export", "app", f"-instr-profile={profile}").outcome == "rejected"

    process = tools.run_covlint("repair", "app", profile, "-o", "out")
    result = tools.run_llvm_cov(*process.stdout.splitlines()[-1].split()[1:], "--check-binary-ids")

    assert (process.returncode, result.status, result.stderr) == (0, 0, "")
    assert "dropped" in process.stdout
    assert tools.export_functions("out/app", profile=profile) == expected
    assert Path("app").read_bytes() == corrupted


def test_name_is_restored_only_if_its_counts_would_be_correct():
    functions = [
        make_function("main"),
        make_function("counted"),
        make_function("uncounted"),
        make_placeholder("unused"),
    ]
    tools.write_file(
        "app.o", make_binary(functions, names=["main"], prf_data=craft.make_data_record("counted"))
    )
    tools.write_file(
        "names.o",
        make_binary([make_function("other")], names=["other", "counted", "uncounted", "unused"]),
    )

    assert list_changes(run_repair("app.o", "names.o")) == [
        ("restored", "counted"),
        ("dropped", "uncounted"),
        ("restored", "unused"),
    ]
    assert set(tools.export_functions("out/app.o")) == {"main", "counted", "unused"}


def test_names_of_a_debug_file_are_restored_from_a_profile():
    tools.compile_with_clang("app", {"app.c": programs.C})
    profile = tools.make_indexed_profile(tools.collect_profile("app"))
    tools.run_command(
        tools.require_tool("llvm-objcopy-22"), "--only-keep-debug", "app", "app.debug"
    )

    assert run_repair("app.debug", profile).exit_status == 0
    assert tools.export_functions("out/app.debug", profile=profile) == tools.export_functions(
        "app", profile=profile
    )


def test_valid_duplicate_replaces_a_corrupt_record():
    tools.write_file(
        "app.o", make_binary([make_function("parse", b"\xff"), make_function("parse", line=4)])
    )

    assert list_changes(run_repair("app.o")) == [("restored", "parse")]
    assert tools.export_functions("out/app.o")["parse"]["regions"][0][0] == 4


def test_functions_keep_their_order():
    tools.write_file(
        "app.o",
        make_binary([make_placeholder("parse"), make_function("main"), make_function("parse")]),
    )
    run_repair("app.o")

    assert (
        list(tools.export_functions("out/app.o"))
        == list(tools.export_functions("app.o"))
        == ["parse", "main"]
    )


def test_placeholder_never_replaces_a_corrupt_record():
    tools.write_file(
        "app.o",
        make_binary(
            [make_function("main"), make_placeholder("parse"), make_function("parse", b"\xff")]
        ),
    )

    assert list_changes(run_repair("app.o")) == [("dropped", "parse")]
    assert set(tools.export_functions("out/app.o")) == {"main"}


def test_placeholders_that_hide_a_real_record_are_dropped_across_inputs():
    tools.write_file("lib.o", make_binary([make_function("lib"), make_placeholder("pick")]))
    tools.write_file("app.o", make_binary([make_function("pick", hash=1 << 60)]))
    profile = tools.make_indexed_profile(
        tools.write_file("a.profraw", craft.make_raw_profile([("pick", 1 << 60, [3])]))
    )

    assert list_changes(run_repair("lib.o", "app.o")) == [("dropped", "pick")]
    assert tools.export_call_counts("out/lib.o", "-object=out/app.o", profile=profile)["pick"] == 3


def test_flattening_an_archive_keeps_real_records_and_lists_dropped_ones():
    first_member = make_binary([make_placeholder("pick"), make_function("main")])
    second_member = make_binary(
        [make_function("pick", line=5), make_function("main")], units=[("/src", "other.c")]
    )
    result = run_repair(
        tools.write_file(
            "lib.a", craft.make_archive({"one.o": first_member, "two.o": second_member})
        )
    )

    assert ("dropped", "main") in list_changes(result)
    assert tools.export_functions("out/lib.a")["pick"]["regions"][0][0] == 5


def test_mixed_formats_keep_their_paths():
    old_file_list, new_file_list = (
        craft.make_file_list(["/old/a.c"], 5),
        craft.make_file_list(["/src", "app.c"]),
    )
    records = craft.make_function_record(
        make_function("main", make_mapping([make_code_region()], files=[0])), old_file_list
    ) + craft.make_function_record(make_function("parse"), new_file_list)
    run_repair(
        tools.write_file(
            "app.o",
            make_binary(
                covmap=craft.make_unit(old_file_list, 5) + craft.make_unit(new_file_list),
                covfun=records,
            ),
        )
    )

    assert [function["filenames"] for function in tools.export_functions("out/app.o").values()] == [
        ["/old/a.c"],
        ["/src/app.c"],
    ]


def test_clang_18_repair_keeps_lines_and_branches_and_drops_mcdc():
    directory = tools.SAMPLES / "profile/ok-mcdc-llvm18"
    before = tools.export_functions(directory / "app", profile=directory / "app.profdata")
    run_repair(directory / "app")
    after = tools.export_functions(
        "out/app", profile=tools.make_indexed_profile(directory / "app.profdata")
    )

    for name, original in before.items():
        assert after[name]["regions"] == original["regions"]
        assert [branch[:6] for branch in after[name]["branches"]] == [
            branch[:6] for branch in original["branches"]
        ]
        assert after[name]["mcdc_records"] == []


def test_clang_18_bitmap_index_is_converted_if_the_layout_is_compatible():
    data = craft.patch_bytes(craft.make_data_record("parse"), 56, b"\1")
    tools.write_file(
        "app.o",
        make_binary(
            [
                make_function(
                    "parse",
                    make_mapping(
                        [
                            make_code_region(),
                            craft.make_decision_region(0, 1),
                            craft.make_condition_region(1),
                        ]
                    ),
                )
            ],
            prf_data=data,
        ),
    )
    run_repair("app.o")

    assert len(tools.export_functions("out/app.o")["parse"]["mcdc_records"]) == 1


def test_universal_binaries_need_an_arch_only_if_their_slices_differ():
    source = {
        "app.c": "#ifdef __aarch64__\nint neon(void) { return 1; }\n#endif\n"
        "int f(void) { return 0; }"
    }
    parts = [
        tools.compile_with_clang(f"{arch}.o", source, "-c", "-target", f"{arch}-apple-macos12")
        for arch in ("x86_64", "arm64")
    ]
    tools.run_command(tools.require_tool("llvm-lipo-22"), "-create", *parts, "-output", "fat")

    assert "--arch" in run_repair("fat").failures[0].message
    assert run_repair("fat", arch="arm64").repaired_objects[0].functions == 2
    assert run_repair(tools.SAMPLES / "binary/ok-macho-fat/app").repaired_objects[
        0
    ].functions == len(ALL_FUNCTIONS)


def test_output_that_is_an_input_or_a_duplicate_is_rejected():
    for path in ("a/app.o", "b/app.o"):
        tools.write_file(path, make_binary(names=["main"]))
    os.symlink("a", "link")

    for arguments in (
        ["a/app.o", "-o", "a"],
        ["a/app.o", "-o", "link"],
        ["a/app.o", "b/app.o", "-o", "out"],
    ):
        assert tools.run_covlint("repair", *arguments).returncode == 2
    assert Path("a/app.o").read_bytes() == make_binary(names=["main"])
    assert not os.path.exists("out")


def test_json_lists_changes_by_function_and_line():
    shutil.copy(tools.SAMPLES / "binary/omp-parallel-no-counter/work.o", ".")
    report = json.loads(
        tools.run_covlint("repair", "work.o", "missing.o", "-o", "out", "--format", "json").stdout
    )
    (change,) = report["inputs"][0]["changes"]

    assert (change["action"], change["function"], change["line"]) == (
        "dropped",
        ".omp_outlined.",
        4,
    )
    assert report["command"][:3] == ["llvm-cov", "report", os.path.join("out", "work.o")]
    assert [failure["path"] for failure in report["failures"]] == ["missing.o"]
