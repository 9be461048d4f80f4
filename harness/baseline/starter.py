"""A first rule file, drawn from a run that the user trusts."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from harness import pipeline, ruleset
from harness.checks.policy import Policy
from harness.profiler.metrics import BY_NAME
from harness.profiler.names import category_kind, is_sampled, plain_kernel_name
from harness.result import Finding, Status
from harness.run.participants import NOISE_KB
from harness.run.run import Run
from harness.run.summary import Readings, Summary, summarize
from harness.scratch import scratch_folder

Check = dict[str, Any]

FEWER, MORE = 0.75, 1.5
"""A count may come out between these shares of what it was."""
ROOM = 4
"""A reading may come out this many times smaller or larger."""
MOST_NAMES = 25
"""Of each kind of span, the commonest get a check of their own."""

_BUSY_SAMPLES = 5
_BY_CHANCE = re.compile(r"__amd_rocclr_|hip\w*Query|pthread_")
"""The runtime's own kernels, polling, locks and threads: how many there are depends on timing."""


class Untrustworthy(Exception):
    """The run fails checks that any sound run passes."""

    def __init__(self, failures: Sequence[Finding]) -> None:
        self.failures = failures


def starter_rules(run: Run) -> tuple[str, list[Finding]]:
    """The file's text, which the run passes, and the failures of the checks that had to be left out."""
    summary = summarize(run)
    checks = _with_unique_ids([*_whole_run(summary), *_spans(summary), *_metrics(summary)])
    failures = _failures(_text(run, checks), run)
    failed = {failure.id for failure in failures}
    if basic := [failure for failure in failures if failure.id not in {check["id"] for check in checks}]:
        raise Untrustworthy(basic)
    return _text(run, [check for check in checks if check["id"] not in failed]), failures


def _failures(text: str, run: Run) -> list[Finding]:
    with scratch_folder("the draft of the rules") as folder:
        (path := folder / "rules.json").write_text(text)
        rule_sets = ruleset.load([path])
    result = pipeline.check(rule_sets, [run], Policy())
    wanting = (Status.FAIL,) if run.processes else (Status.FAIL, Status.SKIP)
    return [check for check in result.checks if check.status in wanting]


def _text(run: Run, checks: Sequence[Check]) -> str:
    """A line for each check, as people write them."""
    head = {"format": 1, "description": f"Drawn from {run.path.resolve().name}", "include": ["integrity"]}
    parts = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in head.items()]
    if checks:
        parts.append('  "checks": [\n' + ",\n".join(f"    {json.dumps(check)}" for check in checks) + "\n  ]")
    return "{\n" + ",\n".join(parts) + "\n}\n"


def _with_unique_ids(checks: Iterable[Check]) -> list[Check]:
    taken = {check.id for check in ruleset.load(["integrity"])[0].checks}
    named = []
    for check in checks:
        stem = name = re.sub(r"[^A-Za-z0-9]+", "-", check["id"]).strip("-")[:60]
        for number in range(2, len(taken) + 3):
            if name not in taken:
                break
            name = f"{stem}-{number}"
        taken.add(name)
        named.append({**check, "id": name})
    return named


def _whole_run(summary: Summary) -> Iterator[Check]:
    if summary.run.whole and summary.formats:
        yield {"id": "formats", "files": list(summary.formats)}
    active = {
        gpu
        for contents in summary.formats.values()
        for metric, places in contents.metrics.items()
        for (gpu, _), one in places.items()
        if _is_busy(metric, one) or _carries_traffic(metric, one)
    }
    if active:
        yield {"id": "gpus", "gpus": len(active), "processes": "any"}
    if summary.run.ledgers and any("xgmi.read" in contents.metrics for contents in summary.formats.values()):
        yield {"id": "xgmi-matches-ledger", "ledger": "traffic"}


def _spans(summary: Summary) -> Iterator[Check]:
    formats = summary.formats
    every = {name for contents in formats.values() for name in contents.categories}
    categories = sorted(name for name in every if name and category_kind(name) == "region")
    for category in categories:
        counts = {format: contents.categories[category] for format, contents in formats.items()}
        steady = not is_sampled(category) and category != "pthread"
        yield _span_check(f"category-{category}", {"category": category}, counts, steady, summary)
    # A function's name may stand for a region and for any number of sampled frames.
    unsampled = (
        {"category": [name for name in categories if not is_sampled(name)]} if any(map(is_sampled, every)) else {}
    )
    for kind in ("kernel", "copy", "hip", "region"):
        names = sum((contents.names[kind] for contents in formats.values()), Counter())
        chosen = [name for name, _ in names.most_common() if name and not _BY_CHANCE.match(name)]
        if len(chosen) > MOST_NAMES and kind != "region":
            counts = {format: contents.names[kind].total() for format, contents in formats.items()}
            steady = len(chosen) == len(names)
            yield _span_check(f"every-{kind}", {"kind": kind}, counts, steady, summary)
        for name in chosen[:MOST_NAMES]:
            counts = {format: contents.names[kind][name] for format, contents in formats.items()}
            short = plain_kernel_name(name) if kind == "kernel" else name.removeprefix("MEMORY_COPY_")
            span = {"kind": kind, "name": name, **(unsampled if kind == "region" else {})}
            yield _span_check(short if kind == "hip" else f"{kind}-{short}", span, counts, True, summary)


def _span_check(id: str, span: Check, counts: dict[str, int], steady: bool, summary: Summary) -> Check:
    seen = {format: count for format, count in counts.items() if count}
    bounds = {"min": math.ceil(FEWER * min(seen.values())), "max": math.ceil(MORE * max(seen.values()))}
    check = {"id": id, "span": span, "count": bounds if steady else {"min": 1}, **_only_in(list(seen), summary)}
    return check | ({"processes": "total"} if len(summary.run.processes) > 1 else {})


def _only_in(formats: Sequence[str], summary: Summary) -> Check:
    return {"format": formats[0]} if len(formats) < len(summary.formats) else {}


def _metrics(summary: Summary) -> Iterator[Check]:
    others: dict[str, list[str]] = defaultdict(list)
    polled = []
    for metric in sorted({name for contents in summary.formats.values() for name in contents.metrics if name}):
        having = {format: own for format, own in summary.formats.items() if metric in own.metrics}
        if metric == "gpu.memory" and "rocpd" in having:  # a cached trace scales it wrongly
            having = {"rocpd": having["rocpd"]}
        scope = _only_in(list(having), summary)
        if any(own.processes_with[metric] < own.processes for own in having.values()):
            scope["processes"] = "any"
        if metric in BY_NAME:
            series = [one for own in having.values() for one in own.metrics[metric].values()]
            polled += [] if scope else [metric]
            for word, expectation in _expectations(metric, series):
                yield {"id": f"{metric}-{word}", "metric": metric, **expectation, **scope}
        else:  # CPU and hardware counters: no bound on them holds from one run to the next
            others[json.dumps(scope)].append(metric)
    if {"xgmi.read", "xgmi.write"} <= set(polled):
        yield {"id": "xgmi-same-links", "metric": ["xgmi.read", "xgmi.write"], "expect": "same-links"}
    if polled:
        yield {"id": "sampling-steady", "metric": polled, "expect": "sampled"}
    for key, metrics in others.items():
        scope = json.loads(key)
        yield {"id": f"counters-{scope.get('format', '')}", "metric": metrics, "expect": "present", **scope}


def _expectations(metric: str, series: Sequence[Readings]) -> Iterator[tuple[str, Check]]:
    low, high = min(one.low for one in series), max(one.high for one in series)
    if BY_NAME[metric].accumulates:
        yield "never-decreases", {"expect": "never-decreases"}
        if growth := [one.growth for one in series if _carries_traffic(metric, one)]:
            yield "grows", {"expect": "grows", "min": _rounded(min(growth) / ROOM)}
            # The whole of a link's growth could fall between two samples, which count as a tenth of a second apart.
            yield "possible", {"expect": "between", "min": 0, "max_rate": _rounded(10 * ROOM * max(growth))}
    elif BY_NAME[metric].unit == "%":
        yield "in-range", {"expect": "between", "min": 0, "max": 100}
        if any(_is_busy(metric, one) for one in series):
            yield "reaches", {"expect": "reaches", "min": 1}
    elif metric.endswith((".width", ".speed", ".temperature")) and low > 0:
        # An idle link drops to its slowest, so it need only be up.
        yield "in-range", {"expect": "between", "min": 1, "max": _rounded(ROOM * high)}
    elif high > 0:
        # A short run can miss the bursts, so these get the room twice.
        yield "in-range", {"expect": "between", "min": 0, "max": _rounded(ROOM * ROOM * high)}
    else:
        yield "in-range", {"expect": "between", "min": 0}


def _is_busy(metric: str, readings: Readings) -> bool:
    return metric in ("gpu.busy", "gpu.sdma") and readings.nonzero >= _BUSY_SAMPLES


def _carries_traffic(metric: str, readings: Readings) -> bool:
    return metric in ("xgmi.read", "xgmi.write") and readings.growth > NOISE_KB


def _rounded(value: float) -> float:
    """To two digits, so that nobody takes it for a measurement."""
    rounded = float(f"{min(value, 1e300):.2g}")
    return int(rounded) if 1 <= rounded < 1e15 and rounded.is_integer() else rounded
