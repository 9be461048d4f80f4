"""Compares the XGMI counters with the bytes in the workload's ledger and with the driver's own totals."""

from itertools import product

from msgspec.structs import replace

from harness.checks.check import Check
from harness.profiler.metrics import XGMI_TOTALS, title
from harness.profiler.recording import Recording
from harness.result import Finding, Findings, Reason, failed, passed, warned
from harness.rule_keys import Positive
from harness.run.facts import Facts
from harness.run.link_traffic import driver_growth, driver_readings, own_ledgers, peer_traffic
from harness.run.participants import NOISE_KB
from harness.run.run import Run
from harness.text import counted, listed, number

LEDGER_FACTOR = 16


class TrafficLimits(Check, frozen=True, kw_only=True):
    ledger_factor: Positive = LEDGER_FACTOR
    """For `traffic`: the factor by which an XGMI total's growth may differ from the bytes in the ledger. With 16 and
    1,600 MB in the ledger, growth under 100 MB fails. This allows for caches and overhead, but not for a wrong unit.
    """
    min_share_of_both: float = 0.6
    """For `traffic`: the lowest allowed growth of an XGMI total, as a fraction of the expected traffic. The expected
    traffic is the ledger's or the driver's amount, whichever is smaller. With 0.6, 1,000 MB in the ledger and 1,200 MB
    from the driver, growth under 600 MB fails. There is a further margin of 1,024 KB.
    """
    driver_slack: float = 0.05
    """For `traffic`: the fraction by which an XGMI total may grow more than the driver's own total did. With 0.05 and
    1,000 MB from the driver, growth over 1,050 MB fails. There is a further margin of 1,024 KB. The limit is tight
    because the driver's count covers the whole run.
    """
    level_slack: float = 0.001
    """For `traffic`: a link's first sample must lie between the driver's totals from before and after the run. This is
    the tolerance, as a fraction of those totals, since `amd-smi` may round them. With 0.001 and a total of 500 GB, the
    sample may be 0.5 GB outside. There is a further margin of 1,024 KB.
    """


def check_traffic(limits: TrafficLimits, recording: Recording, facts: Facts) -> Findings:
    """Checks that each GPU's XGMI totals grew by about the bytes in the ledger, and by no more than the driver saw."""
    failures, sources, growth = [], set(), 0.0
    sampled = {series.gpu for series in recording.series if series.gpu is not None}
    for gpu, metric in product(sorted(sampled | {*facts.participants.gpus}), XGMI_TOTALS):
        traffic = _Traffic(limits, metric, gpu, recording, facts)
        if not traffic.peers and not any(len(link.readings) for link in traffic.links):
            continue
        amounts = {"ledger": traffic.peers, "driver": traffic.driver}
        sources |= (own := {name for name in amounts if amounts[name] is not None})
        growth += traffic.growth / 2
        if failure := traffic.failure():
            failures.append(replace(failure, metric=metric, gpu=gpu, compared_with=tuple(sorted(own))))
    agreeing = " and the ".join(sorted(sources))
    agreement = f"The links carried {number(round(growth), 'KB')}, which agrees with the {agreeing}"
    yield from failures
    if sources and growth and not failures:
        yield passed(agreement, compared_with=tuple(sorted(sources)))


class _Traffic:
    """One GPU's XGMI totals in one direction, with the corresponding amounts from the ledger and the driver."""

    def __init__(self, limits: TrafficLimits, metric: str, gpu: int, recording: Recording, facts: Facts) -> None:
        self.limits, self.metric, self.gpu, self.recording, self.facts = limits, metric, gpu, recording, facts
        self.links = recording.metric(metric, gpu)
        self.growth = sum(link.growth for link in self.links)
        self.driver = driver_growth(facts.run, metric, gpu)
        self.peers = peer_traffic(facts, gpu, own_ledgers(facts))
        self.used = [(peer, exchange.least) for peer, exchange in self.peers or () if exchange.least > NOISE_KB]

    def failure(self) -> Finding | None:
        ledger_kb = sum(exchange.least for _, exchange in self.peers or ())
        if failure := _wrong(self.limits, title(self.metric), self.growth, ledger_kb, self.driver):
            if not self.links:
                return replace(failure, reason=Reason.MISSING, invariant="metric-recorded")
            note = driver_note(self.facts.run, self.metric, self.gpu) if failure.reason == Reason.FLAT else ""
            return replace(failure, text=failure.text + note)
        return self._wrong_link() or self._too_few_links() or self._one_way_link() or self._inconclusive_difference()

    def _wrong_link(self) -> Finding | None:
        """Returns a failure for the first link whose samples disagree with the driver's totals, or else None.

        The driver names a link by the GPU at its other end, but the profiler only numbers the links. So each of the
        driver's links is matched with the series that starts at the same byte count.
        """
        links, slack = [link for link in self.links if len(link.readings)], self.limits.level_slack
        for peer, ledger_kb in self.used:
            if readings := driver_readings(self.facts.run, self.metric, self.gpu, peer):
                before, after = readings
                slots = [link for link in links if before <= link.readings[0] <= after]
                low, high = before * (1 - slack) - NOISE_KB, after * (1 + slack) + NOISE_KB
                if not any(low <= link.readings[0] <= high for link in links):
                    message = (
                        f"Expected a link whose {title(self.metric)} starts near {number(before, 'KB')}, "
                        f"which is the driver's total for the link to GPU {peer}, found none"
                    )
                    return failed(Reason.MISMATCH, message, "starts-at-driver", peer=peer)
                if len(slots) == 1 and before:
                    what = f"{title(self.metric)} on link {slots[0].link} (to GPU {peer})"
                    if failure := _wrong(self.limits, what, slots[0].growth, ledger_kb, after - before):
                        return replace(failure, link=slots[0].link, peer=peer)
        return None

    def _too_few_links(self) -> Finding | None:
        limits, links, used = self.limits, self.links, self.used
        if not used:
            return None
        links_to_a_peer = max(1, sum(link.growth > NOISE_KB for link in links) / len(used))
        confirmed = (self.driver or 0) >= sum(ledger_kb for _, ledger_kb in used) * (1 - limits.driver_slack)
        share = limits.min_share_of_both / 2 if confirmed else 1 / limits.ledger_factor
        least = min(ledger_kb for _, ledger_kb in used) * share // links_to_a_peer
        still = [link for link in links if link.growth < least]
        wired = [link for link in links if link.readings.any()]
        # Without the machine's topology, some peers may have been reached over PCIe.
        expected = len(used) if used[0][0] is not None else min(len(used), len(wired))
        if (moving := len(links) - len(still)) >= expected:
            return None
        totals = [link for metric in XGMI_TOTALS for link in self.recording.metric(metric, self.gpu)]
        moving_either_way = {link.link for link in totals if link.growth >= least}
        suspects = [link.link for link in still if link.link in moving_either_way]
        suspects = suspects or [link.link for link in still if link in wired]
        peers = counted(len(used), "peer")
        message = (
            f"Expected {title(self.metric)} to grow on a link to each of the {peers} in the ledger, "
            f"but it grew on {counted(moving, 'link')}"
        )
        if len(suspects) == 1:
            return failed(Reason.FLAT, f"{message}: link {suspects[0]} stayed flat", "link-per-peer", link=suspects[0])
        if suspects:
            message += f": links {listed(suspects, 8)} stayed flat"
        return failed(Reason.FLAT, message, "link-per-peer")

    def _one_way_link(self) -> Finding | None:
        """Returns a finding for a link whose total is flat in one direction but grows in the other.

        The finding is a failure if the ledger shows traffic in both directions, and otherwise a warning.
        """
        [other] = set(XGMI_TOTALS) - {self.metric}
        for link in self.links:
            opposite = sum(one.growth for one in self.recording.metric(other, self.gpu) if one.link == link.link)
            if not link.growth and opposite > 4 * NOISE_KB and any(one.growth for one in self.links):
                message = (
                    f"Expected traffic in both directions, but {title(self.metric)} stayed flat on link {link.link}, "
                    f"while {title(other)} grew by {number(opposite, 'KB')}"
                )
                if self.peers and len(self.used) == len(self.peers):
                    message += ". The ledger has traffic in both directions"
                    return failed(Reason.FLAT, message, "both-ways", link=link.link)
                return warned(
                    Reason.FLAT, f"{message}. The program may have sent data one way only", "both-ways", link=link.link
                )
        return None

    def _inconclusive_difference(self) -> Finding | None:
        """Returns a warning for a difference that either a wrong count or another job on the same links could cause."""
        limits, facts, driver = self.limits, self.facts, self.driver
        name, growth = title(self.metric), number(self.growth, "KB")
        if driver is not None:
            if self.growth < limits.min_share_of_both * driver - NOISE_KB and len(facts.run.processes) == 1:
                message = (
                    f"Expected {name} to grow by about the {number(driver, 'KB')} that the driver counted, "
                    f"but it grew by {growth}. Another job may have used the links"
                )
                return warned(Reason.MISMATCH, message, "reaches-driver")
        elif (peers := peer_traffic(facts, self.gpu, facts.host_ledgers)) is not None:
            most = sum(exchange.sent + exchange.received for _, exchange in peers) // 2
            if self.growth > most * limits.ledger_factor + NOISE_KB:
                message = (
                    f"Expected {name} to grow by about the {number(most, 'KB')} in the ledger, "
                    f"but it grew by {growth}. Another job may be using the links"
                )
                return warned(Reason.MISMATCH, message, "within-ledger")
        return None


def _wrong(limits: TrafficLimits, what: str, growth: float, ledger_kb: int, driver: int | None) -> Finding | None:
    """Returns a failure if an XGMI total grew more than the driver counted, or far less than the ledger says.

    Both are real faults even if another job uses the links, because its traffic raises the profiler's count and the
    driver's alike.
    """
    found, in_ledger = number(growth, "KB"), number(ledger_kb, "KB")
    if driver is not None and growth > driver * (1 + limits.driver_slack) + NOISE_KB:
        message = (
            f"Expected {what} to grow by at most the {number(driver, 'KB')} that the driver counted around the whole "
            f"run, but it grew by {found}"
        )
        return failed(Reason.MISMATCH, message, "within-driver")
    reason = Reason.FLAT if growth <= NOISE_KB else Reason.MISMATCH
    if max(growth, 0) < ledger_kb // limits.ledger_factor:
        message = f"Expected {what} to grow by about the {in_ledger} in the ledger, but it grew by {found}"
        return failed(reason, message, "reaches-ledger")
    if driver is not None and growth < limits.min_share_of_both * min(ledger_kb, driver) - NOISE_KB:
        message = (
            f"Expected {what} to grow by about the {in_ledger} in the ledger or the {number(driver, 'KB')} that the "
            f"driver counted, but it grew by {found}"
        )
        return failed(reason, message, "reaches-both")
    return None


def driver_note(run: Run, metric: str, gpu: int | None) -> str:
    """Returns a sentence to append to a flat XGMI counter's message, which says whether the driver counted traffic."""
    if (kilobytes := driver_growth(run, metric, gpu)) is None:
        return ""
    if kilobytes > NOISE_KB:
        return f". The driver counted {number(kilobytes, 'KB')} meanwhile, so the profiler lost that traffic"
    return ". The driver counted no traffic either, so the profiler is not at fault"
