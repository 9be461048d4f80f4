"""Lists the profiler settings that the fuzzer varies, and chooses combinations that cover every pair of values."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from random import Random

from harness.fuzz.program import BASE, Settings, Target
from harness.profiler.versions import has

Factors = Mapping[str, Sequence[str | None]]
"""Maps each profiler setting to the values to try. The value None stands for the fuzzer's default in `BASE`."""
Pair = tuple[tuple[str, str | None], tuple[str, str | None]]

_DOMAINS = BASE["ROCM_DOMAINS"]
_FILES = {"TRACE": ["OFF"], "USE_ROCPD": ["OFF"]}
_WIDER_DOMAINS = [f"{_DOMAINS},memory_allocation", f"{_DOMAINS},hip_compiler_api,hsa_api"]
UNRELATED = {
    "TIME_OUTPUT": ["ON"],
    "USE_TEMPORARY_FILES": ["OFF"],
    "PERFETTO_BUFFER_SIZE_KB": ["65536"],
    "PERFETTO_FILL_POLICY": ["ring_buffer"],
    "PERFETTO_FLUSH_PERIOD_MS": ["50"],
    "THREAD_POOL_SIZE": ["1", "4"],
}
"""Settings that should not change which events are recorded, with the values to try."""
_ROCPROF_SYS_VALUES = {
    **UNRELATED,
    "TRACE_LEGACY": ["ON"],
    "PROFILE": ["OFF"],
    "USE_PID": ["OFF"],
    "CI": ["OFF"],
    "USE_SAMPLING": ["ON"],
    "SAMPLING_DELAY": ["0.001"],
    "USE_PROCESS_SAMPLING": ["ON"],
    "PERFETTO_ANNOTATIONS": ["OFF"],
    "TRACE_THREAD_JOIN": ["OFF"],
    "TRACE_THREAD_LOCKS": ["ON"],
    "TIMEMORY_COMPONENTS": ["wall_clock,cpu_clock,peak_rss"],
}
_WITHOUT_GPU = {"SAMPLING_REALTIME": ["ON"]}
"""Settings that are varied only for programs that use no GPU.

Real-time sampling also samples the HIP runtime's idle threads, and writing those samples would take minutes.
"""
_CANDIDATES = 400


def factors(target: Target, modes: Sequence[str | None], *, on_gpu: bool) -> Factors:
    """Returns the settings to vary, with their values. For rocprofv3, only output formats and domains are varied."""
    values = _FILES | ({"ROCM_DOMAINS": _WIDER_DOMAINS} if on_gpu else {})
    if target.is_rocprof_sys:
        values |= _ROCPROF_SYS_VALUES | (_on_gpu(target) if on_gpu else _WITHOUT_GPU)
    known = {name: [None, *own] for name, own in values.items() if has(target.version, f"ROCPROFSYS_{name}")}
    return {"mode": modes, **known}


def _on_gpu(target: Target) -> dict[str, list[str]]:
    return {
        "ROCM_DOMAINS": [*_WIDER_DOMAINS, "marker_api,kernel_dispatch"],
        "ROCM_GROUP_BY_QUEUE": ["ON"],
        "AMD_SMI_METRICS": ["busy,temp", "busy,xgmi,pcie"],
        **({"SAMPLING_GPUS": ["0,1", "0-1"]} if target.gpus > 1 else {}),
    }


def pairs_in(settings: Settings, among: Factors) -> set[Pair]:
    given = dict(settings)
    return set(combinations([(name, given.get(name)) for name in among], 2))


def pairwise(random: Random, among: Factors, is_allowed: Callable[[Settings], bool]) -> list[Settings]:
    """Returns a few combinations of settings that together cover every allowed pair of values.

    It draws random allowed combinations, and repeatedly takes the one with the most pairs that are not yet covered.
    """
    numbers: dict[Pair, int] = {}
    candidates: dict[Settings, int] = {}  # each pair is one bit, since using sets would take half a second
    for _ in range(_CANDIDATES * 20):
        drawn = tuple((name, value) for name, values in among.items() if (value := random.choice(values)))
        if is_allowed(drawn):
            candidates[drawn] = sum(1 << numbers.setdefault(pair, len(numbers)) for pair in pairs_in(drawn, among))
        if len(candidates) == _CANDIDATES:
            break
    rows, wanted = [], (1 << len(numbers)) - 1
    while wanted:
        rows.append(max(candidates, key=lambda row: (candidates[row] & wanted).bit_count()))
        wanted &= ~candidates[rows[-1]]
    return rows
