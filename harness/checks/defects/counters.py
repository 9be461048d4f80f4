"""Recognises the known defects that lose or corrupt hardware counters and sampled metrics."""

from harness.checks.counter_values import CounterRule
from harness.checks.defects.case import Case
from harness.profiler import families
from harness.profiler.metrics import XGMI_TOTALS
from harness.profiler.settings import words


def _gpus_with_counters(case: Case, format: str) -> set[int | None]:
    recording = case.facts.recording(format)
    assert recording and isinstance(case.check, CounterRule)
    names = {name.upper() for counter in case.check.counters for name in families.spellings(counter)}
    return {one.gpu for one in recording.series if one.metric.upper() in names}


def none_stored(case: Case) -> bool:
    return not _gpus_with_counters(case, "rocpd")


def stored_for_first_gpu_of_model(case: Case) -> bool:
    lost = _gpus_with_counters(case, "perfetto") - _gpus_with_counters(case, "rocpd")
    products = {agent.index: agent.product for side in case.facts.recordings for agent in side.agents}
    firsts = {min(gpu for gpu in products if products[gpu] == product) for product in products.values()}
    return bool(lost and not lost & firsts)


def database_lacks_links(case: Case) -> bool:
    """True if the finding is about an XGMI total, and the database has no XGMI data for any link."""
    links = (series.link for metric in XGMI_TOTALS for series in case.recording.metric(metric))
    is_about_xgmi = (case.finding.metric or case.finding.subject) in XGMI_TOTALS
    return is_about_xgmi and is_about_database(case) and all(link is None for link in links)


def metric_omitted(case: Case) -> bool:
    return (case.finding.metric or case.finding.subject) in case.recording.omits


def is_about_database(case: Case) -> bool:
    return case.recording.format == "rocpd"


def gpu_ends_a_range(case: Case) -> bool:
    return any(word.endswith(f"-{case.finding.gpu}") for word in words(case.facts.setting("SAMPLING_GPUS") or ""))
