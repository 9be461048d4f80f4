"""Compares a run with a site profile, so that a broken machine cannot pass by skipping every check."""

from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct, field
from msgspec.structs import replace

from harness.checks.check import Included, RuleSet
from harness.checks.kinds.measure import MeasureCheck
from harness.measures import BANDWIDTH, is_peak
from harness.profiler.preset import DEFAULT_MODE
from harness.profiler.tool import DEFAULT_TOOL
from harness.profiler.versions import CAPABILITIES, older
from harness.result import Finding, Findings, Measured, Reason, Status, Verdict, skipped, titled, verdict_of
from harness.run.record import FILE_NAME, RunRecord
from harness.spelling import near_miss
from harness.text import did_you_mean

_OWN_IDS = {
    *("launch", "site", "site-gpus", "site-xgmi-peers", "site-profiler", "site-rocm", "site-known-failures"),
    *("site-floors", "site-nodes"),
    *(f"site-{capability}" for capability in CAPABILITIES),
}
BASIC_CAPABILITIES = ("xgmi", "pcie", "perfetto", "rocpd", "sdma_usage", "hardware_counters")
"""The capabilities that a generated draft of a site profile lists, if the machine has them."""
_PROFILER_CAPABILITIES = {"perfetto", "rocpd", "sdma_usage", "hardware_counters", "python", "papi"}


class KnownFailure(Struct, frozen=True):
    check: str
    reason: str
    rules: str = "*"
    host: str | None = None
    gpu: int | None = None
    invariant: str | None = None


class Minimum(Struct, frozen=True):
    measure: str
    min: float
    labels: Mapping[str, str] = field(default_factory=dict)
    rules: str | None = None
    """The rule set whose runs must report the measurement. If None, the minimum applies to any run that reports it."""


class Site(Struct, frozen=True):
    name: str
    gpus: int = 0
    arch: str | None = None
    xgmi_peers: int = 0
    profiler: str | None = None
    rocm: str | None = None
    capabilities: tuple[str, ...] = ()
    known_failures: tuple[KnownFailure, ...] = ()
    floors: tuple[Minimum, ...] = ()
    nodes: tuple[str, ...] = ()


def unknown_entries(site: Site, check_ids: Mapping[str, Collection[str]]) -> list[Finding]:
    """Returns findings for known failures that name no check, and for minimums that name no rule set.

    `check_ids` maps each rule set's name to the ids of its checks.
    """
    warnings = []
    for entry in site.known_failures:
        ids = {id for rules, own in check_ids.items() if _fits(rules, entry.rules) for id in own}
        if ids and entry.check not in _OWN_IDS and not any(_fits(id, entry.check) for id in ids):
            hint = (
                did_you_mean(entry.check, ids) or 'if the check belongs to another rule set, name that set in "rules"'
            )
            message = f'{site.name} lists a known failure of "{entry.check}", but no check has that id'
            warnings.append(Finding("site-known-failures", Status.WARN, message, Reason.MISSING, hint=hint))
    for rules in dict.fromkeys(minimum.rules.partition(":")[0] for minimum in site.floors if minimum.rules):
        if not any(_fits(name, rules) for name in check_ids):
            warnings += _minimum_for_unknown_rule_set(site, rules, check_ids)
    return warnings


def _minimum_for_unknown_rule_set(site: Site, rules: str, known: Collection[str]) -> Findings:
    """Reports a minimum in the site profile that names an unknown rule set.

    This fails only if the name looks misspelt, because the rule set may exist and just not be loaded.
    """
    message = f'{site.name} has a minimum for the rule set "{rules}", but no rule set has that name'
    shortened = (name for name in known if name.lower().startswith(rules.lower()) and did_you_mean(rules, [name]))
    if meant := near_miss(rules, known) or next(shortened, None):
        hint = (
            f'did you mean "{meant}"? If the name is right, '
            f"write one of its letters in square brackets, as in [n]ame, to turn off the spelling check"
        )
        yield Finding("site-floors", Status.FAIL, message, Reason.MISSING, hint=hint)
    elif "[" not in rules and (guess := did_you_mean(rules, known)):
        yield Finding("site-floors", Status.WARN, message, Reason.MISSING, hint=guess)


def apply_site(
    site: Site,
    record: RunRecord | None,
    checks: Sequence[Finding],
    host: str | None = None,
    measurements: Sequence[Measured] = (),
    rule_set: RuleSet | None = None,
) -> list[Finding]:
    """Returns the findings of one rule set on one run, with the site's requirements and known failures applied.

    `host` is the host name from the output files, which is used if there is no run record.
    """
    rules = checks[0].rules if checks else ""
    own = [replace(finding, rules=rules) for finding in _machine_findings(site, record)]
    if verdict_of(checks) is Verdict.SKIP:  # a valid machine must not turn a skipped run into a pass
        own = [finding for finding in own if finding.status is not Status.PASS]
    else:
        floors = _minimum_findings(site, rules, rule_set, measurements, record.lacks.get(BANDWIDTH) if record else None)
        own += (replace(finding, rules=rules) for finding in floors)
    findings = [*(_fail_unexpected_skip(site, record, check) for check in checks), *own]
    known = [entry for entry in site.known_failures if _on_host(entry, record.host if record else host)]
    fixed = [replace(_fixed(site, entry), rules=rules) for entry in known if _now_passes(entry, findings, rule_set)]
    # A run in which nothing passed must not pass just because its failures are known.
    lenient = Status.WARN if any(check.status is Status.PASS for check in checks) else Status.SKIP
    return [*(_downgrade_known_failure(known, finding, lenient, rule_set) for finding in findings), *fixed]


def with_known_failures(site: Site, finding: Finding, host: str | None, rule_set: RuleSet | None) -> Finding:
    return _downgrade_known_failure(
        [entry for entry in site.known_failures if _on_host(entry, host)], finding, Status.WARN, rule_set
    )


def _minimum_findings(
    site: Site, title: str, rule_set: RuleSet | None, measurements: Sequence[Measured], untimed: str | None
) -> Findings:
    peak = list(filter(is_peak, measurements))
    skips = []
    for minimum in site.floors:
        included = _included_as(rule_set, minimum.rules) if minimum.rules else []
        # A rule set with no program, such as `integrity`, cannot require measurements of the sets that include it.
        has_other_program = rule_set and rule_set.preset.has_program and not any(one.has_program for one in included)
        is_required = bool(minimum.rules and (_is_of(title, minimum.rules) or (included and not has_other_program)))
        if minimum.rules is None or is_required or included:
            check = MeasureCheck(
                id="site-floors",
                measure=(minimum.measure,),
                labels=minimum.labels,
                min=minimum.min,
                optional=not is_required,
            )
            found = list(check.judge(peak, (), untimed))
            if not found and any(one.name == minimum.measure for one in measurements):
                cause = check.why_not_applied(measurements)
                found = [skipped(Reason.MISSING, f"A minimum in {site.name} was not applied. {cause}")]
            for finding in found:
                if finding.status is Status.SKIP:
                    skips.append(replace(finding, id=check.id))
                    continue
                text = f"{finding.text}. This minimum is set in {site.name}" if finding.reason else finding.text
                yield replace(finding, id=check.id, text=text)
    yield from dict.fromkeys(skips)


def has_minimums_for(site: Site, rule_set: RuleSet) -> bool:
    """True if the site profile sets a minimum for a measurement that this rule set may produce.

    A minimum with no `rules` key counts for every rule set that needs GPUs or that has no built-in workload.
    """
    return any(
        _is_of(rule_set.title, minimum.rules) or _included_as(rule_set, minimum.rules)
        if minimum.rules
        else rule_set.preset.gpus_needed or not rule_set.preset.workload
        for minimum in site.floors
    )


def _included_as(rule_set: RuleSet | None, pattern: str) -> list[Included]:
    """Returns the included rule sets that match the `rules` pattern of a site profile entry."""
    if not rule_set:
        return []
    return [one for one in rule_set.includes if _is_of(replace(rule_set, name=one.name).title, pattern)]


def describes_a_machine(site: Site) -> bool:
    return bool(_cards_expected(site) or site.profiler or site.rocm or site.capabilities)


def check_machine(site: Site, record: RunRecord, skips: Sequence[Finding]) -> list[Finding]:
    """Compares a machine with the site profile, without launching anything.

    `skips` are the skip findings that a launch on this machine would give.
    """
    unmet = [finding for finding in _machine_findings(site, record) if finding.status is Status.FAIL]
    for skip in skips:
        if expected := _unmet_requirement(site, record, skip):
            unmet = [finding for finding in unmet if (finding.id, finding.reason) != (skip.id, Reason.MISSING)]
            unmet.insert(0, _unmet(site, skip.id, skip.reason or Reason.MISSING, expected, skip.text))
    findings = unmet or _machine_findings(site, record)
    return [replace(with_known_failures(site, finding, record.host, None), artifact=None) for finding in findings]


def _machine_findings(site: Site, record: RunRecord | None) -> list[Finding]:
    if record is None:
        message = f"The output has no {FILE_NAME}, so its machine cannot be compared with {site.name}"
        return [Finding("site", Status.FAIL, message, Reason.MISSING)] if describes_a_machine(site) else []
    failures = [*_hardware_findings(site, record), *_software_findings(site, record)]
    return failures or [Finding("site", Status.PASS, f"{record.host} has what {site.name} expects", None, FILE_NAME)]


def _unmet(site: Site, id: str, reason: Reason, expected: str, seen: str) -> Finding:
    return Finding(id, Status.FAIL, f"{site.name} expects {expected}; {seen}", reason, FILE_NAME)


def _hardware_findings(site: Site, record: RunRecord) -> Findings:
    """Compares the machine's cards and XGMI links with the site profile.

    GPUs that the run did not use count too, because `--gpus` and ctest may select a subset.
    """
    peers: dict[int, set[int]] = {}
    for gpu in record.gpus:
        if site.arch is None or gpu.arch == site.arch.lower():
            peers.setdefault(gpu.card, set()).update(gpu.xgmi_peers)
    if len(peers) < _cards_expected(site):
        others = sorted({gpu.arch for gpu in record.gpus if gpu.card not in peers})
        seen = f"{record.host} has {len(peers)}" + (f", and cards of {', '.join(others)}" if others else "")
        yield _unmet(site, "site-gpus", Reason.MISSING, f"{_cards_expected(site)} {site.arch or 'GPU'} cards", seen)
    if short := [f"card {card} has {len(found)}" for card, found in peers.items() if len(found) < site.xgmi_peers]:
        yield _unmet(
            site, "site-xgmi-peers", Reason.MISSING, f"{site.xgmi_peers} XGMI peers for each card", ", ".join(short)
        )


def _software_findings(site: Site, record: RunRecord) -> Findings:
    for tool, title, oldest in (("profiler", "rocprof-sys", site.profiler), ("rocm", "ROCm", site.rocm)):
        found = record.versions.get(tool)
        # A launch that was skipped, or that used another collector, never queried the profiler's version.
        asked = tool == "rocm" or (record.ending.how != "skipped" and record.collector == DEFAULT_TOOL)
        expected = f"{title} {oldest} or later"
        if oldest and found and older(found, oldest):
            yield _unmet(site, f"site-{tool}", Reason.OUT_OF_RANGE, expected, f"{record.host} has {found}")
        elif oldest and asked and not found:
            yield _unmet(site, f"site-{tool}", Reason.MISSING, expected, f"{record.host} gave no version")
    for capability in site.capabilities:
        on_one_card = capability == "xgmi" and len(_usable_cards(record)) == 1 and _has_links(record)
        if capability in record.lacks and not on_one_card:
            yield _unmet(site, f"site-{capability}", Reason.UNSUPPORTED, capability, record.lacks[capability])
        elif capability in record.closed_gates:
            yield _unmet(site, f"site-{capability}", Reason.CLOSED_GATE, capability, record.closed_gates[capability])


def _fail_unexpected_skip(site: Site, record: RunRecord | None, check: Finding) -> Finding:
    if check.status is Status.SKIP and (expected := _unmet_requirement(site, record, check)):
        text = f"The check was skipped, but {site.name} expects {expected}: {check.text}"
        return replace(check, status=Status.FAIL, text=text)
    return check


def _unmet_requirement(site: Site, record: RunRecord | None, skip: Finding) -> str | None:
    usable = len(_usable_cards(record)) if record else 0
    if skip.reason in (Reason.NO_GPU, Reason.NO_TRANSFERS) and record and usable < _cards_expected(site):
        return f"{_cards_expected(site)} usable GPUs"
    if skip.reason is Reason.NO_TRANSFERS and _cards_expected(site) > 1:
        return "GPUs that can transfer data to each other"
    if skip.reason is Reason.NO_PROFILER and (site.profiler or set(site.capabilities) & _PROFILER_CAPABILITIES):
        return "the profiler"
    return skip.capability if skip.capability in site.capabilities else None


def _cards_expected(site: Site) -> int:
    linked = 2 if "xgmi" in site.capabilities else 0
    return max(site.gpus, site.xgmi_peers and site.xgmi_peers + 1, linked, 1 if site.arch else 0)


def _usable_cards(record: RunRecord) -> set[int]:
    return {gpu.card for gpu in record.gpus if gpu.usable}


def _has_links(record: RunRecord) -> bool:
    return any(gpu.xgmi_peers for gpu in record.gpus)


def _on_host(entry: KnownFailure, host: str | None) -> bool:
    names = (host, host.partition(".")[0]) if host else ()
    return entry.host is None or any(_fits(name, entry.host) for name in names)


def _is_about(entry: KnownFailure, check: Finding, rule_set: RuleSet | None) -> bool:
    """True if a known failure in the site profile applies to this finding.

    A wildcard never matches the check `launch` or the `site-*` checks. The entry must name those exactly.
    """
    is_own = check.id in _OWN_IDS or check.id.endswith(":launch")
    is_named = check.id == entry.check if is_own else _fits(check.id, entry.check)
    return is_named and (_is_of(check.rules, entry.rules) or _is_inherited(entry, check.id, rule_set))


def _is_inherited(entry: KnownFailure, id: str, rule_set: RuleSet | None) -> bool:
    """True if a site's known failure applies to this check because a user's rule file includes the entry's rule set.

    The entry covers only the included checks, and not those that the user's file adds. Includes among built-in rule
    sets do not count, because a failure of `gpu-connect` need not occur in `gpu-connect-cached`.
    """
    is_listed = rule_set is not None and any(check.id == id for check in rule_set.checks)
    return any(one.by_user and (id in one.check_ids or not is_listed) for one in _included_as(rule_set, entry.rules))


def _is_of(title: str, pattern: str) -> bool:
    """True if the pattern matches a rule set's title, which is `name` or `name:mode`.

    A pattern without a mode matches all modes. A title without a mode has the default mode.
    """
    name, colon, _ = title.rpartition(":")
    if colon:
        return _fits(title, pattern) or _fits(name, pattern)
    return _fits(title, pattern) or (":" in pattern and _fits(f"{title}:{DEFAULT_MODE}", pattern))


def _fits(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name.lower(), pattern.lower())


def _has_invariant(entry: KnownFailure, check: Finding) -> bool:
    return entry.invariant is None or (check.invariant is not None and _fits(check.invariant, entry.invariant))


def _downgrade_known_failure(
    known: Sequence[KnownFailure], check: Finding, status: Status, rule_set: RuleSet | None
) -> Finding:
    for entry in known:
        is_meant = entry.gpu in (None, check.gpu) and _has_invariant(entry, check)
        if check.status is Status.FAIL and _is_about(entry, check, rule_set) and is_meant:
            message = f"Known failure ({entry.reason}): {check.text}"
            return replace(check, status=status, reason=Reason.KNOWN_FAILURE, text=message)
    return check


def _now_passes(entry: KnownFailure, checks: Sequence[Finding], rule_set: RuleSet | None) -> bool:
    """True if a failure that the site profile lists as known no longer occurs.

    The check must have run. It may still fail on a GPU or for an invariant that the entry does not cover.
    """
    ran = [check for check in checks if _is_about(entry, check, rule_set) and check.status is not Status.SKIP]
    failures = [one for one in ran if one.status != Status.PASS and (_has_invariant(entry, one) or not one.invariant)]
    return bool(ran) and not any(entry.gpu is None or check.gpu in (None, entry.gpu) for check in failures)


def _fixed(site: Site, entry: KnownFailure) -> Finding:
    name, where = titled(entry.check, entry.invariant), "" if entry.gpu is None else f" for GPU {entry.gpu}"
    message = f"{name} now passes{where}, but {site.name} lists it as a known failure ({entry.reason})"
    hint = f"remove the entry from {site.name}, so that the fault is reported if it returns"
    return Finding("site-known-failures", Status.WARN, message, Reason.FIXED, hint=hint)
