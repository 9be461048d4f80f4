"""Collects what the HTML report shows from a run's files: plots, XGMI heat maps, event counts and the log's end."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct, field

from harness.errors import HarnessError
from harness.grouping import grouped
from harness.profiler.metrics import BY_NAME, XGMI_TOTALS, title
from harness.profiler.names import RUNTIME_KERNEL_PREFIX, is_copy_kernel
from harness.profiler.recording import Recording
from harness.redaction import redacted
from harness.report.page.counters import counter_plot
from harness.report.page.plot import Plot
from harness.report.problems import Problem
from harness.report.summary import status_of
from harness.result import Finding, RunInfo, Status
from harness.run.discovery import Process
from harness.run.ledger import HOST, Ledger
from harness.run.log import tail
from harness.run.record import RunRecord
from harness.run.report_data import ReportCache
from harness.run.run import Run, open_run
from harness.run.summary import Contents

LOG_LINES = 15

_MAX_GPUS, _MAX_LINKS = 16, 16
_COMPARED_BY = {
    "HIP calls": ("calls-match-ledger", "regions-agree"),
    "Kernel launches": ("kernels-match-ledger", "kernels-agree"),
    "Copies": ("copies-match-ledger", "copies-agree"),
    "Other regions": ("regions-agree",),
    "GPU samples": ("samples-agree",),
    "Between GPUs, KB": ("xgmi-matches-ledger", "samples-agree"),
}
"""Maps each row of the HTML report's table of event counts to the checks that compare those counts.

The row shows the statuses of these checks. The report does not judge the counts itself.
"""
_WHY_COUNTS_DIFFER = {
    "HIP calls": "The runtime and libraries make calls that the ledger does not count, and a trace may stop early.",
    "Kernel launches": "Libraries launch kernels that the ledger does not count, and a trace may stop early.",
    "Copies": "HIP may split a copy, or carry it out with a kernel. "
    "Libraries make copies that the ledger does not count.",
    "Other regions": "Only the trace records allocations as regions, and some categories exist in only one format.",
    "GPU samples": "The first or last sample may be in only one file, and a legacy trace omits unsupported links.",
    "Between GPUs, KB": "Links also carry protocol overhead and other jobs' data. "
    "Sampling can also miss the last transfers.",
}


class HeatMap(Struct, frozen=True):
    title: str
    links: list[int | None]
    rows: dict[int | None, list[float | None]]
    """For each GPU, the KB that each link carried, in the order of `links`. None means that there is no reading."""
    faulty_links: dict[int | None, set[int | None]]
    """For each GPU, the links on which a check failed. A link of None means all of the GPU's links."""
    unused: set[tuple[int | None, int | None]]
    """The (GPU, link index) pairs for which the GPU has no physical XGMI link.

    A link is assumed to be absent if it has carried no data since boot, while another link of the same GPU has.
    """

    @property
    def highest(self) -> float:
        return max(1, *(cell or 0 for row in self.rows.values() for cell in row))


class SourceCounts(Struct, frozen=True):
    what: str
    counts: list[float | None]
    """The counts in the ledger, the trace and the database, in that order."""
    checks: dict[str, Status]
    traced: bool
    """False if the profiler was not asked to record this kind of event."""

    @property
    def explanation(self) -> str | None:
        """A note for the reader on why the counts may legitimately differ between the ledger, trace and database.

        It is None if the counts are equal, or if a check found the difference to be a fault.
        """
        differ = len({count for count in self.counts if count is not None}) > 1
        return (
            _WHY_COUNTS_DIFFER[self.what]
            if differ and self.checks and Status.FAIL not in self.checks.values()
            else None
        )


class Evidence(Struct):
    read_error: str | None = None
    """The error message if the run's files could not be read again for the report."""
    record: RunRecord | None = None
    plots: dict[Problem, list[Plot]] = field(default_factory=lambda: defaultdict(list))
    heat_maps: list[HeatMap] = field(default_factory=list)
    heat_file: str = ""
    source_counts: list[SourceCounts] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    """Maps the name of each of the run's files to a description of what wrote it, or to "unreadable"."""
    gpus: dict[int, str] = field(default_factory=dict)
    log: list[str] = field(default_factory=list)

    @property
    def has_ledger(self) -> bool:
        return any(row.counts[0] is not None for row in self.source_counts)

    @property
    def gpu_models(self) -> str:
        models = Counter(self.gpus.values())
        return ", ".join(f"{count} \N{MULTIPLICATION SIGN} {model or 'GPU'}" for model, count in models.items())


def gather(
    facts: RunInfo, checks: Sequence[Finding], plots: Sequence[tuple[Problem, str]], report_cache: ReportCache
) -> Evidence:
    """Collects the details that the HTML report shows for one run.

    `plots` lists the plots to draw, each as a problem and the name of the metric that illustrates it.
    """
    evidence = Evidence()
    try:
        run = open_run(facts.path)
        evidence.record = run.record and run.record.without_secrets()
        evidence.log = list(map(redacted, tail(run.log or [], LOG_LINES)))
        contents = _look_at_processes(evidence, run, checks, plots, report_cache)
        sides = _in_ledgers(run.ledgers), _recorded(contents["perfetto"]), _recorded(contents["rocpd"])
        evidence.source_counts = _source_counts(sides, checks, facts.unapplied)
    except (HarnessError, OSError) as error:
        evidence.read_error = str(error)
    return evidence


def _look_at_processes(
    evidence: Evidence,
    run: Run,
    checks: Sequence[Finding],
    plots: Sequence[tuple[Problem, str]],
    report_cache: ReportCache,
) -> dict[str, list[Contents]]:
    """Adds each process's files, GPUs and plots to `evidence`, and returns the readable files' contents by format."""
    contents = defaultdict(list)
    faulty = [check for check in checks if check.status in (Status.FAIL, Status.WARN)]
    shows_xgmi_fault = next((check.artifact for check in faulty if check.metric in XGMI_TOTALS), None)
    evidence.gpus = {gpu.index: gpu.arch for gpu in run.record.gpus if gpu.index is not None} if run.record else {}
    for process in _checked(run, checks):
        files = {run.name_of(artifact): report_cache.of(artifact) for artifact in process}
        for name, data in files.items():
            recording = data.recording
            evidence.files[name] = recording.writer if recording.health.readable else "unreadable"
            evidence.gpus |= {agent.index: agent.model for agent in recording.agents if agent.model}
            if recording.health.readable:
                contents[recording.format].append(data.contents)
            if (name == shows_xgmi_fault or not evidence.heat_maps) and (maps := _heat_maps(recording, faulty)):
                evidence.heat_maps, evidence.heat_file = maps, name
        _draw(evidence, {name: data.recording for name, data in files.items()}, faulty, plots)
    return contents


def _checked(run: Run, checks: Sequence[Finding]) -> list[Process]:
    """Returns the processes whose files were checked. The user may have named only some files in the folder."""
    named = {file for check in checks for file in (check.artifact, *check.also_in)}
    processes = [process for process in run.processes if named & set(map(run.name_of, process))]
    return processes or list(run.processes)


def _draw(
    evidence: Evidence,
    recordings: dict[str, Recording],
    faulty: Sequence[Finding],
    plots: Sequence[tuple[Problem, str]],
) -> None:
    for problem, metric in plots:
        findings = [finding for finding in problem.findings if finding.metric == metric]
        if (name := findings[0].artifact or "") in recordings:
            here = [finding for finding in findings if name in (finding.artifact, *finding.also_in)]
            faulty_gpus = {check.gpu for check in faulty if check.metric == metric}
            other = next((recording for own, recording in recordings.items() if own != name), None)
            if drawn := counter_plot(here, faulty_gpus, recordings[name], name, other):
                evidence.plots[problem].append(drawn)


def _heat_maps(recording: Recording, faulty: Sequence[Finding]) -> list[HeatMap]:
    gpus = sorted({series.gpu for series in recording.series if series.gpu is not None})
    maps = []
    for metric in XGMI_TOTALS:
        if growth := {(one.gpu, one.link): one.growth for one in recording.metric(metric) if len(one.readings)}:
            failed = [check for check in faulty if check.metric == metric and check.status == Status.FAIL]
            faulty_links = {check.gpu: {own.link for own in failed if own.gpu == check.gpu} for check in failed}
            shown = [gpu for gpu in gpus if gpu in faulty_links or any(gpu == own for own, _ in growth)]
            shown = sorted(sorted(shown, key=lambda gpu: gpu not in faulty_links)[:_MAX_GPUS])
            links = sorted({link for _, link in growth}, key=lambda link: link or 0)[:_MAX_LINKS]
            rows: dict[int | None, list[float | None]] = {
                gpu: [growth.get((gpu, link)) for link in links] for gpu in shown
            }
            wired = {(one.gpu, one.link) for one in recording.metric(metric) if one.readings.any()}
            blamed = {(check.gpu, check.link) for check in failed}
            unused = {slot for slot in growth.keys() - wired - blamed if any(slot[0] == gpu for gpu, _ in wired)}
            maps += [HeatMap(title(metric), links, rows, faulty_links, unused)] if rows else []
    return maps


def _recorded(files: Sequence[Contents]) -> dict[str, int] | None:
    """Returns the event counts in the files of one format. Copies include HIP's internal copy kernels."""
    if not files:
        return None
    names: dict[str, Counter[str]] = defaultdict(Counter)
    growth: dict[object, float] = defaultdict(float)
    samples = 0
    for file in files:
        for kind, counts in file.names.items():
            names[kind].update(counts)
        for key, series in file.series.items():
            samples += series.samples if series.metric in BY_NAME else 0
            if series.metric in XGMI_TOTALS:  # each process samples the same links
                growth[key] = max(growth[key], series.growth)
    moved = sum(growth.values()) / 2  # what one GPU writes, another reads
    return {
        "HIP calls": names["hip"].total(),
        "Kernel launches": sum(n for name, n in names["kernel"].items() if not name.startswith(RUNTIME_KERNEL_PREFIX)),
        "Copies": names["copy"].total() + sum(n for name, n in names["kernel"].items() if is_copy_kernel(name)),
        "Other regions": names["region"].total(),
        "GPU samples": samples,
        "Between GPUs, KB": round(moved) if moved < 1e18 else 0,
    }


def _in_ledgers(ledgers: Sequence[Ledger]) -> dict[str, int] | None:
    if not ledgers:
        return None
    copies = [copies for ledger in ledgers for copies in ledger.copies]
    between = [one for one in copies if HOST not in (one.source, one.destination) and one.source != one.destination]
    return {
        "HIP calls": sum(sum(ledger.calls.values()) for ledger in ledgers),
        "Kernel launches": sum(sum(ledger.kernels.values()) for ledger in ledgers),
        "Copies": sum(one.count for ledger in ledgers for one in ledger.runtime_copies),
        "Between GPUs, KB": round(sum(one.bytes for one in between) / 1024),
    }


def _source_counts(
    sides: Sequence[dict[str, int] | None], checks: Sequence[Finding], unapplied: Sequence[str]
) -> list[SourceCounts]:
    by_id = {id: status_of(own) for id, own in grouped(checks, lambda check: check.id).items()}
    rows = []
    for what, ids in _COMPARED_BY.items():
        in_ledger, *recorded = counts = [side.get(what) if side else None for side in sides]
        untraced = in_ledger and not any(recorded) and ids[0] in unapplied
        if any(counts):
            rows.append(SourceCounts(what, list(counts), {id: by_id[id] for id in ids if id in by_id}, not untraced))
    return rows
