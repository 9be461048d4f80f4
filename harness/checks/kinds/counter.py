"""The `counter` check: finds a rule's hardware counter values, and checks that none is missing or invalid."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from harness.checks import counter_values
from harness.checks.check import Bounds, Mistakes, ProcessCheck, RunCheck
from harness.checks.counter_values import CounterRule
from harness.profiler import families
from harness.profiler.counts import Counts
from harness.profiler.format import process_formats
from harness.profiler.launch_counters import in_recording
from harness.result import Finding, Findings, Reason, Status, failed, skipped
from harness.run.facts import Facts
from harness.run.log_patterns import last_lines
from harness.spelling import meant_name
from harness.text import counted, listed, number

CAPABILITY = "hardware_counters"


class CounterCheck(CounterRule, ProcessCheck, RunCheck, frozen=True, kw_only=True):
    """Checks that a hardware counter exceeds that of a control kernel, has a given value per launch, or is not zero."""

    key = "counter"

    def mistakes(self) -> Mistakes:
        if isinstance(self.per_launch, Mapping):
            yield from Bounds(self.per_launch.get("min"), self.per_launch.get("max")).mistakes("per_launch")

    def of_process(self, facts: Facts) -> Findings:
        """Checks the counters that rocprof-sys recorded. It writes the values to both the trace and the database."""
        if cause := facts.why_missing(CAPABILITY):
            yield skipped(
                Reason.UNSUPPORTED, f"{' + '.join(self.summed)} is not checked: {cause}", capability=CAPABILITY
            )
            return
        sides = {
            one.format: in_recording(one, self.counters) for one in facts.recordings if one.format in process_formats()
        }
        archs = _architectures(facts, list(sides.values()))
        by_format = {
            name: _attributed(_check_counts(self, one, archs, facts), one, facts) for name, one in sides.items()
        }
        trace, database = by_format.get("perfetto"), by_format.get("rocpd")
        if trace and database and trace.status == Status.PASS and database.reason == Reason.MISSING:
            by_format["rocpd"] = replace(database, invariant="counter-stored")
        findings = list(by_format.values())
        statuses = {finding.status for finding in findings}
        if trace and database and statuses == {Status.PASS}:
            findings = _disagreement(sides["perfetto"], sides["rocpd"]) or findings
        yield from findings[:1] if statuses == {Status.SKIP} else findings

    def of_run(self, facts: Facts) -> Findings:
        """Checks the counters in the text files of other collectors, such as rocprofv3 and perf."""
        run = facts.run
        if not run.other_files:
            if not run.formats & process_formats().keys():
                writer = run.record.collector if run.record else "the collector"
                message = f"Expected {writer} to write a file of counter values in {run.path}, found none"
                yield failed(Reason.MISSING, message, "counter-file", log_tail=last_lines(run))
            return
        counts = Counts([])
        for recording in (artifact.read() for artifact in run.other_files):
            if recording.health.troubles:
                yield replace(
                    recording.health.troubles[0], invariant="file-sound", artifact=run.name_of(recording.path)
                )
                return
            if recording.counts:
                counts.join(recording.counts)
        archs = _architectures(facts, [counts])
        finding = _compare_with_ledger(self, counts, facts) or _check_counts(self, counts, archs, facts)
        yield _attributed(finding, counts, facts)


def _attributed(finding: Finding, counts: Counts, facts: Facts) -> Finding:
    first, *others = map(facts.run.name_of, counts.paths)
    return replace(finding, artifact=first, also_in=tuple(others))


def _architectures(facts: Facts, sides: Sequence[Counts]) -> set[str]:
    """Returns the GPU architectures on which the kernels may have run."""
    machine = facts.run.record.gpus if facts.run.record else []
    used = {pci.lower() for ledger in facts.run.ledgers for pci in ledger.gpus}
    return (
        {gpu.arch for gpu in machine if gpu.pci in used}
        or {gpu.arch for gpu in machine if gpu.usable}
        or {arch for counts in sides for arch in counts.archs}
    )


def _check_counts(rule: CounterCheck, counts: Counts, archs: set[str], facts: Facts) -> Finding:
    for counter in rule.counters:
        if cause := _why_unchecked(counter, counts, archs, facts):
            return skipped(Reason.UNSUPPORTED, cause, capability=counter)
    kernels = rule.kernels or tuple(counts.launches)
    if not kernels and facts.ledger and not facts.ledger.kernels:
        return skipped(Reason.NOT_APPLICABLE, f"No kernel ran, so {' + '.join(rule.summed)} had nothing to count")
    if failure := _no_launch(kernels, counts) or next(_bad_values(rule, kernels, counts, archs), None):
        return failure
    made = _launches_made(rule.kernel, facts) if counts.whole_process else 1
    return counter_values.judge(rule, kernels, counts, {families.wave_size(arch) for arch in archs}, made)


def _why_unchecked(counter: str, counts: Counts, archs: set[str], facts: Facts) -> str | None:
    if counts.spelling(counter):
        # A derived counter is a sum of hardware events. Another GPU family may have those events but need more of them.
        return _absence(counter, archs) if families.sums(counter) else None
    cause = facts.why_missing(counter) or _absence(counter, archs)
    if cause or archs or counts.first_present(families.spellings(counter)):
        return cause
    return (
        f"only some GPUs have {counter}, and no file names the GPU model" if families.is_only_on_some(counter) else None
    )


def _absence(counter: str, archs: set[str]) -> str | None:
    causes = [families.absence(counter, arch) for arch in sorted(archs)]
    return listed(causes) if causes and all(causes) else None


def _no_launch(kernels: Sequence[str], counts: Counts) -> Finding | None:
    if not counts.launches:
        message = "Expected kernel launches with counter values, but no kernel launch is recorded"
        return failed(Reason.MISSING, message, "kernel-launched")
    if absent := [kernel for kernel in kernels if not counts.launches[kernel]]:
        message = f"Expected a launch of {listed(absent)}, found only launches of {listed(counts.launches)}"
        return failed(Reason.MISSING, message, "kernel-launched")
    return None


def _bad_values(rule: CounterCheck, kernels: Sequence[str], counts: Counts, archs: set[str]) -> Findings:
    for counter in rule.counters:
        if not (name := counts.spelling(counter)):
            events = (event for arch in sorted(archs) for event in families.events(counter, arch))
            asked = dict.fromkeys(event for event in events if not counts.spelling(event))
            hint = "the log may say why; if you ran the profiler yourself, add that counter to its settings"
            if meant := meant_name(counter, counts.counters):
                hint = f'did you mean "{meant}"?'
            message = f"Expected values of {listed(asked) or counter}, found none"
            yield failed(Reason.MISSING, message, "counter-recorded", hint=hint)
            return
        for term in counts.terms(name) or [name]:
            for kernel in kernels:
                yield from _no_count(term, kernel, counts)


def _no_count(name: str, kernel: str, counts: Counts) -> Findings:
    values, launches = np.array(counts.of(kernel, name)), counts.launches[kernel]
    if len(values) < launches:
        message = (
            f"Expected a value of {name} for each of {counted(launches, 'launch')} of {kernel}, found {len(values):,}"
        )
        yield failed(Reason.MISSING, message, "value-per-launch")
    elif (bad := ~(values < 2.0**63) | (values == 2**32 - 1)).any():
        message = f"Expected a valid count of {name} for {kernel}, found {number(values[bad][0])}"
        yield failed(Reason.SENTINEL, message, "value-is-count")
    elif values.min() < 0:
        message = f"Expected {name} to be 0 or more for {kernel}, found {number(values.min())}"
        yield failed(Reason.OUT_OF_RANGE, message, "value-is-count")


def _launches_made(kernel: str | None, facts: Facts) -> int:
    return sum(ledger.kernels.get(kernel or "", 0) for ledger in facts.run.ledgers)


def _compare_with_ledger(rule: CounterCheck, counts: Counts, facts: Facts) -> Finding | None:
    """Returns a failure if the recorded launches of the rule's kernels differ from those in the ledger.

    perf exits with 0 when a signal kills the workload, so a missing ledger is the only sign of that.
    """
    if not (facts.run.record and facts.run.record.workload and facts.run.is_folder):
        return None
    for kernel in rule.kernels:
        made, seen = _launches_made(kernel, facts), counts.launches[kernel]
        if not made:
            message = f"Expected a ledger that lists the kernel {kernel}, found none, so the workload did not finish"
            return failed(Reason.MISSING, message, "kernel-in-ledger", log_tail=last_lines(facts.run))
        if seen != made and not counts.whole_process:
            message = f"Expected {counted(made, 'launch')} of {kernel} as in the ledger, found {seen:,}"
            return failed(Reason.MISMATCH, message, "launches-match")
    return None


def _disagreement(trace: Counts, database: Counts) -> list[Finding]:
    fractions = []
    for kernel, counter in sorted(trace.values.keys() & database.values.keys()):
        for first, second in zip(trace.of(kernel, counter), database.of(kernel, counter), strict=False):
            if first != second:
                message = (
                    f"Expected both files to have the same {counter} for each launch of {kernel}, "
                    f"found {number(first)} in the trace and {number(second)} in the database"
                )
                failure = failed(Reason.MISMATCH, message, "values-equal")
                if abs(first - second) >= 1:
                    return [failure]
                fractions.append(replace(failure, invariant="fractions-equal"))
    return fractions[:1]
