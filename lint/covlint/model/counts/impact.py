"""The impact of a problem on the lines of the report."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from covlint.analysis.lines import get_key_files, get_key_lines
from covlint.source.syntax import SourceCode
from covlint.support.arrays import NO_INTS, Ints, iterate_rows, sort_unique


@dataclass(frozen=True, eq=False, kw_only=True, slots=True)
class LineImpact:
    """The lines that llvm-cov will report incorrectly, as sorted line keys."""

    false_uncovered: Ints  # executed, but not reported as covered
    false_covered: Ints  # reported as covered, but not executed
    miscounted: Ints  # correctly reported as covered or uncovered, but with a wrong count
    has_first_party_false_uncovered: bool = False
    has_first_party_false_covered: bool = False

    @property
    def changes_counts(self) -> bool:
        return any(map(len, (self.false_uncovered, self.false_covered, self.miscounted)))

    @property
    def all_lines(self) -> Ints:
        return np.concatenate((self.false_uncovered, self.false_covered, self.miscounted))

    def discount_directives(self, code: Mapping[int, SourceCode]) -> LineImpact:
        """Return a copy with `false_uncovered` moved to `miscounted`, if all are directives."""
        if not len(self.false_uncovered) or not are_directives(self.false_uncovered, code):
            return self
        return replace(
            self,
            false_uncovered=NO_INTS,
            miscounted=_unite_keys([self.miscounted, self.false_uncovered]),
            has_first_party_false_uncovered=False,
        )

    @staticmethod
    def merge_impacts(impacts: Iterable[LineImpact]) -> LineImpact:
        """Return the union of `impacts`."""
        parts = list(dict.fromkeys(impacts))  # many findings share one instance
        if len(parts) == 1:
            return parts[0]
        return LineImpact(
            false_uncovered=_unite_keys([part.false_uncovered for part in parts]),
            false_covered=_unite_keys([part.false_covered for part in parts]),
            miscounted=_unite_keys([part.miscounted for part in parts]),
            has_first_party_false_uncovered=any(
                part.has_first_party_false_uncovered for part in parts
            ),
            has_first_party_false_covered=any(part.has_first_party_false_covered for part in parts),
        )


def _unite_keys(key_arrays: list[Ints]) -> Ints:
    return sort_unique(np.concatenate([NO_INTS, *key_arrays]))


def are_directives(keys: Ints, code: Mapping[int, SourceCode]) -> bool:
    """Return whether `code`, by file, has a preprocessor directive on each of the line `keys`."""
    lines = iterate_rows(get_key_files(keys), get_key_lines(keys))
    return all(file in code and code[file].is_directive(line) for file, line in lines)


NO_IMPACT = LineImpact(false_uncovered=NO_INTS, false_covered=NO_INTS, miscounted=NO_INTS)
