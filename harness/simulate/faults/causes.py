"""Defines faults that make kernels and copies contradict their HIP calls, in both the trace and the database."""

import re

from harness.simulate.faults.database_editor import open_tables
from harness.simulate.faults.editor import Detail, NotApplicable, Span
from harness.simulate.faults.files import sql
from harness.simulate.faults.spans import Change, a_third, dropped, instant, one, renamed, shifted, spans
from harness.simulate.faults.specimen import DATABASE, TRACE, Edit, Fault, Specimen, together
from harness.simulate.faults.trace_editor import encode, read_packets

_SECOND = 10**9
_KERNEL_TRACK = re.compile(r"^(GPU Kernel Dispatch \[\d+\] Queue|HIP Activity Stream)")
_FIRST_AGENT = "(SELECT min(id) FROM rocpd_info_agent WHERE type = '{}')"


def overwritten(detail: Detail, value: int) -> Change:
    return lambda span: [span._replace(overwrite=(detail, value))]


def gpu_side_shifted(nanoseconds: int, kinds: tuple[str, ...] = ("kernel", "copy")) -> Edit:
    def edit(specimen: Specimen) -> None:
        for editor in specimen.editors:
            editor.spans = [shifted(nanoseconds)(span)[0] if span.kind in kinds else span for span in editor.spans]

    return edit


def renumber_kernel_tracks(specimen: Specimen, gpu: int) -> None:
    packets = read_packets(specimen.files[TRACE])
    tracks = [packet.track_descriptor for packet in packets if _KERNEL_TRACK.search(packet.track_descriptor.name)]
    if not tracks:
        raise NotApplicable("the run has no kernels")
    for track in tracks:
        track.name = _KERNEL_TRACK.sub(f"GPU Kernel Dispatch [{gpu}] Queue", track.name)
    specimen.files[TRACE].write_bytes(encode(packets))


def _against_calls(name: str, description: str, reasons: str, edit: Edit) -> Fault:
    return Fault(name, description, reasons, together(spans("hip", lambda span: [span]), edit))


def _duplicated_1_ns_later(span: Span) -> list[Span]:
    return [span, span._replace(start=span.start + 1, end=span.end - 1)]


def _to_the_device(found: list[Span]) -> list[Span]:
    return [span for span in found if span.name.endswith("HOST_TO_DEVICE")]


def _if_several(found: list[Span]) -> list[Span]:
    return found if len(found) > 1 else []


def _on_one_gpu(specimen: Specimen) -> None:
    if not any(span.device for editor in specimen.editors for span in editor.spans):
        raise NotApplicable("the run uses only one GPU")
    if TRACE in specimen.files:
        renumber_kernel_tracks(specimen, 0)
    if DATABASE in specimen.files:
        with open_tables(specimen.files[DATABASE]) as tables:
            tables.run(f"UPDATE rocpd_kernel_dispatch@ SET agent_id = {_FIRST_AGENT.format('GPU')}")


def _multiply_one_counter_by_100(specimen: Specimen) -> None:
    for editor in specimen.editors:
        for series in editor.series:
            counts = [at for at, sample in enumerate(series.samples) if sample.value]
            if counts and re.match("SQ_WAVES|SQ_INSTS|GRBM_COUNT", series.metric):
                last = series.samples[counts[-1]]
                series.samples[counts[-1]] = last._replace(value=last.value * 100)


# fmt: off
CAUSES = (
    _against_calls("work-clock-apart", "Calls, kernels and copies are timestamped 20 minutes late", "out-of-range",
                   gpu_side_shifted(1200 * _SECOND, ("hip", "kernel", "copy"))),
    _against_calls("kernel-before-launch", "One kernel runs one second before its launch call", "out-of-range",
                   spans("kernel", shifted(-_SECOND), one)),
    _against_calls("work-after-wait", "Kernels and copies end 150 ms after the calls that waited for them",
                   "out-of-range", gpu_side_shifted(150_000_000)),
    _against_calls("launches-without-kernels", "A third of the launch calls have no kernel", "missing",
                   spans("kernel", dropped, a_third)),
    _against_calls("kernel-of-no-call", "One kernel has a correlation id that no HIP call has", "orphan missing",
                   spans("kernel", overwritten("correlation", 10**8), one)),
    _against_calls("copy-without-id", "One copy has the correlation id 0", "missing",
                   spans("copy", overwritten("correlation", 0), one)),
    _against_calls("calls-share-an-id", "A third of the HIP calls share one correlation id", "duplicate",
                   spans("hip", overwritten("correlation", 77), a_third)),
    _against_calls("copies-against-calls", "Host-to-device copies are recorded as device-to-device", "mismatch",
                   spans("copy", renamed("MEMORY_COPY_DEVICE_TO_DEVICE"), _to_the_device)),
    _against_calls("copy-size-against-call", "One copy has a size of 7 bytes, which differs from its HIP call's",
                   "mismatch", spans("copy", overwritten("bytes", 7), one)),
    _against_calls("workgroup-against-launch", "One kernel's workgroup size differs from its launch call's", "mismatch",
                   spans("kernel", overwritten("workgroup", 7), one)),
    _against_calls("kernels-on-one-gpu", "The kernels of several GPUs are all assigned to the first GPU",
                   "mismatch", _on_one_gpu),
    Fault("kernels-instant", "Every kernel has a duration of 0", "out-of-range", spans("kernel", instant)),
    Fault("copy-instant", "One copy has a duration of 0", "out-of-range", spans("copy", instant, one)),
    Fault("grid-empty", "One kernel has a grid size of 0",
          "out-of-range", spans("kernel", overwritten("grid", 0), one)),
    Fault("copy-empty", "One copy moves 0 bytes", "out-of-range", spans("copy", overwritten("bytes", 0), one)),
    Fault("dispatch-ids-equal", "All kernels have the same dispatch id", "duplicate",
          spans("kernel", overwritten("dispatch", 1), _if_several)),
    Fault("call-twice-apart", "One HIP call is recorded twice, 1 ns apart", "duplicate",
          spans("hip", _duplicated_1_ns_later, one)),
    Fault("kernel-twice-apart", "One kernel is recorded twice, 1 ns apart", "duplicate",
          spans("kernel", _duplicated_1_ns_later, one)),
    Fault("count-a-hundredfold", "One dispatch's hardware counter is 100 times too high", "out-of-range",
          _multiply_one_counter_by_100),
    Fault("kernels-on-the-cpu", "The database assigns kernels to the CPU", "mismatch",
          sql(f"UPDATE rocpd_kernel_dispatch@ SET agent_id = {_FIRST_AGENT.format('CPU')}"), DATABASE),
    Fault("copies-without-agents", "The database's copies have no source agent", "mismatch orphan",
          sql("UPDATE rocpd_memory_copy@ SET src_agent_id = NULL"), DATABASE),
    Fault("stream-unknown", "One kernel is on a stream that the database does not list", "orphan",
          spans("kernel", overwritten("stream", 9999), one), DATABASE),
)
# fmt: on
