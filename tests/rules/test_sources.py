"""Sources that are deleted, moved, changed or listed under two paths."""

import os
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support import programs, tools
from tests.support.checks import get_rule_names, get_single_finding, run_check
from tests.support.tools import (
    compile_with_clang,
    require_tool,
    run_command,
    run_llvm_cov,
    write_file,
)

TAX = """\
// Sales tax.
int tax(int price) {
  int rate = 5;
  if (price > 100 && price < 1000)
    rate = 10;
  while (price > 5000)
    price /= 2;
  return price * rate;
}
"""
MAIN = "int tax(int);\nint main(void) { return tax(0); }\n"
UNUSUAL_CPP = """\
#include <assert.h>
#define GETTER(name, value) int name() { return value; }
#define EACH(i, n) \\
  for (int i = 0; i < (n); i++)
GETTER(limit, 3)
struct Box {
\tint n = limit() > 1 ? 1 : 2;
\tBox() = default;
\tBox(int v) : n(v > 0 ? v : 0) {}
\tvirtual ~Box() = default;
\tbool operator==(const Box &) const = default;
};
template <class... T> int sum(T... all) { return (0 + ... + all); }
int /* größe → n */ size(Box b) try { return b.n; } catch (...) { return 0; }
#line 900 "other.y"
int main() {
  auto add = [](auto a, auto b) { return sum(a, b); };
  EACH(i, 2) { assert(i < 2); if constexpr (sizeof i > 9) return 1; else continue; }
  switch (size(Box())) { case 1: [[fallthrough]]; case 2: break; default:; }
  return Box(3) == Box(add(1, 2)) ? 0 : R"(a
b)"[0];
}"""
UNUSUAL_RUST = """\
#[derive(Debug, Clone, PartialEq, Default)]
struct Größe { n: u8 }
macro_rules! getter { ($name:ident) => { fn $name(n: u8) -> u8 { if n > 1 { n } else { 0 } } }; }
getter!(limit);
async fn later(n: u8) -> Option<u8> { Some(n.checked_add(1)? + 1) }
#[test]
#[should_panic]
fn fails() {
    let pick = |n| match n { b if b <= 0x7f => 1, _ => 2 };
    let Some(n) = Some(limit(pick(3))) else { return };
    drop(later(n));
    assert_eq!(Größe { n }.clone(), Größe { n: 9 }, "{n} is {:?}", Größe::default());
}
"""


def build_program(*flags, directory="src"):
    return compile_with_clang(
        "app", {f"{directory}/tax.c": TAX, f"{directory}/main.c": MAIN}, *flags
    )


def write_newer_file(path, text):
    write_file(path, text)
    modification_time = Path(path).stat().st_mtime + 10
    os.utime(path, (modification_time, modification_time))


def run_llvm_cov_show(*flags):
    return run_llvm_cov("show", "--empty-profile", "app", *flags)


def test_deleted_source_is_reported_and_llvm_cov_prints_the_quoted_message():
    build_program()
    os.remove("src/tax.c")
    finding = get_single_finding("app")

    assert (finding.rule, finding.file) == ("missing-source", os.path.abspath("src/tax.c"))
    assert run_llvm_cov_show().status == 0
    assert f"{finding.file}: No such file or directory" in run_llvm_cov_show().stderr
    assert f"The file '{finding.file}' isn't covered" in run_llvm_cov_show().stderr
    assert get_rule_names("app", ignore_filename_regex=[r"tax\.c"]) == []


def test_outdated_copy_does_not_match_a_deleted_source():
    build_program()
    os.remove("src/tax.c")
    write_file("backup/tax.c", "\n" + TAX)

    assert (get_single_finding("app").rule, get_single_finding("app").cause) == (
        "missing-source",
        None,
    )


def test_single_moved_file_is_reported_without_a_path_equivalence():
    build_program()
    os.renames("src/tax.c", "lib/tax.c")

    assert (get_single_finding("app").rule, get_single_finding("app").cause) == (
        "missing-source",
        "it seems to have moved to lib/tax.c",
    )


@pytest.mark.parametrize("compilation_directory", ["/ci/job", "/", "/ci/my jöb"])
def test_flag_for_moved_sources_works(compilation_directory):
    build_program(f"-fcoverage-compilation-dir={compilation_directory}", directory="sales")
    finding = get_single_finding("app")
    flag = next(argument for argument in shlex.split(finding.fix) if argument.startswith("-path-"))

    assert finding.rule == "moved-sources"
    assert "No such file" in run_llvm_cov_show().stderr
    assert (run_llvm_cov_show(flag).stderr, "rate = 10" in run_llvm_cov_show(flag).stdout) == (
        "",
        True,
    )
    assert tools.run_covlint("check", "app", f"-{flag}", "--fail-on=warning").returncode == 0


def test_relative_paths_require_llvm_cov_to_run_in_their_base_directory():
    build_program("-fcoverage-compilation-dir=.")
    os.renames("src", "checkout/src")

    assert (
        get_single_finding("app").fix
        == f"run llvm-cov and covlint in {os.path.abspath('checkout')}"
    )
    assert run_llvm_cov("show", "--empty-profile", "../app", cwd="checkout").stderr == ""


def test_binary_without_any_source_has_one_note():
    build_program()
    shutil.rmtree("src")
    write_file("other/main.c", "/* Only its name is the same. */\n")
    finding = get_single_finding("app", ignore=[])

    assert (finding.rule, finding.severity) == ("no-sources", "note")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("// Sales tax.\n", ""),
        ("// Sales tax.\n", "// Sales\n// tax.\n"),
        ("  int rate = 5;\n", "  int rate;\n  rate = 5;\n"),
        ("price > 100 &&", "price > 1 &&"),
        # The function still starts and ends where it did.
        ("  int rate = 5;\n  if (price > 100 && price < 1000)\n    rate = 10;\n", None),
    ],
)
def test_edit_that_moves_code_is_found(old, new):
    build_program()
    first_line, *remaining_lines = old.splitlines(keepends=True)
    write_newer_file(
        "src/tax.c",
        TAX.replace(old, "".join([*remaining_lines, first_line]) if new is None else new),
    )

    assert (get_single_finding("app").rule, get_single_finding("app").file) == (
        "changed-source",
        os.path.abspath("src/tax.c"),
    )
    assert run_llvm_cov_show().stderr == ""


def test_macro_that_moved_in_its_header_is_found():
    header = "#define BIG(x) ((x) > 100 ? 1 : 0)\n"
    compile_with_clang(
        "app",
        {"big.h": header, "a.c": '#include "big.h"\nint main(int n, char **v) { return BIG(n); }'},
    )
    write_newer_file("big.h", "\n" + header)

    assert get_single_finding("app").file == os.path.abspath("big.h")


def test_edited_comment_is_a_note_only_if_dwarf_has_an_md5():
    build_program("-gdwarf-5")
    write_newer_file("src/tax.c", TAX.replace("\n", "\r\n"))
    assert get_rule_names("app") == []

    write_newer_file("src/tax.c", TAX.replace("Sales tax", "What the state takes"))
    assert (get_single_finding("app").rule, get_single_finding("app").severity) == (
        "changed-source",
        "note",
    )

    build_program("-gdwarf-4")
    write_newer_file("src/tax.c", TAX.replace("Sales tax", "What the state takes"))
    assert get_rule_names("app") == []


@pytest.mark.parametrize("byte_order_mark", ["", "\ufeff"])
def test_unusual_c_and_cpp_match_their_mappings(byte_order_mark):
    for name, text, flag in (
        ("a.cpp", UNUSUAL_CPP, "-std=c++20"),
        ("a.c", programs.C, "-fcoverage-mcdc"),
    ):
        compile_with_clang("app", {name: byte_order_mark + text}, flag)
        write_newer_file(name, byte_order_mark + text.replace("\n", "\r\n"))

        assert "changed-source" not in get_rule_names("app")


def test_unusual_rust_matches_its_mapping_until_edited():
    write_file("odd.rs", UNUSUAL_RUST)
    run_command(
        require_tool("rustc"), "--edition=2021", "--test", "-Cinstrument-coverage", "odd.rs"
    )
    write_newer_file("odd.rs", UNUSUAL_RUST)
    assert "changed-source" not in get_rule_names("odd")

    write_newer_file("odd.rs", "\n" + UNUSUAL_RUST)
    assert "changed-source" in get_rule_names("odd")


def build_with_symlinked_header(*flags, compiler=None):
    write_file("inc/sign.h", "static inline int sign(int x) { return x < 0 ? -1 : 1; }\n")
    os.symlink("inc", "link")
    write_file("down.c", '#include "inc/sign.h"\nint down(void) { return sign(-1); }\n')
    write_file("main.c", '#include "link/sign.h"\nint main(void) { return sign(1); }\n')
    run_command(require_tool(compiler or "clang-22"), *flags, "down.c", "main.c", "-o", "app")


def test_llvm_cov_lists_a_header_under_two_paths_twice():
    build_with_symlinked_header(*tools.COVERAGE_FLAGS)
    finding = get_single_finding("app")

    assert finding.rule == "source-under-two-paths"
    assert finding.cause == f"{os.getcwd()}/link and {os.getcwd()}/inc resolve to the same location"
    assert run_llvm_cov("report", "--empty-profile", "app").stdout.count("sign.h") == 2


def test_source_under_two_paths_in_two_programs_is_one_finding():
    build_program()
    os.symlink("src", "link")
    run_command(
        require_tool("clang-22"), *tools.COVERAGE_FLAGS, "link/tax.c", "src/main.c", "-o", "other"
    )

    assert get_single_finding("app", "other").rule == "source-under-two-paths"


def test_gcov_lists_a_header_under_two_paths_twice():
    build_with_symlinked_header("--coverage", compiler="gcc")
    notes = sorted(map(str, Path().glob("*.gcno")))

    assert get_single_finding(*notes).rule == "gcov-source-under-two-paths"
    assert run_command(require_tool("gcov"), "-n", *notes).stdout.count("sign.h'") == 2


def test_gcov_notes_detect_moved_functions_and_absent_sources():
    run_command(require_tool("gcc"), "--coverage", "-c", write_file("a.c", TAX + MAIN))
    write_newer_file("a.c", TAX.replace("Sales", "No") + MAIN)
    assert get_rule_names("a.gcno") == []

    write_newer_file("a.c", "\n\n" + TAX + MAIN)
    assert get_single_finding("a.gcno").rule == "changed-gcov-source"

    os.remove("a.c")
    assert [finding.rule for finding in run_check("a.gcno", ignore=[]).findings] == ["no-sources"]
