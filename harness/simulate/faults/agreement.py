"""Defines faults that edit either the trace or the database.

Most of these faults leave the edited file valid, so only a comparison of the two files can reveal them.
"""

import math
import struct

from harness.simulate.faults.causes import renumber_kernel_tracks
from harness.simulate.faults.counter_edits import (
    DATA,
    EVERYTHING,
    FIRST,
    LAST,
    READ,
    WRITE,
    between,
    counters,
    doubled,
    exchange,
    frozen,
    lost,
    mapped,
    midway,
    one_in,
    retimed,
    set_to,
    times,
)
from harness.simulate.faults.counters import HOUR
from harness.simulate.faults.editor import Series
from harness.simulate.faults.files import sql
from harness.simulate.faults.spans import a_third, dropped, longest, one, renamed, repeated, shifted, shortened, spans
from harness.simulate.faults.specimen import DATABASE, TRACE, Edit, Fault, Need

_MILLISECOND = 10**6
_NEXT_GPU = """
    UPDATE rocpd_kernel_dispatch@ SET agent_id = coalesce(
        (SELECT min(id) FROM rocpd_info_agent WHERE type = 'GPU' AND id != agent_id), agent_id)
    WHERE (SELECT count(*) FROM rocpd_info_agent WHERE type = 'GPU') > 1"""


def _in_one(name: str, description: str, edit: Edit, other_reasons: str = "") -> Fault:
    only = DATABASE if name.startswith("db-") else TRACE
    return Fault(name, description, f"mismatch {other_reasons}", edit, only, Need.BOTH_FORMATS)


def _ends_swapped(series: Series, gpus: list[int]) -> tuple[str, int | None, int | None]:
    swap: dict[int | None, int] = {gpus[0]: gpus[-1], gpus[-1]: gpus[0]}
    return series.metric, swap.get(series.gpu, series.gpu), series.link


def _single_precision(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


# fmt: off
AGREEMENT = (
    _in_one("db-unit-error", "The database's XGMI data is 1024 times the trace's", counters(DATA, times(1024))),
    _in_one("trace-unit-error", "The trace's XGMI data is 1000 times too small", counters(DATA, times(1e-3))),
    _in_one("db-gpus-swapped", "The database swaps the first and last GPU's samples",
            exchange(EVERYTHING, _ends_swapped)),
    _in_one("db-links-swapped", "The database swaps XGMI links 1 and 2",
            exchange(DATA, lambda s, _: (s.metric, s.gpu, {1: 2, 2: 1}.get(s.link or 0, s.link)))),
    _in_one("trace-directions-swapped", "The trace swaps XGMI read and write data",
            exchange(DATA, lambda s, _: (WRITE if s.metric == READ else READ, s.gpu, s.link))),
    _in_one("db-single-precision", "The database rounds XGMI data to 32-bit floats",
            counters(DATA, mapped(_single_precision))),
    _in_one("db-one-value-off", "One temperature in the database is 1 degree off",
            counters("gpu.temperature", mapped(lambda value: value + 1), gpu=LAST, when=midway())),
    _in_one("db-one-gpu-flat", "One GPU's XGMI write counters increase in the trace but not in the database",
            counters(WRITE, frozen, gpu=LAST), "flat"),
    _in_one("trace-one-link-flat", "One XGMI link's counters increase in the database but not in the trace",
            counters(DATA, frozen, gpu=FIRST, one_link=True), "flat"),
    _in_one("db-values-null", "Every GPU metric value in the database is NULL", counters(EVERYTHING, set_to(math.nan)),
            "sentinel out-of-range no-samples"),
    _in_one("trace-one-sample-nan", "One XGMI sample is NaN in the trace but not in the database",
            counters(READ, set_to(math.nan), gpu=LAST, one_link=True, when=midway()), "sentinel out-of-range"),
    _in_one("db-loses-samples", "The database has no samples", counters(EVERYTHING, lost), "missing no-samples"),
    _in_one("trace-loses-gpu", "The trace lacks the last GPU's samples, as if its buffer had filled up",
            counters(EVERYTHING, lost, gpu=LAST), "missing no-samples"),
    _in_one("db-loses-link", "The database lacks one XGMI link's samples",
            counters(DATA, lost, gpu=LAST, one_link=True), "missing"),
    _in_one("trace-loses-metric", "The trace lacks the temperature samples",
            counters("gpu.temperature", lost), "missing"),
    _in_one("db-loses-polls", "The database lacks one poll in seven", counters(EVERYTHING, lost, when=one_in(7))),
    _in_one("trace-loses-one-poll", "The trace lacks a poll in the middle",
            counters(EVERYTHING, lost, gpu=FIRST, when=midway())),
    _in_one("trace-loses-last-polls", "The trace lacks the last fifth of the polls",
            counters(EVERYTHING, lost, when=between(0.8, 1)), "gap"),
    _in_one("db-doubled", "Every sample is in the database twice", counters(EVERYTHING, doubled), "duplicate"),
    _in_one("trace-one-sample-doubled", "One sample is in the trace twice",
            counters("gpu.temperature", doubled, gpu=LAST, when=midway()), "duplicate"),
    _in_one("db-samples-shifted", "The database's sample timestamps are 3 ms late",
            counters(EVERYTHING, retimed(lambda time: time + 3 * _MILLISECOND))),
    _in_one("db-of-another-run", "The database comes from a run an hour later", sql(
            f"UPDATE rocpd_sample@ SET timestamp = timestamp + {HOUR}",
            *(f'UPDATE rocpd_{table}@ SET start = start + {HOUR}, "end" = "end" + {HOUR}'
              for table in ("region", "kernel_dispatch", "memory_copy")))),
    _in_one("db-loses-calls", "The database lacks a third of the HIP calls", spans("hip", dropped, a_third)),
    _in_one("db-loses-last-call", "The database lacks the last HIP call", spans("hip", dropped, lambda all: all[-1:])),
    _in_one("trace-loses-call", "The trace lacks one HIP call", spans("hip", dropped, one)),
    _in_one("db-call-doubled", "One HIP call is in the database twice", spans("hip", repeated, one), "duplicate"),
    _in_one("db-call-renamed", "One HIP call has a different name in the database",
            spans("hip", renamed("hipDeviceReset"), one)),
    _in_one("db-calls-shifted", "The database's HIP call timestamps are 100 ms late",
            spans("hip", shifted(100 * _MILLISECOND))),
    _in_one("db-calls-short", "The database's HIP calls are 1000 times too short", spans("hip", shortened)),
    _in_one("db-calls-uncategorised", "The database's regions have no category", sql(
            "UPDATE rocpd_event@ SET category_id = NULL WHERE id IN (SELECT event_id FROM rocpd_region)"), "missing"),
    _in_one("db-loses-arguments", "The database has no call arguments", sql("DELETE FROM rocpd_arg@"), "missing"),
    _in_one("db-loses-one-argument", "The database lacks one argument of one call",
            sql("DELETE FROM rocpd_arg@ WHERE id = (SELECT max(id) FROM rocpd_arg)")),
    _in_one("db-arguments-null", "The database's arguments are NULL", sql("UPDATE rocpd_arg@ SET value = NULL")),
    _in_one("db-argument-garbled", "One argument in the database is replaced with wrong text",
            sql("UPDATE rocpd_arg@ SET value = 'garbled' WHERE id = (SELECT max(id) FROM rocpd_arg)")),
    _in_one("db-regions-longer", "Each region's duration is doubled and increased by 1 ms in the database",
            spans("region", lambda span: [span._replace(end=2 * span.end - span.start + _MILLISECOND)])),
    _in_one("db-page-faults-off", "The database has twice as many page faults as the trace", sql(
            "UPDATE rocpd_pmc_event@ SET value = 2 * value "
            "WHERE pmc_id IN (SELECT id FROM rocpd_info_pmc WHERE name = 'process_page_fault')")),
    _in_one("db-loses-regions", "The database lacks a third of the program's regions",
            spans("region", dropped, a_third)),
    _in_one("db-loses-kernel", "The database lacks one kernel", spans("kernel", dropped, one)),
    _in_one("trace-loses-kernel", "The trace lacks one kernel", spans("kernel", dropped, one)),
    _in_one("db-kernel-renamed", "One kernel has a different name in the database",
            spans("kernel", renamed("other()"), one)),
    _in_one("db-kernel-short", "One kernel is 1000 times too short in the database",
            spans("kernel", shortened, longest)),
    _in_one("db-kernels-on-wrong-gpu", "The database assigns kernels to the wrong GPU", sql(_NEXT_GPU)),
    _in_one("trace-kernels-on-wrong-gpu", "The trace assigns kernels to GPU 99",
            lambda specimen: renumber_kernel_tracks(specimen, 99)),
    _in_one("db-loses-allocations", "The database lacks the allocations", sql("DELETE FROM rocpd_memory_allocate@")),
    _in_one("db-loses-copy", "The database lacks one copy", spans("copy", dropped, one)),
    _in_one("trace-copy-shifted", "One copy's timestamps are 100 ms late in the trace",
            spans("copy", shifted(100 * _MILLISECOND), lambda all: all[-1:])),
)
# fmt: on
