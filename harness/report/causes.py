"""Groups the failures and warnings of a result by their cause."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from msgspec import Struct

from harness.checks.defects import fixed
from harness.grouping import grouped
from harness.profiler.metrics import XGMI_TOTALS
from harness.report.consequences import causes_first, explains
from harness.report.problems import Problem, problems_of
from harness.report.symptoms import SAMPLE_EFFECTS, Effect, Symptom, gpus_of, symptoms
from harness.report.titles import layer_of, title_of
from harness.result import Finding, Layer, Reason, Result, RunInfo, Status

_NO_READINGS = (Effect.NO_SAMPLES, Effect.FEW_SAMPLES, Effect.UNSUPPORTED_READING, Effect.FLAT_READING)
_SHARED_CAUSE_THRESHOLD = 3
"""The threshold for reporting several similar failures on one GPU as a single fault of that GPU.

It takes at least this many slow links, or more than this many metrics that fail in the same way.
"""
_WORST_FIRST = (Status.FAIL, Status.WARN, Status.SKIP)

_Group = list[Symptom]
"""A list of symptoms that have one cause. The first symptom explains the others."""


class Cause(Struct, frozen=True, eq=False):
    status: Status
    """The worst status among the cause's findings."""
    title: str
    is_named: bool
    """True if the title says more than the first finding's message does, so that reports show it as a heading."""
    layer: Layer | None
    problems: list[Problem]
    """The problems that the cause explains, with the most direct one first."""

    @property
    def lead(self) -> Problem:
        return self.problems[0]

    @property
    def findings(self) -> list[Finding]:
        return [finding for problem in self.problems for finding in problem.findings]

    @property
    def ids(self) -> list[str]:
        return list(dict.fromkeys(id for problem in self.problems for id in problem.ids))

    @property
    def is_known(self) -> bool:
        """True if this is a warning that a known profiler defect is present, or seems to be fixed."""
        return self.lead.reason == Reason.KNOWN_DEFECT or fixed.CHECK_ID in self.lead.ids


def causes(result: Result) -> list[Cause]:
    """Groups every finding that did not pass under exactly one cause, and returns the causes with failures first."""
    not_passed = [check for check in result.checks if check.status != Status.PASS]
    faults = (check for check in not_passed if check.status != Status.SKIP)
    found: list[Cause] = []
    for own in grouped(faults, lambda check: result.runs[check.run].host or check.run).values():
        order = {id(check): place for place, check in enumerate(own)}
        groups = _groups(sorted(symptoms(own, result.runs), key=causes_first))
        groups.sort(key=lambda group: order[id(group[0].first)])
        found += (_cause(group, result.runs) for group in groups)
    for skip in problems_of(check for check in not_passed if check.status == Status.SKIP):
        found.append(_cause(list(symptoms(skip.findings, result.runs)), result.runs))
    return sorted(found, key=lambda cause: _WORST_FIRST.index(cause.status))


def _cause(group: _Group, runs: Sequence[RunInfo]) -> Cause:
    problems = problems_of(finding for symptom in group for finding in symptom.findings)
    title, is_named = title_of(group, runs[group[0].first.run])
    return Cause(problems[0].status, title, is_named, layer_of(group, runs[group[0].first.run]), problems)


def _groups(ordered: Sequence[Symptom]) -> list[_Group]:
    groups = _chains(ordered)
    failures = [group for group in groups if group[0].first.status == Status.FAIL]
    warnings = [group for group in groups if group[0].first.status != Status.FAIL]
    failures = _joined(_across_metrics(failures), _same_on_other_gpus)
    failures = _across_links(failures)
    return _by_problem([*failures, *_attach_to_gpu_failures(failures, _joined(warnings, _same_on_other_gpus))])


def _chains(ordered: Iterable[Symptom]) -> list[_Group]:
    """Groups each symptom with the symptom that caused it. For example, a gap in the sampling causes a wrong total.

    `ordered` must list failures before warnings, and causes before their consequences. If a warning turns out to be the
    cause of a failure, it joins that failure's group.
    """
    groups: list[_Group] = []
    candidates: list[tuple[Symptom, _Group]] = []
    for symptom in ordered:
        if symptom.effect == Effect.OTHER and not symptom.first.defect:
            groups.append([symptom])
            continue
        related = (
            group
            for earlier, group in candidates
            if explains(earlier, symptom)
            or (earlier.first.status != symptom.first.status and explains(symptom, earlier))
        )
        if not (group := next(related, [])):
            groups.append(group)
        group.append(symptom)
        candidates.append((symptom, group))
    return groups


def _joined(groups: Iterable[_Group], key: Callable[[_Group], Hashable | None]) -> list[_Group]:
    """Merges the groups that have the same key. A group whose key is None is left alone."""
    alike = grouped(groups, lambda group: key(group) or id(group)).values()
    return [sorted((symptom for group in same for symptom in group), key=causes_first) for same in alike]


def _across_metrics(groups: Sequence[_Group]) -> list[_Group]:
    """Merges findings about different metrics of one GPU into one group if they probably have the same cause.

    The metrics are merged if none of them has valid readings, or if many of them fail in the same way. The XGMI read
    and write totals are also merged if both fail in the same way.
    """

    def place(group: _Group) -> tuple[object, ...]:
        return group[0].effect, group[0].first.run, group[0].first.gpu

    counts = Counter((place(group), group[0].first.invariant) for group in groups)

    def key(group: _Group) -> Hashable | None:
        lead = group[0]
        if lead.effect not in SAMPLE_EFFECTS:
            return None
        if lead.effect in _NO_READINGS:
            return place(group), lead.files
        if counts[place(group), lead.first.invariant] > _SHARED_CAUSE_THRESHOLD:
            return place(group), lead.first.invariant
        return (place(group), lead.first.invariant, lead.first.reason) if lead.data <= set(XGMI_TOTALS) else None

    return _joined(groups, key)


def _same_on_other_gpus(group: _Group) -> Hashable | None:
    lead = group[0]
    if lead.effect not in SAMPLE_EFFECTS:
        return None
    data = frozenset(name for symptom in group if symptom.effect == lead.effect for name in symptom.data)
    layers = frozenset(finding.layer for symptom in group for finding in symptom.findings if finding.layer)
    return lead.first.run, lead.effect, lead.first.invariant, data, lead.files, layers


def _across_links(groups: Sequence[_Group]) -> list[_Group]:
    """Merges the groups about slow links that share a GPU, if there are enough to show that the GPU is at fault."""

    def ends(group: _Group) -> list[tuple[int, int]]:
        first = group[0].first
        is_slow_link = group[0].effect == Effect.SLOW and first.peer is not None
        return [(first.run, gpu) for gpu in sorted(gpus_of(first))] if is_slow_link else []

    counts = Counter(end for group in groups for end in ends(group))
    return _joined(
        groups, lambda group: next((end for end in ends(group) if counts[end] >= _SHARED_CAUSE_THRESHOLD), None)
    )


def _attach_to_gpu_failures(failures: Sequence[_Group], warnings: Iterable[_Group]) -> Iterator[_Group]:
    """Moves the warnings about a GPU's missing readings into the failure that reports missing readings on that GPU.

    The report then shows one fault for the GPU. This applies only to a failure that concerns one GPU and several
    metrics. The function yields the warnings that it did not move.
    """

    def lone_gpu(group: _Group) -> tuple[int, int | None] | None:
        places = {(symptom.first.run, symptom.first.gpu) for symptom in group if symptom.effect == group[0].effect}
        return places.pop() if len(places) == 1 and group[0].effect in _NO_READINGS else None

    def metrics(group: _Group) -> set[str]:
        return {name for symptom in group for name in symptom.data}

    silent = {lone_gpu(group): group for group in failures if len(metrics(group)) > 1 and lone_gpu(group)}
    for warning in warnings:
        if failure := silent.get(lone_gpu(warning)):
            failure += warning
        else:
            yield warning


def _by_problem(groups: Sequence[_Group]) -> list[_Group]:
    """Merges the findings of unknown cause that have the same check, invariant and reason, so that they appear once."""

    def key(group: _Group) -> Hashable | None:
        first = group[0].first
        is_plain = group[0].effect == Effect.OTHER and not first.defect
        ids = tuple(finding.id for finding in group[0].findings)
        return (
            (first.run, first.rules, first.status, first.reason, first.invariant, frozenset(ids)) if is_plain else None
        )

    return _joined(groups, key)


def folded(found: Iterable[Cause], result: Result) -> list[list[Cause]]:
    """Groups similar causes, so that a report can show each group as one entry.

    Warnings and skips are similar if they have the same check and reason. Failures are similar if they are the same
    failure on different hosts.
    """
    seen: Counter[object] = Counter()

    def display_key(cause: Cause) -> object:
        lead = cause.lead
        if cause.status != Status.FAIL:
            return lead.status, lead.reason, lead.invariant, lead.ids
        same = cause.title, cause.layer, lead.rules, tuple(cause.ids)
        seen[same, result.runs[lead.run].host] += 1
        return same, seen[same, result.runs[lead.run].host]

    return list(grouped(found, display_key).values())
