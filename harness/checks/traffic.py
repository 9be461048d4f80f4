"""XGMI counters against the truth: the bytes in the workload's ledger, and the driver's own totals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.checks.witnesses import Exchange, by_driver, driver_readings, drivers_word, exchanges, own_ledgers
from harness.profiler.metrics import XGMI_TOTALS, title
from harness.profiler.recording import Recording, Series
from harness.result import Finding, Findings, Reason, failed, or_pass, warned
from harness.run.facts import Facts
from harness.run.participants import NOISE_KB
from harness.text import counted, listed, number


@dataclass(frozen=True, kw_only=True)
class TrafficLimits:
    ledger_factor: int = 16
    """Growth may be this far from the ledger's bytes: room for overhead and caches, none for a factor of 1024."""
    min_share_of_both: float = 0.6
    """Where ledger and driver both say more, growth under this share of the lesser is wrong."""
    driver_slack: float = 0.05
    """The driver is asked before and after the sampled stretch, so only its rounding can leave it the smaller."""
    level_slack: float = 0.001
    """`amd-smi` may round a total since boot to a larger unit."""


def check_traffic(limits: TrafficLimits, recording: Recording, facts: Facts) -> Findings:
    """Each GPU's links grew by about the bytes that it exchanged, and by no more than the driver counted."""
    failures, witnesses, growth = [], set(), 0.0
    for gpu in sorted(
        {series.gpu for series in recording.series if series.gpu is not None} | {*facts.participants.gpus}
    ):
        peers = exchanges(facts, gpu, own_ledgers(facts))
        for metric in XGMI_TOTALS:
            links, driver = recording.metric(metric, gpu), by_driver(facts.run, metric, gpu)
            if not peers and not any(len(link.readings) for link in links):
                continue
            witnesses |= {name for name, said in (("ledger", peers), ("driver", driver)) if said is not None}
            growth += sum(link.growth for link in links) / 2
            if failure := _failure_of(limits, metric, gpu, peers, recording, facts):
                failures.append(replace(failure, metric=metric, gpu=gpu))
    agreement = (
        f"links carried {number(round(growth), 'KB')}, as the {' and the '.join(sorted(witnesses))} would have it"
    )
    yield from or_pass(failures, agreement if witnesses and growth else None)


def _failure_of(
    limits: TrafficLimits,
    metric: str,
    gpu: int,
    peers: list[tuple[int | None, Exchange]] | None,
    recording: Recording,
    facts: Facts,
) -> Finding | None:
    links, driver = recording.metric(metric, gpu), by_driver(facts.run, metric, gpu)
    growth, due = sum(link.growth for link in links), sum(exchange.least for _, exchange in peers or ())
    if failure := _wrong(limits, title(metric), growth, due, driver):
        if not links:
            return facts.blame(absent_links(recording), replace(failure, reason=Reason.MISSING))
        blame = drivers_word(facts.run, metric, gpu) if failure.reason == Reason.FLAT else ""
        return replace(failure, text=failure.text + blame)
    used = [(peer, exchange.least) for peer, exchange in peers or () if exchange.least > NOISE_KB]
    return (
        _wrong_link(limits, links, used, facts)
        or _too_few_links(limits, links, used, driver, recording)
        or _one_way_link(links, recording, bool(peers) and len(used) == len(peers or ()))
        or _doubt(limits, metric, gpu, growth, driver, facts)
    )


def absent_links(recording: Recording) -> str | None:
    """The known defect, where the database has no XGMI data at all."""
    has_totals = any(series.link is not None for metric in XGMI_TOTALS for series in recording.metric(metric))
    return "database-lacks-xgmi-links" if recording.format == "rocpd" and not has_totals else None


def _wrong(limits: TrafficLimits, what: str, growth: float, due: int, driver: int | None) -> Finding | None:
    """Another job on the links can only add to the profiler's count and to the driver's."""
    seen = f"{what} grew by {number(growth, 'KB')}"
    if driver is not None and growth > driver * (1 + limits.driver_slack) + NOISE_KB:
        return failed(Reason.MISMATCH, f"{seen}; the driver counted only {number(driver, 'KB')}, in a longer time")
    reason = Reason.FLAT if growth <= NOISE_KB else Reason.MISMATCH
    if growth < due // limits.ledger_factor:
        return failed(reason, f"{seen}, for {number(due, 'KB')} in the ledger")
    if driver is not None and growth < limits.min_share_of_both * min(due, driver) - NOISE_KB:
        return failed(reason, f"{seen}, for {number(due, 'KB')} in the ledger and {number(driver, 'KB')} by the driver")
    return None


def _wrong_link(
    limits: TrafficLimits, links: Sequence[Series], used: list[tuple[int | None, int]], facts: Facts
) -> Finding | None:
    """The driver names a link by its peer, and the profiler by a slot. The totals since boot tell which is which."""
    for peer, due in used:
        if readings := driver_readings(facts.run, links[0].metric, links[0].gpu, peer):
            before, after = readings
            slots = [link for link in links if len(link.readings) and before <= link.readings[0] <= after]
            near = before * (1 - limits.level_slack) - NOISE_KB, after * (1 + limits.level_slack) + NOISE_KB
            if not any(len(link.readings) and near[0] <= link.readings[0] <= near[1] for link in links):
                seen = f"no link's {title(links[0].metric)} starts near {number(before, 'KB')}"
                return failed(Reason.MISMATCH, f"{seen}, the driver's total for the link to GPU {peer}", peer=peer)
            if len(slots) == 1 and before:
                what = f"{title(slots[0].metric)} on link {slots[0].link}, to GPU {peer},"
                if failure := _wrong(limits, what, slots[0].growth, due, after - before):
                    return replace(failure, link=slots[0].link, peer=peer)
    return None


def _too_few_links(
    limits: TrafficLimits,
    links: Sequence[Series],
    used: list[tuple[int | None, int]],
    driver: int | None,
    recording: Recording,
) -> Finding | None:
    if not used:
        return None
    busy = sum(link.growth > NOISE_KB for link in links)
    links_to_a_peer = max(1, busy / len(used))
    confirmed = driver is not None and driver >= sum(due for _, due in used) * (1 - limits.driver_slack)
    share = limits.min_share_of_both / 2 if confirmed else 1 / limits.ledger_factor
    least = min(due for _, due in used) * share // links_to_a_peer
    still = [link for link in links if link.growth < least]
    wired = [link for link in links if link.readings.any()]
    # With no map of the machine, some peers may have been reached over PCIe.
    expected = len(used) if used[0][0] is not None else min(len(used), len(wired))
    if (moving := len(links) - len(still)) >= expected:
        return None
    first = links[0]
    totals = [link for metric in XGMI_TOTALS for link in recording.metric(metric, first.gpu)]
    moving_either_way = {link.link for link in totals if link.growth >= least}
    suspects = [link.link for link in still if link.link in moving_either_way]
    suspects = suspects or [link.link for link in still if link in wired]
    seen = f"{title(first.metric)} moved on {counted(moving, 'link')}, for {counted(len(used), 'peer')} in the ledger"
    if len(suspects) == 1:
        return failed(Reason.FLAT, f"{seen}: link {suspects[0]} stayed flat", link=suspects[0])
    return failed(Reason.FLAT, f"{seen}: links {listed(suspects, 8)} stayed flat" if suspects else seen)


def _one_way_link(links: Sequence[Series], recording: Recording, both_ways: bool) -> Finding | None:
    """A link that is still in one direction alone. Only the ledger can say that data went both ways."""
    for link in links:
        [other] = set(XGMI_TOTALS) - {link.metric}
        opposite = sum(one.growth for one in recording.metric(other, link.gpu) if one.link == link.link)
        if not link.growth and opposite > 4 * NOISE_KB and any(one.growth for one in links):
            grew = f"{title(other)} grew by {number(opposite, 'KB')}"
            seen = f"{title(link.metric)} stayed flat on link {link.link}, while {grew}"
            if both_ways:
                return failed(Reason.FLAT, f"{seen}; the ledger has data go both ways", link=link.link)
            return warned(Reason.FLAT, f"{seen}; data may have gone one way only", link=link.link)
    return None


def _doubt(
    limits: TrafficLimits, metric: str, gpu: int, growth: float, driver: int | None, facts: Facts
) -> Finding | None:
    """What another job on the same links would give, and so would a wrong count."""
    seen = f"{title(metric)} grew by {number(growth, 'KB')}"
    if driver is not None:
        if growth < limits.min_share_of_both * driver - NOISE_KB and len(facts.run.processes) == 1:
            message = f"{seen}, and the driver counted {number(driver, 'KB')}; another job may have used the links"
            return warned(Reason.MISMATCH, message)
    elif (peers := exchanges(facts, gpu, facts.host_ledgers)) is not None:
        most = sum(exchange.sent + exchange.received for _, exchange in peers) // 2
        if growth > most * limits.ledger_factor + NOISE_KB:
            message = f"{seen}, for {number(most, 'KB')} in the ledger; another job may be using the links"
            return warned(Reason.MISMATCH, message)
    return None


def lost_to(metric: str, recording: Recording) -> str | None:
    """The known defect that would leave this metric out."""
    if metric in XGMI_TOTALS:
        return absent_links(recording)
    return "database-lacks-busy" if metric in recording.omits else None
