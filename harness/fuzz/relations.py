"""Defines the metamorphic relations, which compare two launches of one plan under different settings.

The event counts of the first launch become the checks of the second.
"""

import re
from collections.abc import Iterator, Mapping
from random import Random

from msgspec import convert
from msgspec.structs import replace

from harness.checks.selector import Selector, select
from harness.fuzz import plans
from harness.fuzz.program import Document, Program, Target, rule_file
from harness.fuzz.settings import UNRELATED
from harness.profiler.names import is_compiler_call
from harness.profiler.settings import operation_filter
from harness.profiler.versions import has
from harness.run.run import Run

UNRELATED_SETTING, FLAG, FILTERS = "unrelated-setting", "flag-equals-variable", "filters-add-up"
RELATIONS = (UNRELATED_SETTING, FLAG, FILTERS)

_FLAGS = {
    "TRACE": "--trace",
    "PROFILE": "--profile",
    "TRACE_LEGACY": "--trace-legacy",
    "PERFETTO_BUFFER_SIZE_KB": "--trace-buffer-size",
    "PERFETTO_FILL_POLICY": "--trace-fill-policy",
    "PERFETTO_FLUSH_PERIOD_MS": "--perfetto-flush-period-ms",
    "SAMPLING_FREQ": "--sampling-freq",
    "SAMPLING_DELAY": "--sampling-wait",
    "THREAD_POOL_SIZE": "--thread-pool-size",
    "USE_TEMPORARY_FILES": "--use-temporary-files",
}
_FILTER = "ROCM_HIP_RUNTIME_API_OPERATIONS"
_FILTERED_CALLS = "hipSetDevice,hipStreamSynchronize,hipLaunchKernel"


def draw(random: Random, program: Program, target: Target) -> tuple[str, str] | None:
    """Chooses a random metamorphic test for the program, and returns the relation's name and the setting to vary.

    It returns None unless the profiler is rocprof-sys. With the mock profiler, the relations that test flags and
    filters are never chosen, because the mock has neither.
    """
    if not target.is_rocprof_sys:
        return None
    choices = {UNRELATED_SETTING: [name for name in UNRELATED if has(target.version, f"ROCPROFSYS_{name}")]}
    if not target.is_mock and not program.setting("mode"):
        choices[FLAG] = ["*"]
    if not target.is_mock and plans.gpus_needed(program.plan):
        choices[FILTERS] = [_FILTER]
    relation = random.choice(list(choices))
    return relation, random.choice(choices[relation])


def further_rule_files(program: Program, target: Target, run: Run) -> Iterator[Document]:
    """Yields the rule files for the further launches that test the program's relation.

    `run` is the program's first launch, which passed its checks.
    """
    if not program.relation:
        return
    relation, name = program.relation
    if relation == UNRELATED_SETTING:
        others = tuple(one for one in program.settings if one[0] != name)
        changed = others if program.setting(name) else (*others, (name, UNRELATED[name][0]))
        yield _expecting(_selectors(program, run), run, replace(program, settings=changed), target)
    elif relation == FLAG:
        yield _with_flags(_expecting(_selectors(program, run), run, program, target), program)
    elif relation == FILTERS and (matches := operation_filter(_FILTERED_CALLS)):
        calls = _call_names(run)
        kept = [call for call in calls if matches(call)]
        for setting, own in ((name, kept), (f"{name}_EXCLUDE", [call for call in calls if call not in kept])):
            if kept and own:
                filtered = replace(program, settings=(*program.settings, (setting, _FILTERED_CALLS)))
                yield _expecting([{"kind": "hip", "name": call} for call in own], run, filtered, target)


def _with_flags(document: Document, program: Program) -> Document:
    """Changes a rule file to pass settings as flags of rocprof-sys-run instead of as environment variables.

    It also adds checks that the profiler's metadata has the same values.
    """
    values = {name: value for name in _FLAGS if (value := program.setting(name))}
    values = {name: {"ON": "true", "OFF": "false"}.get(value, value) for name, value in values.items()}
    document["run"]["env"] |= {f"ROCPROFSYS_{name}": None for name in values}
    document["run"]["flags"] = {"run": [f"{_FLAGS[name]}={value}" for name, value in values.items()]}
    for name, value in values.items():
        pattern = rf'"environ": "ROCPROFSYS_{name}",(?:\n(?! *"value").*)*\n *"value": "?{re.escape(value)}(\.0)?\b'
        document["checks"].append({"id": f"{FLAG}:{name}", "file": "**/metadata*.json", "matches": pattern})
    return document


def _call_names(run: Run) -> list[str]:
    names = {name for recording in run.recordings() for name in recording.hip_calls.count_by("name")}
    return sorted(name for name in names if not is_compiler_call(name))


def _selectors(program: Program, run: Run) -> list[Mapping[str, str]]:
    """Returns span selectors for the program's HIP calls, kernels and regions.

    The counts of these events are the same in every launch of the program, so two launches can be compared by them.
    """
    regions = dict.fromkeys(one.step.name for one in plans.recorded_regions(program.plan) if one.step.name)
    return [
        *({"kind": "hip", "name": call} for call in _call_names(run)),
        *({"kind": "kernel", "name": kernel} for kernel in ("plain_kernel", "template_kernel")),
        *({"kind": "region", "name": region} for region in regions),
    ]


def _expecting(selectors: list[Mapping[str, str]], run: Run, program: Program, target: Target) -> Document:
    """Returns a rule file that launches `program` and expects the same events as in the earlier `run`.

    It expects the same file formats, the same count for each selector, and no other HIP calls.
    """
    assert program.relation
    recordings, counts = list(run.recordings()), []
    for format in program.formats:
        calls = 0
        for selector in selectors:
            count = sum(len(select(convert(selector, Selector), one)) for one in recordings if one.format == format)
            counts.append((selector, format, count))
            calls += count * (selector["kind"] == "hip")
        counts.append(({"kind": "hip", "pattern": "^hip"}, format, calls))
    checks: list[Document] = [
        {"span": selector, "format": format, "count": count, "processes": "total"}
        for selector, format, count in counts
        if count
    ]
    checks.append({"files": sorted(run.formats & {*program.formats, "timemory"})})
    numbered = [{"id": f"{program.relation[0]}:{number}", **check} for number, check in enumerate(checks, 1)]
    return {"format": 1, "run": rule_file(program, target)["run"], "checks": numbered}
