"""Running totals that grow, or should, but not as traffic does."""

from collections.abc import Sequence

import numpy as np

from harness.checks.traffic import LEDGER_FACTOR
from harness.grouping import grouped
from harness.profiler.metrics import XGMI_TOTALS, title
from harness.profiler.recording import Recording, Series
from harness.result import Findings, Reason, failed, or_pass, warned
from harness.run.exchanges import exchanges, own_ledgers, pcie_kilobytes
from harness.run.facts import Facts
from harness.run.participants import NOISE_KB
from harness.text import counted, number, seconds

POLLS = 4
BUSY_PERCENT = 50


def chatter(gpu: int | None, facts: Facts, *, one_link: bool) -> float:
    """The KB up to which growth shows no traffic. A ledger that tells of tiny transfers lowers it."""
    if due := [exchange.least for _, exchange in exchanges(facts, gpu, own_ledgers(facts)) or ()]:
        return min(NOISE_KB, (min(due) if one_link else sum(due)) // LEDGER_FACTOR)
    return NOISE_KB


def used_slots(links: Sequence[Series], recording: Recording, facts: Facts) -> Sequence[Series]:
    """Without the slots that are not wired, and those that lead to GPUs which the ledger says were not used."""
    totals = [link for metric in XGMI_TOTALS for link in recording.metric(metric, links[0].gpu)]
    used = {link.link for link in totals if link.values.any()}
    least = chatter(links[0].gpu, facts, one_link=True)
    moving = {link.link for link in totals if link.growth > least}
    if (peers := exchanges(facts, links[0].gpu, own_ledgers(facts))) and len(moving) >= len(peers):
        used = moving
    return [link for link in links if link.link in used] or links


def check_steady_growth(series: Sequence[Series], recording: Recording, stall_share: float) -> Findings:
    """No total stops long before the others, or while its GPU still copies."""
    failures = []
    rising: set[int | None] = set()
    for metric, own in grouped(series, lambda one: one.metric).items():
        moving = _moving(own)
        rising |= moving.keys()
        for gpu, (start, stop) in moving.items():
            period = float(np.diff(max((one.times for one in own), key=len)).mean())
            others = min((last for other, (_, last) in moving.items() if other != gpu), default=stop)
            end, what = max((others, "that of any other GPU"), (_copying_until(gpu, recording), "its copies ended"))
            if end - stop > max(stall_share * (end - start), POLLS * period):
                message = f"{title(metric)} stopped growing {seconds(end - stop)} before {what}"
                failures.append(
                    failed(Reason.FLAT, message, "grows-to-the-end", metric=metric, gpu=gpu, window=(stop, end))
                )
    yield from or_pass(failures, f"no total stops early on {counted(len(rising), 'GPU')}" if rising else None)


def check_pcie_total(series: Sequence[Series], recording: Recording, facts: Facts, stall_share: float) -> Findings:
    """The total adds up the bandwidth, so it cannot rest while that moves. Small transfers may round to nothing."""
    failures, growing = [], 0
    for total in (one for one in series if len(one.readings) > 1 and one.readings.any()):
        seen = f"{title(total.metric)} stands at {number(total.readings[0])}"
        where = {"metric": total.metric, "gpu": total.gpu}
        bandwidths = [one.readings[1:] for one in recording.metric("pcie.bandwidth", total.gpu)]
        if stall := _stall(total, recording, stall_share):
            seen = f"{title(total.metric)} stands still for {seconds(stall[1] - stall[0])}, while the bandwidth changes"
            failures.append(failed(Reason.FLAT, f"{seen}; it should grow", "follows-bandwidth", window=stall, **where))
        elif np.ptp(total.readings):
            growing += 1
        elif varying := [bandwidth for bandwidth in bandwidths if len(bandwidth) and np.ptp(bandwidth)]:
            message = f"{seen}, while the bandwidth reaches {number(varying[0].max())}; it should grow"
            failures.append(failed(Reason.FLAT, message, "follows-bandwidth", **where))
        elif kilobytes := pcie_kilobytes(facts, total.gpu):
            message = f"{seen}, while the ledger has {number(kilobytes, 'KB')} cross"
            failures.append(warned(Reason.FLAT, message, "follows-ledger", **where))
        elif any(bandwidth.any() for bandwidth in bandwidths):
            message = f"{seen}, while the bandwidth is above 0"
            failures.append(warned(Reason.FLAT, message, "follows-bandwidth", **where))
    yield from or_pass(failures, f"the total grows on {counted(growing, 'GPU')}" if growing else None)


def _stall(total: Series, recording: Recording, share: float) -> tuple[int, int] | None:
    """A stretch between two rises of the total, or after the last, that holds many of the bandwidth's changes."""
    rises = total.times[1:][np.diff(total.values) != 0]
    for bandwidth in recording.metric("pcie.bandwidth", total.gpu):
        changes = bandwidth.times[1:][np.diff(bandwidth.values) != 0]
        stretch = np.searchsorted(rises, changes)
        if len(rises) and len(changes):
            during = changes[stretch == np.bincount(stretch).argmax()]
            if len(during) > max(2 * POLLS, share * len(changes)):
                return int(during[0]), int(during[-1])
    return None


def _moving(series: Sequence[Series]) -> dict[int | None, tuple[int, int]]:
    """When each GPU's total first and last rose."""
    moving: dict[int | None, tuple[int, int]] = {}
    for one in series:
        if len(rises := one.times[1:][one.values[1:] > one.values[:-1]]):
            first, last = moving.get(one.gpu, (int(rises[0]), int(rises[-1])))
            moving[one.gpu] = min(first, int(rises[0])), max(last, int(rises[-1]))
    return moving


def _copying_until(gpu: int | None, recording: Recording) -> int:
    """The last moment at which the GPU was busy and copies were still being asked for."""
    copies = recording.spans.start[recording.spans.having("name", lambda name: name.startswith("hipMemcpy"))]
    busy = [one.times[(one.values >= BUSY_PERCENT) & ~one.unsupported] for one in recording.metric("gpu.busy", gpu)]
    return min(int(copies.max(initial=0)), max((int(times.max(initial=0)) for times in busy), default=0))
