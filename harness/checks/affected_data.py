"""Works out which kinds of data, such as kernels or GPU power, are wrong when a check fails.

By default, a failure marks all the data that its check examines as wrong. It marks less if it names a metric, lists the
offending rows, or has a noun in its invariant's name: `copy-has-call-size` marks only the copies. A new check therefore
marks too much data as wrong rather than too little.
"""

import re
from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from harness.checks.check import Check
from harness.checks.kinds.metric import MetricCheck
from harness.checks.kinds.span import SpanCheck
from harness.checks.kinds.sql import SqlCheck
from harness.checks.kinds.table import TableCheck
from harness.checks.kinds.track import TrackCheck, matching
from harness.checks.selector import select
from harness.checks.violation import Outcome, Outcomes, Violation
from harness.profiler.known_defects import DEFECTS
from harness.profiler.metrics import BY_NAME, XGMI_TOTALS
from harness.profiler.recording import Recording
from harness.profiler.reports import Profile
from harness.result import EVENT_KINDS, Finding, Findings, Reason, Status
from harness.run.facts import Facts
from harness.run.inventory import kinds_of_metric, records_in, series_kind, span_kind, span_kinds

EVERYTHING = "*"
METRICS = "<metrics>"
"""A wildcard that matches any sampled metric, such as `gpu.power`, but no events, such as kernels."""

_SPANS = ("calls", "kernels", "copies", "allocations", "regions", "stacks")
_SCOPES: dict[str, tuple[str, ...]] = {
    "agree regions": ("calls", "allocations", "regions", "stacks"),
    "agree kernels": ("kernels",),
    "agree copies": ("copies",),
    "agree samples": (METRICS, "counters"),
    "agree profile": ("regions",),
    "cause launches": ("kernels",),
    "health closed": _SPANS,
    "health ordered": _SPANS,
    "ledger calls": ("calls", "allocations"),
    "ledger allocations": ("allocations",),
    "ledger kernels": ("kernels",),
    "ledger copies": ("copies",),
    "ledger traffic": XGMI_TOTALS,
    "rate polls": (METRICS,),
    "rate stacks": ("stacks",),
    "truth regions": ("regions",),
    "truth window": ("regions",),
    "truth children": ("regions",),
    "truth samples": ("stacks",),
    "truth stacks": ("stacks",),
    "truth resources": ("cpu.memory", "cpu.page_faults", "cpu.user_time"),
    "truth bytes": ("* Comm *",),
    "counter": ("counters",),
    "gpus": tuple(BY_NAME),
    "track": (METRICS, "counters"),
    "span": _SPANS,
    **dict.fromkeys(("measure", "measurements", "output", "file", "causal", "coverage", "unified_memory"), ()),
}
"""Maps each kind of check to the kinds of data that it examines.

The entry "agree kernels" is for a check that is written `{"agree": "kernels"}`, and the entry "span" is for any `span`
check. A check with no entry examines all data.
"""
_NOUNS = {
    "calls": "calls?|arg",
    "kernels": "kernels?|dispatch|replays?",
    "copies": "copy|copies",
    "allocations": "allocations?|allocate",
    "regions": "regions?|slices?",
    "stacks": "stacks?|timer|overflow",
    "counters": "counters?|waves",
    "xgmi.*": "xgmi",
    METRICS: "metrics?|series|samples?|sampled|readings?|pmc",
}
_SHARING_A_TABLE = {"regions": ("calls", "regions", "stacks"), METRICS: (METRICS, "counters")}
_ROW_REASONS = (Reason.DUPLICATE, Reason.NEGATIVE_DURATION, Reason.ORPHAN)
_SAMPLE_TIME_REASONS = (Reason.GAP, Reason.DUPLICATE, Reason.NO_SAMPLES)
_SPAN_KINDS = {"hip": "calls", "kernel": "kernels", "copy": "copies", "region": "regions"}


def aspect_of(check: Check) -> str:
    """Returns the check's kind and subject. For the rule `{"ledger": "kernels"}`, that is `ledger kernels`."""
    return f"{check.key} {getattr(check, check.key or '', '')}"


def scope_of(check: Check) -> tuple[str, ...]:
    """Returns the kinds of data that the check examines, as names or wildcard patterns."""
    return _SCOPES.get(aspect_of(check), _SCOPES.get(check.key or "", (EVERYTHING,)))


def within(patterns: Collection[str], kinds: Iterable[str]) -> set[str]:
    def fits(kind: str, pattern: str) -> bool:
        if pattern == METRICS:
            return kind not in EVENT_KINDS
        return kind == pattern or ("*" in pattern and fnmatchcase(kind, pattern))

    return {kind for kind in kinds if any(fits(kind, pattern) for pattern in patterns)}


def is_fault(finding: Finding) -> bool:
    """True if the finding shows that data is wrong: it is a failure, or a warning of a known defect or of lost data.

    Other warnings do not count, because a healthy run can give them.
    """
    is_certain = finding.defect is not None or finding.reason == Reason.DATA_LOSS
    return finding.status == Status.FAIL or (finding.status == Status.WARN and is_certain)


class AffectedData(Struct, frozen=True, eq=False, dict=True):
    """Works out which kinds of data each finding shows to be wrong.

    One instance handles the findings of one check on a file, a process or the whole run.
    """

    check: Check
    recording: Recording | None
    facts: Facts

    def assign(self, outcomes: Iterable[Outcome], to_findings: Callable[[Outcomes], Findings]) -> list[Finding]:
        """Converts the outcomes to findings, and sets the `data` field of each fault.

        `to_findings` must consume one outcome at a time. It reports each known defect only once.
        """
        unreported: list[set[str]] = []
        rows: set[str] = set()

        def watched() -> Outcomes:
            nonlocal rows
            for outcome in outcomes:
                rows, count = self._of_rows(outcome) if isinstance(outcome, Violation) else set(), len(findings)
                yield outcome
                if len(findings) == count:
                    unreported.append(rows)

        findings: list[tuple[Finding, set[str]]] = []
        for finding in to_findings(watched()):
            findings.append((finding, rows))
        return [self._with_data(one, own.union(*unreported) if one.defect else own) for one, own in findings]

    def _of_rows(self, violation: Violation) -> set[str]:
        if not violation.wrong.any():
            return set()
        named = self._subject_of(violation.invariant)
        # If an event disagrees with its call, either of the two may be wrong.
        return named if named - {"calls"} else named | set(span_kinds(violation.spans[violation.wrong]))

    def _with_data(self, finding: Finding, rows: set[str]) -> Finding:
        is_rule_error = finding.reason == Reason.QUERY_ERROR or (finding.invariant or "").endswith("-spelt")
        if finding.data or is_rule_error or not is_fault(finding):
            return finding
        scope = self._scope
        named = self._of_metric(finding) or rows or self._subject_of(finding.invariant or "")
        if not named and finding.reason in _ROW_REASONS:
            named = within(_in_tables(" ".join(re.findall(r"rocpd_\w+", finding.text))), self._present)
        if not named and finding.defect and finding.status == Status.WARN:
            named = self._subject_of(DEFECTS[finding.defect].summary) & self._present
        kinds = within(scope, named)
        if not kinds and EVERYTHING in scope:
            kinds = set() if self._is_harmless_to_data(finding) else {EVERYTHING}
        elif not kinds:
            kinds = within(scope, self._present) or _names_among(scope)
        return replace(finding, data=tuple(sorted(kinds)))

    def _is_harmless_to_data(self, finding: Finding) -> bool:
        """True if the recorded data may be correct in spite of this finding.

        There are two such cases. The program itself failed, but may have been recorded correctly. Or the finding is
        only a warning of a known defect, whereas a defect that could damage arbitrary data always gives a failure.
        """
        record = self.facts.run.record
        is_program_failure = finding.invariant in ("exit-status", "line-printed", "results-verified")
        is_harmless = finding.defect is not None and finding.status == Status.WARN
        return is_harmless or (is_program_failure and (not record or record.ending.is_ordinary))

    def _of_metric(self, finding: Finding) -> set[str]:
        """Returns the kinds of data that a finding about a metric shows to be wrong.

        The result can include other metrics, because a finding that covers several series names only the first one.
        """
        if finding.metric is None:
            return within([f"cpu.{finding.subject}"], self._present)
        kinds = kinds_of_metric(finding.metric, self._files)
        if finding.reason in _SAMPLE_TIME_REASONS and self.recording:
            return kinds | _sampled_alike(finding, self.recording)
        if "more series differ" not in finding.text:
            return kinds
        if finding.gpu is None:
            return kinds | within(["cpu.*"], self._present)
        if not all(finding.gpu in file.sampled_gpus for file in self._files):
            return kinds | within(BY_NAME, self._present)
        return kinds | (set(XGMI_TOTALS) if finding.metric in XGMI_TOTALS else set())

    def _subject_of(self, text: str) -> set[str]:
        """Returns the kinds of data that a name is about, judging by its first noun.

        For example, the invariant `copy-has-call-size` is about copies, not about calls.
        """
        patterns = _nouns_in(text)[:1]
        return _names_among(patterns) | within(patterns, self._present)

    @cached_property
    def _scope(self) -> Collection[str]:
        """The kinds of data that the check examines. For a user's rule, they follow from what the rule selects."""
        check, file = self.check, self.recording
        own: Collection[str] = ()
        if file and file.report:
            return within(scope_of(check), ["regions", "stacks"]) if isinstance(file.report, Profile) else ()
        if isinstance(check, MetricCheck):
            recorded = within(check.metric, file.metrics if file else ())
            own = {kind for name in (*check.metric, *recorded) for kind in kinds_of_metric(name, self._files)}
        elif isinstance(check, TrackCheck) and file:
            own = {series_kind(series, file) for series in matching(check.track, file)}
        elif isinstance(check, SpanCheck) and file:
            stated = [_SPAN_KINDS[check.span.kind]] if check.span.kind else list(map(span_kind, check.span.category))
            own = span_kinds(select(check.span, file)).keys() or stated
        elif isinstance(check, SqlCheck | TableCheck):
            own = _in_tables(check.query if isinstance(check, SqlCheck) else check.name or check.name_prefix or "")
        return own or scope_of(check)

    @cached_property
    def _files(self) -> list[Recording]:
        return list(dict.fromkeys(filter(None, (self.recording, *self.facts.recordings))))

    @cached_property
    def _present(self) -> set[str]:
        return {kind for file in self._files for kind in records_in(file)}


def _nouns_in(text: str) -> list[str]:
    words = re.findall("[a-z]+", text.lower())
    return [kind for word in words for kind, nouns in _NOUNS.items() if re.fullmatch(nouns, word)]


def _in_tables(sql: str) -> list[str]:
    """Returns the kinds of data in the database tables that the SQL names. One table can hold several kinds."""
    return [kind for noun in _nouns_in(sql) for kind in _SHARING_A_TABLE.get(noun, (noun,))]


def _sampled_alike(finding: Finding, recording: Recording) -> set[str]:
    """Returns the metrics that were sampled at exactly the same times as the series in the finding.

    If that series has a gap or a duplicate sample, these metrics have it too.
    """
    own = (one for one in recording.metric(finding.metric or "", finding.gpu) if finding.link in (None, one.link))
    if not (faulty := min(own, key=lambda one: len(one.times), default=None)):
        return set()
    return {series_kind(one, recording) for one in recording.series if np.array_equal(one.times, faulty.times)}


def _names_among(patterns: Iterable[str]) -> set[str]:
    return {one for one in patterns if one != METRICS and "*" not in one}
