"""Build small projects, and summarise their diffs."""

import os
import shutil
from collections import defaultdict
from pathlib import Path

import covlint
from tests.support import tools

SIGN = """\
int sign(int value) {
  if (value < 0) {
    return -1;
  }
  return value > 0;
}
"""
TWICE = """\
int twice(int value) {
  int sum = value + value;
  return sum;
}
"""


def make_test(*calls):
    """Return a program with the first of `calls` on line 4."""
    statements = "".join(f"  {call};\n" for call in calls)
    return f"int sign(int);\nint twice(int);\nint main(void) {{\n{statements}  return 0;\n}}\n"


def write_sources(sources):
    for name, text in sources.items():
        tools.write_file(name, text)


def replace_text(path, old_text, new_text):
    text = Path(path).read_text()
    assert old_text in text
    tools.write_file(path, text.replace(old_text, new_text))


def build_program(name, *arguments, run=True, **options):
    """Compile `arguments` to build/`name`, with rustc if the first is a Rust source."""
    os.makedirs("build", exist_ok=True)
    program = f"build/{name}"
    if arguments[0].endswith(".rs"):
        rustc = tools.require_tool("rustc")
        tools.run_command(rustc, "-Awarnings", "-Cinstrument-coverage", *arguments, "-o", program)
    else:
        tools.compile_with_clang(program, {}, *arguments, **options)
    if run:
        tools.collect_profile(program)


def store_base():
    covlint.merge("build", "base", jobs=0)
    shutil.rmtree("build")


def run_diff(paths="build", **settings):
    return covlint.diff("base", paths, jobs=0, **settings)


def summarize_changes(diff):
    """Return the line numbers by "CAUSE FILE". Those of removed lines are the base's."""
    lines = defaultdict(list)
    for change in diff.changes:
        lines[f"{change.cause} {change.file}"].append(change.line or change.base_line)
    return dict(lines)


def get_programs(diff, file):
    return {change.programs for change in diff.changes if change.file == file}
