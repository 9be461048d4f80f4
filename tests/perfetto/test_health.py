"""Loss and broken structure are reported, and healthy traces raise no alarm."""

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
from support import DATA, needs_shared
from trace_bytes import BEGIN, CLEARED, COUNTER, END, INSTANT, NEEDS_STATE, REAL, event, faults, packet, trace

from harness.profiler.formats.perfetto.reader import read_trace

LOSSY = {"tiny-buffer-discard", "tiny-buffer-ring", "writer-drop"}
START = packet(sequence_flags=CLEARED, previous_packet_dropped=1)
COUNTER_TRACK = packet(track_descriptor={"uuid": 1, "counter": {}})


def stats(**losses):
    return packet(trace_stats={"buffer_stats": [losses]})


@needs_shared
@pytest.mark.parametrize("file", sorted(DATA.glob("re*/**/*.p[rf]*")), ids=lambda file: file.parent.name)
def test_real_traces(file):
    recording = read_trace(file)
    assert faults(recording) == ({"data-loss"} if file.parent.name in LOSSY else set())
    assert not recording.health.unread
    assert all("ROCPROFSYS_" in trouble.hint for trouble in recording.health.troubles if not trouble.benign)


@needs_shared
def test_joining_traces_neither_invents_loss_nor_hides_it(read):
    def joined(*folders):
        return read(b"".join(next((DATA / folder).glob("*.p[rf]*")).read_bytes() for folder in folders))

    assert not faults(joined("real/omnitrace-loads", "real/omnitrace-rejected", "real/no-slices", "recorded/fork"))
    assert "data-loss" in faults(joined("recorded/tiny-buffer-discard", "real/no-slices"))


@pytest.mark.parametrize(
    "loss", ["chunks_overwritten", "chunks_discarded", "patches_failed", "abi_violations", "trace_writer_packet_loss"]
)
def test_loss_in_any_statistics_packet(loss, read):
    assert not faults(read(trace(stats(**{loss: 0}))))
    assert faults(read(trace(stats(**{loss: 3}), stats()))) == {"data-loss"}


@pytest.mark.parametrize("loss", [{"chunks_discarded": 1}, {"flushes_failed": 1}, {"final_flush_outcome": 2}])
def test_loss_in_the_service(loss, read):
    assert faults(read(trace(packet(trace_stats=loss)))) == {"data-loss"}


def test_running_totals_are_not_added_up(read):
    [trouble] = read(trace(stats(chunks_discarded=3), stats(chunks_discarded=5))).health.troubles
    assert "5 chunks" in trouble.message


def test_a_drop_flag_is_loss_only_inside_a_sequence(read):
    assert not faults(read(trace(START, event(INSTANT, 1))))
    assert not faults(read(trace(START, event(INSTANT, 1), START | {"first_packet_on_sequence": True})))
    assert faults(read(trace(START, event(INSTANT, 1), START))) == {"data-loss"}
    assert faults(read(REAL + trace(packet(2, previous_packet_dropped=1)))) == {"data-loss"}


@pytest.mark.parametrize(
    "dropped",
    [
        event(INSTANT, 1) | {"sequence_flags": NEEDS_STATE},
        event(INSTANT, 1) | {"timestamp_clock_id": 3},
        event(INSTANT, None),
        event(INSTANT, 2**64 - 1),
        event(INSTANT, 1, name_iid=7),
        event(INSTANT, 1, track_uuid=2),
        event(None, 1),
        event(COUNTER, 1, counter_value=1),
    ],
    ids=["no state", "unknown clock", "no time", "negative time", "unknown name", "no parent", "no type", "no counter"],
)
def test_an_event_that_cannot_be_read_is_loss(dropped, read):
    assert faults(read(trace(packet(track_descriptor={"uuid": 2, "parent_uuid": 3}), dropped))) == {"data-loss"}


def test_counter_timestamps_below_zero_are_a_warning(read):
    [trouble] = read(trace(COUNTER_TRACK, event(COUNTER, 2**64 - 9, counter_value=1))).health.troubles
    assert trouble.benign


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([(BEGIN, 10), (END, 5)], {"negative-duration"}),
        ([(BEGIN, 10), (END, 5), (BEGIN, 1), (END, 20)], {"negative-duration"}),
        ([(END, 5), (BEGIN, 10)], {"negative-duration"}),
        ([(END, 5), (BEGIN, 10), (END, 20)], {"orphan"}),
        ([(BEGIN, 10), (END, 10)], set()),
        ([(END, 40), (BEGIN, 30), (END, 20), (BEGIN, 10)], set()),
        ([(BEGIN, 10), (BEGIN, 30), (END, 20), (END, 40)], set()),
    ],
    ids=["alone", "written before parent", "end first", "lost begin", "empty", "reversed file", "begins first"],
)
def test_ends_and_their_beginnings(events, expected, read):
    assert faults(read(trace(*(event(kind, time) for kind, time in events)))) == expected


def test_an_end_before_its_start_inside_another_slice(read):
    recorded = Trace.FromString(REAL)
    end = next(packet for packet in recorded.packet if packet.track_event.type == END)
    end.timestamp -= 100_000_000
    [trouble] = read(recorded.SerializeToString()).health.troubles
    assert trouble.reason == "negative-duration"
    assert "hipSetDevice" in trouble.message


def test_a_slice_that_its_parent_closes_is_not_taken_for_closed(read):
    events = event(BEGIN, 1, name="outer"), event(BEGIN, 2, name="inner"), event(END, 3, name="outer")
    assert faults(read(trace(*events, event(INSTANT, 4)))) == {"unclosed-slice"}


def test_packets_of_other_kinds_are_counted(read):
    data = trace(
        packet(ftrace_events={}), packet(ftrace_events={}), packet(track_event={"legacy_event": {}}, timestamp=1)
    )
    assert read(data + b"\n\x03\xc0\x3e\x01").health.unread == {
        "ftrace_events": 2,
        "legacy track_event": 1,
        "field 1000": 1,
    }
