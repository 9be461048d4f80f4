"""Lists the programs and settings that trigger each known defect, so that the fuzzer can avoid them.

A defect is not listed if no generated program can trigger it, or if nearly all programs do. The defects that nearly all
programs trigger only warn, and the checks excuse only the records that match their pattern.
"""

import math
from collections import Counter
from collections.abc import Callable

from harness.fuzz import plans
from harness.fuzz.generator import MANGLED_NAMES
from harness.fuzz.plans import Plan
from harness.fuzz.program import Program, Target, has_cached_trace, is_valid
from harness.profiler.settings import words

_SAFE_THREAD_COUNT = 100
"""A profiler build may allow only 128 threads, and the profiler's and HIP's own threads count towards that limit."""
_HARDWARE_QUEUES = 4
"""The default of GPU_MAX_HW_QUEUES. The null stream uses one of these queues."""
_ROCTX_RANGES = ("roctx-range", "roctx-start-stop", "roctx-overlap", "roctx-handover")


def _stores_regions(program: Program, target: Target) -> bool:
    """True if the program's settings make the profiler store regions in its event cache.

    The profiler uses that cache when it writes a rocpd database or a cached trace.
    """
    return program.is_on("USE_ROCPD") or has_cached_trace(program, target)


def _polls(program: Program, target: Target, metric: str) -> bool:
    metrics = words(program.setting("AMD_SMI_METRICS") or "busy,temp,power,mem_usage")
    return target.gpus > 0 and program.is_on("USE_PROCESS_SAMPLING") and metric in metrics


def _reuses_a_thread(program: Program, target: Target) -> bool:
    """True if a thread with regions can get the id of an earlier thread that has ended."""
    starts = plans.steps_of(program.plan, plans.THREADS)
    in_turn = sum(one.runs * (one.step.count if one.step.do == "detached-thread" else 1) for one in starts) > 1
    marked = any(one.is_inside(plans.THREADS) for one in plans.steps_of(program.plan, (*plans.REGIONS, "lock")))
    return in_turn and marked and _stores_regions(program, target)


def _starts_threads_concurrently(program: Program) -> bool:
    """True if a new thread starts another thread, which it may do before its own pthread_create call has returned."""
    return any(one.is_inside(plans.THREADS) for one in plans.steps_of(program.plan, (*plans.THREADS, "roctx-handover")))


def _samples_stacks(program: Program) -> bool:
    return program.setting("mode") == "sample" or program.is_on("USE_SAMPLING")


def _shares_queues_between_threads(program: Program, target: Target) -> bool:
    """True if threads use the GPU, and the plan may have more streams than HIP has hardware queues."""
    streams: Counter[Plan] = Counter()
    for around, _ in {(_threads_around(one), one.step.stream) for one in plans.steps_of(program.plan, plans.ON_GPU)}:
        streams[around] += math.prod(step.count for step in around)
    return any(streams) and streams.total() >= _HARDWARE_QUEUES


def _threads_around(placed: plans.Placed) -> Plan:
    return tuple(step for step in placed.around if step.do in plans.THREADS)


def _reuses_a_stream(program: Program, target: Target) -> bool:
    on_gpu = plans.steps_of(program.plan, plans.ON_GPU)
    return any(one.step.do == "destroy-stream" and (one is not on_gpu[-1] or one.runs > 1) for one in on_gpu)


TRIGGERS: dict[str, Callable[[Program, Target], object]] = {
    "threads-on-one-track": lambda program, target: (
        has_cached_trace(program, target) and plans.steps_of(program.plan, (*plans.THREADS, "leave-thread"))
    ),
    "recursion-stored-once": lambda program, target: (
        _stores_regions(program, target) and plans.is_recursive(program.plan)
    ),
    "ended-thread-named": _reuses_a_thread,
    "thread-limit-stalls": lambda program, _: plans.thread_count(program.plan) > _SAFE_THREAD_COUNT,
    "children-unrecorded": lambda program, _: plans.has_regions_in_a_child(program.plan),
    "names-demangled": lambda program, _: (
        program.is_on("PROFILE") and any(one.step.name in MANGLED_NAMES for one in plans.walk(program.plan))
    ),
    "roctx-start-lost": lambda program, target: (
        _stores_regions(program, target) and plans.steps_of(program.plan, _ROCTX_RANGES)
    ),
    "roctx-pause-ignored": lambda program, _: plans.steps_of(program.plan, ["pause"]),
    "roctx-stop-ignores-id": lambda program, _: plans.steps_of(program.plan, ("roctx-overlap", "roctx-handover")),
    "roctx-ends-profiled": lambda program, _: program.is_on("PROFILE") and plans.steps_of(program.plan, _ROCTX_RANGES),
    "roctx-overlap-on-one-track": lambda program, target: (
        not target.is_rocprof_sys
        and program.is_on("TRACE")
        and plans.steps_of(program.plan, ("overlap", "roctx-overlap"))
    ),
    "quote-in-name-aborts": lambda program, _: (
        program.is_on("USE_ROCPD") and any('"' in one.step.name for one in plans.walk(program.plan))
    ),
    "empty-name-ends-another": lambda program, _: any(not one.step.name for one in plans.walk(program.plan)),
    "user-overlap-on-one-track": lambda program, _: (
        program.is_on("TRACE") and plans.steps_of(program.plan, ["overlap"])
    ),
    "sample-buffer-aborts": lambda program, _: (
        _samples_stacks(program)
        and program.setting("USE_TEMPORARY_FILES") != "OFF"
        and plans.steps_of(program.plan, ["detached-thread"])
    ),
    "lock-tracing-deadlocks": lambda program, _: (
        program.is_on("TRACE_THREAD_LOCKS") and plans.uses_the_sdk(program.plan)
    ),
    "thread-exit-crashes": lambda program, _: (
        program.is_on("TRACE_THREAD_LOCKS") and program.is_on("PROFILE") and _starts_threads_concurrently(program)
    ),
    "concurrent-threads-missed": lambda program, _: (
        program.is_on("TRACE_THREAD_LOCKS")
        and plans.steps_of(program.plan, ["lock"])
        and _starts_threads_concurrently(program)
    ),
    "signal-handler-deadlocks": lambda program, target: (
        not target.is_rocprof_sys and plans.gpus_needed(program.plan) and plans.steps_of(program.plan, ["raise"])
    ),
    "kernel-given-to-other-thread": _shares_queues_between_threads,
    "fork-repeats-parent": lambda program, target: not target.is_rocprof_sys and plans.steps_of(program.plan, ["fork"]),
    "stream-ids-shared": _reuses_a_stream,
    "no-cpu-agent": lambda program, target: (
        not target.gpus and program.is_on("USE_PROCESS_SAMPLING") and program.is_on("USE_ROCPD")
    ),
    "memory-use-scaled": lambda program, target: (
        has_cached_trace(program, target) and _polls(program, target, "mem_usage")
    ),
    "xgmi-labelled-bytes": lambda program, target: (
        has_cached_trace(program, target) and _polls(program, target, "xgmi")
    ),
    "database-lacks-xgmi-links": lambda program, target: program.is_on("USE_ROCPD") and _polls(program, target, "xgmi"),
    "gpu-range-excludes-end": lambda program, _: "-" in program.setting("SAMPLING_GPUS"),
}


def is_allowed(program: Program, target: Target) -> bool:
    return is_valid(program, target) and not any(TRIGGERS[defect](program, target) for defect in target.avoided)
