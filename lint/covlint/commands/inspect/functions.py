"""Describe individual functions: their regions, counter expressions and counts."""

import re
from collections.abc import Iterator

import numpy as np

from covlint.analysis.compiled import resolve_operators, resolve_region_counters
from covlint.analysis.expressions import compute_evaluation_order
from covlint.commands.inspect import JsonObject
from covlint.formats.mapping.block import RegionKind
from covlint.formats.mapping.counters import (
    ADD,
    ZERO,
    get_counter_index,
    is_counter_reference,
    is_expression,
)
from covlint.formats.mapping.regions import DecodedMapping, extract_mapping, make_block
from covlint.formats.names import Chunk, hash_names
from covlint.model import (
    Binary,
    Function,
    FunctionId,
    Functions,
    GcovFile,
    LookupResult,
    MatchedGcovPair,
    Profile,
    ProfileLookup,
)
from covlint.model.counts.merged_profile import MergedProfile
from covlint.support.arrays import Hashes, Ints, iterate_rows
from covlint.support.errors import CovlintError
from covlint.support.escaping import decode_text
from covlint.support.workers import TaskFailure, WorkerPool, make_batch_function
from covlint.toolchain.demangle import demangle_name

# An expanded expression can be arbitrarily long. Above this length it is shown by its index.
MAX_EXPRESSION_LENGTH = 60
DETAIL_KEYS = frozendict(
    {
        RegionKind.EXPANSION: ("expands",),
        RegionKind.DECISION: ("bitmap_index", "conditions"),
        RegionKind.CONDITION: ("id", "next_if_true", "next_if_false"),
    }
)


# The values of `in_profile` in the JSON output.
LOOKUP_LABELS = frozendict(
    {
        LookupResult.FOUND: "counted",
        LookupResult.UNKNOWN_FUNCTION: "absent",
        LookupResult.HASH_MISMATCH: "mismatched",
        LookupResult.BIT_60_MISMATCH: "mistaken for absent",
    }
)


class FunctionSelector:
    """The value of `--function`: a regex for mangled or demangled names, or a name hash in hex."""

    def __init__(self, pattern: str) -> None:
        is_hash = re.fullmatch(r"0x[0-9a-f]{1,16}|[0-9a-f]{15,16}", pattern, re.IGNORECASE)
        self._hash = int(pattern, 16) if is_hash else None
        try:
            self._search = re.compile(pattern).search
        except re.error as error:
            raise CovlintError(f"--function is not a valid regular expression: {error}") from None

    def matches_function(self, name_hash: int, name: bytes | None) -> bool:
        if self._hash is not None:
            return name_hash == self._hash
        return bool(
            self._search(decode_text(name or b"")) or (name and self._search(demangle_name(name)))
        )

    def hash_matching_names(self, chunk: Chunk) -> Hashes:
        return hash_names(name for name in chunk.split_names() if self.matches_function(0, name))

    def select_rows(self, binary: Binary, functions: Functions, workers: WorkerPool) -> Ints:
        """Return the matching rows of `functions`. Demangling is slow, so it runs in `workers`."""
        if self._hash is not None:
            return np.flatnonzero(functions.name_hash == self._hash)
        chunks = binary.contents.names.chunks
        results = workers.map_batches(
            make_batch_function(self.hash_matching_names),
            chunks,
            [chunk.decompressed_size for chunk in chunks],
        )
        is_selected = np.zeros(len(functions) + 1, bool)  # the extra element absorbs row -1
        for hashes in results:
            if isinstance(hashes, TaskFailure):
                raise CovlintError(f"{binary.label}: {hashes.message}")
            is_selected[functions.find_rows(hashes)] = True
        unnamed_hashes = functions.name_hash[functions.is_name_missing]
        recovered_names = functions.get_names(unnamed_hashes)
        matching_indexes = self.find_matching_indexes(unnamed_hashes.tolist(), recovered_names)
        is_selected[functions.find_rows(unnamed_hashes[matching_indexes])] = True
        return np.flatnonzero(is_selected[:-1])

    def find_matching_indexes(self, hashes: list[int], names: list[bytes | None]) -> Ints:
        return np.flatnonzero(list(map(self.matches_function, hashes, names, strict=True)))


def _describe_function_id(function_id: FunctionId) -> JsonObject:
    name_hash, name = function_id
    return {
        "function": demangle_name(name) if name else None,
        "symbol": decode_text(name) if name else None,
        "name_hash": f"{name_hash:#018x}" if name_hash else None,
    }


class _CounterFormatter:
    def __init__(self, mapping: DecodedMapping, operator: list[int]) -> None:
        self._inlined: dict[int, str] = {}
        self.definitions = [""] * len(mapping.expressions)
        count = len(mapping.expressions)
        valid_expressions = [
            (
                left if get_counter_index(left) < count else ZERO,
                right if get_counter_index(right) < count else ZERO,
            )
            for left, right in mapping.expressions
        ]
        for node in compute_evaluation_order(valid_expressions):
            left, right = map(self.format_counter, mapping.expressions[node])
            sign = "+" if operator[node] == ADD else "-"
            self.definitions[node] = f"{left} {sign} {f'({right})' if ' ' in right else right}"
            if len(self.definitions[node]) <= MAX_EXPRESSION_LENGTH:
                self._inlined[node] = self.definitions[node]

    def format_counter(self, counter: int) -> str:
        index = get_counter_index(counter)
        if is_expression(counter):
            return self._inlined.get(index, f"e{index}")
        return f"c{index}" if is_counter_reference(counter) else "0"


def _evaluate_region_counts(
    lookup: ProfileLookup | None, rows: Ints
) -> dict[int, list[tuple[int, int]]]:
    """Return each region's true and false count, by row, for the `rows` that are in the profile."""
    counts: dict[int, list[tuple[int, int]]] = {}
    if lookup:
        rows = rows[
            (lookup.profile_row[rows] >= 0) & lookup.record_table.has_lines[lookup.rows[rows]]
        ]
        regions = lookup.get_instantiations(rows).evaluate_regions()
        for row, true, false in iterate_rows(
            rows[regions.function], regions.execution_count, regions.false_execution_count
        ):
            counts.setdefault(row, []).append((true, false))
    return counts


def _describe_regions(
    mapping: DecodedMapping,
    counters: list[str],
    formatter: _CounterFormatter,
    counts: list[tuple[int, int]] | None,
) -> list[JsonObject]:
    rows = []
    for index, region in enumerate(mapping.regions):
        row: JsonObject = {"kind": region.kind.name.lower(), "file_id": region.file}
        row |= {key: getattr(region, key) for key in ("line", "column", "end_line", "end_column")}
        row |= {
            "counter": counters[index],
            "count": counts and counts[index][0],
        }
        if region.kind in (RegionKind.BRANCH, RegionKind.CONDITION):
            row |= {
                "false_counter": formatter.format_counter(region.false_counter),
                "false_count": counts and counts[index][1],
            }
        rows.append(row | dict(zip(DETAIL_KEYS.get(region.kind, ()), region.details, strict=True)))
    return rows


def describe_binary_functions(
    functions: Functions, rows: Ints, lookup: ProfileLookup | None
) -> Iterator[tuple[Function, JsonObject]]:
    """Yield each of the `rows` of `functions` with its description, in record order.

    `lookup` provides the counts, and is None if there is no profile.
    """
    rows = rows[np.argsort(functions.record_index[rows])]
    counts = _evaluate_region_counts(lookup, rows)
    for function in functions.iterate_functions(rows):
        row = function.row
        block = make_block([functions.mappings.get_encoded_mapping(int(functions.mapping[row]))])
        mapping = extract_mapping(block, 0)
        formatter = _CounterFormatter(mapping, resolve_operators(block).tolist())
        lookup_result = LookupResult(int(lookup.result[row])) if lookup else None
        zero_counts = (
            [(0, 0)] * len(mapping.regions)
            if lookup_result in (LookupResult.UNKNOWN_FUNCTION, LookupResult.BIT_60_MISMATCH)
            else None
        )
        yield (
            function,
            _describe_function_id(function.id)
            | {
                "hash": f"{int(functions.func_hash[row]):#018x}",
                "offset": function.location.offset,
                "unused": bool(functions.is_unused[row]),
                "damage": block.defects[0].detail if block.defects else None,
                "in_profile": None if lookup_result is None else LOOKUP_LABELS[lookup_result],
                "files": functions.resolve_paths(row, mapping.filename_indexes),
                "expressions": formatter.definitions,
                "regions": _describe_regions(
                    mapping,
                    list(map(formatter.format_counter, resolve_region_counters(block).tolist())),
                    formatter,
                    counts.get(row, zero_counts),
                ),
            },
        )


def describe_profile_functions(
    profile: Profile, merged: MergedProfile, selector: FunctionSelector
) -> Iterator[JsonObject]:
    hashes, names = merged.name_hash.tolist(), profile.names.lookup_names(merged.name_hash)
    for row in sorted(
        selector.find_matching_indexes(hashes, names).tolist(), key=lambda row: names[row] or b""
    ):
        counts = merged.values[merged.starts[row] : merged.starts[row + 1]].view(np.uint64).tolist()
        yield _describe_function_id(FunctionId(hashes[row], names[row])) | {
            "hash": f"{int(merged.func_hash[row]):#018x}",
            "counts": counts,
        }


def describe_gcov_functions(file: GcovFile, selector: FunctionSelector) -> Iterator[JsonObject]:
    gcov_pair = file.get_parts().get(MatchedGcovPair)
    counts = (
        {
            data_function.identity: data_function
            for _, data_function in gcov_pair.functions
            if data_function
        }
        if isinstance(gcov_pair, MatchedGcovPair)
        else {}
    )
    for notes_function in (file.notes or file).notes_functions:
        if selector.matches_function(0, notes_function.name):
            data_function = counts.get(notes_function.identity)
            yield _describe_function_id(FunctionId(0, notes_function.name)) | {
                "at": f"{notes_function.file}:{notes_function.line}",
                "checksums": [f"{word:#010x}" for word in notes_function.identity[1:]],
                "arcs": [f"{arc.source}>{arc.target}" for arc in notes_function.arcs],
                "counts": data_function and list(data_function.counts),
            }
