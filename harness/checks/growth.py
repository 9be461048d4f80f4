"""Checks that running totals, such as XGMI and PCIe byte counts, keep growing while there is traffic."""

from collections.abc import Sequence

import numpy as np

from harness.checks.traffic import LEDGER_FACTOR
from harness.grouping import grouped
from harness.profiler.metrics import XGMI_TOTALS, title
from harness.profiler.recording import Recording, Series
from harness.result import Findings, Reason, failed, or_pass, warned
from harness.run.facts import Facts
from harness.run.link_traffic import own_ledgers, pcie_kilobytes, peer_traffic
from harness.run.participants import NOISE_KB
from harness.text import counted, number, seconds

POLLS = 4
BUSY_PERCENT = 50


def noise_limit(gpu: int | None, facts: Facts, *, one_link: bool) -> float:
    """Returns how many KB an XGMI total may grow from background traffic alone.

    The limit is lowered if the workload transfers very little, so that its traffic is not mistaken for noise.
    """
    if expected_kb := [exchange.least for _, exchange in peer_traffic(facts, gpu, own_ledgers(facts)) or ()]:
        return min(NOISE_KB, (min(expected_kb) if one_link else sum(expected_kb)) // LEDGER_FACTOR)
    return NOISE_KB


def used_slots(links: Sequence[Series], recording: Recording, facts: Facts) -> Sequence[Series]:
    """Returns the links in use.

    It drops unconnected link slots, and links to GPUs that the ledger says were not used.
    """
    totals = [link for metric in XGMI_TOTALS for link in recording.metric(metric, links[0].gpu)]
    used = {link.link for link in totals if link.values.any()}
    least = noise_limit(links[0].gpu, facts, one_link=True)
    moving = {link.link for link in totals if link.growth > least}
    if (peers := peer_traffic(facts, links[0].gpu, own_ledgers(facts))) and len(moving) >= len(peers):
        used = moving
    return [link for link in links if link.link in used] or links


def check_steady_growth(series: Sequence[Series], recording: Recording, stall_share: float) -> Findings:
    """Checks that no running total, such as an XGMI byte count, freezes during the run.

    A total fails if it stops growing long before the totals of the other GPUs do, or long before its GPU's copies end.
    """
    failures = []
    rising: set[int | None] = set()
    for metric, own in grouped(series, lambda one: one.metric).items():
        moving = _growth_intervals(own)
        rising |= moving.keys()
        for gpu, (start, stop) in moving.items():
            period = float(np.diff(max((one.times for one in own), key=len)).mean())
            others = min((last for other, (_, last) in moving.items() if other != gpu), default=stop)
            end, what = max(
                (others, "the other GPUs' totals stopped"), (_copying_until(gpu, recording), "the GPU's copies ended")
            )
            if end - stop > max(stall_share * (end - start), POLLS * period):
                message = (
                    f"Expected {title(metric)} to keep growing, "
                    f"but it stopped growing {seconds(end - stop)} before {what}"
                )
                failures.append(
                    failed(Reason.FLAT, message, "grows-to-the-end", metric=metric, gpu=gpu, window=(stop, end))
                )
    yield from or_pass(failures, f"No total stops growing early on {counted(len(rising), 'GPU')}" if rising else None)


def check_pcie_total(series: Sequence[Series], recording: Recording, facts: Facts, stall_share: float) -> Findings:
    """Checks that the PCIe total, which accumulates the bandwidth, grows while the bandwidth changes.

    Small transfers may round to zero, so weaker evidence of traffic gives only a warning.
    """
    failures, growing = [], 0
    for total in (one for one in series if len(one.readings) > 1 and one.readings.any()):
        name, level = title(total.metric), number(total.readings[0])
        where = {"metric": total.metric, "gpu": total.gpu}
        bandwidths = [one.readings[1:] for one in recording.metric("pcie.bandwidth", total.gpu)]
        if stall := _stall(total, recording, stall_share):
            message = (
                f"Expected {name} to grow while the bandwidth changes, "
                f"but it stays flat for {seconds(stall[1] - stall[0])}"
            )
            failures.append(failed(Reason.FLAT, message, "follows-bandwidth", window=stall, **where))
        elif np.ptp(total.readings):
            growing += 1
        elif varying := [bandwidth for bandwidth in bandwidths if len(bandwidth) and np.ptp(bandwidth)]:
            message = (
                f"Expected {name} to grow while the bandwidth reaches {number(varying[0].max())}, "
                f"but it stays at {level}"
            )
            failures.append(failed(Reason.FLAT, message, "follows-bandwidth", **where))
        elif kilobytes := pcie_kilobytes(facts, total.gpu):
            message = (
                f"Expected {name} to grow, because the ledger has {number(kilobytes, 'KB')} of PCIe transfers, "
                f"but it stays at {level}"
            )
            failures.append(warned(Reason.FLAT, message, "follows-ledger", **where))
        elif any(bandwidth.any() for bandwidth in bandwidths):
            message = f"Expected {name} to grow while the bandwidth is above 0, but it stays at {level}"
            failures.append(warned(Reason.FLAT, message, "follows-bandwidth", **where))
    yield from or_pass(failures, f"The PCIe total grows on {counted(growing, 'GPU')}" if growing else None)


def _stall(total: Series, recording: Recording, share: float) -> tuple[int, int] | None:
    """Returns an interval in which the total stays flat although the bandwidth changes many times, or None."""
    rises = total.times[1:][np.diff(total.values) != 0]
    for bandwidth in recording.metric("pcie.bandwidth", total.gpu):
        changes = bandwidth.times[1:][np.diff(bandwidth.values) != 0]
        interval = np.searchsorted(rises, changes)
        if len(rises) and len(changes):
            during = changes[interval == np.bincount(interval).argmax()]
            if len(during) > max(2 * POLLS, share * len(changes)):
                return int(during[0]), int(during[-1])
    return None


def _growth_intervals(series: Sequence[Series]) -> dict[int | None, tuple[int, int]]:
    """Returns the times at which each GPU's total first and last increased."""
    moving: dict[int | None, tuple[int, int]] = {}
    for one in series:
        if len(rises := one.times[1:][one.values[1:] > one.values[:-1]]):
            first, last = moving.get(one.gpu, (int(rises[0]), int(rises[-1])))
            moving[one.gpu] = min(first, int(rises[0])), max(last, int(rises[-1]))
    return moving


def _copying_until(gpu: int | None, recording: Recording) -> int:
    """Estimates when the GPU's copies ended: at its last busy sample or the last hipMemcpy, whichever is earlier."""
    copies = recording.spans.start[recording.spans.having("name", lambda name: name.startswith("hipMemcpy"))]
    busy = [one.times[(one.values >= BUSY_PERCENT) & ~one.unsupported] for one in recording.metric("gpu.busy", gpu)]
    return min(int(copies.max(initial=0)), max((int(times.max(initial=0)) for times in busy), default=0))
