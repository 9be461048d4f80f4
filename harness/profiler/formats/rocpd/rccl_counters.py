"""Checks the agents, tracks and `extdata` that a database stores with the values of RCCL's byte counters."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from harness.grouping import grouped
from harness.profiler.descriptions import fields_in
from harness.profiler.formats.rocpd.tables import Tables
from harness.result import Findings, Reason, failed

_COUNTER_NAME = re.compile(r"(?P<track>RCCL Comm \w+) GPU (?P<gpu>\d{1,9})")
_SIZE_KEY = "transfer_bytes"


class _Value(NamedTuple):
    """One value of a counter such as `RCCL Comm Send GPU 0`."""

    counter: str
    track: str
    gpu: int
    event: int
    total: float
    size: object
    """The number of bytes that the RCCL call transferred, from the row's `extdata`. It is None if that is absent."""


def rccl_contradictions(tables: Tables) -> Findings:
    rows = tables.rows("info_pmc", "id", "CAST(name AS TEXT)", "agent_id", where="name GLOB 'RCCL Comm *'")
    counters = {id: (name, agent) for id, text, agent in rows if (name := _COUNTER_NAME.fullmatch(text))}
    if not counters:
        return
    gpus = dict(tables.rows("info_agent", "id", "type_index", where="type = 'GPU'"))
    for name, agent in counters.values():
        if gpus.get(agent) != int(name["gpu"]):
            found = f"GPU {gpus[agent]}" if agent in gpus else "no GPU"
            message = f"Expected the counter {name[0]} to have GPU {name['gpu']} as its agent, found {found}"
            yield failed(Reason.MISMATCH, message)
    values = []
    columns = ("pmc_id", "event_id", "ifnull(CAST(value AS REAL), 0)", "extdata")
    for id, event, total, extdata in tables.rows("pmc_event", *columns, where=_is_one_of("pmc_id", counters)):
        name = counters[id][0]
        values.append(_Value(name[0], name["track"], int(name["gpu"]), event, total, fields_in(extdata).get(_SIZE_KEY)))
    yield from _wrong_tracks(tables, values)
    if any(value.size is not None for value in values):
        yield from _wrong_sizes(tables, values)


def _wrong_tracks(tables: Tables, values: list[_Value]) -> Findings:
    """Checks that each RCCL counter value has its sample on that counter's track.

    rocpd's views take a value's name from its track, so a wrong track would mislabel the value.
    """
    names = dict(tables.rows("string", "id", "CAST(string AS TEXT)", where="string GLOB 'RCCL Comm *'"))
    tracks = {id: names[name] for id, name in tables.rows("track", "id", "name_id") if name in names}
    samples = tables.rows("sample", "event_id", "track_id", where=_is_one_of("track_id", tracks))
    track_of_event = {event: tracks[track] for event, track in samples}
    if wrong := [value for value in values if track_of_event.get(value.event) not in (value.track, value.counter)]:
        expected = f"each value of {wrong[0].counter} to have a sample on the track {wrong[0].track}"
        yield failed(Reason.ORPHAN, f"Expected {expected}, found none for event {wrong[0].event}")


def _wrong_sizes(tables: Tables, values: list[_Value]) -> Findings:
    """Checks that each RCCL byte counter rises by the `transfer_bytes` that is stored with the new value.

    The counters are running totals per GPU. A value of 300 with `transfer_bytes` 100 needs an earlier value of 200. A
    GPU's first value is exempt, because tracing may have started late. The value's row in `rocpd_event` must have the
    same `transfer_bytes`.
    """
    events = tables.rows("event", "id", "extdata", where=f"instr(extdata, '{_SIZE_KEY}')")
    size_of_event = {id: fields_in(extdata).get(_SIZE_KEY) for id, extdata in events}
    for own in grouped(values, lambda value: value.gpu).values():
        totals = {0, *(value.total for value in own)}
        first = min(value.total for value in own)
        for value in own:
            size, in_event = value.size, size_of_event.get(value.event, value.size)
            if not isinstance(size, int) or (value.total != first and value.total - size not in totals):
                expected = f"{_SIZE_KEY} to equal the increase in {value.counter} when it reached {value.total:,.0f}"
                yield failed(Reason.MISMATCH, f"Expected {expected}, found {size!r:.40} in rocpd_pmc_event")
                return
            if in_event != size:
                expected = f"{_SIZE_KEY} {size:,} for event {value.event}, as in its sample of {value.counter}"
                yield failed(Reason.MISMATCH, f"Expected {expected}, found {in_event!r:.40} in rocpd_event")
                return


def _is_one_of(column: str, ids: Iterable[object]) -> str:
    """Returns the SQL condition `column IN (ids)`. It drops ids that are not integers, to prevent SQL injection."""
    return f"{column} IN ({', '.join(str(id) for id in ids if isinstance(id, int))})"
