"""Groups and counts a result's findings, so that every report words them the same way."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from harness.grouping import grouped
from harness.report.unchecked import not_checked
from harness.result import Finding, Reason, Result, RunInfo, Status
from harness.run.record import RunRecord
from harness.text import plain

SIMULATED_NOTICE = (
    "simulated: a mock profiler wrote this output, so it is no evidence about the real profiler or any GPU"
)
VIRTUAL_NOTICE = "simulated: real profiler, virtual GPUs; this output is no evidence about any real GPU or driver"
EMULATED_NOTICE = (
    "simulated: the profiler, rocprofiler-sdk, HIP and AMD SMI were real; the GPUs and their driver were emulated, "
    "and their metrics modelled, so this output is no evidence about AMD hardware"
)

_EMULATED, _VIRTUAL = "real profiler and HIP runtime, emulated GPUs", "real profiler, virtual GPUs"
_WORST_FIRST = (Status.FAIL, Status.WARN, Status.PASS, Status.SKIP)
_WORDS = {Status.PASS: "passed", Status.WARN: "warned", Status.SKIP: "skipped", Status.FAIL: "failed"}


class Merged(Struct, frozen=True):
    """Several findings with the same message, merged into one that lists all their check ids, GPUs and files."""

    status: Status
    reason: Reason | None
    sentence: str
    log_tail: tuple[str, ...]
    ids: tuple[str, ...]
    files: tuple[str, ...]
    hint: str | None
    invariant: str | None
    findings: tuple[Finding, ...]

    @property
    def message(self) -> str:
        return "\n| ".join([self.sentence, *self.log_tail])


def by_check(checks: Iterable[Finding]) -> dict[tuple[int, str, str], list[Finding]]:
    """Groups findings by run, rule set and check id."""
    return grouped(checks, lambda check: (check.run, check.rules, check.id))


def status_of(findings: Iterable[Finding]) -> Status:
    """Returns the worst status among a check's findings. The check counts as skipped only if all were skips."""
    return min((finding.status for finding in findings), key=_WORST_FIRST.index)


def tally(checks: Iterable[Finding]) -> str:
    counts = Counter(map(status_of, by_check(checks).values()))
    return ", ".join(f"{counts[status]} {word}" for status, word in _WORDS.items() if counts[status]) or "no check ran"


def headline(result: Result) -> str:
    line = f"{result.verdict.upper()}: {tally(result.checks)}"
    if result.simulated:
        parts = real_parts(result.runs)
        line += f" (simulated: {parts})" if parts else " (simulated)"
    if skipped := not_checked(result):
        line += f"; not checked: {plain(skipped)}"
    return line


def simulation_notice(runs: Sequence[RunInfo | RunRecord]) -> str:
    return {_EMULATED: EMULATED_NOTICE, _VIRTUAL: VIRTUAL_NOTICE, None: SIMULATED_NOTICE}[real_parts(runs)]


def real_parts(runs: Sequence[RunInfo | RunRecord]) -> str | None:
    """Returns the notice for runs that used the real profiler on virtual or emulated GPUs.

    It returns None if no run was simulated, or if any run used the mock profiler.
    """
    simulated = [run for run in runs if run.simulated]
    if simulated and all(run.emulated for run in simulated):
        return _EMULATED
    return _VIRTUAL if simulated and all(run.virtual_gpus or run.emulated for run in simulated) else None


def merged(findings: Iterable[Finding]) -> list[Merged]:
    return [_merge(same) for same in grouped(findings, _message_key).values()]


def _message_key(finding: Finding) -> object:
    said = finding.text if finding.expected is None else (finding.subject, finding.expected, finding.seen)
    return finding.status, finding.reason, finding.invariant, said


def _merge(same: list[Finding]) -> Merged:
    first = same[0]
    gpus = dict.fromkeys(f"GPU {finding.gpu}" for finding in same if finding.gpu is not None)
    sentence = f"{', '.join(gpus)}: {first.sentence}" if gpus else first.sentence
    files = dict.fromkeys(file for finding in same for file in (finding.artifact, *finding.also_in) if file)
    ids = dict.fromkeys(finding.id for finding in same)
    where = tuple(ids), tuple(files)
    return Merged(
        first.status, first.reason, sentence, first.log_tail, *where, first.hint, first.invariant, tuple(same)
    )
