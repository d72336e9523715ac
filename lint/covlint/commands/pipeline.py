"""The stages that every command is built from. No other module calls them.

    Settings -> load_inputs -> run_rules -> collect_findings -> repair_build -> compute_coverage

A stage takes earlier results and returns a frozen value; a command stops at the last stage that
it needs. The lazy imports keep NumPy, the model and the rules out of a run without inputs, which
is what the pre-commit hook does on most commits.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from covlint.commands.report import Report
from covlint.config.finding_filter import FindingFilter
from covlint.config.settings import Settings
from covlint.engine.registry import load_rules
from covlint.loading.discovery.search import Discovery, discover_inputs
from covlint.support.globs import Globs
from covlint.support.memory import keep_large_blocks
from covlint.support.progress import Phase, ProgressCallback, Step, ignore_progress
lazy from covlint.commands.findings import CheckedBuild, FindingCollector
lazy from covlint.coverage.builder import build_corrections, build_coverage
lazy from covlint.coverage.corrections import Corrections
lazy from covlint.coverage.data import CoverageData
lazy from covlint.coverage.summary import Coverage, ViolationEffects
lazy from covlint.engine.runner import RuleContext, RuleResults, RuleRunner
lazy from covlint.loading import load
lazy from covlint.loading.load import LoadedBuild
lazy from covlint.model import Build, BuildCounts, Input
lazy from covlint.repair.records import RepairedRecords, repair_records
lazy from covlint.rule import Rule
lazy from covlint.support import background
lazy from covlint.support.arrays import Mask

_RULE_PACKAGES = ("covlint_rules",)
_COVERAGE_PACKAGES = (*_RULE_PACKAGES, "covlint.repair", "covlint.coverage")


def check_inputs(
    settings: Settings, jobs: int, progress: ProgressCallback = ignore_progress
) -> Report:
    """Return the report of `covlint check`. An empty input list returns before the load stage."""
    finding_filter, discovery = FindingFilter(settings), find_inputs(settings)
    run_stages = partial(_check_discovered, discovery, settings, finding_filter, jobs, progress)
    has_inputs = discovery.input_files or discovery.directories or settings.pattern
    if has_inputs or finding_filter.reports_unused_entries:
        return run_stages().report
    return Report(
        _compute_coverage=lambda: run_stages().report.coverage,
        failures=discovery.failures,
        other_files=discovery.other_files,
        fail_on=settings.fail_on,
        allow_empty=settings.allow_empty,
    )


def check_build(
    settings: Settings, jobs: int, progress: ProgressCallback = ignore_progress
) -> CheckedBuild:
    """Run the stages up to `collect_findings`, and return the results that later stages need."""
    finding_filter = FindingFilter(settings)  # rejects an invalid baseline before any input is read
    discovery = find_inputs(settings)
    return _check_discovered(
        discovery, settings, finding_filter, jobs, progress, _COVERAGE_PACKAGES
    )


def load_inputs(
    settings: Settings, jobs: int, progress: ProgressCallback = ignore_progress
) -> LoadedBuild:
    """Discover and load `settings.paths`, in at most `jobs` worker processes."""
    return load.load_inputs(find_inputs(settings), settings.build_options, jobs, progress)


def run_rules(
    build: Build, inputs: list[Input] | None = None, counts: BuildCounts | None = None
) -> RuleResults:
    """Run every rule on `inputs` (None selects all) and on `build` as a whole.

    `counts` limits line impacts to its files; None selects `build.counts`.
    """
    runner = RuleRunner(load_rules().values(), build, counts)
    return runner.collect_results(runner.check_all(inputs))


def run_rules_on_contexts(
    build: Build,
    contexts: Iterable[RuleContext],
    rule_filter: Callable[[Rule], bool] | None = None,
) -> RuleResults:
    """Run the rules that `rule_filter` accepts (None accepts all) on `contexts` only, in order."""
    runner = RuleRunner(filter(rule_filter, load_rules().values()), build)
    return runner.collect_results(
        result for context in contexts for result in runner.check_context(context)
    )


def collect_findings(
    loaded: LoadedBuild,
    rule_results: RuleResults,
    settings: Settings,
    finding_filter: FindingFilter,
) -> Report:
    """Apply the rule selection, severities, suppressions and baseline to `rule_results`."""
    build = loaded.build
    collector = FindingCollector(loaded, rule_results, settings, finding_filter)
    if unused_entries := collector.collect_unused_entries():
        contexts = (RuleContext({type(entry): entry}, build.release) for entry in unused_entries)
        collector.add_results(run_rules_on_contexts(build, contexts))
    return collector.build_report(partial(summarise_coverage, build, rule_results))


def repair_build(build: Build, rule_results: RuleResults) -> RepairedRecords:
    """Repair the records of the binaries that have a violation of a repairable rule."""
    return repair_records(build, rule_results.inputs_to_repair)


def compute_coverage(
    build: Build,
    files: Mask | None = None,
    *,
    repaired: RepairedRecords | None = None,
    counts: BuildCounts | None = None,
    corrects_miscounts: bool = True,
    jobs: int = 1,
) -> CoverageData:
    """Return the lines, functions and branches of `files`, a mask by file index.

    None selects all files that are not ignored. `counts` is as in `run_rules`.
    """
    return build_coverage(
        build,
        files,
        repaired=repaired,
        counts=counts,
        corrects_miscounts=corrects_miscounts,
        jobs=jobs,
    )


def compute_corrections(build: Build, repaired: RepairedRecords) -> Corrections:
    """Return the corrections that `compute_coverage` makes, without counting the other lines."""
    return build_corrections(build, repaired)


def summarise_coverage(build: Build, rule_results: RuleResults) -> Coverage:
    """Return the predicted and actual line totals of every source file."""
    effects = ViolationEffects(build)
    for result in rule_results.results:
        effects.record_result(result)
    return effects.compute_coverage()


def find_inputs(settings: Settings) -> Discovery:
    """Return the input files of `settings.paths`, without loading them."""
    exclude = Globs(settings.exclude, settings.root, settings.skipped_files)
    return discover_inputs(settings.paths, exclude, settings.committed)


def _prefetch_actual_counts(build: Build, jobs: int) -> AbstractContextManager[None]:
    """Join a large build's actual counts in a thread, while the rules join the predicted ones."""
    is_large = len(build.record_table) >= background.MIN_BACKGROUND_RECORDS
    if jobs < 2 or not is_large or not build.stored_runs:
        return nullcontext()
    actual_counts = build.counts.actual
    return background.prefetch_in_thread(lambda: actual_counts.instantiations)


def _check_discovered(
    discovery: Discovery,
    settings: Settings,
    finding_filter: FindingFilter,
    jobs: int,
    progress: ProgressCallback,
    later_packages: Sequence[str] = _RULE_PACKAGES,
) -> CheckedBuild:
    loaded = load.load_inputs(discovery, settings.build_options, jobs, progress, later_packages)
    progress(Step(Phase.CHECKING))
    keep_large_blocks()
    with _prefetch_actual_counts(loaded.build, jobs):
        rule_results = run_rules(loaded.build)
    report = collect_findings(loaded, rule_results, settings, finding_filter)
    return CheckedBuild(build=loaded.build, rule_results=rule_results, report=report)
