"""Describe inputs, including the readable parts of malformed ones."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from covlint.commands import pipeline
from covlint.commands.inspect import JsonObject
from covlint.commands.inspect.fields import describe_record_bytes, describe_surrounding_bytes
from covlint.commands.inspect.functions import (
    FunctionSelector,
    describe_binary_functions,
    describe_gcov_functions,
    describe_profile_functions,
)
from covlint.commands.inspect.summary import summarise_input
from covlint.containers.view import View
from covlint.engine.runner import RuleContext, RuleResult
from covlint.model import Binary, Build, Functions, GcovFile, Input, Profile, ProfileLookup
from covlint.support.arrays import Ints
from covlint.support.errors import Failure
from covlint.support.workers import WorkerPool

# The limit on functions, and on other defects, that --bytes shows without --function.
MAX_SHOWN_VIOLATIONS = 10
# Up to this many functions, names are matched without worker processes.
MAX_SERIAL_FUNCTIONS = 20_000


class Inspection(NamedTuple):
    inputs: list[JsonObject]
    failures: list[Failure]


def inspect_inputs(
    build: Build, inputs: list[Input], function_pattern: str | None, with_bytes: bool, jobs: int
) -> Inspection:
    """Return the descriptions of `inputs`, which belong to `build`.

    `function_pattern` and `with_bytes` are the values of --function and --bytes.
    """
    selector = None if function_pattern is None else FunctionSelector(function_pattern)
    contexts = (
        RuleContext.from_input(input_file) for input_file in inputs if not input_file.skipped
    )
    rule_results = pipeline.run_rules_on_contexts(build, contexts)
    results_by_input = defaultdict(list)
    for result in rule_results.expand_groups():
        results_by_input[result.input].append(result)

    descriptions = []
    for input_file in inputs:
        results = results_by_input[input_file]
        description: JsonObject = {
            "path": input_file.path,
            "member": input_file.member,
            "kind": input_file.kind,
            **summarise_input(input_file),
            "verdict": rule_results.get_verdict(input_file),
            "findings": dict(Counter(result.rule.name for result in results)),
        }
        if selector:
            description["functions"] = list(
                _describe_selected_functions(input_file, build, selector, with_bytes, jobs)
            )
        elif with_bytes:
            description["functions"] = list(_describe_invalid_functions(input_file, build, results))
            defects = _describe_defects_outside_records(input_file, results)
            description["damage"] = list(islice(defects, MAX_SHOWN_VIOLATIONS))
        descriptions.append(description)
    return Inspection(inputs=descriptions, failures=list(rule_results.failures))


def _open_view(input_file: Input) -> View:
    path = input_file.file.extent.path if isinstance(input_file, Binary) else input_file.path
    return View.open_file(path)


def _describe_selected_functions(
    input_file: Input, build: Build, selector: FunctionSelector, with_bytes: bool, jobs: int
) -> Iterator[JsonObject]:
    """Yield a description of each function of `input_file` that `selector` matches."""
    if isinstance(input_file, Binary) and input_file.has_functions:
        functions = input_file.get_functions()
        with WorkerPool(jobs if len(functions) > MAX_SERIAL_FUNCTIONS else 0) as workers:
            rows = selector.select_rows(input_file, functions, workers)
        yield from _describe_records(input_file, build, functions, rows, with_bytes)
    elif isinstance(input_file, Profile):
        counts = build.counts.get_profile_counts(input_file)
        yield from describe_profile_functions(input_file, counts, selector)
    elif isinstance(input_file, GcovFile):
        yield from describe_gcov_functions(input_file, selector)


def _describe_invalid_functions(
    input_file: Input, build: Build, results: list[RuleResult]
) -> Iterator[JsonObject]:
    """Yield a description, with bytes, of the first functions that `results` refer to."""
    if not (isinstance(input_file, Binary) and input_file.has_functions):
        return
    name_hashes = dict.fromkeys(
        function.name_hash for result in results if (function := result.violation.function)
    )
    functions = input_file.get_functions()
    rows = functions.find_rows(np.array(list(name_hashes)[:MAX_SHOWN_VIOLATIONS], np.uint64))
    yield from _describe_records(input_file, build, functions, rows[rows >= 0], with_bytes=True)


def _describe_records(
    binary: Binary, build: Build, functions: Functions, rows: Ints, with_bytes: bool
) -> Iterator[JsonObject]:
    """Yield a description of each of the `rows` of `functions`, with counts if a profile exists."""
    lookup = None
    if (profile := build.counts.merged_profile) is not None:
        lookup = ProfileLookup(
            build.selection.record_set, functions.table_row, profile, build.release
        )
    view = _open_view(binary) if with_bytes else None
    for function, description in describe_binary_functions(functions, rows, lookup):
        if view:
            fields = describe_record_bytes(binary, functions, function, view)
            description["bytes"] = [field._asdict() for field in fields]
        yield description


def _describe_defects_outside_records(
    input_file: Input, results: list[RuleResult]
) -> Iterator[JsonObject]:
    """Yield the bytes around each violation that has a file offset but no function record."""
    functions = None
    if isinstance(input_file, Binary) and input_file.has_functions:
        functions = input_file.get_functions()
    for result in results:
        violation = result.violation
        if (offset := violation.location.offset) is None:
            continue
        if functions is not None and violation.function:
            [row] = functions.find_rows(np.array([violation.function.name_hash], np.uint64))
            if row >= 0:
                continue
        fields = describe_surrounding_bytes(_open_view(input_file), offset, violation.message)
        yield {"rule": result.rule.name, "bytes": [field._asdict() for field in fields]}
