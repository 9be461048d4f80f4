"""Checks the details of each sampled stack frame, such as its library and its address."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from harness.profiler.descriptions import fields_in
from harness.profiler.recording import Recording
from harness.profiler.sql import Table
from harness.profiler.stacks import frames
from harness.result import Finding, Findings, Reason, failed
from harness.run.facts import Facts
from harness.text import counted

_FRAMES = """
    SELECT name.string, region.start, region.end, event.call_stack, event.line_info,
        count(sample.id) = 1 AND sample.timestamp = region.start AND track.tid IS region.tid
            AND event.guid = region.guid
            AND (ifnull(label.string, '') NOT GLOB '*(S) [0-9]*' OR label.string GLOB '* ' || thread.tid)
    FROM rocpd_region region
    JOIN rocpd_event event ON event.id = region.event_id
    JOIN rocpd_string category ON category.id = event.category_id AND category.string = 'timer_sampling'
    JOIN rocpd_string name ON name.id = region.name_id
    LEFT JOIN rocpd_sample sample ON sample.event_id = event.id
    LEFT JOIN rocpd_track track ON track.id = sample.track_id
    LEFT JOIN rocpd_string label ON label.id = track.name_id
    LEFT JOIN rocpd_info_thread thread ON thread.id = track.tid
    GROUP BY region.id"""
_PLACE = ("file", "pc", "line_address")


class _Frame(NamedTuple):
    name: str
    start: int
    end: int
    annotations: Mapping[str, Any]
    other_name: Any = None
    has_its_sample: bool = True


def contradictions(recording: Recording, facts: Facts) -> Findings:
    """Checks that the details of each sampled frame agree within the file, and between the trace and the database."""
    database = facts.recording("rocpd")
    answer = database.sql.query_all([_FRAMES])[_FRAMES] if database and database.sql else Table([], [])
    if not isinstance(answer, Table):
        message = f"Expected to read the database's sampled frames, but the query failed: {answer}"
        yield failed(Reason.QUERY_ERROR, message, "query-runs")
        return
    stored = list(_stored(answer))
    own = stored if recording.format == "rocpd" else list(_traced(recording))
    yield from _report_first_wrong(
        own, "to have the same name in its details as in its span", "frame-name", map(_has_its_name, own)
    )
    yield from _report_first_wrong(
        own, "to have the same times in its annotations as in its span", "frame-times", map(_has_its_times, own)
    )
    expectation = "to have one row in rocpd_sample, at its start and on its thread's track"
    yield from _report_first_wrong(own, expectation, "frame-sample", (frame.has_its_sample for frame in own))
    yield from _report_first_wrong(
        own,
        "to give the same load address as the other frames of its library",
        "frame-address",
        _have_common_load_address(own),
    )
    if own is not stored:
        keys = [key for key in _PLACE if all(any(key in frame.annotations for frame in side) for side in (own, stored))]
        places, ends = [_place(frame, keys) for frame in own], {frame.end for frame in stored}
        unstored = Counter(places) - Counter(_place(frame, keys) for frame in stored)
        fits = (frame.end not in ends or place not in unstored for frame, place in zip(own, places, strict=True))
        yield from _report_first_wrong(
            own, "to have the same library and address in the trace as in the database", "frame-place", fits
        )


def _traced(trace: Recording) -> Iterator[_Frame]:
    spans = frames(trace.spans)
    names = map(spans.strings.__getitem__, spans.name.tolist())
    return map(_Frame, names, spans.start.tolist(), spans.end.tolist(), spans.arguments())


def _stored(answer: Table) -> Iterator[_Frame]:
    fields = cache(fields_in)  # most frames have the same JSON text as an earlier frame
    for name, start, end, call_stack, line_info, has_its_sample in answer.rows:
        line = fields(line_info)
        yield _Frame(name, start, end, line | fields(call_stack), line.get("name"), bool(has_its_sample))


def _has_its_name(frame: _Frame) -> bool:
    return frame.annotations.get("name", frame.name) == frame.name and frame.other_name in (None, frame.name)


def _has_its_times(frame: _Frame) -> bool:
    return (frame.annotations.get("begin_ns", frame.start), frame.annotations.get("end_ns", frame.end)) == (
        frame.start,
        frame.end,
    )


def _have_common_load_address(own: list[_Frame]) -> Iterator[bool]:
    """Yields, for each frame, whether it implies the same load address as most frames of its library.

    The load address is `pc` (the address in memory) minus `line_address` (the address in the file).
    """

    def base_of(frame: _Frame) -> int | None:
        try:
            return int(frame.annotations["pc"], 16) - int(frame.annotations["line_address"], 16)
        except (KeyError, TypeError, ValueError):
            return None

    bases = [(str(frame.annotations.get("file", "")), base_of(frame)) for frame in own]
    usual = {
        file: base for (file, base), _ in reversed(Counter(one for one in bases if one[1] is not None).most_common())
    }
    return (base is None or not file or base == usual[file] for file, base in bases)


def _place(frame: _Frame, keys: list[str]) -> tuple[object, ...]:
    return frame.end, frame.name, *(str(frame.annotations.get(key)) for key in keys)


def _report_first_wrong(
    own: list[_Frame], expectation: str, invariant: str, are_right: Iterable[bool]
) -> Iterator[Finding]:
    if wrong := [frame for frame, is_right in zip(own, are_right, strict=True) if not is_right]:
        found = f"found that {len(wrong):,} of {counted(len(own), 'frame')} did not"
        annotations = str(dict(wrong[0].annotations))[:200]
        first = f'The first is "{wrong[0].name[:80]}" at {wrong[0].end} ns, with {annotations}'
        yield failed(Reason.MISMATCH, f"Expected each sampled frame {expectation}, {found}. {first}", invariant)
