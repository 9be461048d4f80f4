"""Compares a hardware counter's values with a control kernel's, with an expected value or range, or with zero."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from harness.checks.check import Check
from harness.profiler.counts import Counts
from harness.result import Finding, Reason, failed, passed
from harness.rule_keys import CounterName, CounterNames, KernelName, about
from harness.text import counted, listed, number

_ZERO_HINT = (
    "counters read zero without CAP_PERFMON, and on RDNA 3 and 4 at the performance level auto; "
    "for RDNA, write profile_standard to /sys/class/drm/card*/device/power_dpm_force_performance_level"
)

Values = NDArray[np.float64]
Range = tuple[float, float]


class CounterRule(Check, frozen=True, kw_only=True):
    """The rule keys of the `counter` check."""

    counter: CounterName | CounterNames
    """The hardware counter to check, or a list of counters whose values are added up."""
    out_of: CounterNames = ()
    """Turns the value into a ratio: for each launch, `counter` is divided by the sum of these counters. For a hit rate,
    set `counter` to the hits, and `out_of` to the hits and the misses.
    """
    kernel: KernelName | None = None
    """The kernel to check, named without namespace, template arguments or parameters. By default, all kernels."""
    control: KernelName | None = None
    """A control kernel for which the counter must be lower than for `kernel`, by the factor `min_ratio`."""
    min_ratio: Annotated[float, about(exclusiveMinimum=1)] = 1
    """The minimum ratio of the kernel's median value to the control's. With 4 and a control that counts 100 per launch,
    the kernel must count at least 400.
    """
    control_may_be_zero: bool = False
    """If true, the counter may be 0 for the control kernel. Otherwise a value of 0 fails."""
    per_launch: float | Mapping[str, float] | None = None
    """The expected value for each launch of `kernel`: a number, `min` and `max`, or one number each for `wave32` and
    `wave64`.
    """
    set_up_share: float = 0.1
    """The fraction by which the value may exceed `per_launch` if the collector counts the whole process, as perf does.
    Such a count also includes the runtime's own copy kernels. With 0.1 and a `per_launch` of 1,000, up to 1,100 passes.
    """

    @property
    def summed(self) -> tuple[str, ...]:
        return (self.counter,) if isinstance(self.counter, str) else self.counter

    @property
    def counters(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.summed, *self.out_of)))

    @property
    def kernels(self) -> tuple[str, ...]:
        return tuple(name for name in (self.kernel, self.control) if name)


def judge(
    rule: CounterRule, kernels: Sequence[str], counts: Counts, wave_sizes: set[int | None], launches_per_value: int
) -> Finding:
    """Checks the counter values against the rule.

    The caller has verified that every launch has a value of each counter. `launches_per_value` is the number of
    launches that one value covers, which is 1 unless the profiler counted the whole process.
    """
    name = _recorded_names(rule.summed, counts)
    for kernel in kernels:
        if failure := _zero(rule, kernel, counts):
            return failure
    if rule.control:
        return _compare_with_control(rule, counts)
    if rule.kernel and rule.per_launch:
        return _per_launch(rule, rule.kernel, _ranges(rule.per_launch, wave_sizes), counts, launches_per_value)
    values = np.concatenate([_sum(rule.summed, kernel, counts) for kernel in kernels])
    where = f"{counted(len(values), 'launch')} of {listed(kernels)}"
    return passed(f"{name} counts {' to '.join(dict.fromkeys(map(number, (values.min(), values.max()))))} in {where}")


def _recorded_names(counters: Sequence[str], counts: Counts) -> str:
    return " + ".join(counts.spelling(counter) or counter for counter in counters)


def _sum(counters: Sequence[str], kernel: str, counts: Counts) -> Values:
    columns = [counts.of(kernel, counts.spelling(counter) or counter) for counter in counters]
    return np.array([sum(launch) for launch in zip(*columns, strict=False)])


def _zero(rule: CounterRule, kernel: str, counts: Counts) -> Finding | None:
    """Returns a failure if a counter reads 0.

    A control kernel that reads 0 would satisfy any ratio, so it fails unless the rule has `control_may_be_zero`.
    """
    may_be_zero = kernel == rule.control and rule.control_may_be_zero
    kernels = rule.kernels or (kernel,)
    dead = [(name,) for name in rule.counters if not any(_sum([name], own, counts).any() for own in kernels)]
    for counters in filter(None, (*dead, () if may_be_zero else rule.summed, rule.out_of)):
        if zeros := np.count_nonzero((values := _sum(counters, kernel, counts)) == 0):
            share = "" if counts.whole_process else f"{zeros:,} of {counted(len(values), 'launch')} of "
            message = (
                f"Expected {_recorded_names(counters, counts)} to be more than 0, but it reads 0 for {share}{kernel}"
            )
            return failed(Reason.FLAT, message, "counter-counts", hint=_ZERO_HINT if zeros == len(values) else None)
    return None


def _compare_with_control(rule: CounterRule, counts: Counts) -> Finding:
    """Checks that the counter is at least `min_ratio` times higher for the test kernel than for the control kernel.

    The medians of their launches are compared, because a first launch has cold caches. In addition, every value of the
    test kernel must be above the control's median, and every value of the control must be below the test kernel's.
    """
    stressed, control = (_measure(rule, kernel, counts) for kernel in rule.kernels)
    high, low = float(np.median(stressed)), float(np.median(control))
    name, is_share = _recorded_names(rule.summed, counts), set(rule.summed) <= set(rule.out_of)
    if rule.out_of:
        name += f", {'as a share of' if is_share else 'over'} {_recorded_names(rule.out_of, counts)},"

    def shown(value: float) -> str:
        return f"{value:.1%}" if is_share else number(round(value, 3 if rule.out_of else 0))

    ratio = f", {number(round(high / low, 2))} times as much" if low else ""
    seen = f"{name} is {shown(high)} for {rule.kernel} against {shown(low)} for {rule.control}{ratio}"
    if high < rule.min_ratio * low:
        message = f"Expected at least {number(rule.min_ratio)} times the control kernel's value, but {seen}"
        return failed(Reason.OUT_OF_RANGE, message, "ratio-to-control")
    strays = [(rule.kernel, value) for value in stressed if value <= low]
    strays += [(rule.control, value) for value in control if value >= high]
    if strays:
        message = (
            f"Expected every value for {rule.kernel} to be above the median for {rule.control}, and every value "
            f"for {rule.control} to be below the median for {rule.kernel}, "
            f"but a launch of {strays[0][0]} reads {shown(strays[0][1])}. Overall, {seen}"
        )
        hint = "values may be attributed to the wrong launch"
        return failed(Reason.MISMATCH, message, "launch-unlike-control", hint=hint)
    return passed(seen)


def _measure(rule: CounterRule, kernel: str, counts: Counts) -> Values:
    values = _sum(rule.summed, kernel, counts)
    if not rule.out_of:
        return values
    return np.array([part / whole for part, whole in zip(values, _sum(rule.out_of, kernel, counts), strict=False)])


def _ranges(per_launch: float | Mapping[str, float], wave_sizes: set[int | None]) -> list[Range]:
    """Converts a rule's `per_launch` to the (min, max) ranges in which a launch's counter value may lie.

    If the GPU's wave size is unknown, the values for both wave32 and wave64 are accepted.
    """
    if not isinstance(per_launch, Mapping):
        return [(per_launch, per_launch)]
    if "min" in per_launch:
        return [(per_launch["min"], per_launch["max"])]
    sizes = (32, 64) if None in wave_sizes or not wave_sizes else wave_sizes
    return [(count, count) for count in sorted({per_launch[f"wave{size}"] for size in sizes})]


def _per_launch(rule: CounterRule, kernel: str, ranges: list[Range], counts: Counts, launches: int) -> Finding:
    if not launches:
        message = (
            f"Expected a ledger that says how often {kernel} was launched, found none. perf counts a whole process, "
            f"so the value per launch cannot be computed"
        )
        return failed(Reason.MISSING, message, "launches-known")
    name, values = _recorded_names(rule.summed, counts), _measure(rule, kernel, counts)
    if rule.out_of:
        name += f" over {_recorded_names(rule.out_of, counts)}"
    else:
        values = values / launches
    slack = rule.set_up_share if counts.whole_process else 0
    off = min((values[(values < low) | (values > high * (1 + slack))] for low, high in ranges), key=len)
    expected = " or ".join(" to ".join(dict.fromkeys(map(number, ends))) for ends in ranges)
    expected += f", and at most {slack:.0%} more for the runtime's own kernels" if slack else ""
    total = len(values) * launches
    if len(off):
        message = (
            f"Expected {name} per launch of {kernel} to be {expected}, "
            f"found {number(off[0])} in {len(off) * launches:,} of {counted(total, 'launch')}"
        )
        return failed(Reason.MISMATCH, message, "count-per-launch")
    return passed(f"{name} is {number(values[0])} per launch in {counted(total, 'launch')} of {kernel}")
