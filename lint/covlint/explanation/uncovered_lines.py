"""Explain an uncovered line. `why`, `diff` and the HTML report all start here."""

from functools import cache, cached_property

import numpy as np

from covlint.analysis.lines import get_key_lines
from covlint.coverage.data import CoverageData
from covlint.coverage.file_regions import CountedFunction
from covlint.explanation import wording
from covlint.explanation.blocking_conditions import BlockingConditions
from covlint.explanation.call_sites import CallFinder, NamedCalls
from covlint.explanation.decoded_function import DecodedFunction
from covlint.explanation.file_analysis import FileAnalysis
from covlint.explanation.reasons import Explanation, Reason
from covlint.explanation.uncalled_functions import explain_uncalled_function, is_constant_function
from covlint.model import Binary
from covlint.support.arrays import Ints
from covlint.support.errors import describe_error

VARIANT_SCOPE = "in the builds in which #if keeps this line, "
NO_REGION_CAUSE = (
    "no region contains it: llvm-cov extends the count of an empty region before it, "
    "such as that of a function which a system header's macro defines"
)


def find_unlinked_objects(coverage: CoverageData, file: int) -> list[Binary]:
    """Return the objects that have the unlinked functions of the file with index `file`."""
    unlinked = coverage.unlinked
    start_file = unlinked.record_table.start_file
    objects = [
        binary
        for binary in unlinked.binaries
        if (start_file[unlinked.get_binary_rows(binary)] == file).any()
    ]
    return objects or unlinked.binaries


class LineExplainer:
    """Explains the uncovered lines of one file, and decodes each function at most once.

    Without `find_calls`, the explanation of a function that never ran lists no possible calls.
    """

    def __init__(
        self, analysis: FileAnalysis, find_calls: CallFinder = lambda _: NamedCalls()
    ) -> None:
        self.analysis, self._find_calls = analysis, find_calls
        self._correction_rules = analysis.coverage.get_correction_rules(analysis.file)
        self._explain_no_profile = cache(
            lambda binaries: wording.explain_no_profile(analysis.build, list(binaries))
        )
        self._decoded_functions: dict[int, DecodedFunction] = {}  # by record table row
        self._uncalled_explanations: dict[int, Explanation] = {}  # by record table row

    @cached_property
    def _unlinked_lines(self) -> frozenset[int]:
        lines = self.analysis.coverage.get_file_lines(self.analysis.file)
        return frozenset(get_key_lines(lines.key[lines.is_unlinked]).tolist())

    @cached_property
    def _unlinked_explanation(self) -> Explanation:
        objects = find_unlinked_objects(self.analysis.coverage, self.analysis.file)
        return wording.explain_not_linked(objects, merge_command=None)

    def find_functions(
        self, lines: Ints, *, omits_skipping: bool = False
    ) -> list[CountedFunction | None]:
        """Return the innermost function on each of the sorted `lines`, for `explain_line`.

        Their mappings and names are decoded together, several times as fast as one by one.
        """
        analysis, record_table = self.analysis, self.analysis.record_table
        functions = analysis.regions.find_innermost_functions(lines, omits_skipping=omits_skipping)
        by_row = {
            function.record_row: function
            for function in functions
            if function and function.record_row not in self._decoded_functions
        }
        rows = np.fromiter(by_row, np.int64)
        mappings = record_table.mappings.decode_mappings(record_table.mapping[rows])
        symbols = analysis.coverage.actual_counts.record_set.get_names(rows)
        for function, mapping, symbol in zip(by_row.values(), mappings, symbols, strict=True):
            decoded = DecodedFunction(analysis, function, mapping.regions, symbol)
            self._decoded_functions[function.record_row] = decoded
        return functions

    def explain_lines(self, lines: Ints) -> list[Explanation]:
        """Return why each of the sorted `lines`, whose actual count is 0, was not executed."""
        return list(map(self.explain_line, lines.tolist(), self.find_functions(lines), strict=True))

    def select_compile_time_lines(self, unused_lines: Ints) -> list[int]:
        """Return those of the sorted `unused_lines` whose reason is `Reason.COMPILE_TIME`."""
        analysis = self.analysis
        if not len(unused_lines):
            return []
        functions = self.find_functions(unused_lines)
        return [
            line
            for line, function in zip(unused_lines.tolist(), functions, strict=True)
            if function
            and is_constant_function(analysis, self._decoded_functions[function.record_row])
            and self.explain_line(line, function).reason == Reason.COMPILE_TIME
        ]

    def explain_line(self, line: int, function: CountedFunction | None) -> Explanation:
        """Return why `line` of `function` was not executed. An exception becomes the reason."""
        try:
            if line in self._unlinked_lines:
                return self._unlinked_explanation
            # The regions of a corrected line have the compiler's count, which is not 0.
            if line in self._correction_rules:
                return Explanation(reason=Reason.NEVER_RAN, cause="no program executed it")
            if function is None:
                return Explanation(reason=Reason.NEVER_RAN, cause=NO_REGION_CAUSE)
            return self._explain_linked_line(line, function)
        except Exception as error:
            cause = f"covlint could not determine the reason: {describe_error(error)}"
            return Explanation(reason=Reason.UNEXPLAINED, cause=cause)

    def _explain_linked_line(self, line: int, function: CountedFunction) -> Explanation:
        analysis = self.analysis
        reason = analysis.classify_line(line, 0)
        if reason is Reason.NO_PROFILE:
            binaries = tuple(analysis.regions.find_containing_binaries(line))
            return self._explain_no_profile(binaries)
        scope = ""
        # Only another build of the function may have the line.
        if line in self._decoded_functions[function.record_row].skipped_lines:
            [other] = self.find_functions(np.array([line]), omits_skipping=True)
            function, scope = (other, VARIANT_SCOPE) if other else (function, "")
        row = function.record_row
        decoded = self._decoded_functions[row]
        if function.execution_count:
            cause = BlockingConditions(analysis, decoded).describe_line(line)
            explanation = Explanation(reason=Reason.NEVER_RAN, cause=cause)
        elif row in self._uncalled_explanations:
            explanation = self._uncalled_explanations[row]
        else:
            explanation = explain_uncalled_function(
                analysis, decoded, self._find_calls, is_unused=reason is Reason.UNUSED
            )
            self._uncalled_explanations[row] = explanation
        explanation = explanation._replace(cause=scope + explanation.cause)
        if decoded.contains_line(line):
            return explanation
        cause = (
            "it is in a macro or an included fragment, and no use of that executed it. "
            f"Of its use in {decoded.quoted_name}: {explanation.cause}"
        )
        return Explanation(reason=Reason.NEVER_RAN, cause=cause)
