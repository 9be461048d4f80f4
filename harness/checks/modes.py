"""Reports a user's checks that did not run, because they are for another launch mode or the run lacks their data."""

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from harness.checks.check import Check, RuleSet
from harness.checks.kinds.measure import MeasureCheck
from harness.grouping import grouped
from harness.profiler.preset import BASELINE, Preset
from harness.result import Finding, Findings, Reason, Result, Verdict, failed, skipped
from harness.run.facts import Facts
from harness.text import listed


def left_out(rules: RuleSet, asked_modes: Sequence[str]) -> Findings:
    """Yields a skip or a failure for a user's checks that apply only in other launch modes.

    A check is not reported if another run of the same command applies it. `asked_modes` are the values of `--mode`.
    """
    own = [check for check in (*rules.checks, *rules.for_other_modes) if check.id in rules.written_in]
    for path, checks in grouped(own, lambda check: rules.written_in[check.id]).items():
        unused = [one for one in checks if one in rules.for_other_modes and not set(one.modes) & set(rules.call_modes)]
        if len(unused) < len(checks) or path in rules.included_by_mode:
            yield from (_skip(check, rules) for check in unused if _should_report_skip(check, rules, asked_modes))
        elif not (rules.mode in rules.preset.modes and any(_is_launched(check, rules.preset) for check in checks)):
            wanted = listed(dict.fromkeys(mode for check in checks for mode in check.modes), 8)
            text = f"Expected a run in a mode that the checks of {path} apply to ({wanted}), found {_this_run(rules)}"
            yield replace(failed(Reason.MISSING, text, "check-applies", hint=_hint(rules)), id="something-checked")
        elif rules.mode != BASELINE:  # a baseline is launched only for comparison
            yield from (_skip(check, rules) for check in checks)


def skips_for_missing_data(rules: RuleSet, facts: Facts, unapplied: Collection[str]) -> Findings:
    """Yields a skip for each user-written check that found no data to examine.

    A `measure` check always gets this skip. Other checks get it only with `--no-skip`, which then makes it a failure.
    """
    is_for_other_launches = not facts.run.processes and (rules.mode == BASELINE or len(rules.preset.modes) > 1)
    if is_for_other_launches or len(unapplied) == len(rules.checks):  # if no check applied, the run already fails
        return
    for check in rules.checks:
        if check.id not in unapplied or check.id not in rules.written_in:
            continue
        if isinstance(check, MeasureCheck):
            text = f"The check was not applied. {check.why_not_applied(facts.measurements)}"
            yield replace(skipped(Reason.NOT_APPLICABLE, text), id=check.id)
        elif facts.options.no_skip and not getattr(check, "optional", False):
            wanted = f"a {check.format} file" if check.format and check.format not in facts.run.formats else "data"
            text = f"Expected {wanted} for this check of {rules.written_in[check.id]}, found none in {facts.run.path}"
            yield replace(skipped(Reason.NOT_APPLICABLE, text), id=check.id)


def without_lone_baselines(launched: Sequence[RuleSet], results: Sequence[Result]) -> Iterator[Result]:
    """Turns a passing baseline run into a skip if all other modes of its rule set were skipped.

    A baseline runs without the profiler, so by itself it tests nothing.
    """
    by_name = grouped(zip(launched, results, strict=True), lambda pair: pair[0].name)
    for rules, result in zip(launched, results, strict=True):
        others = {one.verdict for other, one in by_name[rules.name] if other.mode != BASELINE}
        profiled = any(finding.artifact for finding in result.checks)
        if rules.mode == BASELINE and result.verdict is Verdict.PASS and others == {Verdict.SKIP} and not profiled:
            text = "Expected a run under the profiler to compare this baseline with, but every other mode was skipped"
            skip = replace(skipped(Reason.NOT_APPLICABLE, text), id="launch", rules=rules.title)
            result = replace(result, checks=(skip,))
        yield result


def _is_launched(check: Check, preset: Preset) -> bool:
    return bool(set(check.modes) & set(preset.modes))


def _should_report_skip(check: Check, rules: RuleSet, asked_modes: Sequence[str]) -> bool:
    """True if a check for another launch mode should be reported as skipped.

    That is so if this run's mode is unknown, or if the rule set never launches in the check's mode.
    """
    if rules.mode is None:
        return True
    has_launches = rules.preset.has_program or rules.preset.modes != Preset().modes
    return not asked_modes and not (has_launches and _is_launched(check, rules.preset))


def _skip(check: Check, rules: RuleSet) -> Finding:
    text = f"Expected a run in the mode {' or '.join(check.modes)}, found {_this_run(rules)}"
    return replace(skipped(Reason.NOT_APPLICABLE, text, hint=_hint(rules)), id=check.id)


def _this_run(rules: RuleSet) -> str:
    return f"a run in the mode {rules.mode}" if rules.mode else "output that does not record its mode"


def _hint(rules: RuleSet) -> str:
    return (
        'select the mode with --mode, or list it in "run": {"modes": [...]} in the rule file'
        if rules.mode
        else "use --mode to say in which mode the output was recorded"
    )
