"""Writes the title of a cause, and determines which layer of the system is at fault."""

import re
from collections.abc import Iterable, Sequence

from harness.profiler.metrics import title
from harness.report.summary import merged
from harness.report.symptoms import BETWEEN_FILES, EVENT_EFFECTS, Effect, Symptom, compares_files, gpus_of
from harness.result import BEFORE_LOG_TAIL, Finding, Layer, Reason, RunInfo, Status
from harness.run.phrases import GPU_METRICS_REVISION, KFD_DOES_NOT_OPEN, NO_GPU_LISTED
from harness.text import listed

_LAYERS = {
    Effect.OLD_SOFTWARE: Layer.INSTALLATION,
    Effect.NO_SOFTWARE: Layer.INSTALLATION,
    Effect.NO_LINKS: Layer.HARDWARE,
    Effect.SLOW: Layer.HARDWARE,
    **dict.fromkeys(
        (Effect.DAMAGED_FILE, Effect.WRONG_CLOCK, Effect.DOUBLED_SAMPLES, Effect.SAMPLING_GAP, *BETWEEN_FILES),
        Layer.PROFILER,
    ),
}
_LAYERS_BY_TEXT = (
    (Layer.HARDWARE, f"HW Exception by GPU|{NO_GPU_LISTED}|{GPU_METRICS_REVISION}"),
    (Layer.INSTALLATION, f"cannot open shared object|loading shared libraries|{KFD_DOES_NOT_OPEN}|/dev/dri"),
    (Layer.WORKLOAD, r"Unexpected mismatch at index|(Result|Data verification): FAILED"),
)
"""Regular expressions that decide from a finding's message whether hardware, installation or workload is at fault.

They are needed for findings that quote the log or the probe of the machine, where the message is the only clue.
"""
_PROFILER_LOG_LINE = r"\[P:\d+ T:\d+\]|\[rocprof"
_USER_RULE_INVARIANT = r"(span|table|query|track)-"
"""Matches the names of the invariants that come from user-written rules, such as a rule on a span count.

If such a rule fails, the rule may be wrong about the user's program. The profiler is therefore not blamed.
"""


def title_of(group: Sequence[Symptom], run: RunInfo) -> tuple[str, bool]:
    """Returns a one-line title for the symptoms' cause, and whether it adds anything to the first finding's message."""
    lead = group[0]
    nearest = [finding for symptom in group if symptom.effect == lead.effect for finding in symptom.findings]
    nearest = [finding for finding in nearest if finding.status == lead.first.status]
    is_failure = lead.first.status == Status.FAIL
    if (is_failure or lead.effect == Effect.NO_GPUS) and (
        named := _recognised_cause(group) or _name(lead.effect, nearest, run)
    ):
        return named, is_failure
    first = merged(nearest)[0].sentence.removesuffix(BEFORE_LOG_TAIL)
    others = {one.gpu for one in nearest} - {one.gpu for one in nearest if one.sentence == lead.first.sentence}
    if lead.effect == Effect.DAMAGED_FILE and lead.files:
        first = f"{listed(sorted(lead.files), 2)}: {first}"
    return first + (f" (also {_gpus(others)})" if others - {None} and lead.first.gpu is not None else ""), False


def _recognised_cause(group: Sequence[Symptom]) -> str | None:
    """Returns the specific diagnosis that a check attached to its finding, such as that two series are swapped.

    It returns None if there is no diagnosis, or if a more basic fault makes the diagnosis unreliable. For example, a
    total that is half its expected value may simply be due to a gap in the sampling.
    """
    is_direct = group[0].effect in (Effect.BAD_ENDING, Effect.FLAT_READING, Effect.FILES_DIFFER, Effect.WRONG_TOTAL)
    findings = [
        one for symptom in group for one in symptom.findings if one.cause and (is_direct or compares_files(one))
    ]
    if not findings:
        return None
    first = findings[0]
    if first.gpu is None or compares_files(first):
        return first.cause
    return f"{_gpus(one.gpu for one in findings if not compares_files(one))}: {first.cause}"


def _name(effect: Effect, findings: Sequence[Finding], run: RunInfo) -> str | None:
    ids = {finding.id for finding in findings}
    if effect == Effect.OLD_SOFTWARE:
        if "site-rocm" in ids:
            profiler = f", with rocprof-sys {run.profiler_version}," if run.profiler_version else ""
            return f"ROCm {run.rocm_version}{profiler} is too old"
        return f"rocprof-sys {run.profiler_version} is too old"
    if effect == Effect.NO_GPUS and any(NO_GPU_LISTED in finding.text for finding in findings):
        return "the driver lists no GPU"
    if effect == Effect.FLAT_READING and all(one.invariant == "grows" and one.link is None for one in findings):
        metrics = list(dict.fromkeys(title(finding.metric or "") for finding in findings))
        names = " and ".join(metrics) if len(metrics) == 2 else listed(metrics)
        sentence = f"{names} {'do' if metrics[1:] else 'does'} not grow"
        return sentence if findings[0].gpu is None else f"{_gpus(finding.gpu for finding in findings)}: {sentence}"
    if effect == Effect.SLOW:
        return _slow_links(findings)
    return None


def _slow_links(findings: Sequence[Finding]) -> str | None:
    links = {gpus_of(finding) for finding in findings}
    if any(len(link) != 2 for link in links) or not (shared := sorted(frozenset.intersection(*links))):
        return None
    if len(links) == 1:
        return f"the link between GPU {shared[0]} and GPU {shared[1]} is slow"
    return f"GPU {shared[0]}: its links to {_gpus(frozenset.union(*links) - {shared[0]})} are slow"


def _gpus(numbers: Iterable[int | None]) -> str:
    return f"GPU {listed(sorted({number for number in numbers if number is not None}), 8)}"


def layer_of(group: Sequence[Symptom], run: RunInfo) -> Layer | None:
    """Returns the layer at fault, or None if the run does not show it.

    For example, without the driver's totals, a counter that does not grow could be the fault of the hardware or of the
    profiler.
    """
    lead = group[0]
    findings = [finding for symptom in group for finding in symptom.findings if finding.status == lead.first.status]
    if lead.first.defect:
        return Layer.PROFILER
    if lead.effect == Effect.NO_GPUS and any(finding.id == "site-gpus" for finding in findings):
        return Layer.HARDWARE
    if layer := next((layer for layer, words in _LAYERS_BY_TEXT if re.search(words, lead.first.text)), None):
        return layer
    if layer := _LAYERS.get(lead.effect) or next((finding.layer for finding in findings if finding.layer), None):
        return layer
    if lead.effect == Effect.NO_CAPABILITY or lead.first.reason == Reason.CLOSED_GATE:
        return Layer.INSTALLATION
    if any(finding.invariant == "results-verified" for finding in findings):
        return Layer.WORKLOAD
    if lead.first.reason == Reason.LOGGED_ERROR and re.search(_PROFILER_LOG_LINE, lead.first.text):
        return Layer.PROFILER
    if lead.effect == Effect.NO_FILE:
        return Layer.PROFILER if run.started else None
    return Layer.PROFILER if any(map(_is_profiler_fault, group)) else None


def _is_profiler_fault(symptom: Symptom) -> bool:
    """True if the symptom must be the profiler's fault.

    That is so if two of the profiler's files disagree, or if its events fail a built-in check.
    """
    first = symptom.first
    is_built_in = not re.match(_USER_RULE_INVARIANT, first.invariant or "")
    return compares_files(first) or (symptom.effect in EVENT_EFFECTS and is_built_in)
