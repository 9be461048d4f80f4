"""Checks on a run's figures, such as each link's bandwidth."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec import field

from harness import figures
from harness.checks.check import Bounds, Entry, Mistakes, RunCheck, as_list, regex_mistake
from harness.checks.log import first_match
from harness.grouping import grouped
from harness.result import Finding, Findings, Measured, Reason, failed, or_pass, skipped
from harness.run.facts import Facts
from harness.text import counted, listed, suggestion


class MeasureCheck(RunCheck, frozen=True, kw_only=True):
    key = "measure"

    measure: tuple[str, ...]
    labels: Mapping[str, str] = field(default_factory=dict)
    min: float | None = None
    max: float | None = None
    min_share_of_peers: float | None = None
    optional: bool = False
    skip_on: str | None = None
    """The line with which a workload says that it left these figures out, on one GPU or on all."""

    @classmethod
    def spelt_out(cls, entry: Entry) -> Entry:
        return {**entry, "measure": as_list(entry["measure"])}

    def mistakes(self) -> Mistakes:
        yield from Bounds(self.min, self.max).mistakes()
        if self.skip_on and (mistake := regex_mistake(self.skip_on)):
            yield ("skip_on",), mistake

    def of_run(self, facts: Facts) -> Findings:
        left_out = self.skip_on and first_match([self.skip_on], facts.run.log or [])
        if left_out:
            yield skipped(Reason.WORKLOAD_SKIPPED, left_out)
        if not left_out or self.select(facts.measurements):
            yield from self.judge(facts.measurements)

    def select(self, measurements: Iterable[Measured]) -> list[Measured]:
        named = (one for one in measurements if any(fnmatchcase(one.name, name) for name in self.measure))
        return [one for one in named if self.labels.items() <= one.labels.items()]

    def judge(self, measurements: Sequence[Measured]) -> Findings:
        own, bounds = self.select(measurements), Bounds(self.min, self.max)
        absent = [name for name in self.measure if not any(fnmatchcase(one.name, name) for one in own)]
        if absent and not self.optional:
            yield self._absent(absent[0], measurements)
            return
        failures = [*_out_of_bounds(own, bounds)]
        if self.min_share_of_peers:
            kinds = grouped(filter(figures.is_peak, own), figures.kind).values()
            among_peers = [alike for alike in kinds if len(alike) > 1]
            failures += _outliers(among_peers, self.min_share_of_peers)
            failures += (
                _failure(one, "; expected more than 0") for one, *peers in kinds if one.value <= 0 and not peers
            )
            if bounds == Bounds():
                own = [one for alike in among_peers for one in alike]
        yield from or_pass(failures, "; ".join(figures.spreads(own)))

    def _absent(self, name: str, measurements: Sequence[Measured]) -> Finding:
        named = [one for one in measurements if fnmatchcase(one.name, name)]
        if named:
            wanted = ", ".join(f"{key} = {value}" for key, value in self.labels.items())
            have = (", ".join(f"{key} = {one.labels.get(key, 'nothing')}" for key in self.labels) for one in named)
            hint = f"those of the run have {listed(dict.fromkeys(have))}"
            return failed(Reason.MISSING, f"no {name} has the labels {wanted}", hint=hint)
        names = dict.fromkeys(one.name for one in measurements)
        hint = suggestion(name, names) if names else "figures come from the ledger of a workload that passed"
        return failed(Reason.MISSING, f"the run has no measurement named {name}", hint=hint)


def _out_of_bounds(own: Sequence[Measured], bounds: Bounds) -> Findings:
    wrong = [one for one in own if one.value not in bounds]
    wrong.sort(key=lambda one: one.value if bounds.min is not None and one.value < bounds.min else -one.value)
    for worst, *_ in grouped(wrong, figures.subject).values():
        yield _failure(worst, f"; expected {bounds} {worst.unit}".rstrip())


def _outliers(kinds: Sequence[Sequence[Measured]], least: float) -> Findings:
    """Each link or GPU once, with its worst figure, and the worst first."""
    found = []
    for alike in kinds:
        for one in alike:
            usual = figures.usual_of(other for other in alike if other is not one)
            if (share := figures.share(one, usual)) < least:
                found.append((share, one, usual, len(alike) - 1))
    found.sort(key=lambda entry: entry[0])
    for (share, one, usual, peers), *_ in grouped(found, lambda entry: figures.subject(entry[1])).values():
        seen = f", against {figures.amount(usual, one.unit)} among its {counted(peers, 'peer')}"
        yield _failure(one, f"{seen}: {share:.0%} of theirs; expected {figures.at_least(least)}")


def _failure(figure: Measured, rest: str) -> Finding:
    """A finding's message begins with its GPU."""
    addresses = " to ".join(figure.labels[end] for end in ("gpu", "source", "destination") if end in figure.labels)
    if figure.gpu is None:
        where = f" of {figures.place(figure)}" if figures.place(figure) else ""
    elif figure.peer is None:
        where = f" at {addresses}" if ":" in addresses else ""
    else:
        where = f" to GPU {figure.peer} ({addresses})"
    text = f"{figures.title(figure)}{where} is {figures.amount(figure.value, figure.unit)}{rest}"
    return failed(Reason.OUT_OF_RANGE, text, gpu=figure.gpu, peer=figure.peer, subject=figures.subject(figure))
