"""Removes the findings that a suppression or the baseline accepts."""

from covlint.config.settings import Settings
from covlint.config.values import Suppression
lazy from covlint.config.baseline import read_baseline
lazy from covlint.config.suppressions import SuppressionIndex
lazy from covlint.engine.finding import Finding
lazy from covlint.model.unused_entries import StaleEntry, UnusedSuppression


class FindingFilter:
    def __init__(self, settings: Settings) -> None:
        """Read the baseline of `settings`. Raise `CovlintError` if it is invalid."""
        self._settings = settings
        self._suppressions = (
            SuppressionIndex(settings.suppress, settings.root, settings.paths)
            if settings.suppress
            else None
        )
        self._used_suppressions: set[Suppression] = set()
        self._baseline = read_baseline(settings.baseline) if settings.baseline else None
        self.suppressed_count = self.baselined_count = 0

    @property
    def reports_unused_entries(self) -> bool:
        """False for a commit, which has few of the files that the entries were written for."""
        settings = self._settings
        return not settings.committed and bool(settings.suppress or settings.baseline)

    def remove_accepted(self, finding: Finding) -> list[Finding]:
        """Return the part of `finding`, which may be a group, that no entry accepts.

        A group is expanded only if an entry could accept some of its members and not others.
        """
        if finding.size > 1 and self._depends_on_function(finding):
            return [member for member in finding.expand_group() if not self._accept_finding(member)]
        return [] if self._accept_finding(finding) else [finding]

    def collect_unused_entries(
        self, disabled_rules: set[str]
    ) -> list[UnusedSuppression | StaleEntry]:
        """Return the entries that matched nothing, except those for `disabled_rules`.

        Suppressions stop applying after this call, so that none hides the note about itself.
        """
        settings, self._suppressions = self._settings, None
        if not self.reports_unused_entries:
            return []
        return [
            *(
                UnusedSuppression(settings.config_path or "suppress", suppression.description)
                for suppression in settings.suppress
                if suppression not in self._used_suppressions
                and suppression.rule not in disabled_rules
            ),
            *(
                StaleEntry(settings.baseline or "", key.description)
                for key in (self._baseline.get_unused_keys() if self._baseline else ())
                if key.rule not in disabled_rules
            ),
        ]

    def _depends_on_function(self, finding: Finding) -> bool:
        """Return whether a finding that differs only in its function may be filtered otherwise."""
        if self._suppressions:
            if self._suppressions.has_function_entry(finding):
                return True
            if self._suppressions.find_matches(finding):
                return False
        return self._baseline is not None and self._baseline.has_artifact_entry(finding)

    def _accept_finding(self, finding: Finding) -> bool:
        """Count `finding` as suppressed or baselined. Return False if it is neither."""
        if self._suppressions and (matches := self._suppressions.find_matches(finding)):
            self.suppressed_count += finding.size
            self._used_suppressions.update(matches)
            return True
        if self._baseline and self._baseline.consume_entry(finding):
            self.baselined_count += 1
            return True
        return False
