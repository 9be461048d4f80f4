"""Inspects a plan (the steps of a fuzzed program), and maps each name in `--features` to its steps."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from harness.profiler.plan_step import Action, PlanStep

Plan = tuple[PlanStep, ...]

CPU_FEATURES: dict[str, tuple[Action, ...]] = {
    "regions": ("region",),
    "recursion": ("region",),
    "names": ("region",),
    "overlap": ("overlap",),
    "roctx": ("roctx-range", "roctx-start-stop", "roctx-overlap"),
    "marks": ("roctx-mark",),
    "handover": ("roctx-handover",),
    "pause": ("pause",),
    "threads": ("thread",),
    "many-threads": ("thread",),
    "detached": ("detached-thread",),
    "locks": ("lock",),
    "fork": ("fork",),
    "exec": ("exec",),
    "output": ("print",),
    "exit": ("exit",),
    "signal": ("raise",),
    "running-thread": ("leave-thread",),
}
GPU_FEATURES: dict[str, tuple[Action, ...]] = {
    "kernels": ("kernel", "template-kernel"),
    "graphs": ("graph", "built-graph"),
    "streams": ("wait", "wait-for-gpu", "destroy-stream"),
    "null-stream": ("blocking-copy-to-gpu", "blocking-copy-to-host"),
    "events": ("wait-for-event", "join-streams"),
    "copies": ("copy-to-gpu", "copy-to-host", "copy-within-gpu", "copy-from-pageable", "copy-to-pageable"),
    "2d-copies": ("copy-2d-to-gpu", "copy-2d-to-host", "copy-2d-within-gpu"),
    "memsets": ("memset",),
    "allocations": ("allocate", "allocate-pinned", "allocate-fine-grained"),
    "failing-calls": ("fail-device", "fail-allocation", "fail-free", "fail-launch"),
    "multi-gpu": ("copy-to-peer",),
}
FEATURES = CPU_FEATURES | GPU_FEATURES
"""Maps each feature to the actions that a plan may use when the feature is selected."""

NEED_ROCTX = ("roctx", "marks", "handover", "pause")

ON_GPU = frozenset(action for actions in GPU_FEATURES.values() for action in actions)
RANGES = ("region", "roctx-range", "roctx-start-stop", "roctx-handover")
"""The actions that record a region and can have nested steps."""
REGIONS = (*RANGES, "overlap", "roctx-overlap", "roctx-mark")
GRAPHS = GPU_FEATURES["graphs"]
THREADS = ("thread", "detached-thread")
CHILDREN = ("fork", "exec")
ENDINGS = ("exit", "raise")
PLAIN_NAMES = ("region", "solve", "exchange", "output", "update", "reduce")
MANY_THREADS = 8


class Placed(NamedTuple):
    step: PlanStep
    around: Plan
    """The steps that enclose this step, from the outermost to the innermost."""
    runs: int
    """How many times the step is executed, summed over all threads."""

    def is_inside(self, actions: Collection[str]) -> bool:
        return any(outer.do in actions for outer in self.around)


def walk(plan: Plan, around: Plan = (), runs: int = 1) -> Iterator[Placed]:
    for step in plan:
        yield Placed(step, around, runs * step.times)
        yield from walk(step.steps, (*around, step), runs * step.times * step.count)


def steps_of(plan: Plan, actions: Collection[str]) -> list[Placed]:
    return [one for one in walk(plan) if one.step.do in actions]


def size(plan: Plan) -> int:
    """Returns the number of steps in the plan, counting a repeated step once."""
    return sum(1 for _ in walk(plan))


def gpus_needed(plan: Plan) -> int:
    steps = (one.step for one in steps_of(plan, ON_GPU))
    return max((max(step.gpu, step.peer if step.do == "copy-to-peer" else 0) + 1 for step in steps), default=0)


def thread_count(plan: Plan) -> int:
    return sum(one.runs * one.step.count for one in steps_of(plan, (*THREADS, "roctx-handover")))


def recorded_regions(plan: Plan) -> list[Placed]:
    """Returns the region steps that the main process should record, leaving out child processes and paused periods."""
    return [one for one in steps_of(plan, (*REGIONS, "traced-lock")) if not one.is_inside((*CHILDREN, "pause"))]


def has_regions_in_a_child(plan: Plan) -> bool:
    return any(one.is_inside(CHILDREN) for one in steps_of(plan, REGIONS))


def is_recursive(plan: Plan) -> bool:
    return any(
        outer.do in REGIONS and outer.name == one.step.name for one in steps_of(plan, REGIONS) for outer in one.around
    )


def uses_the_sdk(plan: Plan) -> bool:
    """True if the plan makes a HIP or ROCTx call, which rocprofiler-sdk reports to the profiler."""
    return bool(gpus_needed(plan)) or not features_of(plan).isdisjoint(NEED_ROCTX)


def features_of(plan: Plan) -> set[str]:
    actions = {one.step.do for one in walk(plan)}
    found = {feature: not actions.isdisjoint(own) for feature, own in FEATURES.items()} | {
        "recursion": is_recursive(plan),
        "names": any(one.step.name not in PLAIN_NAMES for one in walk(plan)),
        "many-threads": thread_count(plan) >= MANY_THREADS,
        "null-stream": any(one.step.do.startswith("blocking") or one.step.stream == "null" for one in walk(plan)),
        "multi-gpu": gpus_needed(plan) > 1,
    }
    return {feature for feature, is_there in found.items() if is_there}
