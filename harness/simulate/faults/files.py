"""Defines faults that make a file missing, truncated, damaged or structurally invalid."""

from collections.abc import Callable

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import TracePacket, TrackEvent

from harness.simulate.faults.database_editor import open_tables
from harness.simulate.faults.editor import NotApplicable
from harness.simulate.faults.specimen import DATABASE, TRACE, Edit, Fault, Need, Specimen
from harness.simulate.faults.trace_editor import Packet, encode, read_packets

_PAGE = 4096
_DAMAGED = "truncated corrupt"
_NEEDS_STATE = 2


def sql(*statements: str, needs_rows_in: str | None = None) -> Edit:
    """Returns an edit that runs SQL statements on the database.

    If `needs_rows_in` names a table, the edit applies only to a database that has rows in that table.
    """

    def edit(specimen: Specimen) -> None:
        with open_tables(specimen.files[DATABASE]) as tables:
            if needs_rows_in and not tables.run(f"SELECT 1 FROM rocpd_{needs_rows_in}@").fetchone():
                raise NotApplicable(f"the database has no rows in rocpd_{needs_rows_in}")
            if not sum(tables.run(statement).rowcount for statement in statements):
                raise NotApplicable("the database has no rows that the fault would change")

    return edit


def _bytes(change: Callable[[bytes], bytes]) -> Edit:
    return lambda specimen: [path.write_bytes(change(path.read_bytes())) for path in specimen.files.values()]


def packets(change: Callable[[list[Packet]], bytes]) -> Edit:
    return lambda specimen: specimen.files[TRACE].write_bytes(change(read_packets(specimen.files[TRACE])))


def remove(specimen: Specimen) -> None:
    for path in specimen.files.values():
        path.unlink()


def _spliced(extra: bytes) -> Edit:
    return packets(lambda all: encode(all[: len(all) // 2]) + extra + encode(all[len(all) // 2 :]))


def _middle(found: list[Packet], test: Callable[[Packet], object], what: str) -> Packet:
    passing = list(filter(test, found))
    if not passing:
        raise NotApplicable(f"the trace has no {what}")
    return passing[len(passing) // 2]


def _without_one(kind: int) -> Edit:
    def change(found: list[Packet]) -> bytes:
        _middle(found, lambda packet: packet.track_event.type == kind, "slices").ClearField("track_event")
        return encode(found)

    return packets(change)


def _without_counter_descriptors(found: list[Packet]) -> bytes:
    _middle(found, lambda packet: packet.track_event.type == TrackEvent.TYPE_COUNTER, "counters")
    return encode(packet for packet in found if not packet.track_descriptor.HasField("counter"))


def _drop_flagged(found: list[Packet]) -> bytes:
    packet = _middle(found, lambda packet: packet.sequence_flags == _NEEDS_STATE, "events")
    packet.previous_packet_dropped = 1
    return encode(found)


def _reporting_loss(**statistics: object) -> Edit:
    report = TracePacket(trusted_packet_sequence_id=1, trace_stats=statistics)
    return packets(lambda found: encode([*found, report]))


def _overwrite_a_table(specimen: Specimen) -> None:
    path = specimen.files[DATABASE]
    with open_tables(path) as tables:
        (page,) = tables.run("SELECT rootpage FROM sqlite_master WHERE name = 'rocpd_event@'").fetchone()
        (size,) = tables.run("PRAGMA page_size").fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xa5" * size)


def _zero_second_half(data: bytes) -> bytes:
    return data[: len(data) // 2].ljust(len(data), b"\0")


# fmt: off
FILES = (
    Fault("no-output", "The run succeeds but writes no file", "missing", remove, needs=Need.LOG),
    Fault("rank-missing", "One MPI rank writes no file", "missing", remove, needs=Need.RANKS),
    Fault("trace-missing", "There is no trace", "missing", remove, TRACE, Need.BOTH_FORMATS),
    Fault("db-missing", "There is no database", "missing", remove, DATABASE, Need.BOTH_FORMATS),
    Fault("trace-empty", "The trace has 0 bytes", _DAMAGED, _bytes(lambda _: b""), TRACE),
    Fault("db-empty", "The database has 0 bytes", _DAMAGED, _bytes(lambda _: b""), DATABASE),
    Fault("trace-cut", "The trace is cut off in the middle of a packet", "truncated",
          packets(lambda all: encode(all[: len(all) * 2 // 3])[:-1]), TRACE),
    Fault("trace-last-byte-lost", "The trace lacks its last byte", "truncated", _bytes(lambda data: data[:-1]), TRACE),
    Fault("trace-cut-between-packets", "The trace is cut off between two packets, at two thirds of its length",
          "truncated mismatch missing gap unclosed-slice",
          packets(lambda all: encode(all[: len(all) * 2 // 3])), TRACE),
    Fault("trace-zero-filled", "The trace's second half is zeros", _DAMAGED, _bytes(_zero_second_half), TRACE),
    Fault("trace-garbage", "The trace has 64 bytes of garbage in the middle", _DAMAGED, _spliced(b"\xff" * 64), TRACE),
    Fault("trace-stray-byte", "The trace has one zero byte between two packets", "corrupt", _spliced(b"\0"), TRACE,
          warning_is_enough=True),
    Fault("trace-written-twice", "The trace contains the whole run twice", "duplicate mismatch",
          _bytes(lambda data: data * 2), TRACE),
    Fault("chunks-discarded", "The trace reports that its buffer was full", "data-loss",
          _reporting_loss(buffer_stats=[{"chunks_discarded": 24}]), TRACE),
    Fault("chunks-overwritten", "The trace reports that its ring buffer wrapped", "data-loss",
          _reporting_loss(buffer_stats=[{"chunks_overwritten": 24}]), TRACE),
    Fault("writer-lost-packets", "The trace reports that a writer ran out of shared memory", "data-loss",
          _reporting_loss(buffer_stats=[{"trace_writer_packet_loss": 4}]), TRACE),
    Fault("patches-failed", "The trace reports that chunks were read before they were complete", "data-loss",
          _reporting_loss(buffer_stats=[{"patches_failed": 16}]), TRACE),
    Fault("packets-dropped", "A packet reports dropped packets, but the statistics show no loss", "data-loss",
          packets(_drop_flagged), TRACE),
    Fault("slice-never-ends", "One slice of the trace has no end", "unclosed-slice",
          _without_one(TrackEvent.TYPE_SLICE_END), TRACE),
    Fault("slice-never-begins", "One slice of the trace has only an end", "orphan mismatch unclosed-slice data-loss",
          _without_one(TrackEvent.TYPE_SLICE_BEGIN), TRACE),
    Fault("counters-undescribed", "The trace's counter tracks have samples but no track descriptors",
          "orphan missing data-loss corrupt", packets(_without_counter_descriptors), TRACE),
    Fault("db-cut", "The database is truncated", _DAMAGED, _bytes(lambda data: data[: len(data) * 2 // 3]), DATABASE),
    Fault("db-last-page-lost", "The database lacks its last page", _DAMAGED, _bytes(lambda data: data[:-_PAGE]),
          DATABASE),
    Fault("db-zero-filled", "The database's second half is zeros", _DAMAGED, _bytes(_zero_second_half), DATABASE),
    Fault("db-header-lost", "The database's first bytes are overwritten", _DAMAGED,
          _bytes(lambda data: bytes(16) + data[16:]), DATABASE),
    Fault("db-page-overwritten", "One page of the database is garbage", _DAMAGED, _overwrite_a_table, DATABASE),
    Fault("db-table-missing", "The database has no table of counter values", "missing corrupt",
          sql("DROP TABLE rocpd_pmc_event@"), DATABASE),
    Fault("db-orphans", "The events that the samples refer to are missing", "orphan",
          sql("DELETE FROM rocpd_event@ WHERE id IN (SELECT event_id FROM rocpd_pmc_event)"), DATABASE),
    Fault("db-values-untimed", "The database has counter values but no timestamps for them",
          "orphan missing no-samples",
          sql("DELETE FROM rocpd_sample@", needs_rows_in="pmc_event"), DATABASE),
    Fault("db-counter-unregistered", "One counter has values but no row in rocpd_info_pmc", "orphan",
          sql("DELETE FROM rocpd_info_pmc@ WHERE id = (SELECT max(pmc_id) FROM rocpd_pmc_event)"), DATABASE),
    Fault("db-no-gpu-agents", "The database lists no GPU", "orphan missing",
          sql("DELETE FROM rocpd_info_agent@ WHERE type = 'GPU'", needs_rows_in="pmc_event"), DATABASE),
    Fault("db-no-threads", "The threads that the regions refer to are missing", "orphan",
          sql("DELETE FROM rocpd_info_thread@", needs_rows_in="region"), DATABASE),
    Fault("db-name-lost", "One region name is missing from the database's string table", "orphan",
          sql("DELETE FROM rocpd_string@ WHERE id = (SELECT min(name_id) FROM rocpd_region)"), DATABASE),
    Fault("db-no-kernel-symbols", "The symbols that the kernels refer to are missing", "orphan",
          sql("DELETE FROM rocpd_info_kernel_symbol@", needs_rows_in="kernel_dispatch"), DATABASE),
    Fault("db-copies-to-self", "In the database, every copy's source agent equals its destination agent", "mismatch",
          sql("UPDATE rocpd_memory_copy@ SET src_agent_id = dst_agent_id"), DATABASE),
    Fault("db-backwards-calls", "Regions in the database end before they start", "negative-duration",
          sql('UPDATE rocpd_region@ SET start = "end", "end" = start'), DATABASE),
)
# fmt: on
