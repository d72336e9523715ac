"""The compiler's miscounts. In each source, `// wrong` marks the lines with a wrong count."""

import re
import shutil
from pathlib import Path

import pytest

from covlint.analysis.lines import get_key_lines
from covlint.config.settings import Settings
from covlint.engine.registry import load_rules
from covlint.engine.runner import RuleContext, RuleRunner
from covlint.model import ReportPrediction
from tests.support import tools
from tests.support.checks import get_single_finding, run_check
from tests.support.lines import export_line_counts
from tests.support.loading import load_build
from tests.support.tools import collect_profile, compile_with_clang, make_indexed_profile

PREAMBLE = "#include <cassert>\n#include <cerrno>\n#include <cstdlib>\nint t;\n"


def build_and_run(source, *flags, name="app.cpp"):
    compile_with_clang("app", {name: source}, "-w", *flags)
    return "app", collect_profile("app")


def find_marked_lines(source):
    return {
        line_number for line_number, line in enumerate(source.splitlines(), 1) if "// wrong" in line
    }


def find_unknown_lines(*paths, path_substring=""):
    """Return the lines that the rules report as miscounted, in paths with `path_substring`."""
    build = load_build(paths, Settings().build_options, jobs=0).build
    prediction = build.counts.prediction
    prediction.selected_files = prediction.selected_files & [
        *(path_substring in path for path in build.record_table.paths),
        False,
    ]
    results = RuleRunner(load_rules().values(), build).check_context(
        RuleContext({ReportPrediction: prediction}, build.release)
    )
    line_keys = (
        result.violation.unknown_lines
        for result in results
        if result.violation.unknown_lines is not None
    )
    return {line for keys in line_keys for line in get_key_lines(keys).tolist()}


def export_counts_by_line(profile):
    return {line: count for (_, line), count in export_line_counts(profile, "app").items()}


def measure_counts_with_gcov():
    """Return the count of each line from arc instrumentation, which does not use regions."""
    tools.run_command(tools.require_tool("clang++-22"), "-w", "--coverage", "-c", "app.cpp")
    tools.run_command(tools.require_tool("clang++-22"), "--coverage", "app.o", "-o", "arcs")
    tools.run_command("./arcs")
    rows = re.findall(
        r"(?m)^ *(\d+|#####): *(\d+):", tools.run_llvm_cov("gcov", "-t", "app.o").stdout
    )
    return {int(line): 0 if count == "#####" else int(count) for count, line in rows}


def list_severities(*paths):
    return sorted((finding.rule, str(finding.severity)) for finding in run_check(*paths).findings)


MISCOUNT_CASES = {
    "abort in a condition": (
        "zero-gap",
        """void f(int n) {
          n > 0 || (abort(), 0);
          t += n; // wrong
          t--;
        }
        int main() { f(1); }""",
    ),
    "return in a block": (
        "zero-gap",
        """void f(int n) {
          {
            if (n > 5) return;
            if (n) { t++; }
          }
          t++; // wrong
        }
        int main() { f(1); }""",
    ),
    "one instantiation returns": (
        "miscount-after-constexpr",
        """template <bool Q> void f() {
          if constexpr (Q) {
            return;
          }
          t++; // wrong
          t++; // wrong
        } // wrong
        int main() { f<true>(), f<false>(); }""",
    ),
    "the only instantiation returns": (
        "miscount-after-constexpr",
        """template <bool Q> int f() {
          if constexpr (Q) return 1;
          t++;
          t++; // wrong
          return 2; // wrong
        } // wrong
        int main() { f<true>(); }""",
    ),
    "a constexpr branch only may return": (
        "miscount-after-constexpr",
        """template <bool Q> void f(int n) {
          if constexpr (Q) {
            if (n) return;
            t--;
          }
          t++; // wrong
          t++;
        }
        int main() { f<true>(0); }""",
    ),
    "errno after a return": (
        "system-macro-miscount",
        """int f(int n) {
          if (n > 2)
            return 0;
          errno = EINVAL; // wrong
          return 1;
        }
        int main() { f(3); }""",
    ),
    "assert as the body of an if": (
        "system-macro-miscount",
        """void f(int n) {
          if (n > 2)
            assert(n); // wrong
        }
        int main() { f(1); }""",
    ),
    "try around a noexcept call": (
        "uncounted-after-try",
        """void push() noexcept { t++; }
        void f() {
          try {
            push(); // throw nothing()
          } catch (...) {
            return;
          }
          t++; // wrong
        } // wrong
        int main() { f(); }""",
    ),
    "try at the end of a loop": (
        "uncounted-after-try",
        """void f() {
          for (int i = 0; i < 3; i++) { // wrong
            try {
              if (i == 1) continue;
              t += abs(i);
            } catch (int) {
              t--;
            }
          }
          t++; // wrong
        } // wrong
        int main() { f(); }""",
    ),
}


@pytest.mark.parametrize(("rule", "source"), MISCOUNT_CASES.values(), ids=MISCOUNT_CASES)
def test_miscounted_lines_are_reported(rule, source):
    source = PREAMBLE + source
    program, raw_profile = build_and_run(source)
    finding = get_single_finding(program, raw_profile)

    assert (finding.rule, finding.severity) == (rule, "warning")
    assert find_unknown_lines(program, raw_profile) == find_marked_lines(source)
    assert find_unknown_lines(program, raw_profile, path_substring="another file") == set()
    # gcov has no count for code that was never emitted.
    actual_count = measure_counts_with_gcov().get(finding.line, 0)
    assert export_counts_by_line(make_indexed_profile(raw_profile))[finding.line] != actual_count


CORRECTLY_COUNTED_SOURCE = (
    PREAMBLE
    + """
#define EACH(p) for (int *p = &t; p != NULL; p = NULL)
void boom() { throw 1.0; }
void passes_through() {
  try {
    boom();
  } catch (int) {
    return;
  }
  t++;
}
int returns_inside(int n) {
  try {
    return n;
  } catch (int) {
    t--;
  }
  return 0;
}
void always_throws(int n) {
  n || (throw 1, 0);
  t++;
}
int dead(int n) {
  switch (n) {
  case 1:
    break;
  default:
    abort();
  }
  return 0;
  t++;
}
int *macros(int n) {
  assert(n);
  errno = 0;
  if (n > 5)
    return NULL;
  EACH(p) t++;
  return n > 5 ?
    &t : NULL;
}
template <bool Q> int with_else() {
  if constexpr (Q) {
    return 1;
  } else {
    return 2;
  }
}
void as_advised(int n) {
  n > 0 || (abort(), 0); (void)0;
  t++;
}
int main() {
  try { passes_through(); } catch (double) {}
  try { always_throws(0); } catch (int) {}
  returns_inside(1), dead(1), macros(1), with_else<true>(), with_else<false>(), as_advised(1);
}
"""
)


def test_correctly_counted_code_with_similar_regions_is_not_reported():
    program, raw_profile = build_and_run(CORRECTLY_COUNTED_SOURCE)

    assert find_unknown_lines(program, raw_profile) == set()
    assert (
        export_counts_by_line(make_indexed_profile(raw_profile))[
            CORRECTLY_COUNTED_SOURCE.splitlines().index("void as_advised(int n) {") + 3
        ]
        == 1
    )


def test_wrong_count_on_an_executed_line_is_a_note():
    source = PREAMBLE + MISCOUNT_CASES["errno after a return"][1].replace("f(3);", "f(3), f(1);")

    assert list_severities(*build_and_run(source)) == [("system-macro-miscount", "note")]


def test_suggested_flag_fixes_system_macro_miscount():
    source = PREAMBLE + MISCOUNT_CASES["errno after a return"][1]
    flags = re.search("`(.*?)`", get_single_finding(*build_and_run(source)).fix)[1].split()
    program, raw_profile = build_and_run(source, *flags)
    counts = export_line_counts(make_indexed_profile(raw_profile), program)

    assert list_severities(program, raw_profile) == []
    assert counts[str(Path("app.cpp").resolve()), *find_marked_lines(source)] == 0


def test_miscount_is_reported_with_crlf_and_a_byte_order_mark():
    source = PREAMBLE + MISCOUNT_CASES["try around a noexcept call"][1]

    assert find_unknown_lines(
        *build_and_run("\ufeff" + source.replace("\n", "\r\n"))
    ) == find_marked_lines(source)


@pytest.mark.parametrize(("text", "last_line"), [("t++;\nt++;\n", 3), ("t++;\nt++;", 2)])
def test_line_past_the_end_of_an_included_file_is_reported(text, last_line):
    tools.write_file("steps.inc", text)
    program, raw_profile = build_and_run('int t;\nint main() {\n#include "steps.inc"\n}\n')
    lines = export_line_counts(make_indexed_profile(raw_profile), program)
    reported_lines = [
        (finding.rule, finding.line) for finding in run_check(program, raw_profile).findings
    ]

    assert max(line for file, line in lines if file.endswith(".inc")) == last_line
    assert reported_lines == [("line-past-end", 3)] * (last_line == 3)


@pytest.mark.parametrize("extra_call", ["", ", f('x', true)"])
def test_line_uncovered_only_in_the_summary_is_a_note(extra_call):
    program, raw_profile = build_and_run(
        "template <class T> int f(T, bool heavy) {\nif (heavy)\nreturn 9;\nreturn 1;\n}\n"
        f"int main() {{ f(1, true), f('x', false){extra_call}; }}\n"
    )
    profile = make_indexed_profile(raw_profile)
    lcov = tools.run_llvm_cov("export", "-format=lcov", program, f"-instr-profile={profile}").stdout
    line_count, covered_count = (re.search(rf"{key}:(\d+)", lcov)[1] for key in ("LF", "LH"))

    assert all(export_counts_by_line(profile).values())
    assert (line_count == covered_count) == bool(extra_call)
    assert list_severities(program, raw_profile) == [("missed-only-in-summary", "note")] * (
        not extra_call
    )


SETJMP_SOURCE = """#include <setjmp.h>
        jmp_buf back; volatile int tries;
        int main(void) { setjmp(back);
          if (tries++ < 3) longjmp(back, 1);
          else
            tries = 0; // wrong
        }"""


def test_negative_count_after_setjmp_is_not_attributed_to_threads():
    program, raw_profile = build_and_run(SETJMP_SOURCE, name="app.c")
    finding = get_single_finding(program, raw_profile)
    wrapped_lines = {
        line
        for line, count in export_counts_by_line(make_indexed_profile(raw_profile)).items()
        if count >= 1 << 63
    }

    assert (finding.rule, finding.severity) == ("negative-count", "warning")
    assert "setjmp" in finding.cause
    assert "thread" not in finding.cause + finding.fix
    assert (
        find_unknown_lines(program, raw_profile)
        == wrapped_lines
        >= find_marked_lines(SETJMP_SOURCE)
    )


def test_negative_count_after_fork_is_not_attributed_to_threads():
    source = """#include <unistd.h>
        #include <sys/wait.h>
        void __llvm_profile_reset_counters(void);
        int main(void) { int child = fork(); child ? wait(0) : __llvm_profile_reset_counters();
          if (child >= 0) child = 0;
          else
            child = 1;
        }"""
    compile_with_clang("app", {"app.c": source})
    collect_profile("app", name="%m.profraw")
    (raw_profile,) = Path().glob("*.profraw")
    finding, note = run_check("app", raw_profile).findings

    assert (finding.rule, note.rule, note.severity) == ("negative-count", "counters-reset", "note")
    assert export_counts_by_line(make_indexed_profile(raw_profile))[7] >= 1 << 63
    assert "fork" in finding.cause
    assert "thread" not in finding.cause + finding.fix


def test_negative_count_with_threads_suggests_atomic_updates():
    sample_directory = tools.SAMPLES / "profile" / "negative-count-threads"
    findings = run_check(sample_directory / "app", sample_directory / "raw").findings
    (finding,) = (finding for finding in findings if finding.rule == "negative-count")

    assert "-fprofile-update=atomic" in finding.fix
    assert "setjmp" not in finding.cause + finding.fix


def test_negative_count_after_try_is_not_attributed_to_threads_without_the_source():
    program, raw_profile = build_and_run(PREAMBLE + MISCOUNT_CASES["try at the end of a loop"][1])
    Path("app.cpp").unlink()
    (finding,) = (
        finding
        for finding in run_check(program, raw_profile).findings
        if finding.severity == "warning"
    )

    assert finding.rule == "negative-count"
    assert "`try`" in finding.cause
    assert "atomic" not in finding.fix


def load_sample(name):
    """Copy sample `name` to the working directory, and return llvm-cov's line counts."""
    shutil.copytree(tools.SAMPLES / "miscounts" / name, ".", dirs_exist_ok=True)
    assert tools.merge_profiles("all.profdata", "app.profraw", release=14).status == 0
    counts = export_line_counts("all.profdata", "app", release=14)
    return {(Path(file).name, line): count for (file, line), count in counts.items()}


def test_clang_14_miscounts_are_reported():
    counts, miscounted_lines = (
        load_sample("clang14"),
        find_marked_lines(Path("old.cpp").read_text()),
    )

    assert list_severities("app", "app.profraw") == [
        ("miscount-after-constexpr", "warning"),
        ("zero-gap", "warning"),
    ]
    assert find_unknown_lines("app", "app.profraw") == miscounted_lines
    assert {counts["old.cpp", line] for line in miscounted_lines} == {0}


def test_swift_miscounts_are_reported():
    counts, source = load_sample("swift"), Path("main.swift").read_text()
    printed_words = Path("printed.txt").read_text().split()
    misreported = {
        line_number
        for line_number, line in enumerate(source.splitlines(), 1)
        if (word := re.search(r'"(\w+)"', line))
        and (word[1] in printed_words) != (counts["main.swift", line_number] > 0)
    }

    assert list_severities("app", "app.profraw") == [
        ("swift-filtered-loop", "note"),
        ("swift-filtered-loop", "warning"),
        ("swift-result-builder", "warning"),
    ]
    assert len(misreported) == 3
    assert find_unknown_lines("app", "app.profraw") == find_marked_lines(source) >= misreported


def test_swift_negative_count_has_a_swift_cause_without_the_source():
    load_sample("swift")
    Path("main.swift").unlink()
    findings = run_check("app", "app.profraw").findings
    (finding,) = (finding for finding in findings if finding.rule == "negative-count")

    assert "for ... where" in finding.cause
    assert "-fprofile-update" not in finding.fix


def test_swift_release_build_doubles_counts():
    counts, finding = load_sample("swift-release"), get_single_finding("app", "app.profraw")

    assert (counts["main.swift", 1], counts["half.swift", 1]) == (1, 2)
    assert (finding.rule, finding.severity) == ("counted-twice", "note")
    assert "-num-threads 0" in finding.fix
