"""Cut, damaged and oversized files are read as far as they can be, and say so."""

import gzip
import random
import zlib

import pytest
from support import DATA, needs_shared
from trace_bytes import BEGIN, END, INSTANT, REAL, boundaries, compressed, event, faults, trace

from harness.errors import HarnessError
from harness.profiler.formats.perfetto.reader import read_trace
from harness.profiler.formats.perfetto.sniff import looks_like_trace

EDGES = boundaries(REAL)
MIDDLE = EDGES[100]
# A whole real trace in small: its opening packets, a few events, and the service's closing packets.
SMALL = REAL[: EDGES[20]] + REAL[EDGES[-3] :]


def only_message(recording):
    [trouble] = recording.health.troubles
    return trouble.message


def test_a_cut_at_any_byte_is_a_truncation(read):
    assert not faults(read(SMALL)) & {"truncated", "corrupt"}
    for size in range(1, len(SMALL)):
        assert looks_like_trace(SMALL[:size]), size
        assert "truncated" in faults(read(SMALL[:size])), size


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize("file", sorted(DATA.glob("real/*/*.p[rf]*")), ids=lambda file: file.parent.name)
def test_cuts_of_every_real_trace(file, read):
    data = file.read_bytes()
    # The last packets only repeat that the buffers are empty, so a trace that ends before them is whole.
    for size in [*range(1, 200), *random.Random(1).sample(range(200, len(data) - 100), 300)]:
        assert looks_like_trace(data[: min(size, 4096)]), size
        assert "truncated" in faults(read(data[:size])), size


def test_a_cut_says_where_and_keeps_what_came_before(read):
    recording = read(REAL[: MIDDLE + 5])
    assert f"5 bytes into the packet at byte {MIDDLE:,}; 100 packets" in only_message(recording)
    assert len(recording.spans) == len(read(REAL[:MIDDLE]).spans) > 0


def test_a_cut_trace_among_joined_ones(read):
    assert faults(read(REAL[:MIDDLE] + REAL)) >= {"truncated"}
    assert faults(read(REAL + REAL[:MIDDLE])) >= {"truncated"}


@pytest.mark.parametrize("data", [b"", b"\n", b"\0" * 100, b"text", gzip.compress(b"", mtime=0), b"\x1f\x8b"])
def test_nothing_readable(data, read):
    recording = read(data)
    assert not recording.health.readable
    assert faults(recording) & {"truncated", "corrupt"}


def test_a_file_that_cannot_be_opened(tmp_path):
    with pytest.raises(HarnessError, match=r"gone\.proto: cannot read"):
        read_trace(tmp_path / "gone.proto")


def test_no_flipped_byte_raises(read):
    generator, noticed = random.Random(1), 0
    for at in range(len(SMALL)):
        data = bytearray(SMALL)
        data[at] ^= generator.choice([0xFF, 0x80, 1 << generator.randrange(7)])
        recording = read(data)
        recording.spans.arguments()
        noticed += bool(faults(recording))
        if at % 16 == 0:
            recording.sql.query("SELECT COUNT(*) FROM slice, args, counter, flow, stats, track, thread LIMIT 0")
    assert noticed > len(SMALL) / 10


def test_a_changed_packet_tag_never_passes_in_silence(read):
    for tag in set(range(256)) - {0x0A}:
        assert read(SMALL[: EDGES[15]] + bytes([tag]) + SMALL[EDGES[15] + 1 :]).health.troubles, tag


def test_damage_stops_the_reading_and_gives_the_offset(read):
    recording = read(REAL[:MIDDLE] + b"\n\x02\x5a\x7f" + REAL[MIDDLE:])
    assert faults(recording) == {"corrupt"}
    assert only_message(recording).startswith(
        f"the trace is damaged at byte {MIDDLE:,}: the packet there has a field that overruns"
    )


def test_a_field_that_overruns_its_event(read):
    recording = read(trace(event(INSTANT, 1, name="abc")).replace(b"\x03abc", b"\x09abc"))
    assert (len(recording.spans), faults(recording)) == (1, {"corrupt"})


def test_one_stray_zero_is_a_warning_and_several_are_a_hole(read):
    stray = read(REAL[:MIDDLE] + b"\0" + REAL[MIDDLE:])
    assert (faults(stray), len(stray.spans)) == (set(), 181)
    assert f"byte {MIDDLE:,}" in only_message(stray)
    assert faults(read(REAL[:MIDDLE] + bytes(4096) + REAL[MIDDLE:])) == {"corrupt"}


def test_zeros_at_the_end_are_harmless_only_after_the_closing_packets(read):
    assert faults(read(trace(event(INSTANT, 1)) + bytes(4096))) == {"truncated"}
    padded = read(REAL + bytes(1 << 20))
    assert not faults(padded)
    assert f"1,048,576 zero bytes, starting at byte {len(REAL):,}" in only_message(padded)


def test_gzip(read):
    packed = gzip.compress(REAL)
    assert read(packed).health.troubles == ()
    assert read(packed + bytes(512)).health.troubles == ()  # as tapes and some copying tools pad it
    assert faults(read(packed[:-4])) == {"truncated"}
    assert faults(read(packed[:-8] + bytes(8))) == {"corrupt"}
    half = read(packed[: len(packed) // 2])
    assert "truncated" in faults(half)
    assert len(half.spans) == 181


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (trace({"compressed_packets": b"not zlib"}), "bad zlib data"),
        (trace({"compressed_packets": zlib.compress(REAL[:MIDDLE])[:-9]}), "incomplete zlib data"),
        (compressed(REAL[: MIDDLE + 5]), "other than whole packets"),
        (compressed(trace(event(INSTANT, 1)) + b"\x10\x01"), "other than whole packets"),
        (compressed(compressed(REAL[:MIDDLE])), "compressed twice"),
        (trace({"sequence_flags": 2}), "no sequence id"),
        (b"\n\x81\x80\x80\x80\x01", "past the limit of 256 MiB"),
        (trace({"clock_snapshot": {"clocks": [{"clock_id": 200 + n} for n in range(33)]}}), "limit of 32 clocks"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_packets_that_are_refused(data, words, read):
    recording = read(trace(event(INSTANT, 1)) + data)
    assert "corrupt" in faults(recording)
    assert words in recording.health.troubles[0].message


@pytest.mark.slow
def test_compression_bombs_are_refused(read):
    zeros = gzip.compress(bytes(64 << 20))
    assert "than the limit" in only_message(read(gzip.compress(trace(event(INSTANT, 1))) + zeros * 100))
    assert "than the limit" in only_message(read(compressed(bytes(257 << 20))))
    assert "than the limit" in only_message(read(compressed(trace({"for_testing": {"str": "x" * (64 << 20)}})) * 100))


def test_the_nesting_limit(read):
    def nested(levels):
        return trace(*(event(BEGIN if time < levels else END, time) for time in range(2 * levels)))

    assert not faults(read(nested(512)))
    assert "limit of 512 levels" in read(nested(513)).health.troubles[0].message


def test_annotations_nested_without_end(read):
    def sized(tag, body):
        return tag + bytes([len(body) & 127 | 128, len(body) >> 7 & 127 | 128, len(body) >> 14]) + body

    value = b"\x20\x01"
    for _ in range(50_000):
        value = sized(b"\x62", value)
    body = b"\x48\x03" + sized(b"\x22", b"\x52\x01a" + value)
    recording = read(sized(b"\n", b"\x40\x01\x50\x01" + sized(b"\x5a", body)))
    assert recording.spans.arguments() == [{}]
    assert recording.sql.query("SELECT value FROM stats WHERE name = 'track_event_parser_errors'").rows == [(1,)]


@pytest.mark.parametrize(
    "head",
    [
        b"",
        b"\n\n",
        b"\nhello\n",
        b"\n12 apples\n",
        b"\n\n\n\n# Title\n" * 400,
        "\nÉté\n".encode() * 9,
        b"\x7fELF\x02\x01",
    ],
)
def test_other_files_are_not_traces(head):
    assert not looks_like_trace(head)
    assert not looks_like_trace(gzip.compress(head))


def test_a_gzipped_trace_is_told_by_its_head():
    assert looks_like_trace(gzip.compress(REAL)[:4096])
