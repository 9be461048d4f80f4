"""What a validation found: plain frozen data that every report is made from."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Any

from msgspec import Struct, field, to_builtins
from msgspec.structs import replace

from harness.grouping import grouped
from harness.stored import from_json

FORMAT = 1
BEFORE_LOG_TAIL = "; the log ends:"
EVENT_KINDS = ("calls", "kernels", "copies", "allocations", "regions", "stacks", "counters")
"""The kinds of data that every run has a row for. Each metric is a further kind."""


class _Word(str, Enum):
    def __str__(self) -> str:
        return str(self.value)


class Status(_Word):
    PASS = "pass"
    WARN = "warn"
    FAIL = "fail"
    SKIP = "skip"


class Verdict(_Word):
    PASS = "pass"
    FAIL = "fail"
    SKIP = "skip"
    ERROR = "error"


EXIT_CODES = {Verdict.PASS: 0, Verdict.FAIL: 1, Verdict.SKIP: 77}
"""The code of an error depends on its cause."""


class Reason(_Word):
    """Why a check did not pass."""

    MISSING = "missing"
    NO_SAMPLES = "no-samples"
    SENTINEL = "sentinel"
    OUT_OF_RANGE = "out-of-range"
    FLAT = "flat"
    DECREASING = "decreasing"
    GAP = "gap"
    TRUNCATED = "truncated"
    CORRUPT = "corrupt"
    DATA_LOSS = "data-loss"
    UNCLOSED_SLICE = "unclosed-slice"
    NEGATIVE_DURATION = "negative-duration"
    DUPLICATE = "duplicate"
    ORPHAN = "orphan"
    MISMATCH = "mismatch"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    UNFINISHED = "unfinished"
    LOGGED_ERROR = "logged-error"
    QUERY_ERROR = "query-error"
    IDLE = "idle"
    UNMAPPED = "unmapped"
    UNSUPPORTED = "unsupported"
    EXCLUDED = "excluded"
    NOT_APPLICABLE = "not-applicable"
    CLOSED_GATE = "closed-gate"
    FLAKY = "flaky"
    NO_GPU = "no-gpu"
    NO_PROFILER = "no-profiler"
    NO_TRANSFERS = "no-transfers"
    WORKLOAD_SKIPPED = "workload-skipped"
    NOT_STARTED = "not-started"
    KNOWN_FAILURE = "known-failure"
    FIXED = "fixed"
    KNOWN_DEFECT = "known-defect"


class DataStatus(_Word):
    """How far one kind of data in a run can be trusted."""

    VERIFIED = "verified"
    """It equals the ledger or the driver's totals."""
    CONSISTENT = "consistent"
    """Nothing contradicts it."""
    WRONG = "wrong"
    UNUSABLE = "unusable"
    """It holds only "not supported" values."""
    ABSENT = "absent"


class Layer(_Word):
    """Where the cause of a failure lies."""

    HARDWARE = "hardware"
    INSTALLATION = "installation"
    PROFILER = "profiler"
    WORKLOAD = "workload"


class Bar(Struct, frozen=True):
    """A span on a failure's timeline, in nanoseconds from the start of the run."""

    role: str
    """`call`, its `work`, or the `wait` for that."""
    label: str
    start: int
    end: int


class Finding(Struct, frozen=True):
    """One finding of one check. A check that fails on two GPUs gives two."""

    id: str
    status: Status
    text: str
    """What was seen. `message` adds the GPU, the comparison and the log's end."""
    reason: Reason | None = None
    artifact: str | None = None
    """The file, relative to the run's folder."""
    also_in: tuple[str, ...] = ()
    """The files of other processes that gave the same finding."""
    hint: str | None = None
    metric: str | None = None
    gpu: int | None = None
    link: int | None = None
    window: tuple[int, int] | None = None
    """The bad stretch, in the recording's nanoseconds."""
    rules: str = ""
    """The rule set that was asked for."""
    run: int = 0
    """Which of `Result.runs` this is about."""
    peer: int | None = None
    """The GPU at the link's other end."""
    capability: str | None = None
    """What the run lacked, for a check that skips for want of it."""
    defect: str | None = None
    """The id of the known defect that explains it."""
    subject: str | None = None
    """What it is about, within the check. Findings of one subject are alike, whatever their figures."""
    expected: str | None = None
    seen: str | None = None
    """With `expected`, the two sides of a query's comparison."""
    log_tail: tuple[str, ...] = ()
    timeline: tuple[Bar, ...] = ()
    """The worst case, where a kernel or a copy does not fit its call."""
    invariant: str | None = None
    """The name of the one condition that failed, among those of the check."""
    data: tuple[str, ...] = ()
    """The kinds of data that it shows to be wrong. `*` stands for all that the run has."""
    compared_with: tuple[str, ...] = ()
    """The sources that it compared with, where the kind of check does not tell."""
    cause: str | None = None
    """What the pattern of the data shows, such as two series that are swapped."""
    layer: Layer | None = None
    """Where the cause lies, if another source of the run shows it."""

    @property
    def message(self) -> str:
        label = "" if self.gpu is None else f"GPU {self.gpu}: "
        return "\n| ".join([label + self.sentence, *self.log_tail])

    @property
    def sentence(self) -> str:
        """The message without its GPU and the log's lines."""
        comparison = "" if self.expected is None else f". Expected: {self.expected}, Got: {self.seen}"
        return self.text + comparison + (BEFORE_LOG_TAIL if self.log_tail else "")

    @property
    def benign(self) -> bool:
        return self.status is not Status.FAIL

    def to_json(self) -> dict[str, Any]:
        return {**to_builtins(self), "message": self.message}


class Measurement(Struct, frozen=True):
    """A figure of a workload's, such as one link's bandwidth."""

    name: str
    value: float
    unit: str
    labels: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not math.isfinite(self.value):
            raise ValueError(f"the measurement {self.name} is {self.value}")


class Measured(Measurement, frozen=True):
    run: int = 0
    """Which of `Result.runs` it is from."""
    gpu: int | None = None
    """The GPU that it is of, or a link's source, where the run gives the profiler's number for it."""
    peer: int | None = None
    """A link's destination."""


class DataSummary(Struct, frozen=True):
    """One kind of data in a run, such as its kernels or one metric."""

    kind: str
    records: int
    status: DataStatus
    compared_with: tuple[str, ...] = ()
    """The sources, such as `ledger`, `driver`, `trace`, `database` or `calls`."""
    note: str | None = None
    """Which checks found it wrong, or why its absence matters."""


class KernelTime(Struct, frozen=True):
    """The time of all launches of one kernel in a run, in nanoseconds."""

    name: str
    launches: int
    total: int


class Node(Struct, frozen=True):
    """One host of a fleet."""

    host: str
    verdict: Verdict
    summary: str
    layer: Layer | None = None


class RunInfo(Struct, frozen=True):
    """Where checked output came from. What its folder does not record is None."""

    path: str
    host: str | None = None
    started: str | None = None
    profiler_version: str | None = None
    rocm_version: str | None = None
    simulated: bool = False
    repeat: str | None = None
    """A shell command that does this run again."""
    notes: tuple[str, ...] = ()
    unapplied: tuple[str, ...] = ()
    """The checks that compare with a witness which this output does not include, such as a ledger."""
    virtual_gpus: bool = False
    """The machine was simulated, and the profiler was real."""
    mode: str | None = None
    emulated: bool = False
    """The GPUs were AMD's emulator's, so the HIP runtime and rocprofiler-sdk were real too."""
    collector: str | None = None
    """The profiler and its version, where that was not rocprof-sys."""
    data: tuple[DataSummary, ...] = ()
    kernels: tuple[KernelTime, ...] = ()
    """The kernels that took the most time, longest first."""
    versions: dict[str, str] = field(default_factory=dict)
    """The versions of the `kernel`, `driver` and `firmware`, and the `profiler_commit`, where they are known."""

    @property
    def data_groups(self) -> list[list[DataSummary]]:
        """The rows of a report's table. Metrics with the same answer share one, and absent kinds share the last."""

        def row(one: DataSummary) -> object:
            has_own_row = one.kind in EVENT_KINDS and one.status is not DataStatus.ABSENT
            return one.kind if has_own_row else (one.status, one.compared_with, one.note)

        return sorted(grouped(self.data, row).values(), key=lambda alike: alike[0].status is DataStatus.ABSENT)


class Result(Struct, frozen=True):
    checks: tuple[Finding, ...] = ()
    runs: tuple[RunInfo, ...] = ()
    errors: tuple[str, ...] = ()
    """Why the harness could not do all that was asked."""
    error_code: int = 3
    measurements: tuple[Measured, ...] = ()

    def __bool__(self) -> bool:
        """So that `assert validate(...)` holds for a pass alone."""
        return self.verdict is Verdict.PASS

    @property
    def simulated(self) -> bool:
        return any(run.simulated for run in self.runs)

    @property
    def verdict(self) -> Verdict:
        return Verdict.ERROR if self.errors else verdict_of(self.checks)

    @property
    def exit_code(self) -> int:
        return EXIT_CODES.get(self.verdict, self.error_code)

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "verdict": self.verdict,
            "exit_code": self.exit_code,
            "simulated": self.simulated,
            "errors": self.errors,
            "runs": [to_builtins(run) for run in self.runs],
            "checks": [check.to_json() for check in self.checks],
            "measurements": [to_builtins(one) for one in self.measurements],
        }

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Result:
        for check in document["checks"]:  # the first results had the whole message and none of its parts
            check.setdefault("text", check["message"].removeprefix(f"GPU {check['gpu']}: "))
        result = from_json(cls, document)
        return replace(result, error_code=document["exit_code"]) if result.errors else result

    @classmethod
    def join(cls, results: Iterable[Result]) -> Result:
        """Several results as one, in order."""
        checks: list[Finding] = []
        runs: list[RunInfo] = []
        errors: list[str] = []
        measurements: list[Measured] = []
        error_code = 3
        for result in results:
            checks += (replace(check, run=check.run + len(runs)) if runs else check for check in result.checks)
            measurements += (replace(one, run=one.run + len(runs)) for one in result.measurements)
            runs += result.runs
            errors += result.errors
            error_code = min(error_code, result.error_code)
        return cls(tuple(checks), tuple(runs), tuple(errors), error_code, tuple(measurements))


def titled(check: str, invariant: str | None) -> str:
    """How every report names one invariant of a check."""
    return f"{check} ({invariant})" if invariant else check


def verdict_of(checks: Iterable[Finding]) -> Verdict:
    statuses = {check.status for check in checks}
    if Status.FAIL in statuses:
        return Verdict.FAIL
    return Verdict.PASS if statuses - {Status.SKIP} else Verdict.SKIP


Findings = Iterator[Finding]


def passed(text: str, **where: Any) -> Finding:
    return Finding("", Status.PASS, text, **where)


def failed(reason: Reason, text: str, invariant: str | None = None, **where: Any) -> Finding:
    return Finding("", Status.FAIL, text, reason, invariant=invariant, **where)


def warned(reason: Reason, text: str, invariant: str | None = None, **where: Any) -> Finding:
    return Finding("", Status.WARN, text, reason, invariant=invariant, **where)


def skipped(reason: Reason, text: str, **where: Any) -> Finding:
    return Finding("", Status.SKIP, text, reason, **where)


def or_pass(failures: Iterable[Finding], otherwise: str | None) -> Findings:
    """With nothing to say of a pass, the check looked at nothing and is not applied."""
    yield from list(failures) or ([passed(otherwise)] if otherwise else [])
