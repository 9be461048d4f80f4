"""Compares the series of two sources, to find series that one lacks and samples whose values differ."""

import numpy as np
from msgspec.structs import replace

from harness.grouping import grouped
from harness.model.source import Source
from harness.profiler.comparable import comparable_series, is_in_every_file, is_polled, precision
from harness.profiler.metrics import XGMI_TOTALS, title
from harness.profiler.recording import Series
from harness.result import Finding, Findings, Reason, failed, or_pass
from harness.text import counted, listed, moment, number, seconds


def diff_series(first: Source, second: Source) -> Findings:
    own, others = (
        comparable_series(first.recording, second.recording),
        comparable_series(second.recording, first.recording),
    )
    faults, left_out = [], []
    for key, series in {**own, **others}.items():
        if key in own and key in others:
            if difference := differing_samples(own[key], others[key], first, second):
                faults.append(
                    _fault(
                        series, "samples-equal", f"Expected {_name(series)} to be the same in both files. {difference}"
                    )
                )
            if series.metric in XGMI_TOTALS and (own[key].stated_unit == "bytes") != (series.stated_unit == "bytes"):
                units = f"{own[key].stated_unit} in the {first.name} and {series.stated_unit} in the {second.name}"
                faults.append(
                    _fault(
                        series,
                        "series-unit-equal",
                        f"Expected {_name(series)} to have one unit, but it is labelled {units}",
                    )
                )
        elif is_in_every_file(series):
            having, lacking = (first, second) if key in own else (second, first)
            text = (
                f"Expected {_name(series)} in both files. It is in the {having.name}, "
                f"but is missing from the {lacking.name}"
            )
            faults.append(_fault(series, f"{lacking.name.lower()}-has-series", text))
        else:
            left_out.append(series.name)

    def kind(fault: Finding) -> object:
        """Returns the key by which failures are merged into one finding.

        If a source lacks a whole GPU, that GPU's failures are merged. Other failures are merged by metric.
        """
        if fault.gpu is None or not all(fault.gpu in source.recording.sampled_gpus for source in (first, second)):
            return fault.invariant, fault.gpu
        return fault.invariant, fault.metric in XGMI_TOTALS or fault.metric

    summaries = [
        replace(fault, text=f"{fault.text}; {len(more)} more series differ") if more else fault
        for fault, *more in grouped(faults, kind).values()
    ]
    count = sum(len(series.times) for key, series in others.items() if key in own)
    success = f"The {first.name} and the {second.name} have the same {counted(count, 'sample')}"
    return or_pass(summaries, success + f"; not compared: {listed(left_out)}" * bool(left_out) if count else None)


def _name(series: Series) -> str:
    return title(series.metric) + ("" if series.link is None else f" on link {series.link}")


def _fault(series: Series, invariant: str, text: str) -> Finding:
    return failed(Reason.MISMATCH, text, invariant, metric=series.metric, gpu=series.gpu, link=series.link)


def differing_samples(one: Series, other: Series, first: Source, second: Source) -> str | None:
    """Returns a sentence that says how a series differs between two sources, or None if it does not differ."""
    if not is_polled(one) and len(one.times) == len(other.times):
        one = replace(one, times=other.times)
    if np.array_equal(one.times, other.times) and np.array_equal(one.values, other.values):
        return None
    _, rows, other_rows = np.intersect1d(one.times, other.times, return_indices=True)
    counts = (
        f"It has {counted(len(one.times), 'sample')} in the {first.name} and {len(other.times):,} in the {second.name}"
    )
    if not (len(one.times) and len(other.times)):
        return counts
    if not len(rows):
        offset = seconds(abs(int(one.times[0] - other.times[0])))
        return f"{counts}, with no timestamp in common; the first samples are {offset} apart"
    run = second.recording.spans.main_region
    origin = run[0] if run else int(other.times[0])
    for series, shared, lacking in ((other, other_rows, first), (one, rows, second)):
        alone = np.ones(len(series.times), bool)
        alone[shared] = alone[[0, -1]] = False  # the first or last sample may be in only one file
        if run and lacking is first:  # a legacy trace keeps only the samples taken while the main thread ran
            alone &= (series.times >= run[0]) & (series.times <= run[1])
        if alone.any():
            when = moment(int(series.times[alone][0]) - origin)
            return f"{counts}: the {lacking.name} lacks {np.count_nonzero(alone):,} of them, the first {when}"
    values, other_values = one.values[rows], other.values[other_rows]
    tolerance = precision(one, first.recording, second.recording)
    same = np.isclose(values, other_values, rtol=1e-13, atol=tolerance, equal_nan=True)
    same |= one.unsupported[rows] & other.unsupported[other_rows]
    if same.all():
        return None
    at = int(np.where(same, -1, np.nan_to_num(np.abs(values - other_values), nan=np.inf)).argmax())
    found = f"It reads {number(values[at])} in the {first.name} and {number(other_values[at])} in the {second.name}"
    when = moment(int(one.times[rows][at]) - origin)
    return f"{found} {when} ({np.count_nonzero(~same):,} of {len(same):,} samples differ)"
