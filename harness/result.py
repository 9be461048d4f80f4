"""Defines the result of a validation as immutable data. Every report is made from it."""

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
"""The kinds of profiler data whose trustworthiness the report shows for every run.

The report also shows each metric that the run sampled, such as GPU power.
"""


class _StrEnum(str, Enum):
    def __str__(self) -> str:
        return str(self.value)


class Status(_StrEnum):
    PASS = "pass"
    WARN = "warn"
    FAIL = "fail"
    SKIP = "skip"


class Verdict(_StrEnum):
    PASS = "pass"
    FAIL = "fail"
    SKIP = "skip"
    ERROR = "error"


EXIT_CODES = {Verdict.PASS: 0, Verdict.FAIL: 1, Verdict.SKIP: 77}
"""The exit code for each verdict. The code for an error depends on its cause, and is `Result.error_code`."""


class Reason(_StrEnum):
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


class DataStatus(_StrEnum):
    """How far one kind of data in a run can be trusted."""

    VERIFIED = "verified"
    """The data matches the workload's ledger or the driver's totals."""
    CONSISTENT = "consistent"
    """No check contradicts the data, but neither the ledger nor the driver confirms it."""
    WRONG = "wrong"
    UNUSABLE = "unusable"
    """The data holds only "not supported" values."""
    ABSENT = "absent"


class Layer(_StrEnum):
    """The layer of the system in which the cause of a failure lies."""

    HARDWARE = "hardware"
    INSTALLATION = "installation"
    PROFILER = "profiler"
    WORKLOAD = "workload"


class Bar(Struct, frozen=True):
    """One bar in the timeline that the HTML report draws for a failure. Times are in ns from the start of the run."""

    role: str
    """What the bar represents.

    It is `call` for a HIP call, `work` for the kernel or copy that the call started, or `wait` for the call that waited
    for it.
    """
    label: str
    start: int
    end: int


class Finding(Struct, frozen=True):
    """One outcome of one check. A check that fails on two GPUs gives two findings."""

    id: str
    status: Status
    text: str
    """The sentence that says what the check found.

    The `message` property adds the GPU, the expected and found values, and the last lines of the log.
    """
    reason: Reason | None = None
    artifact: str | None = None
    """The file that the finding is about, relative to the run's folder."""
    also_in: tuple[str, ...] = ()
    """The files of other processes that gave the same finding."""
    hint: str | None = None
    metric: str | None = None
    gpu: int | None = None
    link: int | None = None
    window: tuple[int, int] | None = None
    """The start and end of the faulty interval, in nanoseconds on the recording's clock."""
    rules: str = ""
    """The name of the rule set that the user asked for."""
    run: int = 0
    """The index in `Result.runs` of the run that the finding is about."""
    peer: int | None = None
    """For a finding about a link between two GPUs, the index of the second GPU."""
    capability: str | None = None
    """The capability that the run lacks, if the check was skipped for that reason."""
    defect: str | None = None
    """The id of the known profiler defect that explains the finding."""
    subject: str | None = None
    """The object that the finding is about, such as one link or one kernel name.

    It is used to recognise two findings as the same fault when their messages quote different numbers.
    """
    expected: str | None = None
    seen: str | None = None
    """The value that a SQL query returned. `expected` holds what it was compared with."""
    log_tail: tuple[str, ...] = ()
    timeline: tuple[Bar, ...] = ()
    """The bars of a small timeline for the HTML report, if a kernel or copy is out of order with its HIP calls.

    If several are out of order, the timeline shows the worst one.
    """
    invariant: str | None = None
    """The name of the condition that failed. One check can test several conditions."""
    data: tuple[str, ...] = ()
    """The kinds of data that the finding shows to be wrong, such as `kernels`. `*` means all kinds."""
    compared_with: tuple[str, ...] = ()
    """The references that the check compared the data with, such as `driver` for the driver's totals.

    It is left empty by checks that always use the same references.
    """
    cause: str | None = None
    """The likely cause, if it can be recognised from the data, such as two series that are swapped."""
    layer: Layer | None = None
    """The layer at fault, such as the hardware.

    It is set only if an independent source, such as the driver's totals, shows which layer is wrong.
    """

    @property
    def message(self) -> str:
        label = "" if self.gpu is None else f"GPU {self.gpu}: "
        return "\n| ".join([label + self.sentence, *self.log_tail])

    @property
    def sentence(self) -> str:
        """A short form of `message`, which omits the GPU's number and the lines quoted from the log."""
        comparison = "" if self.expected is None else f". Expected: {self.expected}, Got: {self.seen}"
        return self.text + comparison + (BEFORE_LOG_TAIL if self.log_tail else "")

    @property
    def benign(self) -> bool:
        return self.status is not Status.FAIL

    def to_json(self) -> dict[str, Any]:
        return {**to_builtins(self), "message": self.message}


class Measurement(Struct, frozen=True):
    """A value that a workload measured, such as one link's bandwidth."""

    name: str
    value: float
    unit: str
    labels: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not math.isfinite(self.value):
            raise ValueError(f"the measurement {self.name} is {self.value}")


class Measured(Measurement, frozen=True):
    run: int = 0
    """The index in `Result.runs` of the run that the measurement is from."""
    gpu: int | None = None
    """The profiler's index of the measured GPU, or of a link's source GPU, if it is known."""
    peer: int | None = None
    """The profiler's index of a link's destination GPU."""


class DataSummary(Struct, frozen=True):
    """The record count and the status of one kind of data in a run, such as its kernels or one metric."""

    kind: str
    records: int
    status: DataStatus
    compared_with: tuple[str, ...] = ()
    """The sources that the data was compared with, such as `ledger`, `driver`, `trace`, `database` or `calls`."""
    note: str | None = None
    """A note that names the checks which found the data wrong, or explains why missing data matters."""


class KernelTime(Struct, frozen=True):
    """The total time of all launches of one kernel in a run, in nanoseconds."""

    name: str
    launches: int
    total: int


class Node(Struct, frozen=True):
    """The verdict for one host, when the runs of several hosts are checked together."""

    host: str
    verdict: Verdict
    summary: str
    layer: Layer | None = None


class RunInfo(Struct, frozen=True):
    """Describes a run that was checked. A field is None if the run's folder does not record it."""

    path: str
    host: str | None = None
    started: str | None = None
    profiler_version: str | None = None
    rocm_version: str | None = None
    simulated: bool = False
    repeat: str | None = None
    """A shell command that repeats this run."""
    notes: tuple[str, ...] = ()
    unapplied: tuple[str, ...] = ()
    """The ids of the checks that were not applied, because the run lacks data that they need, such as a ledger."""
    virtual_gpus: bool = False
    """True if the GPUs were simulated but the profiler was real."""
    mode: str | None = None
    emulated: bool = False
    """True if the run used AMD's GPU emulator, with the real HIP runtime and rocprofiler-sdk."""
    collector: str | None = None
    """The name and version of the profiler, if it was not rocprof-sys."""
    data: tuple[DataSummary, ...] = ()
    kernels: tuple[KernelTime, ...] = ()
    """The kernels that took the most time, longest first."""
    versions: dict[str, str] = field(default_factory=dict)
    """The versions of the `kernel`, `driver` and `firmware`, and the `profiler_commit`, where they are known."""

    @property
    def data_groups(self) -> list[list[DataSummary]]:
        """Groups the kinds of data into the rows of a report's table.

        Metrics with the same status, sources and note share a row, and absent kinds come last.
        """

        def row(one: DataSummary) -> object:
            has_own_row = one.kind in EVENT_KINDS and one.status is not DataStatus.ABSENT
            return one.kind if has_own_row else (one.status, one.compared_with, one.note)

        return sorted(grouped(self.data, row).values(), key=lambda alike: alike[0].status is DataStatus.ABSENT)


class Result(Struct, frozen=True):
    checks: tuple[Finding, ...] = ()
    runs: tuple[RunInfo, ...] = ()
    errors: tuple[str, ...] = ()
    """The errors that stopped the harness from completing the validation."""
    error_code: int = 3
    measurements: tuple[Measured, ...] = ()

    def __bool__(self) -> bool:
        """True only if the verdict is a pass, so that `assert validate(...)` fails on a skip or an error too."""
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
        for check in document["checks"]:  # early results stored only `message`, and no `text`
            check.setdefault("text", check["message"].removeprefix(f"GPU {check['gpu']}: "))
        result = from_json(cls, document)
        return replace(result, error_code=document["exit_code"]) if result.errors else result

    @classmethod
    def join(cls, results: Iterable[Result]) -> Result:
        """Combines several results into one, in order."""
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
    """Returns the name that reports show for a check: `check (invariant)`, or just `check`."""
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
    """Yields the failures, or one passing finding if there are no failures. `otherwise` is the text of that finding.

    A check that had nothing to examine sets `otherwise` to None, so that it does not report a pass.
    """
    yield from list(failures) or ([passed(otherwise)] if otherwise else [])
