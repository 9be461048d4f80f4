"""Applies the user's options (`--strict`, `--no-skip`, `--allow-known-defects`) and the site profile to findings."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from harness.checks.check import RuleSet
from harness.checks.defects import fixed
from harness.checks.site import Site, apply_site, with_known_failures
from harness.options import Options
from harness.result import Finding, Measured, Reason, Status
from harness.run.record import RunRecord


class Policy(Struct, frozen=True):
    options: Options = field(default_factory=Options)
    site: Site | None = None
    lacks: Mapping[str, str] = field(default_factory=dict)
    """The capabilities that the caller found the machine to lack, each with the reason."""
    rule_sets: Sequence[RuleSet] = ()
    """The rule sets that the findings come from.

    They are needed because a site profile's entry for a rule set can also apply to a rule set that includes it.
    """

    def apply(
        self, findings: list[Finding], record: RunRecord | None, host: str | None, measurements: Sequence[Measured] = ()
    ) -> list[Finding]:
        """Returns the findings of one rule set on one run, with the options and the site profile applied."""
        findings = [self._with_defects_allowed(finding) for finding in findings]
        if self.site:
            rule_set = self._rule_set(findings[0].rules) if findings else None
            findings = apply_site(self.site, record, findings, host, measurements, rule_set)
        return [self._escalated(finding) for finding in findings]

    def apply_to_one(self, finding: Finding, host: str | None) -> Finding:
        """Applies the options and the site's known failures to one finding, such as a finding from comparing runs."""
        if self.site:
            finding = with_known_failures(self.site, finding, host, self._rule_set(finding.rules))
        return self._escalated(finding)

    def _rule_set(self, title: str) -> RuleSet | None:
        name, _, mode = title.rpartition(":")
        in_that_mode = (replace(rules, mode=mode) for rules in self.rule_sets if rules.name == name)
        return next((rules for rules in (*self.rule_sets, *in_that_mode) if rules.title == title), None)

    def _with_defects_allowed(self, finding: Finding) -> Finding:
        if finding.defect and (self.options.allow_known_defects or finding.status == Status.WARN):
            return replace(finding, status=Status.WARN, reason=Reason.KNOWN_DEFECT)
        return finding

    def _escalated(self, finding: Finding) -> Finding:
        if self.options.no_skip and finding.status == Status.SKIP:
            return replace(finding, status=Status.FAIL, hint="--no-skip makes this skip a failure")
        is_known = finding.reason in (Reason.KNOWN_FAILURE, Reason.KNOWN_DEFECT) or finding.id == fixed.CHECK_ID
        if self.options.strict and finding.status == Status.WARN and not is_known:
            return replace(finding, status=Status.FAIL, hint=finding.hint or "--strict makes this warning a failure")
        return finding
