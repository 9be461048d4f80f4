"""Hardware counters: which values a rule is about, and whether they are all there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harness.artifacts.counters import families
from harness.artifacts.counters.counts import Counts, in_recording
from harness.artifacts.counters.files import Damaged, read_counts
from harness.artifacts.names import SIMULATED
from harness.checks import contrasts
from harness.checks.finding import Findings, counted, failed, listed, number, skipped
from harness.checks.log import last_lines
from harness.checks.scope import Scope
from harness.result import CheckResult, Reason, Status
from harness.ruleset.model import CounterCheck, RuleSet

CAPABILITY = "hardware_counters"


def check_recordings(rule: CounterCheck, scope: Scope) -> Findings:
    """rocprof-sys puts the values in both its files."""
    cause = scope.lacks(CAPABILITY)
    if not cause and any(SIMULATED in recording.writer for recording in scope.recordings):
        cause = "a simulated GPU has no hardware counters"
    if cause:
        yield skipped(Reason.UNSUPPORTED, f"{' + '.join(rule.summed)} is not checked: {cause}", capability=CAPABILITY)
        return
    sides = [in_recording(recording, rule.counters) for recording in scope.recordings]
    archs = _architectures(scope, sides)
    findings = [_signed(_judged(rule, counts, archs, scope), counts, scope) for counts in sides]
    if len(sides) == 2 and findings[0].status == Status.PASS and findings[1].reason == Reason.MISSING:
        findings[1] = scope.blame(_lost_to(rule, scope), findings[1])
    statuses = {finding.status for finding in findings}
    if len(sides) == 2 and statuses == {Status.PASS}:
        findings = _disagreement(sides[0], sides[1], scope) or findings
    yield from findings[:1] if statuses == {Status.SKIP} else findings


def check_files(rule: CounterCheck, scope: Scope) -> Findings:
    """The other collectors write text files."""
    run = scope.run
    if not run.counter_files:
        if not run.processes:
            writer = run.record.collector if run.record else "the collector"
            yield failed(Reason.MISSING, f"{writer} left no file of counters in {run.path}{last_lines(run)}")
        return
    try:
        counts = read_counts(run.counter_files)
    except Damaged as damage:
        yield failed(damage.reason, str(damage), artifact=run.name_of(damage.path))
        return
    finding = _unlike_the_ledger(rule, counts, scope) or _judged(rule, counts, _architectures(scope, [counts]), scope)
    yield _signed(finding, counts, scope)


def may_lack_recordings(scope: Scope) -> bool:
    """Another collector's files will do for rules about counters, and for those that only ride on its launch."""
    by_another = bool(scope.run.record and scope.run.record.collector != "rocprof-sys")
    if scope.preset.counters:
        return by_another or bool(scope.run.counter_files)
    return by_another and not scope.preset.workload


def unless_all_skipped(rules: RuleSet, scope: Scope, results: list[CheckResult]) -> list[CheckResult]:
    """Sound files do not pass a rule set that is about counters and saw none. A simulation never promised any."""
    ids = {check.id for check in rules.checks if isinstance(check, CounterCheck)}
    saw_one = any(result.id in ids and result.status != Status.SKIP for result in results)
    if saw_one or not rules.preset.counters or (scope.run.record and scope.run.record.simulated):
        return results
    return [result for result in results if result.status in (Status.SKIP, Status.FAIL)]


def _lost_to(rule: CounterCheck, scope: Scope) -> str | None:
    """The known defect that leaves the database without values that the trace has."""
    names = {name.upper() for counter in rule.counters for name in families.spellings(counter)}
    traced, stored = ({one.gpu for one in side.series if one.metric.upper() in names} for side in scope.recordings)
    products = {agent.index: agent.product for agent in scope.recordings[1].agents}
    firsts = {min(gpu for gpu in products if products[gpu] == product) for product in products.values()}
    if not stored and scope.may_have("database-lacks-counters"):
        return "database-lacks-counters"
    return "identical-gpus-lose-counters" if traced - stored and not (traced - stored) & firsts else None


def _signed(finding: CheckResult, counts: Counts, scope: Scope) -> CheckResult:
    first, *others = map(scope.run.name_of, counts.paths)
    return replace(finding, artifact=first, also_in=tuple(others))


def _architectures(scope: Scope, sides: Sequence[Counts]) -> set[str]:
    """Those on which the kernels may have run."""
    machine = scope.run.record.gpus if scope.run.record else []
    used = {pci.lower() for ledger in scope.run.ledgers for pci in ledger.gpus}
    return (
        {gpu.arch for gpu in machine if gpu.pci in used}
        or {gpu.arch for gpu in machine if gpu.usable}
        or {arch for counts in sides for arch in counts.archs}
    )


def _judged(rule: CounterCheck, counts: Counts, archs: set[str], scope: Scope) -> CheckResult:
    for counter in rule.counters:
        if not counts.spelling(counter) and (cause := scope.lacks(counter) or _absence(counter, archs)):
            return skipped(Reason.UNSUPPORTED, cause, capability=counter)
    kernels = rule.kernels or tuple(counts.launches)
    if not kernels and scope.ledger and not scope.ledger.kernels:
        return skipped(Reason.NOT_APPLICABLE, f"no kernel ran, so {' + '.join(rule.summed)} had nothing to count")
    if fault := _no_launch(kernels, counts) or next(_bad_values(rule, kernels, counts, archs), None):
        return fault
    made = _launches_made(rule.kernel, scope) if counts.whole_process else 1
    return contrasts.judge(rule, kernels, counts, {families.wave_size(arch) for arch in archs}, made)


def _absence(counter: str, archs: set[str]) -> str | None:
    causes = [families.absence(counter, arch) for arch in sorted(archs)]
    return listed(causes) if causes and all(causes) else None


def _no_launch(kernels: Sequence[str], counts: Counts) -> CheckResult | None:
    if not counts.launches:
        return failed(Reason.MISSING, "no kernel launch is recorded, and counters are read for each launch")
    if absent := [kernel for kernel in kernels if not counts.launches[kernel]]:
        return failed(Reason.MISSING, f"no launch of {listed(absent)} is recorded, only of {listed(counts.launches)}")
    return None


def _bad_values(rule: CounterCheck, kernels: Sequence[str], counts: Counts, archs: set[str]) -> Findings:
    for counter in rule.counters:
        if not (name := counts.spelling(counter)):
            asked = dict.fromkeys(n for arch in sorted(archs) for n in families.spellings(counter, arch)[:1])
            hint = "the log may say why; for output that you collect yourself, ask the collector for that counter"
            yield failed(Reason.MISSING, f"no launch has a value of {listed(asked) or counter}", hint=hint)
            return
        for kernel in kernels:
            values, launches = np.array(counts.of(kernel, name)), counts.launches[kernel]
            if len(values) < launches:
                seen = f"{name} has a value for {len(values):,} of {counted(launches, 'launch')} of {kernel}"
                yield failed(Reason.MISSING, f"{seen}; expected one for each")
            elif (bad := ~(values < 2.0**63) | (values == 2**32 - 1)).any():
                yield failed(Reason.SENTINEL, f"{name} reads {number(values[bad][0])} for {kernel}, which is no count")
            elif values.min() < 0:
                yield failed(Reason.OUT_OF_RANGE, f"{name} reads {number(values.min())} for {kernel}, below zero")


def _launches_made(kernel: str | None, scope: Scope) -> int:
    return sum(ledger.kernels.get(kernel or "", 0) for ledger in scope.run.ledgers)


def _unlike_the_ledger(rule: CounterCheck, counts: Counts, scope: Scope) -> CheckResult | None:
    """perf exits with 0 when a signal kills the workload, and then only the ledger is absent."""
    if not (scope.run.record and scope.run.record.workload and scope.run.whole):
        return None
    for kernel in rule.kernels:
        made, seen = _launches_made(kernel, scope), counts.launches[kernel]
        if not made:
            return failed(Reason.MISSING, f"no ledger lists {kernel}: its run did not finish{last_lines(scope.run)}")
        if seen != made and not counts.whole_process:
            return failed(Reason.MISMATCH, f"{counted(seen, 'launch')} of {kernel} recorded for {made:,} in the ledger")
    return None


def _disagreement(trace: Counts, database: Counts, scope: Scope) -> list[CheckResult]:
    fractions = []
    for kernel, counter in sorted(trace.values.keys() & database.values.keys()):
        for first, second in zip(trace.of(kernel, counter), database.of(kernel, counter), strict=False):
            if first != second:
                seen = f"{number(first)} in the trace and {number(second)} in the database"
                fault = failed(Reason.MISMATCH, f"for one launch of {kernel}, {counter} reads {seen}")
                if abs(first - second) >= 1:
                    return [fault]
                fractions.append(fault)
    return [scope.excuse("counter-fraction-dropped", fault) for fault in fractions[:1]]
