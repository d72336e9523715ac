"""Drop the findings that remain after a merge, but do not apply to `CoverageData`."""

import numpy as np

from covlint.analysis.lines import get_key_files
from covlint.coverage.data import CoverageData
from covlint.engine.finding import Finding
from covlint.support.arrays import find_indexes, sort_unique

# `CoverageData` sums the paths and the variants that these rules find.
_SUMMED_RULES = frozenset({"source-under-two-paths", "hidden-by-if-variant"})


def drop_repaired_findings(findings: list[Finding], coverage: CoverageData) -> list[Finding]:
    """Return `findings` without those whose miscounted lines are corrected or in no total."""
    resolved_keys = sort_unique(np.concatenate((coverage.corrections.key, coverage.excluded_keys)))

    def is_repaired(finding: Finding) -> bool:
        keys = finding.unknown_lines
        if keys is None or not len(keys) or finding.is_undecided:
            return finding.rule in _SUMMED_RULES
        reported_keys = keys[coverage.files[get_key_files(keys)]]
        return bool((find_indexes(resolved_keys, reported_keys) >= 0).all())

    return [finding for finding in findings if not is_repaired(finding)]
