"""Counter values, each with its metric, GPU and time."""

import numpy as np
from numpy.typing import NDArray

from harness.profiler.details import Ints, find, look_up
from harness.profiler.formats.rocpd.details import SPAN_TABLES
from harness.profiler.formats.rocpd.tables import NULL, Tables
from harness.profiler.metrics import identify
from harness.profiler.recording import Series
from harness.result import Finding, Reason, failed


def read_series(
    tables: Tables, loaded: dict[str, dict[str, Ints]], values: NDArray[np.float64]
) -> tuple[tuple[Series, ...], list[Finding]]:
    """Only counters that have values: the file describes hundreds, whether or not they were sampled."""
    times, troubles = _times(loaded)
    counters = tables.rows("info_pmc", "id", "CAST(name AS TEXT)", "ifnull(units, '')", "agent_id")
    gpus = dict(tables.rows("info_agent", "id", "type_index", where="type = 'GPU'"))
    counter, described = find(np.array([row[0] for row in counters], np.int64), loaded["pmc_event"]["pmc_id"])
    usable = np.flatnonzero(described & (times != NULL))
    # numpy sorts narrow integers by radix, in linear time
    order = usable[np.argsort(counter[usable].astype(np.min_scalar_type(len(counters))), kind="stable")]
    ends = np.cumsum(np.bincount(counter[usable], minlength=len(counters)))
    series = []
    for (_, name, label, agent), rows in zip(counters, np.split(order, ends), strict=False):
        if len(rows):
            in_time = rows[np.argsort(times[rows], kind="stable")]
            metric, _, link, unit = identify(name or "", label)
            series.append(
                Series(name or "", metric, gpus.get(agent), link, unit, times[in_time], values[in_time], label)
            )
    return tuple(series), troubles


def _times(loaded: dict[str, dict[str, Ints]]) -> tuple[Ints, list[Finding]]:
    """A polled value has the time of its event's sample. One tied to a dispatch or region has that one's start."""
    events, samples = loaded["pmc_event"]["event_id"], loaded["sample"]
    troubles = []
    if np.array_equal(events, samples["event_id"]):
        times = samples["timestamp"]
    else:
        polls, first, written = np.unique(samples["event_id"], return_index=True, return_counts=True)
        times = look_up(polls, samples["timestamp"][first], events, NULL)
        poll, polled = find(polls, events)
        measured = np.bincount(poll[polled], minlength=len(polls))
        if extra := int((written - measured)[measured > 0].clip(min=0).sum()):
            message = (
                f"{extra:,} rows of rocpd_sample have no value of their own: they are repeats, or values were lost"
            )
            troubles.append(failed(Reason.DUPLICATE, message))
    for table in SPAN_TABLES:
        if (timeless := (times == NULL) & (events != NULL)).any():
            times[timeless] = look_up(loaded[table]["event_id"], loaded[table]["start"], events[timeless], NULL)
    if lost := np.count_nonzero(times == NULL):
        message = f"{lost:,} of {len(times):,} counter values have no time: no sample or dispatch shares their event"
        troubles.append(failed(Reason.ORPHAN, message))
    return times, troubles
