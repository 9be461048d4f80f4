"""Reads a database's counter values, and groups them into one time series for each counter."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from harness.profiler.columns import find, narrowed, runs
from harness.profiler.details import Ints
from harness.profiler.formats.rocpd.details import SPAN_TABLES
from harness.profiler.formats.rocpd.references import REFERENCES, Orphans
from harness.profiler.formats.rocpd.tables import NULL, Columns, Tables
from harness.profiler.formats.rocpd.tracks import Tracks
from harness.profiler.metrics import identify
from harness.profiler.recording import Series
from harness.result import Finding, Reason, failed


class _Polls:
    """An index of the rows of rocpd_sample, by event.

    Each poll is one event. It has one sample for each counter value, and those samples usually share a timestamp.
    """

    def __init__(self, tables: Tables, orphans: Orphans) -> None:
        chunks = [np.empty((3, 0), np.int64)]
        self.tracks = Tracks(tables)
        for rows in tables.chunks("sample", *REFERENCES["sample"], "timestamp"):
            orphans.count_broken("sample", rows)
            self.tracks.count(rows["track_id"], rows["timestamp"])
            firsts, lengths = runs(rows["event_id"], rows["timestamp"])
            chunks.append(np.stack([rows["event_id"][firsts], rows["timestamp"][firsts], lengths]))
        events, times, lengths = np.concatenate(chunks, axis=1)
        del chunks
        order = np.argsort(events, kind="stable")
        self._run_times, self._run_ends = times[order], np.cumsum(lengths[order])
        firsts, _ = runs(events[order])
        self._events = events[order[firsts]]
        self._first_rows = np.append(0, self._run_ends)[np.append(firsts, len(order))]
        self._values = np.zeros(len(firsts), np.int64)

    def take_times(self, events: Ints) -> Ints:
        """Returns the timestamps of a chunk of counter values, given their event ids. Pass the chunks in file order.

        An event's n-th value gets the time of that event's n-th sample. If it has fewer samples, the last one is used.
        """
        times = np.full(len(events), NULL)
        if len(self._events):
            polls = self._events.searchsorted(events).clip(max=len(self._events) - 1)
            polled = np.flatnonzero(self._events[polls] == events)
            polled = polled[np.argsort(polls[polled], kind="stable")]
            polls = polls[polled]
            firsts, counts = runs(polls)
            nth = self._values[polls] + np.arange(len(polls)) - np.repeat(firsts, counts)
            self._values[polls[firsts]] += counts
            rows = np.minimum(self._first_rows[polls] + nth, self._first_rows[polls + 1] - 1)
            times[polled] = self._run_times[self._run_ends.searchsorted(rows, "right")]
        return times

    def have_one_sample_each(self) -> bool:
        """True if each poll stores one sample row for all counters together, instead of one row per counter.

        A sample's track then does not say which counter it belongs to, so the tracks cannot be checked.
        """
        return bool(self._first_rows[-1] == len(self._events) < self._values.sum())

    def rows_left_over(self) -> int:
        """Returns the number of sample rows that have no counter value to pair with.

        An event with no counter values at all, such as a ROCTx mark, is ignored.
        """
        return int((np.diff(self._first_rows) - self._values)[self._values > 0].clip(min=0).sum())


def read_series(
    tables: Tables, loaded: dict[str, Columns], orphans: Orphans
) -> tuple[tuple[Series, ...], list[Finding]]:
    """Reads the counter values. Returns a series for each counter that has values, and the faults found.

    The file also lists counters that were never sampled, and those get no series.
    """
    counters = tables.rows("info_pmc", "id", "CAST(name AS TEXT)", "ifnull(units, '')", "agent_id")
    ids = np.array([row[0] for row in counters], np.int64)
    polls, total, untimed = _Polls(tables, orphans), 0, 0
    span_starts = cache(partial(_span_starts, loaded))
    found: dict[int, tuple[bytearray, bytearray]] = {}  # a bytearray grows in place, but an array would be copied
    for values, rows in tables.with_reals("pmc_event", "value", *REFERENCES["pmc_event"]):
        orphans.count_broken("pmc_event", rows)
        times = _times(rows["event_id"], polls, span_starts)
        total, untimed = total + len(times), untimed + int(np.count_nonzero(times == NULL))
        for counter, own in _by_counter(ids, rows["pmc_id"], times):
            kept_times, kept_values = found.setdefault(counter, (bytearray(), bytearray()))
            kept_times += times[own].data
            kept_values += values[own].data

    gpus = dict(tables.rows("info_agent", "id", "type_index", where="type = 'GPU'"))
    series = []
    for counter, (kept_times, kept_values) in sorted(found.items()):
        _, name, label, agent = counters[counter]
        times, values = np.frombuffer(kept_times, np.int64), np.frombuffer(kept_values, np.float64)
        if (times[1:] < times[:-1]).any():
            order = np.argsort(times, kind="stable")
            times[:], values[:] = times[order], values[order]
        metric, _, link, unit = identify(name or "", label)
        series.append(Series(name or "", metric, gpus.get(agent), link, unit, times, values, label))

    troubles = []
    if extra := polls.rows_left_over():
        message = f"{extra:,} rows of rocpd_sample have no counter value: they are duplicates, or values were lost"
        troubles.append(failed(Reason.DUPLICATE, message))
    if untimed:
        message = f"{untimed:,} of {total:,} counter values have no timestamp: no sample or dispatch has their event_id"
        troubles.append(failed(Reason.ORPHAN, message))
    if not (troubles or polls.have_one_sample_each()):
        troubles += polls.tracks.misplaced(series)
    return tuple(series), troubles


def _times(events: Ints, polls: _Polls, span_starts: Callable[[], tuple[Ints, Ints]]) -> Ints:
    """Returns the timestamp of each counter value, from its sample or else from the start of its dispatch or region."""
    times = polls.take_times(events)
    if (untimed := (times == NULL) & (events != NULL)).any():
        span_events, starts = span_starts()
        rows = span_events.searchsorted(events[untimed])
        times[untimed] = np.where(span_events[rows] == events[untimed], starts[rows], NULL)
    return times


def _span_starts(loaded: dict[str, Columns]) -> tuple[Ints, Ints]:
    """Returns the spans' event ids in sorted order, and the start time for each id.

    An extra id at the end is larger than all others, so that `searchsorted` always returns a valid index.
    """
    events = np.concatenate([*(loaded[table]["event_id"] for table in SPAN_TABLES), [np.iinfo(np.int64).max]])
    starts = np.concatenate([*(loaded[table]["start"] for table in SPAN_TABLES), [NULL]])
    order = np.argsort(events, kind="stable")
    return events[order], starts[order]


def _by_counter(ids: Ints, counter_ids: Ints, times: Ints) -> Iterator[tuple[int, Ints]]:
    """Groups counter values by counter, skipping those with no timestamp. Yields (index in `ids`, row numbers)."""
    counter, described = find(ids, counter_ids)
    usable = np.flatnonzero(described & (times != NULL))
    # numpy sorts narrow integers by radix, in linear time
    order = usable[np.argsort(narrowed(counter[usable]), kind="stable")]
    firsts, counts = runs(counter[order])
    for first, count in zip(firsts.tolist(), counts.tolist(), strict=True):
        yield int(counter[order[first]]), order[first : first + count]
