"""The `measurements` check: tests of a run's measurements that need no configured limit and no peers."""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from harness import measures
from harness.checks.check import RunCheck
from harness.checks.kinds.measure import failure_of, name_of, skip_of_rates, value_of
from harness.grouping import grouped
from harness.result import Findings, Measured, Reason, failed, or_pass, passed, warned
from harness.run.expected import WORKLOADS, invalid_load_labels, makes_measurements, missing, missing_host_routes
from harness.run.facts import Facts
from harness.run.ledger import Ledger
from harness.run.measurements import highest_between_cards, hives, placed
from harness.run.record import Gpu
from harness.text import counted, listed


class MeasurementsCheck(RunCheck, frozen=True, kw_only=True):
    """Checks that a run's measurements are complete and possible, or that its GPUs form one XGMI hive."""

    key = "measurements"

    measurements: Literal["complete", "possible", "one-hive"]
    """What to check. `complete`: the workload reported every measurement that it should. `possible`: each rate is
    physically possible. `one-hive`: XGMI links connect all cards.
    """

    def of_run(self, facts: Facts) -> Findings:
        if self.measurements == "complete":
            ledgers = list(filter(makes_measurements, facts.run.ledgers))
            count = sum(len(ledger.measurements or ()) for ledger in ledgers)
            failures = (failure for ledger in ledgers for failure in _missing(ledger, facts))
            yield from or_pass(failures, f"All {counted(count, 'measurement')} are present" if ledgers else None)
        elif self.measurements == "possible":
            yield from _impossible([one for one in facts.measurements if one.name in measures.HIGHEST_RATES], facts)
        elif facts.run.record:
            yield from _broken_hive(facts.run.record.gpus)


def _missing(ledger: Ledger, facts: Facts) -> Findings:
    where = f"the ledger of {ledger.workload} (process {ledger.pid})"
    if not ledger.measurements:
        yield failed(Reason.MISSING, f"Expected measurements in {where}, found none", "measured")
        return
    absent = (placed(Measured(name, 0, "", labels), facts.run) for name, labels in missing(ledger, facts.run.log))
    for name, own in grouped(absent, lambda one: one.name).items():
        titles = listed(dict.fromkeys(measures.title(one).replace("*", "") for one in own))
        places = listed(dict.fromkeys(map(measures.place, own)))
        yield failed(Reason.MISSING, f"Expected {titles} of {places} in {where}, found none", "measured", subject=name)
    for executor, routes, found in missing_host_routes(ledger):
        expected = f"host_bandwidth ({executor}) of {counted(routes, 'route')}"
        yield failed(Reason.MISSING, f"Expected {expected} in {where}, found {found}", "routes-measured")


def _impossible(rates: Sequence[Measured], facts: Facts) -> Findings:
    if rates and (cause := facts.why_missing(measures.BANDWIDTH)):
        yield skip_of_rates(cause)
        return
    gpus = facts.run.record.gpus if facts.run.record else []
    failures = []
    for own in grouped((one for one in rates if _is_wrong(one, gpus)), lambda one: one.name).values():
        text = (
            f"Expected {name_of(own[0])} to be {_possible_range(own[0], gpus)}, found {value_of(own[0])}, "
            f"which is impossible"
        )
        if own[1:]:
            text += f". The same is true of {len(own) - 1:,} more of the {own[0].name} measurements"
        failure = failure_of(own[0], text, "rate-possible")
        failures.append(replace(failure, hint="the workload's timer or its ledger is wrong"))
    passing = f"The run has {counted(len(rates), 'rate')}, all physically possible" if rates else None
    yield from or_pass(failures or _false_loads(facts), passing)


def _highest(rate: Measured, gpus: Sequence[Gpu]) -> float:
    return (rate.name == "link_bandwidth" and highest_between_cards(rate, gpus)) or measures.highest_possible(rate)


def _possible_range(rate: Measured, gpus: Sequence[Gpu]) -> str:
    lowest = measures.lowest_possible(rate)
    highest = measures.amount(_highest(rate, gpus), measures.HIGHEST_RATES[rate.name][1])
    return f"{f'at least {lowest:.3g}' if lowest else 'more than 0'} and at most {highest}"


def _is_wrong(rate: Measured, gpus: Sequence[Gpu]) -> bool:
    if rate.unit != measures.HIGHEST_RATES[rate.name][1]:
        return rate.labels.get("workload") in WORKLOADS or measures.is_impossible(rate)
    return measures.is_impossible(rate) or rate.value > _highest(rate, gpus)


def _false_loads(facts: Facts) -> Findings:
    for ledger in filter(makes_measurements, facts.run.ledgers):
        for load in invalid_load_labels(ledger, facts.run):
            where = f"the ledger of {ledger.workload} (process {ledger.pid})"
            text = (
                f"Expected only peak-load measurements in {where}, because the launch asked for peak load, "
                f"found some with the load {load}"
            )
            hint = "measurements below peak load are not compared with their peers or with a site's minimums"
            yield failed(Reason.MISMATCH, text, "peak-load", hint=hint)


def _broken_hive(gpus: Sequence[Gpu]) -> Findings:
    """Checks that all cards form one XGMI hive.

    A comparison with peers would miss a hive that is split into equal parts, because every card then has equally many
    links.
    """
    groups = hives(gpus)
    cards = [gpu for hive in groups for gpu in hive]
    linked = {gpu.card for gpu in gpus if gpu.xgmi_peers}
    lone = [gpu for gpu in cards if gpu.card not in linked]
    if len(cards) < 2:
        return
    expected = f"Expected the {cards[0].arch} cards to form one XGMI hive"
    if lone == cards:
        hint = 'a virtual machine may hide all links; set "xgmi_peers" in a site profile to make this a failure'
        text = f"{expected}, found no link on any of the {len(cards)}"
        yield warned(Reason.MISSING, text, "cards-linked", hint=hint)
        return
    for gpu in lone:
        text = f"{expected}, found no link on the card at {gpu.pci}"
        hint = "the other cards have links; see amd-smi topology"
        yield failed(Reason.MISSING, text, "cards-linked", gpu=gpu.index, hint=hint)
    found = [hive for hive in groups if len(hive) > 1]
    if len(found) > 1:
        members = "; ".join(listed((gpu.pci for gpu in hive), 8) for hive in found)
        text = f"{expected}, found {len(found)}: {members}"
        yield failed(Reason.MISSING, text, "one-hive", hint="no link joins these groups; see amd-smi topology")
    elif found and not lone:
        yield passed(f"{len(found[0])} cards form one XGMI hive")
