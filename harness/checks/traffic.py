"""XGMI counters against the truth: the bytes in the workload's ledger, and the driver's own totals."""

from itertools import product

from msgspec.structs import replace

from harness.checks.check import Check
from harness.profiler.metrics import XGMI_TOTALS, title
from harness.profiler.recording import Recording
from harness.result import Finding, Findings, Reason, failed, passed, warned
from harness.rule_keys import Positive
from harness.run.exchanges import by_driver, driver_readings, exchanges, own_ledgers
from harness.run.facts import Facts
from harness.run.participants import NOISE_KB
from harness.run.run import Run
from harness.text import counted, listed, number

LEDGER_FACTOR = 16


class TrafficLimits(Check, frozen=True, kw_only=True):
    ledger_factor: Positive = LEDGER_FACTOR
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
    sampled = {series.gpu for series in recording.series if series.gpu is not None}
    for gpu, metric in product(sorted(sampled | {*facts.participants.gpus}), XGMI_TOTALS):
        traffic = _Traffic(limits, metric, gpu, recording, facts)
        if not traffic.peers and not any(len(link.readings) for link in traffic.links):
            continue
        said = {"ledger": traffic.peers, "driver": traffic.driver}
        witnesses |= (own := {name for name in said if said[name] is not None})
        growth += traffic.growth / 2
        if failure := traffic.failure():
            failures.append(replace(failure, metric=metric, gpu=gpu, compared_with=tuple(sorted(own))))
    agreeing = " and the ".join(sorted(witnesses))
    agreement = f"links carried {number(round(growth), 'KB')}, as the {agreeing} would have it"
    yield from failures
    if witnesses and growth and not failures:
        yield passed(agreement, compared_with=tuple(sorted(witnesses)))


class _Traffic:
    """One GPU's links in one direction, and what the other witnesses say of them."""

    def __init__(self, limits: TrafficLimits, metric: str, gpu: int, recording: Recording, facts: Facts) -> None:
        self.limits, self.metric, self.gpu, self.recording, self.facts = limits, metric, gpu, recording, facts
        self.links = recording.metric(metric, gpu)
        self.growth = sum(link.growth for link in self.links)
        self.driver = by_driver(facts.run, metric, gpu)
        self.peers = exchanges(facts, gpu, own_ledgers(facts))
        self.used = [(peer, exchange.least) for peer, exchange in self.peers or () if exchange.least > NOISE_KB]

    def failure(self) -> Finding | None:
        due = sum(exchange.least for _, exchange in self.peers or ())
        if failure := _wrong(self.limits, title(self.metric), self.growth, due, self.driver):
            if not self.links:
                return replace(failure, reason=Reason.MISSING, invariant="metric-recorded")
            word = drivers_word(self.facts.run, self.metric, self.gpu) if failure.reason == Reason.FLAT else ""
            return replace(failure, text=failure.text + word)
        return self._wrong_link() or self._too_few_links() or self._one_way_link() or self._doubt()

    def _wrong_link(self) -> Finding | None:
        """The driver names a link by its peer, and the profiler by a slot. The totals since boot pair the two."""
        links, slack = [link for link in self.links if len(link.readings)], self.limits.level_slack
        for peer, due in self.used:
            if readings := driver_readings(self.facts.run, self.metric, self.gpu, peer):
                before, after = readings
                slots = [link for link in links if before <= link.readings[0] <= after]
                low, high = before * (1 - slack) - NOISE_KB, after * (1 + slack) + NOISE_KB
                if not any(low <= link.readings[0] <= high for link in links):
                    seen = f"no link's {title(self.metric)} starts near {number(before, 'KB')}"
                    message = f"{seen}, the driver's total for the link to GPU {peer}"
                    return failed(Reason.MISMATCH, message, "starts-at-driver", peer=peer)
                if len(slots) == 1 and before:
                    what = f"{title(self.metric)} on link {slots[0].link}, to GPU {peer},"
                    if failure := _wrong(self.limits, what, slots[0].growth, due, after - before):
                        return replace(failure, link=slots[0].link, peer=peer)
        return None

    def _too_few_links(self) -> Finding | None:
        limits, links, used = self.limits, self.links, self.used
        if not used:
            return None
        links_to_a_peer = max(1, sum(link.growth > NOISE_KB for link in links) / len(used))
        confirmed = (self.driver or 0) >= sum(due for _, due in used) * (1 - limits.driver_slack)
        share = limits.min_share_of_both / 2 if confirmed else 1 / limits.ledger_factor
        least = min(due for _, due in used) * share // links_to_a_peer
        still = [link for link in links if link.growth < least]
        wired = [link for link in links if link.readings.any()]
        # With no map of the machine, some peers may have been reached over PCIe.
        expected = len(used) if used[0][0] is not None else min(len(used), len(wired))
        if (moving := len(links) - len(still)) >= expected:
            return None
        totals = [link for metric in XGMI_TOTALS for link in self.recording.metric(metric, self.gpu)]
        moving_either_way = {link.link for link in totals if link.growth >= least}
        suspects = [link.link for link in still if link.link in moving_either_way]
        suspects = suspects or [link.link for link in still if link in wired]
        seen = (
            f"{title(self.metric)} moved on {counted(moving, 'link')}, for {counted(len(used), 'peer')} in the ledger"
        )
        if len(suspects) == 1:
            return failed(Reason.FLAT, f"{seen}: link {suspects[0]} stayed flat", "link-per-peer", link=suspects[0])
        message = f"{seen}: links {listed(suspects, 8)} stayed flat" if suspects else seen
        return failed(Reason.FLAT, message, "link-per-peer")

    def _one_way_link(self) -> Finding | None:
        """A link that is still in one direction alone. Only the ledger can say that data went both ways."""
        [other] = set(XGMI_TOTALS) - {self.metric}
        for link in self.links:
            opposite = sum(one.growth for one in self.recording.metric(other, self.gpu) if one.link == link.link)
            if not link.growth and opposite > 4 * NOISE_KB and any(one.growth for one in self.links):
                grew = f"{title(other)} grew by {number(opposite, 'KB')}"
                seen = f"{title(self.metric)} stayed flat on link {link.link}, while {grew}"
                if self.peers and len(self.used) == len(self.peers):
                    return failed(Reason.FLAT, f"{seen}; the ledger has data go both ways", "both-ways", link=link.link)
                return warned(Reason.FLAT, f"{seen}; data may have gone one way only", "both-ways", link=link.link)
        return None

    def _doubt(self) -> Finding | None:
        """What another job on the same links would give, and so would a wrong count."""
        limits, facts, driver = self.limits, self.facts, self.driver
        seen = f"{title(self.metric)} grew by {number(self.growth, 'KB')}"
        if driver is not None:
            if self.growth < limits.min_share_of_both * driver - NOISE_KB and len(facts.run.processes) == 1:
                message = f"{seen}, and the driver counted {number(driver, 'KB')}; another job may have used the links"
                return warned(Reason.MISMATCH, message, "reaches-driver")
        elif (peers := exchanges(facts, self.gpu, facts.host_ledgers)) is not None:
            most = sum(exchange.sent + exchange.received for _, exchange in peers) // 2
            if self.growth > most * limits.ledger_factor + NOISE_KB:
                message = f"{seen}, for {number(most, 'KB')} in the ledger; another job may be using the links"
                return warned(Reason.MISMATCH, message, "within-ledger")
        return None


def _wrong(limits: TrafficLimits, what: str, growth: float, due: int, driver: int | None) -> Finding | None:
    """Another job on the links can only add to the profiler's count and to the driver's."""
    seen = f"{what} grew by {number(growth, 'KB')}"
    if driver is not None and growth > driver * (1 + limits.driver_slack) + NOISE_KB:
        message = f"{seen}; the driver counted only {number(driver, 'KB')}, in a longer time"
        return failed(Reason.MISMATCH, message, "within-driver")
    reason = Reason.FLAT if growth <= NOISE_KB else Reason.MISMATCH
    if max(growth, 0) < due // limits.ledger_factor:
        return failed(reason, f"{seen}, for {number(due, 'KB')} in the ledger", "reaches-ledger")
    if driver is not None and growth < limits.min_share_of_both * min(due, driver) - NOISE_KB:
        message = f"{seen}, for {number(due, 'KB')} in the ledger and {number(driver, 'KB')} by the driver"
        return failed(reason, message, "reaches-both")
    return None


def drivers_word(run: Run, metric: str, gpu: int | None) -> str:
    """Who is at fault for a flat XGMI counter, as a sentence to add."""
    if (kilobytes := by_driver(run, metric, gpu)) is None:
        return ""
    if kilobytes > NOISE_KB:
        return f". The driver counted {number(kilobytes, 'KB')} meanwhile, so the profiler lost it"
    return ". The driver counted no traffic either, so the profiler is not at fault"
