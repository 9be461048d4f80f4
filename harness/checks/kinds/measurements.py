"""Checks on a run's measurements that need neither a limit nor peers."""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from harness import figures
from harness.checks.check import RunCheck
from harness.checks.kinds.measure import failure_of, skip_of_rates
from harness.grouping import grouped
from harness.result import Findings, Measured, Reason, failed, or_pass, passed
from harness.run.expected import WORKLOADS, makes_measurements, missing, missing_host_routes
from harness.run.facts import Facts
from harness.run.ledger import Ledger
from harness.run.measurements import hives, placed
from harness.run.record import Gpu
from harness.text import counted, listed


class MeasurementsCheck(RunCheck, frozen=True, kw_only=True):
    key = "measurements"

    measurements: Literal["complete", "possible", "one-hive"]

    def of_run(self, facts: Facts) -> Findings:
        if self.measurements == "complete":
            ledgers = list(filter(makes_measurements, facts.run.ledgers))
            count = sum(len(ledger.measurements or ()) for ledger in ledgers)
            failures = (failure for ledger in ledgers for failure in _missing(ledger, facts))
            yield from or_pass(failures, f"all {counted(count, 'measurement')} are there" if ledgers else None)
        elif self.measurements == "possible":
            yield from _impossible([one for one in facts.measurements if one.name in figures.HIGHEST_RATES], facts)
        elif facts.run.record:
            yield from _split_hive(facts.run.record.gpus)


def _missing(ledger: Ledger, facts: Facts) -> Findings:
    where = f"the ledger of {ledger.workload} (process {ledger.pid})"
    if not ledger.measurements:
        yield failed(Reason.MISSING, f"Expected measurements in {where}, found none")
        return
    absent = (placed(Measured(name, 0, "", labels), facts.run) for name, labels in missing(ledger, facts.run.log))
    for name, own in grouped(absent, lambda one: one.name).items():
        titles = listed(dict.fromkeys(figures.title(one).replace("*", "") for one in own))
        places = listed(dict.fromkeys(map(figures.place, own)))
        yield failed(Reason.MISSING, f"Expected {titles} of {places} in {where}, found none", subject=name)
    for executor, routes, found in missing_host_routes(ledger):
        expected = f"host_bandwidth ({executor}) of {counted(routes, 'route')}"
        yield failed(Reason.MISSING, f"Expected {expected} in {where}, found {found}")


def _impossible(rates: Sequence[Measured], facts: Facts) -> Findings:
    if rates and (cause := facts.lacks(figures.BANDWIDTH)):
        yield skip_of_rates(cause)
        return
    failures = []
    for name, own in grouped(filter(_is_wrong, rates), lambda one: one.name).items():
        limit = figures.amount(figures.highest_possible(own[0]), figures.HIGHEST_RATES[name][1])
        others = f" (and {len(own) - 1:,} more of this name)" if own[1:] else ""
        failure = failure_of(own[0], f", which is impossible{others}; expected more than 0 and at most {limit}")
        failures.append(replace(failure, hint="the workload's timer or its ledger is wrong"))
    yield from or_pass(failures, f"{counted(len(rates), 'rate')} within what hardware can do" if rates else None)


def _is_wrong(rate: Measured) -> bool:
    has_wrong_unit = rate.labels.get("workload") in WORKLOADS and rate.unit != figures.HIGHEST_RATES[rate.name][1]
    return has_wrong_unit or figures.is_impossible(rate)


def _split_hive(gpus: Sequence[Gpu]) -> Findings:
    """Each card of a split hive reaches as many as its peers do. A single card that fell off is not a hive."""
    found = [hive for hive in hives(gpus) if len(hive) > 1]
    if len(found) > 1:
        members = "; ".join(listed((gpu.pci for gpu in hive), 8) for hive in found)
        text = f"Expected the {found[0][0].arch} cards to form one XGMI hive, found {len(found)}: {members}"
        yield failed(Reason.MISSING, text, hint="no link joins these groups; see amd-smi topology")
    elif found:
        yield passed(f"{len(found[0])} cards form one XGMI hive")
