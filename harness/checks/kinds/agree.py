"""The `agree` check: the files that the profiler wrote for one process contain the same events, samples and totals."""

from itertools import chain, combinations
from typing import Literal

from msgspec.structs import asdict, replace

from harness.checks import profiles
from harness.checks.check import ProcessCheck
from harness.checks.diff import diff, not_compared
from harness.checks.diff.series import diff_series
from harness.checks.diff.times import Tolerances
from harness.checks.invariants import OF_TABLE
from harness.checks.invariants.table import Context
from harness.checks.metadata import differing_metadata
from harness.checks.profile_totals import differing_totals
from harness.checks.violation import Outcomes, faults_or_pass
from harness.model.source import Source
from harness.profiler.recording import Recording
from harness.result import Finding, Findings, Status, or_pass
from harness.run.facts import Facts
from harness.run.profiles import trees_of
from harness.text import counted, listed

_TABLES = {"regions": ("api_call", "region", "allocation", "scratch"), "kernels": ("dispatch",), "copies": ("copy",)}


class AgreeCheck(ProcessCheck, frozen=True, kw_only=True):
    """Compares the files of one process with each other, such as its trace and its database."""

    key = "agree"

    agree: Literal["regions", "kernels", "copies", "samples", "profile"]
    """What to compare: `regions` (API calls, host regions and allocations), `kernels`, `copies`, `samples` (of metrics
    and counters), or `profile` (the counts and totals of the timemory profile, with the trace).
    """
    max_device_skew_ns: float = 1_000
    """The largest allowed difference, in nanoseconds, for a timestamp that is taken once and written to two files, such
    as a kernel's start. With 1000, a kernel that starts 2 µs later in the database than in the trace fails.
    """
    max_call_skew_ns: float = 2_000_000
    """The largest allowed difference, in nanoseconds, between two files' times for an API call, if each file reads the
    clock itself, as with a legacy trace. With 2000000, a difference of 3 ms fails. Healthy runs have shown 0.56 ms.
    """
    max_region_skew_ns: float = 100_000_000
    """The same limit as `max_call_skew_ns`, in nanoseconds, for host regions. It is wider because the thread may be
    preempted between the two clock readings. With 100000000, a difference of 150 ms fails.
    """
    max_length_skew_ns: float = 250_000
    """The tolerance, in nanoseconds, for a region's duration in a legacy trace and in the database. The check fails
    only if most regions of one name exceed it. A region may be longer in the database by this value plus 10%, or
    shorter by 4 times this value plus 10%. With 250000, a region of 10 ms in the trace may last 8 to 11.25 ms in the
    database.
    """
    max_total_share: float = 0.1
    """For `profile`: the fraction by which a region's total time may differ between the profile and the trace. Two
    margins are added: 0.1 ms for each call, and a fifth of `max_region_skew_ns` (20 ms by default). With 0.1, 100 calls
    that total 1 s may differ by 100 + 10 + 20 = 130 ms. A larger difference passes if both totals agree with the
    workload's own timings in the ledger.
    """

    def of_process(self, facts: Facts) -> Outcomes:
        trace, database = facts.recording("perfetto"), facts.recording("rocpd")
        if self.agree == "profile":
            yield from _profiles(self, trace, database, facts) if trace else ()
        elif self.agree == "samples":
            sources = [one for one in facts.sources if not facts.is_secondary(one.recording) or one.recording.series]
            reference = facts.source(facts.reference)
            yield from (found for one in sources if one is not reference for found in diff_series(one, reference))
        else:
            reference = facts.source(facts.reference)
            others = [source for source in facts.sources if source is not reference]
            found = [outcome for source in others for outcome in _events(self, source, reference, facts)]
            yield from found
            # Two files that both agree with the reference may still differ in a field that the reference lacks.
            if all(isinstance(outcome, Finding) and outcome.status == Status.PASS for outcome in found):
                for first, second in combinations(others, 2):
                    yield from (one for one in diff(first, second, _TABLES[self.agree]) if one.wrong.any())


def _events(rule: AgreeCheck, source: Source, reference: Source, facts: Facts) -> Outcomes:
    wanted, context = _TABLES[rule.agree], Context(source, facts, asdict(rule))
    own = [table for table in source.tables.values() if table.domain.table in wanted]
    shared = listed(counted(len(table), table.domain.noun) for table in own if table.domain.name in reference.tables)
    success = f"The {source.name} and the {reference.name} have the same {shared}"
    if left_out := not_compared(source, reference, wanted):
        success += f"; not compared: {listed(left_out, 12)}"
    limits = Tolerances(
        rule.max_device_skew_ns, rule.max_call_skew_ns, rule.max_region_skew_ns, rule.max_length_skew_ns
    )
    of_tables = (found for table in own for found in OF_TABLE.check("agree", table, context))
    described = differing_metadata(source, reference) if rule.agree == "regions" else ()
    found = chain(diff(source, reference, wanted, limits), of_tables, described)
    yield from faults_or_pass(found, success if shared else None)


def _profiles(rule: AgreeCheck, trace: Recording, database: Recording | None, facts: Facts) -> Findings:
    if not profiles.is_comparable(trace, facts):
        return
    for artifact, component, tree in trees_of(trace, facts):
        tree, findings = profiles.with_the_traces_names(tree, trace)
        findings += profiles.differing_counts(tree, trace)
        threads_merged = len({row.thread for row in tree}) > 1 and trace.mode != "legacy"
        timeline = database if threads_merged and facts.may_merge_threads else trace
        if component == "wall_clock" and timeline:
            findings += differing_totals(tree, timeline.spans, rule.max_total_share, rule.max_region_skew_ns, facts)
        success = f"The {component} profile has the same call counts as the trace in {counted(len(tree), 'row')}"
        for finding in or_pass(findings, success):
            yield replace(finding, artifact=facts.run.name_of(artifact.path))
