"""Turns the problems that the C++ scanner found in a trace into findings with messages."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from harness.profiler.formats.perfetto._scanner import Scanner, Session
from harness.profiler.formats.perfetto.stream import Scan
from harness.profiler.recording import Health
from harness.result import Finding, Reason, failed, warned
from harness.text import counted

_BUFFER = "Raise ROCPROFSYS_PERFETTO_BUFFER_SIZE_KB, or trace less."
_SHARED_MEMORY = "Raise ROCPROFSYS_PERFETTO_SHMEM_SIZE_HINT_KB (try 32768), or set ROCPROFSYS_USE_TEMPORARY_FILES=OFF."
_EITHER = "Raise ROCPROFSYS_PERFETTO_SHMEM_SIZE_HINT_KB and ROCPROFSYS_PERFETTO_BUFFER_SIZE_KB."
_FLUSH = "Lower ROCPROFSYS_PERFETTO_FLUSH_PERIOD_MS, so that less is left to write at exit."
_CUT = "The disk may have filled up, the run may have been killed, or the file may be an incomplete copy."


class _Kind(NamedTuple):
    reason: Reason
    noun: str
    message: str
    """The message template, with three placeholders.

    `{count}` becomes text such as `3 slices`. `{first}` becomes the byte offset or timestamp of the first occurrence,
    and `{name}` becomes the name of that slice.
    """
    hint: str | None = None
    benign: bool = False
    invariant: str | None = None


def _reported(noun: str, what: str, hint: str) -> _Kind:
    return _Kind(Reason.DATA_LOSS, noun, f"the trace's statistics at byte {{first}} report {what}", hint)


def _dropped(noun: str, why: str, hint: str | None = None, where: str = "byte {first}") -> _Kind:
    return _Kind(Reason.DATA_LOSS, noun, f"{{count}} could not be read, {why}; the first is at {where}", hint)


_BACKWARDS = _Kind(
    Reason.NEGATIVE_DURATION,
    "slice",
    "the trace has {count} whose end time is before the start time; the first is {name} at {first} ns",
)
_KINDS = {
    "hole": _Kind(
        Reason.CORRUPT, "zero byte", "the trace has {count} where packets should be, starting at byte {first}", _CUT
    ),
    "malformed_event": _Kind(
        Reason.CORRUPT, "event", "the trace has {count} with a broken field; the first is at byte {first}"
    ),
    "too_deep": _Kind(
        Reason.CORRUPT,
        "slice",
        "the trace has {count} nested deeper than the limit of 512 levels; the first is {name} at {first} ns",
    ),
    "traced_buf_chunks_discarded": _reported("chunk", "{count} discarded by a full buffer", _BUFFER),
    "traced_buf_chunks_overwritten": _reported("chunk", "{count} overwritten in a full ring buffer", _BUFFER),
    "traced_buf_patches_failed": _reported("packet", "{count} left unfinished (patches_failed)", _BUFFER),
    "traced_buf_trace_writer_packet_loss": _reported("time", "that writers dropped packets {count}", _SHARED_MEMORY),
    "traced_buf_abi_violations": _reported("chunk", "{count} malformed (abi_violations)", _SHARED_MEMORY),
    "traced_chunks_discarded": _reported("chunk", "{count} discarded by the tracing service", _EITHER),
    "traced_flushes_failed": _reported("time", "that flushing failed {count}", _FLUSH),
    "traced_final_flush_failed": _reported("time", "that the final flush failed", _FLUSH),
    "gap_in_sequence": _Kind(
        Reason.DATA_LOSS,
        "place",
        "the trace shows that packets were dropped in {count}; the first is at byte {first}",
        _SHARED_MEMORY,
    ),
    "packet_without_state": _dropped("packet", "because earlier packets from the same writer were lost", _EITHER),
    "sample_without_counter": _dropped(
        "counter sample", "because the value or the track descriptor is missing", _EITHER
    ),
    "event_with_unknown_clock": _dropped("event", "because the trace has no snapshot of the clock in use", _EITHER),
    "incomplete_event": _dropped("event", "because the timestamp or the sequence id is missing"),
    "event_before_zero": _dropped("event", "because of a timestamp below zero"),
    "event_without_type": _dropped("event", "because the event type is unknown", where="{first} ns"),
    "event_without_track": _dropped("event", "because a parent track has no descriptor", _EITHER, "{first} ns"),
    "event_with_unknown_string": _Kind(
        Reason.DATA_LOSS,
        "event",
        "the trace lacks the name or the category of {count}; the first is at {first} ns",
        _EITHER,
    ),
    "end_before_begin": _BACKWARDS,
    "reversed_slice": _BACKWARDS,
    "end_without_begin": _Kind(
        Reason.ORPHAN, "slice end", "the trace has {count} with no matching begin event; the first is at {first} ns"
    ),
    "outlives_parent": _Kind(
        Reason.UNCLOSED_SLICE,
        "slice",
        "the trace has {count} still open when the parent slice ended; the first is {name} at {first} ns",
    ),
    "stray_zero": _Kind(
        Reason.CORRUPT,
        "stray zero byte",
        "the trace reader skipped {count}, at byte {first}",
        benign=True,
        invariant="only-packets",
    ),
    "foreign_record": _Kind(
        Reason.CORRUPT,
        "record",
        "the reader skipped {count} of unknown data between the packets of the trace; the first is at byte {first}",
        benign=True,
    ),
    "sample_before_zero": _dropped("counter sample", "because of a timestamp below zero")._replace(
        benign=True, invariant="sample-time-positive"
    ),
}


def health_of(scan: Scan, strings: Sequence[str], of_tracks: Iterable[Finding]) -> Health:
    scanner = scan.scanner
    faults = (*_ending(scan), *_cut_members(scanner.sessions()), *_findings(scanner, strings), *of_tracks)
    has_end_marker = any(session.from_service for session in scanner.sessions()[-1:])
    unmatched = scanner.findings().get("end_without_begin")
    return Health(
        faults,
        readable=scanner.packets > 0,
        unread=_unread(scanner),
        unmatched_ends=unmatched.count if unmatched else 0,
        tracing_stopped=max((one.disabled for one in scanner.sessions() if one.disabled), default=None),
        has_end_marker=has_end_marker,
    )


def _ending(scan: Scan) -> Iterator[Finding]:
    """Yields a finding if the trace is empty, damaged or cut off."""
    scanner = scan.scanner
    offset = scanner.offset - scanner.zero_tail
    where = f"byte {offset:,} of the decompressed data" if scan.gzipped else f"byte {offset:,}"
    share = "" if scan.gzipped or not scan.size else f" ({offset * 100 // max(scan.size, offset)}% of the file)"
    readable = f"{counted(scanner.packets, 'packet')}{share} could be read"

    if not scan.size and not offset:
        yield failed(Reason.TRUNCATED, "the file is empty", hint="The profiler writes its trace when the program ends.")
    elif scanner.damage:
        message = f"the trace is damaged at {where}: the packet there {scanner.damage}; {readable}"
        yield failed(Reason.CORRUPT, message)
    elif scan.gzip_damage:
        yield failed(Reason.CORRUPT, f"the gzip data {scan.gzip_damage}, after {where}; {readable}")
    elif how := _how_cut(scan):
        only_padded = not scan.gzip_cut and scanner.zero_tail > 0 and _is_complete(scanner.sessions()[-1])
        report = warned if only_padded else failed
        yield report(Reason.TRUNCATED, f"{how.format(where)}; {readable}", hint=_CUT)


def _how_cut(scan: Scan) -> str | None:
    scanner = scan.scanner
    if scanner.cut_bytes:
        return f"the trace is cut off {counted(scanner.cut_bytes, 'byte')} into the packet at {{}}"
    if scan.gzip_cut:
        return "the gzip data is cut off after {}"
    if scanner.zero_tail:
        return f"the file ends in {scanner.zero_tail:,} zero bytes, starting at {{}}"
    if scanner.packets == scanner.preamble_packets:
        return "the trace is cut off at {}, before anything was recorded"
    if _is_unfinished(scanner.sessions()[-1]):
        return "the trace is cut off at {}, before the tracing service's closing packets"
    return None


def _cut_members(sessions: list[Session]) -> Iterator[Finding]:
    for number, session in enumerate(sessions[:-1], 1):
        if _is_unfinished(session):
            which = f"trace {number} of the {len(sessions)} joined in this file"
            yield failed(
                Reason.TRUNCATED, f"{which} is cut off before the tracing service's closing packets", hint=_CUT
            )


def _is_complete(session: Session) -> bool:
    """True if the tracing service closed the session, by writing its statistics and marking its final flush."""
    return session.drained and session.has_stats


def _is_unfinished(session: Session) -> bool:
    return session.from_service and not _is_complete(session)


def _findings(scanner: Scanner, strings: Sequence[str]) -> Iterator[Finding]:
    findings = scanner.findings()
    if "end_before_begin" in findings:
        findings.pop("reversed_slice", None)  # the same slices, seen again after sorting
    for key, kind in _KINDS.items():
        if finding := findings.get(key):
            name = strings[finding.name] or "an unnamed slice"
            message = kind.message.format(
                count=counted(finding.count, kind.noun), first=f"{finding.first:,}", name=name
            )
            is_mpi_defect = _is_extra_mpi_end(key, finding.count, scanner, strings)
            invariant = "rank-ends-once" if is_mpi_defect else kind.invariant
            report = warned if kind.benign else failed
            yield report(kind.reason, message, invariant, hint=kind.hint, subject=key)


def _is_extra_mpi_end(key: str, count: int, scanner: Scanner, strings: Sequence[str]) -> bool:
    """True if the unmatched slice ends can be explained by the one extra end event that each MPI rank writes.

    A trace that joins several ranks may have one for each rank.
    """
    is_mpi_trace = scanner.annotated_ends and any(text.startswith(("MPI_Init", "PMPI_Init")) for text in strings)
    return bool(key == "end_without_begin" and is_mpi_trace and count <= len(scanner.sessions()))


def _unread(scanner: Scanner) -> dict[str, int]:
    counts = scanner.unread()
    if not counts:
        return {}
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import TracePacket  # as slow to import as numpy

    names = {field.number: field.name for field in TracePacket.DESCRIPTOR.fields}
    names[TracePacket.TRACK_EVENT_FIELD_NUMBER] = "legacy track_event"
    return {names.get(number, f"field {number}"): count for number, count in counts.items()}
