"""The `health` check: a file is valid in itself, whichever program it recorded."""

from collections.abc import Mapping
from itertools import chain
from typing import Annotated

from msgspec import field
from msgspec.structs import asdict, replace

from harness.checks import truncation
from harness.checks.check import Mistakes, RecordingCheck
from harness.checks.invariants import OF_SOURCE, OF_TABLE, OF_WORK
from harness.checks.invariants.table import Context
from harness.checks.violation import Outcomes, faults_or_pass
from harness.profiler.metrics import BY_NAME
from harness.profiler.names import category_kind
from harness.profiler.recording import Recording
from harness.result import Finding, Reason
from harness.rule_keys import about
from harness.run.facts import Facts
from harness.text import counted, suggestion

_SUCCESS = {
    "complete": "The file is not cut off",
    "sound": "The file has no damage",
    "no-loss": "The file records no loss of data",
    "closed": "Every span ends",
    "ordered": "No span ends before it starts",
    "linked": "Every reference points to an existing record",
    "unique": "No kernel, copy, call or sample is recorded twice",
    "in-time": "No timestamp is far outside the run",
    "supported": 'No sample is a "not supported" value',
    "possible": "Every reading is physically possible",
    "possible-work": "Every call, kernel and copy has a physically possible duration, size and agent",
    "not-empty": "The file has {content}",
    "derived": "",
    "as-configured": "",
}
"""Maps each value of the rule key `health` to the message that is shown if the check passes.

Where the text is empty, the message gives the number of items that were examined. If that number is 0, the check counts
as not applied.
"""
_REPORTED_BY: dict[Reason | None, str] = {
    Reason.TRUNCATED: "complete",
    Reason.DATA_LOSS: "no-loss",
    Reason.UNCLOSED_SLICE: "closed",
    Reason.NEGATIVE_DURATION: "ordered",
    Reason.ORPHAN: "linked",
    Reason.DUPLICATE: "unique",
    Reason.OUT_OF_RANGE: "in-time",
}


class HealthCheck(RecordingCheck, frozen=True, kw_only=True):
    """Checks one aspect of a file's validity."""

    key = "health"
    reads_further_formats = True
    reads_damaged_files = True

    health: Annotated[str, about(enum=[*_SUCCESS])]
    """What to check. `complete`: the file is not cut off. `sound`: it is not damaged. `no-loss`: it records no lost
    data. `closed`: every span ends. `ordered`: no span ends before it starts. `linked`: no reference dangles. `unique`:
    nothing is recorded twice. `in-time`: no time is far outside the run. `supported`: no sample is a "not supported"
    value. `possible`: every reading is physically possible. `possible-work`: every call, kernel and copy is physically
    possible. `not-empty`: the file has a span. `derived`: each counter agrees with the events that it is computed from.
    `as-configured`: the file has what the settings ask for, and nothing else.
    """
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """For `possible`: the lowest and highest valid reading of each metric, in the metric's unit. These replace the
    built-in ranges. An example is `{"gpu.power": [0, 750]}`.
    """
    max_count_factor: Annotated[float, about(minimum=1)] = 30
    """For `possible-work`: how many times higher a dispatch's count of cycles, waves or instructions may be than the
    median of identical dispatches. With 30 and a median of 1,000, values up to 30,000 pass. The limit is higher for an
    unusually long dispatch: twice the median duration allows twice the value.
    """

    def mistakes(self) -> Mistakes:
        for name in self.ranges:
            if name not in BY_NAME:
                yield ("ranges", name), f"unknown metric; {suggestion(name, BY_NAME)}"

    def follows_from_a_crash(self, finding: Finding) -> bool:
        return finding.reason == Reason.TRUNCATED and (finding.artifact or "").endswith(".db")

    def reads(self, report: Recording, facts: Facts) -> bool:
        return self.health in ("complete", "sound")

    def of_recording(self, recording: Recording, facts: Facts) -> Outcomes:
        troubles = [*recording.health.troubles, *(recording.find_damage() if self.health == "sound" else ())]
        failures = [
            replace(trouble, invariant=trouble.invariant or f"file-{self.health}")
            for trouble in troubles
            if _REPORTED_BY.get(trouble.reason, "sound") == self.health
        ]
        if not recording.health.readable:
            yield from failures
            return
        if self.health == "complete" and not failures and truncation.may_be_truncated_unnoticed(recording, facts):
            yield from truncation.check_by_other_sources(recording, facts)
            return
        content = f"{counted(len(recording.spans), 'span')} and {counted(recording.sample_count, 'sample')}"
        success = _SUCCESS[self.health].format(content=content) if _has_subject(self, recording) else None
        checks_file_structure = self.health in ("complete", "sound")
        found = (
            ()
            if checks_file_structure
            else _violations(self.health, Context(facts.source(recording), facts, asdict(self)))
        )
        yield from faults_or_pass(chain(failures, found), success)


def _has_subject(rule: HealthCheck, recording: Recording) -> bool:
    if rule.health in ("closed", "ordered"):
        return bool(len(recording.spans))
    if rule.health in ("linked", "unique", "in-time"):
        return bool(len(recording.spans) or recording.series)
    if rule.health == "possible":
        return any(len(series.readings) for series in recording.series)
    if rule.health == "possible-work":
        return bool(recording.spans.having("category", lambda category: category_kind(category) != "region").any())
    if rule.health == "supported":
        return any(len(series.values) for series in recording.series)
    return rule.health != "no-loss" or recording.format == "perfetto"


def _violations(aspect: str, context: Context) -> Outcomes:
    source = context.source
    yield from OF_SOURCE.check(aspect, source, context)
    if aspect in ("unique", "possible-work"):
        yield from (found for work in source.processes for found in OF_WORK.check(aspect, work, context))
    if any(row.aspect == aspect for row in OF_TABLE.rows):
        yield from (found for table in source.tables.values() for found in OF_TABLE.check(aspect, table, context))
