"""Superseded programs."""

import os
from collections.abc import Iterator

from covlint.model import (
    Build,
    BuildCounts,
    LineImpact,
)
from covlint.rule import (
    Outcome,
    RuleProperty,
    Violation,
    define_rule,
    predict_count_loss,
    predict_misreport,
)
from covlint.toolchain.cargo import get_target_name

CARGO_CLEAN_HINT = "; `cargo llvm-cov clean` does so, as does `cargo clean`"


def _classify_superseded_binary(impact: LineImpact | None, is_profiled: bool) -> Outcome:
    """Return an error if the old binary has a profile or changes first-party lines, else a
    warning.
    """
    effect = "llvm-cov will overlay its outdated regions on the current source lines"
    is_certain = is_profiled or (
        impact is not None
        and (impact.has_first_party_false_uncovered or impact.has_first_party_false_covered)
    )
    return predict_count_loss(effect) if is_certain else predict_misreport(effect)


@define_rule(
    "superseded-binary",
    _classify_superseded_binary(None, is_profiled=True),
    properties=RuleProperty.FIXED_BY_MERGE,
)
def check_superseded_binary(build: Build, counts: BuildCounts) -> Iterator[Violation]:
    """An older build of a program is among the inputs, and no longer matches the sources.

    cargo keeps old test programs when a version, a feature or a dependency changes. This is an
    error if the old program's counts are merged, or its regions hide an executed line.
    """
    record_table = build.record_table
    for binary, (current, file, is_proved) in build.plan.superseded.items():
        # Its records also displace current ones of the same name, which may be on other lines.
        rows = record_table.find_colliding_rows(binary.contents.selected_rows)
        impact = counts.prediction.compute_impact(rows) if counts.prediction else None
        source_name = os.path.basename(record_table.paths[file])
        is_profiled = binary in build.selection.profiled_binaries
        if is_proved:
            is_same_target = get_target_name(binary.path) == get_target_name(current.path)
            message = (
                f"is an older build {'of' if is_same_target else 'than'} {current.label}, "
                f"from before {source_name} changed"
            )
            cause = "it no longer matches the sources, and the build did not delete it"
            fix = "delete it and its profiles" + (
                CARGO_CLEAN_HINT if record_table.is_rust[file] else ""
            )
        else:
            message = f"may be an older build of {current.label}: its {source_name} does not exist"
            cause = "the source was deleted after the build, or it is generated and not present"
            fix = "restore the source, or omit the program and its profiles with --exclude"
        yield Violation(
            message=message,
            location=binary.get_location(),
            cause=cause,
            fix=fix,
            outcome=_classify_superseded_binary(impact, is_profiled),
            impact=impact,
            is_undecided=is_profiled and not is_proved,
        )
