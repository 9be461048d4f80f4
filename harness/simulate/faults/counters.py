"""Defines faults in XGMI traffic counters, in other GPU metrics and in sampling.

Each fault makes the same edit in the trace and in the database.
"""

import math
from itertools import pairwise

from harness.simulate.faults.counter_edits import (
    DATA,
    EVERYTHING,
    FIRST,
    HARDWARE,
    LAST,
    READ,
    WRITE,
    Change,
    When,
    active_gpus,
    all_but_one_in,
    between,
    counters,
    doubled,
    exchange,
    frozen,
    idle_gpu,
    last_poll,
    lost,
    mapped,
    midway,
    retimed,
    select,
    set_to,
    starting_at,
    take_values,
    times,
)
from harness.simulate.faults.editor import NotApplicable, Sample
from harness.simulate.faults.files import sql
from harness.simulate.faults.specimen import DATABASE, Edit, Fault, Need, Specimen, together

ONES_16, ONES_32, ONES_64 = 2**16 - 1, 2**32 - 1, 2**64 - 1
HOUR = 3600 * 10**9

_ABSENT = "missing no-samples"
_NO_NUMBER = "sentinel out-of-range"
_GAP = "gap no-samples"


def _gpu(metrics: str, change: Change, when: When | None = None) -> Edit:
    return counters(metrics, change, gpu=LAST, when=when)


def _link(metrics: str, change: Change, when: When | None = None) -> Edit:
    return counters(metrics, change, gpu=LAST, one_link=True, when=when)


def _falling(samples: list[Sample]) -> list[Sample]:
    return [sample._replace(value=other.value) for sample, other in zip(samples, reversed(samples), strict=True)]


def _dipping(samples: list[Sample]) -> list[Sample]:
    return [samples[0], *set_to(samples[0].value - 1)(samples[1:])]


def _differences(samples: list[Sample]) -> list[Sample]:
    return [now._replace(value=now.value - before.value) for before, now in pairwise([samples[0], *samples])]


def _idle_noise(samples: list[Sample]) -> list[Sample]:
    first = samples[0].value
    return mapped(lambda value: min(value, first + 2))(samples)


def _growing(factor: float) -> Change:
    return lambda samples: mapped(lambda value: samples[0].value + (value - samples[0].value) * factor // 1)(samples)


def _freeze_driver_totals(specimen: Specimen) -> None:
    specimen.driver_counts_nothing = True


def _freeze_all_but_the_first(specimen: Specimen) -> None:
    others = active_gpus(specimen, DATA)[1:]
    for series in (series for editor in specimen.editors for series in select(editor, DATA) if series.gpu in others):
        series.samples = frozen(series.samples)


def _swap_with_an_idle_gpu(specimen: Specimen) -> None:
    specimen.gpu, idle = active_gpus(specimen, DATA)[-1], idle_gpu(specimen)
    for editor in specimen.editors:
        pairs = zip(select(editor, EVERYTHING, specimen.gpu), select(editor, EVERYTHING, idle), strict=False)
        for used, unused in pairs:
            samples = used.samples
            take_values(used, unused.samples)
            take_values(unused, samples)


def _delete_the_agent(specimen: Specimen) -> None:
    if DATABASE in specimen.files:
        agent = f"SELECT id FROM rocpd_info_agent WHERE type = 'GPU' AND type_index = {specimen.gpu}"
        sql(
            f"DELETE FROM rocpd_info_pmc@ WHERE agent_id IN ({agent})",
            f"DELETE FROM rocpd_info_agent@ WHERE id IN ({agent})",
        )(specimen)


def _require_proof_of_load(specimen: Specimen) -> None:
    traced = any(span.kind == "kernel" for editor in specimen.editors for span in editor.spans)
    if not traced and not specimen.has.get(Need.LEDGER):
        raise NotApplicable("the fault needs traced kernels or a ledger, to show that the GPU was in use")


# fmt: off
XGMI = (
    Fault("xgmi-flat", "No XGMI counter increases", "flat", counters(DATA, frozen)),
    Fault("driver-counts-nothing", "No XGMI counter increases, and neither do amd-smi's totals", "flat",
          together(counters(DATA, frozen), _freeze_driver_totals), needs=Need.DRIVER_TOTALS),
    Fault("read-flat", "No XGMI read counter increases", "flat", counters(READ, frozen)),
    Fault("write-flat", "No XGMI write counter increases", "flat", counters(WRITE, frozen)),
    Fault("one-gpu-silent", "All readings of one GPU are frozen", "flat", _gpu(EVERYTHING, frozen)),
    Fault("one-gpu-read-flat", "One GPU's XGMI read counters never increase", "flat", _gpu(READ, frozen)),
    Fault("first-gpu-write-flat", "The first GPU's XGMI write counters never increase", "flat",
          counters(WRITE, frozen, gpu=FIRST)),
    Fault("only-one-gpu-moves", "XGMI counters increase only on the first GPU", "flat", _freeze_all_but_the_first),
    Fault("xgmi-zero", "All XGMI data is 0", "flat sentinel", counters(DATA, set_to(0))),
    Fault("one-gpu-xgmi-zero", "One GPU's XGMI data is 0", "flat sentinel", _gpu(DATA, set_to(0))),
    Fault("xgmi-absent", "XGMI link width and speed are recorded, but no XGMI traffic", _ABSENT, counters(DATA, lost)),
    Fault("write-absent", "No XGMI write data is recorded", _ABSENT, counters(WRITE, lost)),
    Fault("one-gpu-read-absent", "One GPU has no XGMI read data", _ABSENT, _gpu(READ, lost)),
    Fault("one-gpu-xgmi-absent", "One GPU has all metrics except XGMI data", _ABSENT, _gpu(DATA, lost)),
    Fault("one-link-write-absent", "One XGMI link has read data but no write data", f"{_ABSENT} mismatch",
          _link(WRITE, lost)),
    Fault("all-ones", "Every XGMI read sample of one GPU is UINT64_MAX", "sentinel", _gpu(READ, set_to(ONES_64))),
    Fault("all-ones-link", "Every XGMI write sample of one link is UINT64_MAX",
          "sentinel", _link(WRITE, set_to(ONES_64))),
    Fault("all-ones-32", "One link's XGMI read data is always UINT32_MAX", "sentinel", _link(READ, set_to(ONES_32))),
    Fault("all-ones-16", "Every XGMI read sample of one GPU is UINT16_MAX",
          "sentinel flat", _gpu(READ, set_to(ONES_16))),
    Fault("all-ones-scaled", "Every XGMI read sample of one link is UINT64_MAX / 1024", "sentinel",
          _link(READ, set_to(ONES_64 / 1024))),
    Fault("all-ones-once", "One XGMI sample is UINT64_MAX", "sentinel", _link(READ, set_to(ONES_64), midway())),
    Fault("all-ones-32-once", "One XGMI sample is UINT32_MAX",
          "sentinel", _link(READ, set_to(ONES_32), midway())),
    Fault("all-ones-16-once", "One XGMI sample is UINT16_MAX",
          "sentinel", _link(WRITE, set_to(ONES_16), midway())),
    Fault("all-ones-at-the-end", "One XGMI link's last sample is UINT64_MAX, which mimics traffic", "sentinel",
          _link(WRITE, set_to(ONES_64), last_poll)),
    Fault("all-ones-32-at-the-end", "One XGMI link's last sample is UINT32_MAX", _NO_NUMBER,
          _link(WRITE, set_to(ONES_32), last_poll)),
    Fault("nan-once", "One XGMI sample is NaN, or NULL in the database", _NO_NUMBER,
          _link(READ, set_to(math.nan), midway())),
    Fault("nan-link", "One link's write data is NaN or NULL", f"{_NO_NUMBER} no-samples",
          _link(WRITE, set_to(math.nan))),
    Fault("infinite-at-the-end", "One link's last sample is infinite", _NO_NUMBER,
          _link(READ, set_to(math.inf), last_poll)),
    Fault("counter-negative", "One XGMI link's total is negative, and increases", "out-of-range",
          _link(READ, starting_at(-(2**31)))),
    Fault("counter-leaps", "One XGMI link's total jumps by a petabyte between two polls", "out-of-range",
          _link(WRITE, mapped(lambda value: value + 2**40), between(0.5, 1))),
    Fault("counter-reset", "One XGMI link's total restarts from 0",
          "decreasing", _link(READ, starting_at(0), between(0.5, 1))),
    Fault("counter-drops-out", "One XGMI link's total reads 0 for one poll", "decreasing sentinel",
          _link(WRITE, set_to(0), midway())),
    Fault("counter-dips", "One XGMI link's total decreases by 1 KB, once",
          "decreasing", _link(READ, _dipping, midway(2))),
    Fault("counters-fall", "One GPU's XGMI totals decrease throughout", "decreasing", _gpu(DATA, _falling)),
    Fault("counters-are-rates", "XGMI data holds the increase since the last poll instead of the total", "decreasing",
          counters(DATA, _differences)),
    Fault("freezes-half-way", "One GPU's XGMI counters freeze half-way through the run", "flat gap mismatch",
          _gpu(DATA, frozen, between(0.5, 1)), warning_is_enough=True),
    Fault("gpu-repeats-another", "The last GPU's XGMI data is a copy of the first's", "duplicate mismatch",
          exchange(DATA, lambda s, gpus: (s.metric, gpus[0] if s.gpu == gpus[-1] else s.gpu, s.link)),
          warning_is_enough=True),
    Fault("write-repeats-read", "XGMI write data is a copy of the read data", "duplicate mismatch",
          exchange(WRITE, lambda s, _: (READ, s.gpu, s.link)), warning_is_enough=True),
    Fault("one-link-flat", "An XGMI link that carried data shows no traffic", "flat mismatch", _link(DATA, frozen),
          needs=Need.LEDGER),
    Fault("one-link-read-flat", "A link that carried data both ways shows no read traffic", "flat mismatch",
          _link(READ, frozen), needs=Need.LEDGER),
    Fault("one-link-undercounts", "One XGMI link counts only a third of its traffic", "mismatch",
          _link(DATA, _growing(1 / 3)), needs=Need.DRIVER_TOTALS),
    Fault("only-chatter", "One GPU's links count a few KB of idle traffic, but none of its transfers",
          "flat mismatch", _gpu(DATA, _idle_noise)),
    Fault("xgmi-in-bytes", "XGMI data is 1024 times too large", "mismatch out-of-range", counters(DATA, times(1024)),
          needs=Need.DRIVER_TOTALS),
    Fault("xgmi-in-megabytes", "XGMI data is 1024 times too small", "mismatch flat", counters(DATA, times(1 / 1024)),
          needs=Need.LEDGER),
    Fault("xgmi-doubled", "XGMI data grows twice as much as the driver's totals", "mismatch",
          counters(DATA, _growing(2)), needs=Need.DRIVER_TOTALS),
    Fault("xgmi-halved", "One GPU's XGMI data grows half as much as the driver's totals", "mismatch",
          _gpu(DATA, _growing(0.5)), needs=Need.DRIVER_TOTALS),
    Fault("wrong-gpu", "One GPU's readings are swapped with an idle GPU's", "flat mismatch", _swap_with_an_idle_gpu,
          needs=Need.LEDGER),
)

SENSORS = (
    Fault("busy-impossible", "One GPU is 250% busy", "out-of-range", _gpu("gpu.busy", set_to(250))),
    Fault("busy-over-once", "One GPU is 101% busy for one poll", "out-of-range",
          counters("gpu.busy", set_to(101), gpu=FIRST, when=midway())),
    Fault("busy-negative", "One GPU is -5% busy", "out-of-range", _gpu("gpu.busy", set_to(-5))),
    Fault("busy-nan", "One GPU's busy percentage is NaN or NULL for five polls", _NO_NUMBER,
          _gpu("gpu.busy", set_to(math.nan), midway(5))),
    Fault("memory-busy-impossible", "One GPU's memory controller is 400% busy", "out-of-range",
          _gpu("gpu.umc_busy", set_to(400))),
    Fault("temperature-in-millidegrees", "Temperature is 1000 times too large", "out-of-range",
          counters("gpu.temperature", times(1000))),
    Fault("temperature-impossible", "One GPU is at -300 °C for one poll", "out-of-range",
          _gpu("gpu.temperature", set_to(-300), midway())),
    Fault("power-in-microwatts", "One GPU's power is a million times too large", "out-of-range",
          _gpu("gpu.power", times(1e6))),
    Fault("power-all-ones-once", "One power reading is 65535, and the others are valid", _NO_NUMBER,
          _gpu("gpu.power", set_to(ONES_16), midway())),
    Fault("xgmi-width-impossible", "One GPU's XGMI links are 1000 lanes wide", "out-of-range",
          _gpu("xgmi.width", set_to(1000))),
    Fault("xgmi-speed-drops-out", "One GPU's XGMI speed drops to 0 half-way, although traffic continues", _NO_NUMBER,
          _gpu("xgmi.speed", set_to(0), between(0.5, 1))),
    Fault("pcie-width-impossible", "One GPU's PCIe link is 255 lanes wide", _NO_NUMBER,
          _gpu("pcie.width", set_to(255))),
    Fault("pcie-speed-negative", "One GPU's PCIe speed is below zero", "out-of-range", _gpu("pcie.speed", times(-1))),
    Fault("pcie-bandwidth-all-ones-once", "One PCIe bandwidth sample is UINT64_MAX", _NO_NUMBER,
          _gpu("pcie.bandwidth", set_to(ONES_64), midway())),
    Fault("pcie-total-reset", "One GPU's PCIe total restarts from 0", "decreasing",
          _gpu("pcie.total", starting_at(0), between(0.5, 1))),
    Fault("pcie-total-stops", "One GPU's PCIe total stops increasing, but its bandwidth still shows traffic", "flat",
          _gpu("pcie.total", frozen, between(0.1, 1))),
    Fault("pcie-total-leaps", "One GPU's PCIe total jumps by 1e17", "out-of-range",
          _gpu("pcie.total", mapped(lambda value: value + 1e17), between(0.5, 1))),
    Fault("pcie-total-stands", "One GPU's PCIe total never increases, while its bandwidth shows traffic", "flat",
          _gpu("pcie.total", frozen)),
    Fault("memory-impossible", "One GPU has petabytes of memory in use", "out-of-range",
          _gpu("gpu.memory", set_to(3e9))),
    Fault("all-readings-zero", "Every reading of every GPU is 0", "flat sentinel", counters(EVERYTHING, set_to(0))),
    Fault("pcie-absent", "No PCIe metric is recorded", f"{_ABSENT} unsupported", counters("pcie.*", lost),
          warning_is_enough=True),
    Fault("temperature-absent", "One GPU has no temperature", f"{_ABSENT} unsupported", _gpu("gpu.temperature", lost),
          warning_is_enough=True),
    Fault("load-unseen", "One GPU's busy and power readings stay at idle levels under load",
          "flat sentinel out-of-range",
          together(_require_proof_of_load, _gpu("gpu.busy gpu.power", frozen)), warning_is_enough=True),
    Fault("sdma-zero", "SDMA usage is 0 throughout", "flat sentinel out-of-range", counters("gpu.sdma", set_to(0))),
    Fault("hardware-counters-zero", "Hardware counters are recorded but are all 0", "flat out-of-range mismatch",
          counters(HARDWARE, set_to(0))),
)

SAMPLING = (
    Fault("no-samples", "No GPU was sampled", _ABSENT, counters(EVERYTHING, lost)),
    Fault("gpu-unsampled", "A GPU that was used has no samples", _ABSENT, _gpu(EVERYTHING, lost)),
    Fault("first-gpu-unsampled", "The first GPU has no samples", _ABSENT, counters(EVERYTHING, lost, gpu=FIRST)),
    Fault("gpu-unknown", "A GPU that was used has no samples, and no agent in the database", _ABSENT,
          together(_gpu(EVERYTHING, lost), _delete_the_agent)),
    Fault("one-poll", "One GPU was polled only once", f"{_GAP} flat",
          _gpu(EVERYTHING, lost, lambda poll, _: poll > 0)),
    Fault("sampling-stops", "Sampling stops after the first third of the run", _GAP,
          counters(EVERYTHING, lost, when=between(1 / 3, 1))),
    Fault("sampling-starts-late", "Sampling starts half-way", _GAP, counters(EVERYTHING, lost, when=between(0, 0.5))),
    Fault("sampling-pauses", "There are no samples in the middle 60% of the run", _GAP,
          counters(EVERYTHING, lost, when=between(0.2, 0.8))),
    Fault("sampling-slow", "Sampling runs at a tenth of the requested rate", _GAP,
          counters(EVERYTHING, lost, when=all_but_one_in(10))),
    Fault("one-gpu-stops", "One GPU's samples end half-way", _GAP, _gpu(EVERYTHING, lost, between(0.5, 1))),
    Fault("one-gpu-starts-late", "The first GPU has no samples in the first half of the run", _GAP,
          counters(EVERYTHING, lost, gpu=FIRST, when=between(0, 0.5))),
    Fault("one-gpu-pauses", "One GPU has no samples in the middle 40% of the run", _GAP,
          _gpu(EVERYTHING, lost, between(0.3, 0.7))),
    Fault("one-gpu-slow", "One GPU is polled a fifth as often as the others", _GAP,
          _gpu(EVERYTHING, lost, all_but_one_in(5))),
    Fault("one-link-stops", "One link's samples end half-way", _GAP, _link(DATA, lost, between(0.5, 1))),
    Fault("one-metric-stops", "One GPU's temperature samples end half-way", _GAP,
          _gpu("gpu.temperature", lost, between(0.5, 1))),
    Fault("samples-doubled", "Every sample is recorded twice", "duplicate", counters(EVERYTHING, doubled)),
    Fault("sampler-clock-stuck", "All of one GPU's samples have the same timestamp", f"{_GAP} duplicate",
          _gpu(EVERYTHING, lambda samples: retimed(lambda _: samples[0].time)(samples))),
    Fault("sampler-clock-ahead", "Samples are timestamped an hour after the run", "gap out-of-range",
          counters(EVERYTHING, retimed(lambda time: time + HOUR))),
    Fault("sampler-clock-in-microseconds", "Sample timestamps are in microseconds, not ns", "gap out-of-range",
          counters(EVERYTHING, retimed(lambda time: time // 1000))),
)
# fmt: on
