"""The `measure` check: compares a run's measurements, such as link bandwidths, with bounds or with their peers."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from msgspec import field
from msgspec.structs import replace

from harness import measures
from harness.checks.check import Bounds, Entry, Mistakes, RunCheck, regex_mistakes
from harness.checks.misspelt import misspellings
from harness.checks.peers import Comparison, Peers
from harness.grouping import grouped
from harness.result import Finding, Findings, Measured, Reason, Status, failed, or_pass, skipped
from harness.rule_keys import OneOrMore, Share, Text, as_list
from harness.run.facts import Facts
from harness.run.log_patterns import first_match
from harness.run.record import Gpu
from harness.text import counted, listed, suggestion

_COPY_ENGINE_HINT = (
    "HIP's choice of copy engine can halve a DMA copy's speed; compare with the GFX (kernel) copies on this link"
)
_FAR_AHEAD_HINT = (
    "either this measurement is wrong or all the others are slow; set a minimum in the site profile to find out which"
)


class MeasureCheck(RunCheck, frozen=True, kw_only=True):
    """Compares a run's measurements, such as each link's bandwidth, with bounds or with their peers."""

    key = "measure"

    measure: OneOrMore
    """The name of the measurement to check, or a list of names. `*` matches any text."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Limits the check to measurements that have all these labels, such as `{"link": "xgmi"}`."""
    min: float | None = None
    """The lowest allowed value, in the measurement's unit."""
    max: float | None = None
    """The highest allowed value, in the measurement's unit."""
    min_share_of_peers: Share | None = None
    """The lowest allowed ratio of a measurement to the upper quartile of its peers, which are the measurements of the
    same kind on other GPUs, links or nodes. With 0.6 and peers at 50 GB/s, a link under 30 GB/s fails.
    """
    min_dma_share_of_peers: Share | None = None
    """A lower limit than `min_share_of_peers` for DMA copies, whose speed can be halved by HIP's choice of copy engine.
    A DMA copy between the two limits gives a warning instead of a failure. With 0.4 and peers at 50 GB/s, it fails
    under 20 GB/s.
    """
    optional: bool = False
    """If true, the check does not apply to a run that lacks the measurement. Otherwise such a run fails."""
    skip_on: Text | None = None
    """A regular expression for the log line in which the workload says that it skipped these measurements, on one GPU
    or on all. If a line matches, the check reports a skip, and checks only the measurements that exist.
    """

    @classmethod
    def expanded(cls, entry: Entry) -> Entry:
        return {**entry, "measure": as_list(entry["measure"])}

    @property
    def judges_timing(self) -> bool:
        return any(limit is not None for limit in (self.min, self.max, self.min_share_of_peers))

    def mistakes(self) -> Mistakes:
        yield from Bounds(self.min, self.max).mistakes()
        yield from regex_mistakes(self.skip_on, "skip_on")

    def with_limits(self, limits: Mapping[str, Any]) -> "MeasureCheck":
        """Applies a rule file's `thresholds`. A stricter `min_share_of_peers` also applies to DMA copies."""
        is_tighter = limits.get("min_share_of_peers", 0) > (self.min_share_of_peers or 0)
        return replace(self, **({"min_dma_share_of_peers": None} if is_tighter else {}) | dict(limits))

    def of_run(self, facts: Facts) -> Findings:
        left_out = self.skip_on and first_match([self.skip_on], facts.run.log or [])
        if left_out:
            yield skipped(Reason.WORKLOAD_SKIPPED, left_out)
        if not left_out or self.select(facts.measurements):
            gpus = facts.run.record.gpus if facts.run.record else ()
            yield from self.judge(facts.measurements, gpus, facts.why_missing(measures.BANDWIDTH))
        else:
            yield from self._misspellings(self.measure, facts.measurements)

    def select(self, measurements: Iterable[Measured]) -> list[Measured]:
        named = (one for one in measurements if any(fnmatchcase(one.name, name) for name in self.measure))
        return [one for one in named if self.labels.items() <= one.labels.items()]

    def judge(self, measurements: Sequence[Measured], gpus: Sequence[Gpu], untimed: str | None) -> Findings:
        """Checks the measurements that the rule selects.

        If the run's timings are not from real hardware, `untimed` gives the reason, and speeds such as bandwidths are
        not checked. Otherwise `untimed` is None.
        """
        own, bounds = self.select(measurements), Bounds(self.min, self.max)
        absent = [name for name in self.measure if not any(fnmatchcase(one.name, name) for one in own)]
        if absent and not self.optional:
            yield self._absent(absent[0], measurements)
            return
        failures = [*self._misspellings(absent, measurements)]
        if self.min_share_of_peers and bounds == Bounds():
            own = list(filter(measures.is_peak, own))
        if untimed and (self.min_share_of_peers or bounds != Bounds()) and any(map(measures.is_rate, own)):
            yield skip_of_rates(untimed)
            own = [one for one in own if not measures.is_rate(one)]
        failures += _out_of_bounds(own, bounds)
        if self.min_share_of_peers:
            kinds = grouped(filter(measures.is_peak, own), measures.kind).values()
            among_peers = [alike for alike in kinds if len(alike) > 1]
            failures += self._outliers([Peers(alike, gpus) for alike in among_peers], self.min_share_of_peers)
            failures += (
                failure_of(one, f"Expected {name_of(one)} to be more than 0, found {value_of(one)}", "above-zero")
                for one, *peers in kinds
                if one.value <= 0 and not peers
            )
            if bounds == Bounds():
                own = [one for alike in among_peers for one in alike]
        yield from or_pass(failures, "; ".join(measures.spreads(own)))

    def why_not_applied(self, measurements: Sequence[Measured]) -> str:
        """Explains why a check or a site's minimum gave no finding for these measurements."""
        own = self.select(measurements)
        if not own:
            return self._absent(self.measure[0], measurements).text
        if not any(map(measures.is_peak, own)):
            return f"Expected {own[0].name} at peak load, found it only with the load {own[0].labels['load']}"
        return f"Expected several comparable measurements of {own[0].name}, but none has a peer to compare with"

    def only_warns(self, slow: Comparison) -> bool:
        is_dma = slow.measurement.labels.get("executor") == "DMA"
        return is_dma and self.min_dma_share_of_peers is not None and slow.share >= self.min_dma_share_of_peers

    def graded(self, slow: Comparison, failure: Finding) -> Finding:
        return replace(failure, status=Status.WARN, hint=_COPY_ENGINE_HINT) if self.only_warns(slow) else failure

    def _misspellings(self, names: Iterable[str], measurements: Sequence[Measured]) -> Findings:
        for name in names:
            yield from misspellings(name, self.labels, measurements)

    def _outliers(self, kinds: Sequence[Peers], least: float) -> Findings:
        """Yields one finding for each link or GPU that differs too much from its peers, the slowest first."""
        found = [one for peers in kinds for one in peers.comparisons(least) if one.share < least]
        found.sort(key=lambda one: (self.only_warns(one), one.share))
        for slow, *_ in grouped(found, lambda one: measures.subject(one.measurement)).values():
            text = too_slow_message(slow, name_of(slow.measurement), f"its {counted(slow.peers, 'peer')}", least)
            yield self.graded(slow, failure_of(slow.measurement, text, "like-peers"))
        ahead = filter(None, (peers.far_ahead() for peers in kinds))
        for fast, *_ in grouped(ahead, lambda one: measures.subject(one.measurement)).values():
            text = far_ahead_message(fast, name_of(fast.measurement), f"its {counted(fast.peers, 'peer')}")
            finding = as_far_ahead(failure_of(fast.measurement, text, "like-peers"))
            # A link only warns, because its rated speed shows that the others are healthy. GPUs have no such rating.
            yield replace(finding, status=Status.WARN) if "source" in fast.measurement.labels else finding

    def _absent(self, name: str, measurements: Sequence[Measured]) -> Finding:
        named = [one for one in measurements if fnmatchcase(one.name, name)]
        if named:
            wanted = ", ".join(f"{key} = {value}" for key, value in self.labels.items())
            have = (", ".join(f"{key} = {one.labels.get(key, 'nothing')}" for key in self.labels) for one in named)
            hint = f"the run's measurements have {listed(dict.fromkeys(have))}"
            return failed(
                Reason.MISSING,
                f"Expected a measurement of {name} with the labels {wanted}, found none",
                "measured",
                hint=hint,
            )
        names = dict.fromkeys(one.name for one in measurements)
        hint = (
            suggestion(name, names)
            if names
            else "a run has measurements only if its workload succeeded and wrote a ledger"
        )
        return failed(Reason.MISSING, f"Expected a measurement named {name}, found none", "measured", hint=hint)


def _out_of_bounds(own: Sequence[Measured], bounds: Bounds) -> Findings:
    wrong = [one for one in own if one.value not in bounds]
    wrong.sort(key=lambda one: one.value if bounds.min is not None and one.value < bounds.min else -one.value)
    for worst, *_ in grouped(wrong, measures.subject).values():
        expected = f"{bounds} {worst.unit}".rstrip()
        yield failure_of(worst, f"Expected {name_of(worst)} to be {expected}, found {value_of(worst)}", "within-bounds")


def too_slow_message(slow: Comparison, name: str, peers: str, least: float) -> str:
    reference = measures.amount(slow.reference, slow.measurement.unit)
    return (
        f"Expected {name} to reach {least:.0%} of the performance of {peers}, "
        f"found {value_of(slow.measurement)} against their {reference} ({slow.share:.0%})"
    )


def far_ahead_message(fast: Comparison, name: str, peers: str) -> str:
    reference = measures.amount(fast.reference, fast.measurement.unit)
    return (
        f"Expected {name} to be close to {peers}, "
        f"found {value_of(fast.measurement)} against their {reference} ({fast.share:,.1f} times their performance)"
    )


def as_far_ahead(finding: Finding) -> Finding:
    return replace(finding, hint=_FAR_AHEAD_HINT, invariant="not-far-ahead")


def skip_of_rates(cause: str) -> Finding:
    return skipped(
        Reason.UNSUPPORTED, f"The check needs {measures.BANDWIDTH}, but {cause}", capability=measures.BANDWIDTH
    )


def value_of(measurement: Measured) -> str:
    return measures.amount(measurement.value, measurement.unit)


def name_of(measurement: Measured) -> str:
    """Returns a measurement's name for a message, such as `link_bandwidth (GFX) to GPU 3`, with any PCI addresses.

    The name omits the measurement's own GPU, because `Finding.message` puts that in front.
    """
    addresses = " to ".join(
        measurement.labels[end] for end in ("gpu", "source", "destination") if end in measurement.labels
    )
    if measurement.gpu is None:
        where = f" of {measures.place(measurement)}" if measures.place(measurement) else ""
    elif measurement.peer is None:
        where = f" at {addresses}" if ":" in addresses else ""
    else:
        where = f" to GPU {measurement.peer} ({addresses})"
    return measures.title(measurement) + where


def failure_of(measurement: Measured, text: str, invariant: str) -> Finding:
    where = {"gpu": measurement.gpu, "peer": measurement.peer, "subject": measures.subject(measurement)}
    return failed(Reason.OUT_OF_RANGE, text, invariant, **where)
