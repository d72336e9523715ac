"""Random edits of generated projects. Each line has an identity, which gives its expected cause."""

import os
import random
import shutil
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pytest

import covlint
from tests.support import reports, tools

FIRST_SEED = int(os.environ.get("COVLINT_SEED", "0"))
PROJECT_COUNT = int(os.environ.get("COVLINT_DIFFS", "6"))


@dataclass(eq=False)
class Line:
    text: str


@dataclass(eq=False)
class Function:
    name: str
    header: list[Line]
    statements: list[list[Line]]
    footer: list[Line]
    is_disabled: bool = False

    @property
    def lines(self):
        return [*self.header, *(line for lines in self.statements for line in lines), *self.footer]


@dataclass(eq=False)
class SourceFile:
    name: str
    functions: list[Function] = field(default_factory=list)
    has_flags: bool = True
    indentation: str = "  "
    line_ending: str = "\n"
    is_run: bool = True  # of a test


class Project:
    def __init__(self, seed):
        self.random, self._numbers = random.Random(seed), count(100)
        self.libraries = [
            SourceFile(f"src/part{index}.c", [self.make_function() for _ in range(4)])
            for index in range(3)
        ]
        self.callees = {}  # by the line of a call
        self.tests = [self._make_test(f"test{index}") for index in range(3)]

    @property
    def functions(self):
        return [function for file in self.libraries for function in file.functions]

    def make_statement(self):
        assignment = Line(f"sum += {next(self._numbers)};")
        if self.random.random() < 0.4:
            return [assignment]
        condition = f"value == {self.random.randrange(3)} && sum != -{next(self._numbers)}"
        return [Line(f"if ({condition}) {{"), assignment, Line("}")]

    def make_function(self):
        name = f"function{next(self._numbers)}"
        signature = f"int {name}(int value)"
        is_allman = self.random.random() < 0.3
        opening = [Line(signature), Line("{")] if is_allman else [Line(f"{signature} {{")]
        return Function(
            name,
            header=[*opening, Line(f"int sum = {next(self._numbers)};")],
            statements=[self.make_statement() for _ in range(self.random.randint(2, 4))],
            footer=[Line("return sum;"), Line("}")],
        )

    def make_call(self, function):
        line = Line(f"sum += {function.name}({self.random.randrange(3)}) + {next(self._numbers)};")
        self.callees[line] = function
        return [line]

    def _make_test(self, name):
        main = Function(
            "main",
            header=[Line("int main(void) {"), Line("int sum = 0;")],
            statements=list(map(self.make_call, self.random.sample(self.functions, 4))),
            footer=[Line("return sum == 0;"), Line("}")],
        )
        return SourceFile(f"checks/{name}.c", [main])

    def list_callees(self, test):
        return [self.callees[line] for [line] in test.functions[0].statements]

    def write_sources(self):
        """Write all files, with random comments. Return the `Line` at each (file, line number)."""
        positions = {}
        for file in (*self.libraries, *self.tests):
            lines = [Line(f"int {function.name}(int);") for function in self.functions]
            lines = lines if file in self.tests else []
            for function in file.functions:
                lines += [Line("// note")] * self.random.randrange(2)
                lines += [Line("#if 0")] * function.is_disabled + function.lines
                lines += [Line("#endif")] * function.is_disabled + [Line("")]
            text = "".join(file.indentation + line.text + file.line_ending for line in lines)
            tools.write_file(file.name, text)
            positions |= {(file.name, number): line for number, line in enumerate(lines, 1)}
        return positions

    def build_and_run(self):
        """Return the position and llvm-cov's count of each `Line`."""
        for directory in ("src", "checks", "build", "objects"):
            shutil.rmtree(directory, ignore_errors=True)
            os.mkdir(directory)
        positions, objects, profiles = self.write_sources(), [], {}
        for file in self.libraries:
            flags = tools.COVERAGE_FLAGS if file.has_flags else ()
            path = f"objects/{len(objects)}.o"
            objects.append(tools.compile_with_clang(path, {}, "-c", file.name, coverage=flags))
        for test in self.tests:
            program = f"build/{Path(test.name).stem}"
            tools.compile_with_clang(program, {}, test.name, *objects)
            empty_profile = tools.write_file("objects/empty.proftext", "")
            profiles[program] = [tools.collect_profile(program) if test.is_run else empty_profile]
        counts = reports.measure_actual_counts(profiles)
        return {line: (position, counts.get(position)) for position, line in positions.items()}

    def edit_randomly(self):
        """Make at most one edit in each function, so that equal lines have one right match."""
        randomly = self.random
        called = {function for test in self.tests for function in self.list_callees(test)}
        lost_file = randomly.choice(self.libraries) if randomly.random() < 0.3 else None
        measured_files = [file for file in self.libraries if file is not lost_file]
        members = [(file, item) for file in self.libraries for item in file.functions]
        for file, function in members:
            statements = function.statements
            index = randomly.randrange(len(statements))
            match randomly.randrange(12):
                case 0:
                    statements.insert(index, self.make_statement())
                case 1:
                    del statements[index]
                case 2:
                    statements[index][len(statements[index]) // 2] = Line(
                        f"sum -= {next(self._numbers)};"
                    )
                case 3:
                    randomly.shuffle(statements)
                case 4 | 5 if file is not lost_file:
                    file.functions.remove(function)
                    target = randomly.choice(measured_files).functions
                    target.insert(randomly.randint(0, len(target)), function)
                case 6 | 7 if function not in called and len(file.functions) > 2:
                    file.functions.remove(function)
                case 8 | 9 if function not in called and file is not lost_file:
                    function.is_disabled = True
        for file in measured_files:
            self._edit_file(file)
        if lost_file:
            lost_file.has_flags = False
        self._edit_tests()

    def _edit_file(self, file):
        randomly = self.random
        if randomly.random() < 0.4:
            file.functions.insert(randomly.randint(0, len(file.functions)), self.make_function())
        if randomly.random() < 0.3 and not any(item.is_disabled for item in file.functions):
            file.name = f"src/renamed/unit{next(self._numbers)}.c"
        file.indentation = randomly.choice(["  ", "\t", ""])
        file.line_ending = randomly.choice(["\n", "\r\n"])

    def _edit_tests(self):
        callee = self.random.choice([item for item in self.functions if not item.is_disabled])
        self.tests[0].functions[0].statements[0] = self.make_call(callee)
        self.tests[1].is_run = self.random.random() < 0.6
        if self.random.random() < 0.4:
            del self.tests[2]


def get_expected_cause(line, base, head, project, missing_lines):
    was, now = (side[line][1] if line in side else None for side in (base, head))
    if (was is None, bool(was)) == (now is None, bool(now)):
        return None
    if line not in base or line not in head:
        return "added" if line in head else "removed"
    if now is None:
        [file] = (file for file in project.libraries if file.name == head[line][0][0])
        return "excluded" if file.has_flags else "not-measured"
    if now:
        return "newly-run"
    return "program-missing" if line in missing_lines else "no-longer-run"


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + PROJECT_COUNT))
def test_each_line_has_the_cause_of_its_edit(seed):
    project = Project(seed)
    base = project.build_and_run()
    covlint.merge("build", "base", jobs=0)
    project.edit_randomly()
    head = project.build_and_run()
    missing_lines = {
        line
        for test in project.tests
        if not test.is_run
        for function in (*test.functions, *project.list_callees(test))
        for line in function.lines
    }
    absent = (None, None), None
    expected = Counter(
        (cause, *base.get(line, absent), *head.get(line, absent))
        for line in base | head
        if (cause := get_expected_cause(line, base, head, project, missing_lines))
    )

    diff = covlint.diff("base", "build", jobs=0)

    assert expected == Counter(
        (
            change.cause,
            (change.base_file, change.base_line),
            change.was,
            (change.line and change.file, change.line),
            change.now,
        )
        for change in diff.changes
    )
    assert diff.head.lines.total - diff.base.lines.total == sum(
        (change.now is not None) - (change.was is not None) for change in diff.changes
    )
    assert diff.head.lines.covered - diff.base.lines.covered == sum(
        bool(change.now) - bool(change.was) for change in diff.changes
    )
    assert diff.exit_status() == any(
        cause in ("program-missing", "not-measured") for cause, *_ in expected
    )
