"""The figures of a run's ledgers, and the profiler's overhead, which follows from them."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from harness.profiler.preset import BASELINE
from harness.result import Measured, Result
from harness.run.ledger import Ledger
from harness.run.run import Run

_WORK_TIME = "work_time"


def measurements_of(run: Run) -> tuple[Measured, ...]:
    return tuple(one for ledger in run.ledgers if ledger.verified for one in _of_ledger(ledger, run))


def _of_ledger(ledger: Ledger, run: Run) -> Iterator[Measured]:
    labels = {"workload": ledger.workload} | ({} if ledger.rank is None else {"rank": str(ledger.rank)})
    for one in ledger.measurements:
        yield Measured(one.name, one.value, one.unit, labels | one.labels)
    if ledger.ended > ledger.started and not ledger.parent:
        labels |= {"mode": run.record.mode} if run.record else {}
        yield Measured(_WORK_TIME, (ledger.ended - ledger.started) / 1e9, "s", labels)
        regions = [region for thread in ledger.threads for region in thread.regions if region.inner_ns]
        if count := sum(region.count for region in regions):
            cost = sum(region.outer_ns - region.inner_ns for region in regions) / count
            yield Measured("region_cost", cost / 1000, "µs", labels)


def with_overheads(result: Result) -> Result:
    """Each launch's time for the work, over that of the same work's baseline on the same host."""
    times = [one for one in result.measurements if one.name == _WORK_TIME]
    overheads = []
    for one in times:
        place = result.runs[one.run].host, one.labels | {"mode": BASELINE}
        baselines = [other.value for other in times if (result.runs[other.run].host, other.labels) == place]
        if baselines and one.labels.get("mode") != BASELINE:
            overheads.append(replace(one, name="overhead", value=one.value / median(baselines), unit="x"))
    kept = (one for one in result.measurements if one.name != "overhead")
    return replace(result, measurements=(*kept, *overheads))
