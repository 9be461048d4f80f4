"""Defines edits that imitate unusual but valid recordings of a healthy machine.

If a rule set fails a run after one of these edits, the outcome is a false alarm.
"""

from itertools import pairwise

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import TracePacket

from harness.profiler.metrics import identify
from harness.simulate import dialects
from harness.simulate.faults.causes import gpu_side_shifted
from harness.simulate.faults.counter_edits import (
    DATA,
    EVERYTHING,
    FIRST,
    LAST,
    READ,
    Change,
    active_gpus,
    between,
    counters,
    frozen,
    idle_gpu,
    last_poll,
    lost,
    mapped,
    midway,
    one_in,
    select,
    set_to,
    starting_at,
)
from harness.simulate.faults.counters import ONES_16, ONES_32
from harness.simulate.faults.database_editor import open_tables
from harness.simulate.faults.editor import NotApplicable, Sample
from harness.simulate.faults.files import packets, sql
from harness.simulate.faults.specimen import DATABASE, TRACE, Edit, Fault, Need, Specimen, together
from harness.simulate.faults.trace_editor import Packet, encode, read_packets

_UNKNOWN_FIELD = b"\x0a\x04\xf8\xff\x03\x01"


def _healthy(name: str, description: str, edit: Edit, needs: Need | None = None) -> Fault:
    return Fault(f"ok-{name}", description, "", edit, needs=needs)


def _in_trace(name: str, description: str, edit: Edit) -> Fault:
    return Fault(f"ok-{name}", description, "", edit, TRACE)


def _through_32_ones(samples: list[Sample]) -> list[Sample]:
    values = sorted({sample.value for sample in samples})
    return mapped(lambda value: value - values[len(values) // 2] + ONES_32)(samples)


def _jittered(samples: list[Sample]) -> list[Sample]:
    shortest = min((later.time - sample.time for sample, later in pairwise(samples)), default=0)
    return [sample._replace(time=sample.time + shortest * (n * 3 % 5) // 8) for n, sample in enumerate(samples)]


def _refreshed_slowly(samples: list[Sample]) -> list[Sample]:
    return [sample._replace(value=samples[n - n % 3].value) for n, sample in enumerate(samples[:-1])] + samples[-1:]


def _use_only_two_gpus(specimen: Specimen) -> None:
    idle = active_gpus(specimen, DATA)[2:]
    for editor in specimen.editors:
        editor.spans = [span for span in editor.spans if span.device not in idle]
        for series in select(editor, EVERYTHING):
            if series.gpu in idle:
                series.samples = (set_to(0) if series.metric.endswith("busy") else frozen)(series.samples)


def _idle_at_full_load(specimen: Specimen) -> None:
    idle = active_gpus(specimen, DATA)[2:]
    _use_only_two_gpus(specimen)
    for editor in specimen.editors:
        for series in select(editor, "gpu.busy"):
            if series.gpu in idle:
                series.samples = set_to(100)(series.samples)


def _without_zeros(specimen: Specimen) -> None:
    if b"stack_id" not in specimen.files[TRACE].read_bytes():
        raise NotApplicable("only a legacy trace omits zero readings")
    counters("xgmi.* pcie.*", lambda samples: [sample for sample in samples if sample.value])(specimen)


def _prints(line: str) -> Edit:
    return lambda specimen: specimen.log_lines.append(line)


def _require_two_used_links(specimen: Specimen) -> None:
    last = active_gpus(specimen, DATA)[-1]
    if any(sum(bool(s.growth) for s in select(specimen.editors[0], way, last)) < 2 for way in DATA.split()):
        raise NotApplicable("the GPU used only one link")


def _one_link(metrics: str, change: Change) -> Edit:
    return together(_require_two_used_links, counters(metrics, change, gpu=LAST, one_link=True))


def _another_job(specimen: Specimen) -> None:
    idle = idle_gpu(specimen)
    specimen.driver_counts_more = True
    for series in (
        series for editor in specimen.editors for series in select(editor, DATA, idle) if series.has_readings
    ):
        start = series.samples[0].time
        series.samples = [one._replace(value=one.value + (one.time - start) // 10**6) for one in series.samples]


def _shift_database_calls(specimen: Specimen) -> None:
    if not (TRACE in specimen.files and b"stack_id" in specimen.files[TRACE].read_bytes()):
        raise NotApplicable("only a legacy trace has timestamps that differ from the database's")
    if specimen.ledger.events if specimen.ledger else specimen.has.get(Need.LEDGER):
        raise NotApplicable("the ledger's events would contradict the shifted call times")
    sql('UPDATE rocpd_region@ SET start = start + 500000, "end" = "end" + 500000')(specimen)


def _an_event_for_each_value(specimen: Specimen) -> None:
    nth = "row_number() OVER (PARTITION BY event_id ORDER BY id) - 1"
    with open_tables(specimen.files[DATABASE]) as tables:
        values = tables.run(f"SELECT event_id, {nth}, id FROM rocpd_pmc_event").fetchall()
        samples = {(event, n): row for event, n, row in tables.run(f"SELECT event_id, {nth}, id FROM rocpd_sample")}
        for event, n, row in values:
            if n and (event, n) in samples:
                own: dict[str, object] = {"event_id": tables.clone("event", event)}
                tables.replace("pmc_event", row, [own])
                tables.replace("sample", samples[event, n], [own])


def _later_names(specimen: Specimen) -> None:
    if TRACE in specimen.files:
        found = read_packets(specimen.files[TRACE])
        for track in (packet.track_descriptor for packet in found if packet.track_descriptor.HasField("counter")):
            metric, gpu, link, _ = identify(track.name)
            if metric in dialects.NAMES and gpu is not None and metric != "gpu.memory":
                track.name, track.counter.unit_name = dialects.track("later", metric, gpu, link)
        specimen.files[TRACE].write_bytes(encode(found))
    if DATABASE in specimen.files:
        with open_tables(specimen.files[DATABASE]) as tables:
            for row, name in tables.run("SELECT id, name FROM rocpd_info_pmc").fetchall():
                metric, _, link, _ = identify(name)
                if metric in dialects.NAMES:
                    later = dialects.pmc("later", metric, 0, link)
                    tables.replace(
                        "info_pmc", row, [{"name": later.name, "symbol": later.symbol, "units": later.units}]
                    )


def _statistics_mid_run(found: list[Packet]) -> bytes:
    others = [packet for packet in found if not packet.HasField("trace_stats")]
    early = TracePacket(trusted_packet_sequence_id=1, trace_stats={"buffer_stats": [{"chunks_written": 1}]})
    return encode([*others[: len(others) // 2], early, *others[len(others) // 2 :]])


# fmt: off
HEALTHY = (
    _healthy("power-unsupported", "Power reads 65535 throughout", counters("gpu.power", set_to(ONES_16))),
    _healthy("power-zero-on-one-die", "One GPU's power reads 0 throughout", counters("gpu.power", set_to(0), gpu=LAST)),
    _healthy("temperature-unsupported", "One GPU's temperature reads 65535 throughout",
             counters("gpu.temperature", set_to(ONES_16), gpu=FIRST)),
    _healthy("pcie-bandwidth-unsupported", "PCIe bandwidth reads 0 throughout",
             counters("pcie.bandwidth pcie.total", set_to(0))),
    _healthy("pcie-unsupported", "Every PCIe metric reads 0 throughout", counters("pcie.*", set_to(0))),
    _healthy("pcie-saves-power", "PCIe runs at 2.5 GT/s until the workload starts",
             counters("pcie.speed", mapped(lambda value: min(value, 25)), when=between(0, 0.1))),
    _healthy("busy-machine", "One poll in seven is missed", counters(EVERYTHING, lost, when=one_in(7))),
    _healthy("short-stall", "Four polls in a row are missed", counters(EVERYTHING, lost, when=midway(4))),
    _healthy("jitter", "Polls come up to half a period late", counters(EVERYTHING, _jittered, when=between(0.1, 0.9))),
    _healthy("one-poll-fewer", "One GPU misses the last poll", counters(EVERYTHING, lost, gpu=FIRST, when=last_poll)),
    _healthy("slow-refresh", "The driver refreshes XGMI data every third poll", counters(DATA, _refreshed_slowly)),
    _healthy("fresh-boot", "One GPU's XGMI counters start at exactly 65535 KB",
             counters(READ, starting_at(ONES_16), gpu=LAST)),
    _healthy("first-use", "One GPU's XGMI counters start at 0", counters(READ, starting_at(0), gpu=FIRST)),
    _healthy("long-uptime", "XGMI counters start at 100 PB",
             counters(DATA, mapped(lambda value: value and value + 1e14))),
    _healthy("passes-32-ones", "One XGMI link's growing total happens to equal UINT32_MAX at one poll",
             counters(READ, _through_32_ones, gpu=LAST, one_link=True)),
    _healthy("idle-gpus", "The workload uses two GPUs and leaves the rest idle",
             _use_only_two_gpus, Need.NO_LEDGER),
    _healthy("idle-at-full-load", "Two idle GPUs read 100% busy", _idle_at_full_load, Need.NO_LEDGER),
    _healthy("own-error-line", "The workload prints an unrelated error",
             _prints("[myapp][error] Exit code: 1"), Need.LOG),
    _healthy("unused-link", "One XGMI link carries no traffic", _one_link(DATA, frozen), Need.NO_LEDGER),
    _healthy("one-way-link", "One XGMI link carries traffic in only one direction",
             _one_link(READ, frozen), Need.NO_LEDGER),
    _healthy("fewer-links", "One GPU has one XGMI link fewer than the others", _one_link(DATA, lost), Need.NO_LEDGER),
    _healthy("another-job", "Another job moves data on a GPU that this run does not use", _another_job, Need.LEDGER),
    _healthy("copy-engines-only", "No GPU is ever busy, because the workload uses only copy engines",
             counters("gpu.busy", set_to(0)), Need.NO_LEDGER),
    _healthy("calls-timed-apart", "Call times are 0.5 ms later in the database than in the trace",
             _shift_database_calls, Need.BOTH_FORMATS),
    _healthy("gpu-clock-late", "Kernels and copies are timestamped 20 µs late", gpu_side_shifted(20_000)),
    Fault("ok-event-for-each-value", "The database has one event row for each value instead of each poll", "",
          _an_event_for_each_value, DATABASE),
    _healthy("later-leaves-out-power", "A later profiler version leaves out one GPU's unsupported power",
             together(_later_names, counters("gpu.power", lost, gpu=LAST))),
    _healthy("names-later", "Counters have the names of later profiler versions", _later_names),
    _in_trace("zeros-left-out", "A legacy trace omits zero XGMI and PCIe readings, as version 1.6 does",
              _without_zeros),
    _in_trace("last-poll-in-db-only", "The trace lacks the last poll", counters(EVERYTHING, lost, when=last_poll)),
    _in_trace("first-poll-in-db-only", "The trace lacks the first poll",
              counters(EVERYTHING, lost, when=lambda poll, _: poll == 0)),
    _in_trace("statistics-mid-run", "The trace has buffer statistics only in the middle", packets(_statistics_mid_run)),
    _in_trace("unknown-packet", "The trace has a packet of an unknown, future kind",
              packets(lambda found: encode(found[:-1]) + _UNKNOWN_FIELD + encode(found[-1:]))),
)
# fmt: on
