"""Answer a query that names functions."""

import re
from collections import Counter
from functools import cache

import numpy as np

from covlint.commands.why.file_answers import FileExplainer
from covlint.commands.why.function_lookup import FunctionIndex, FunctionQuery, QueriedFunction
from covlint.commands.why.lookup import QueriedFile, get_mapped_file, list_uninstrumented_files
from covlint.commands.why.results import (
    Answer,
    BlockCause,
    FunctionAnswer,
    InstantiationCount,
    ProgramCount,
)
from covlint.coverage.functions import compute_entry_counts
from covlint.explanation.reasons import Reason
from covlint.explanation.uncovered_blocks import iterate_uncovered_blocks
from covlint.explanation.wording import strip_working_directory
from covlint.model import Build
from covlint.model.counts.actual import ActualCounts
from covlint.source.blocks import BlockStructure
from covlint.source.excerpts import read_lines
from covlint.support.arrays import Ints, iterate_rows, sort_unique
from covlint.support.errors import CovlintError
from covlint.support.escaping import decode_text
from covlint.support.plurals import format_count, format_examples
from covlint.toolchain.demangle import demangle_name
from covlint.toolchain.short_names import RUST_HASH, shorten_name

MAX_FUNCTIONS = 20
MAX_LISTED_FUNCTIONS = 10


def _get_function_indexes(counts: ActualCounts, function: QueriedFunction) -> Ints:
    indexes = counts.function_indexes[list(function.symbols_by_row)]
    return sort_unique(indexes[indexes >= 0])


def _count_instantiation_calls(
    explainer: FileExplainer, function: QueriedFunction
) -> list[InstantiationCount]:
    """Return the entry count of each distinct symbol of `function`, highest first."""
    coverage = explainer.analysis.coverage
    counts = coverage.actual_counts
    indexes = _get_function_indexes(counts, function)
    instantiations = coverage.corrections.instantiations or counts.instantiations
    entry_counts = dict(
        iterate_rows(indexes, compute_entry_counts(instantiations.take_rows(indexes)))
    )
    totals, is_unused = Counter[bytes](), counts.record_table.is_unused
    has_real_record = not is_unused[list(function.symbols_by_row)].all()
    for row, symbol in function.symbols_by_row.items():
        if not (has_real_record and is_unused[row]):
            totals[symbol] += entry_counts.pop(int(counts.function_indexes[row]), 0)
    instantiation_counts = (
        InstantiationCount(
            name=RUST_HASH.sub("", demangle_name(symbol)), symbol=decode_text(symbol), times=count
        )
        for symbol, count in totals.items()
    )
    return sorted(instantiation_counts, key=lambda count: (-count.times, count.name))


def _count_program_calls(explainer: FileExplainer, function: QueriedFunction) -> list[ProgramCount]:
    """Return the programs that called `function`, most often first."""
    counts = explainer.analysis.coverage.actual_counts
    binaries = explainer.analysis.regions.find_containing_binaries(function.line)
    if not binaries or not counts.can_separate_binaries(binaries):
        return []
    instantiations, binary_indexes = counts.split_by_group(
        _get_function_indexes(counts, function), [[binary] for binary in binaries]
    )
    totals = Counter[str]()
    for index, count in iterate_rows(binary_indexes, compute_entry_counts(instantiations)):
        totals[binaries[index].label] += count
    return [ProgramCount(program=label, times=count) for label, count in (+totals).most_common()]


def _explain_function(explainer: FileExplainer, function: QueriedFunction) -> FunctionAnswer:
    answer = explainer.explain_range(function.line, function.end_line)
    symbols = list(dict.fromkeys(function.symbols_by_row.values()))
    result = FunctionAnswer(
        name=RUST_HASH.sub("", demangle_name(symbols[0])),
        file=answer.file,
        line=function.line,
        end_line=function.end_line,
        times=None,
        instantiations=[],
        reason=answer.reason,
        lines=answer.lines,
        uncovered=[],
        explanations=answer.explanations,
        ran_in=[],
        notes=answer.notes,
        found=answer.found,
    )
    if not explainer.has_counts:
        return result
    instantiations = _count_instantiation_calls(explainer, function)
    reasons = {explanation.reason for explanation in answer.explanations}
    doubtful_lines = {line.line for line in answer.lines if line.is_doubtful and line.true != 0}
    uncovered = [
        BlockCause(block.first_line, block.last_line, *block.explanation)
        for block in iterate_uncovered_blocks(explainer.lines, function.line, function.end_line)
        if block.explanation.reason not in reasons and block.first_line not in doubtful_lines
    ]
    notes = answer.notes
    if any(block.reason == Reason.NEVER_RAN for block in uncovered):
        notes = notes + explainer.list_unwritten_count_notes(uncovered[0].first_line)
    if explainer.has_other_instantiations(function.line, list(function.symbols_by_row)):
        notes = [*notes, "the line counts include other functions that start on this line"]
    first_line = answer.lines[0]
    is_unknown = first_line.is_doubtful and first_line.true is None
    return result._replace(
        name=instantiations[0].name,
        times=None if is_unknown else sum(count.times for count in instantiations),
        instantiations=instantiations,
        uncovered=uncovered,
        ran_in=[] if is_unknown else _count_program_calls(explainer, function),
        notes=notes,
    )


def _find_unmapped_definition(build: Build, query: FunctionQuery) -> tuple[QueriedFile, int] | None:
    """Return the file and line of a body whose declaration has the name of `query`, or None."""
    if query.required_text in (b"", b"operator") or len(query.path.components) > 1:
        return None
    name = re.escape(query.required_text)
    declaration = re.compile(rb"\bfn\s+%s\b|\A[^()]*?\b%s\s*\(" % (name, name))
    mapped_files = (get_mapped_file(build, file) for file in build.sources.files)
    for queried in (*list_uninstrumented_files(build), *mapped_files):
        lines = read_lines(queried.resolved_path, required_text=query.required_text)
        if lines and query.matches_file(queried.path):
            code = BlockStructure(b"\n".join(lines))
            for brace in code.iterate_function_braces(is_rust=queried.path.endswith(".rs")):
                if declaration.search(code.get_declaration(brace)):
                    return queried, code.get_position(brace)[0]
    return None


def _is_project_file(build: Build, file: int) -> bool:
    is_vendored = build.sources.project_roots.is_vendored(build.record_table.paths[file])
    return bool(build.sources.is_first_party[file]) and not is_vendored


def _make_ambiguity_error(
    build: Build, query: FunctionQuery, functions: list[QueriedFunction]
) -> CovlintError:
    def describe_function(function: QueriedFunction) -> str:
        name = shorten_name(demangle_name(next(iter(function.symbols_by_row.values()))))
        path = strip_working_directory(build.record_table.paths[function.file])
        return f"{name} ({path}:{function.line})"

    examples = format_examples(list(map(describe_function, functions)), MAX_LISTED_FUNCTIONS)
    return CovlintError(
        f"{query.text}: {len(functions):,} functions have this name; add its scope, or ask about "
        f"FILE:NAME or FILE:LINE. They are {examples}"
    )


class FunctionSearch:
    """Searches `build` for the functions that `text` names."""

    def __init__(self, build: Build, text: str) -> None:
        self._build, self._query = build, FunctionQuery(text)
        # Old objects and build tools must not duplicate a function of the report.
        rows = np.concatenate((build.selection.record_set.rows, build.missing_code.unlinked.rows))
        self._index = FunctionIndex(build, rows)
        self.functions = self._index.find_functions(self._query) or FunctionIndex(
            build, np.asarray(np.setdiff1d(np.arange(len(build.record_table)), rows))
        ).find_functions(self._query)

    def list_similar_names(self) -> list[str]:
        return self._index.find_similar_names(self._query)

    def explain_matches(self, merge_command: str) -> Answer | None:
        """Return the answer for the matching functions, or None if there is none."""
        build, functions = self._build, self.functions
        if not functions:
            if not (definition := _find_unmapped_definition(build, self._query)):
                return None
            return FileExplainer(build, definition[0], merge_command).explain_line(definition[1])
        functions = [
            function for function in functions if _is_project_file(build, function.file)
        ] or functions
        if len(functions) > MAX_FUNCTIONS:
            raise _make_ambiguity_error(build, self._query, functions)

        @cache
        def get_explainer(file: int) -> FileExplainer:
            return FileExplainer(build, get_mapped_file(build, file), merge_command)

        answers = [
            _explain_function(get_explainer(function.file), function) for function in functions
        ]
        if omitted_count := len(self.functions) - len(functions):
            answers[0].notes.append(
                f"not shown: {format_count(omitted_count, 'function')} of this name in third-party "
                "or ignored sources. Add the scope, or ask about FILE:NAME"
            )
        first = answers[0]
        return Answer(
            file=first.file,
            reason=first.reason,
            lines=first.lines,
            explanations=[
                *first.explanations,
                *dict.fromkeys(block.explanation for block in first.uncovered),
            ],
            ran_in=first.ran_in,
            notes=first.notes,
            found=first.found,
            is_one_line=False,
            failures=[],
            functions=answers,
        )
