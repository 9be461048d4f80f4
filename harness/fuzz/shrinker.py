"""Reduces a program to the fewest steps and settings that still fail."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from msgspec.structs import asdict, replace

from harness.fuzz import plans
from harness.fuzz.plans import Plan
from harness.fuzz.program import Program
from harness.profiler.plan_step import Action, PlanStep

T = TypeVar("T")

_SIMPLER: dict[Action, Action] = {
    **{action: "copy-to-gpu" if action.startswith("copy") else "kernel" for action in plans.ON_GPU - {"kernel"}},
    "copy-to-gpu": "kernel",
    "roctx-overlap": "roctx-range",
    "roctx-handover": "roctx-start-stop",
    "roctx-start-stop": "roctx-range",
    "roctx-mark": "roctx-range",
    "roctx-range": "region",
    "overlap": "region",
    "detached-thread": "thread",
    "exec": "fork",
}
"""A simpler replacement for each action, so that programs which fail for one cause shrink to the same program."""
_DEFAULTS = {name: value for name, value in asdict(PlanStep("spin")).items() if name not in ("do", "steps")}


def shrink(program: Program, fails: Callable[[Program], bool]) -> Program:
    """Simplifies the program step by step, and returns the simplest version that still fails.

    No program is tried twice.
    """
    tried = {program}
    while True:
        for candidate in _simpler(program):
            is_new = candidate not in tried
            tried.add(candidate)
            if is_new and fails(candidate):
                program = candidate
                break
        else:
            return program


def traits(program: Program) -> set[object]:
    """Returns the set of features that a program uses: its settings, its actions and its steps' non-default fields.

    Shrinking only removes features. Program A can therefore shrink to program B only if `traits(B) <= traits(A)`.
    """
    found: set[object] = {*program.settings}
    for step, around, _ in plans.walk(program.plan):
        found.update(_with_simpler(step.do))
        found.update((name, step.name) if name == "name" else name for name in _changed(step))
        found.update((outer.do, "holds steps") for outer in around if outer.do not in _SIMPLER)
    return found


def _with_simpler(action: Action) -> list[Action]:
    return [action, *_with_simpler(_SIMPLER[action])] if action in _SIMPLER else [action]


def _changed(step: PlanStep) -> list[str]:
    return [name for name, default in _DEFAULTS.items() if getattr(step, name) != default]


def _simpler(program: Program) -> Iterator[Program]:
    """Yields simpler variants of the program, with the largest reductions first."""
    yield replace(program, settings=(), relation=None)
    yield from (replace(program, plan=plan) for plan in _shorter(program.plan))
    yield from (replace(program, settings=settings) for settings in _without_parts(program.settings))
    yield from (replace(program, plan=plan) for plan in _plainer(program.plan))
    yield replace(program, relation=None)


def _without_parts(items: tuple[T, ...]) -> Iterator[tuple[T, ...]]:
    """Yields the tuple with all items removed, then with each half removed, then each quarter, and so on."""
    length = len(items)
    while length:
        yield from (items[:start] + items[start + length :] for start in range(0, len(items), length))
        length = length // 2 if length < 3 else (length + 1) // 2


def _shorter(plan: Plan) -> Iterator[Plan]:
    yield from _without_parts(plan)
    for at, step in enumerate(plan):
        if step.steps:
            yield plan[:at] + step.steps + plan[at + 1 :]
            yield from (_with_step(plan, at, replace(step, steps=inner)) for inner in _shorter(step.steps))


def _plainer(plan: Plan) -> Iterator[Plan]:
    for at, step in enumerate(plan):
        variants = [PlanStep(step.do, steps=step.steps)]
        variants += [PlanStep(action) for action in reversed(_with_simpler(step.do)[1:])]
        if step.do in _SIMPLER and _SIMPLER[step.do] != "kernel":
            variants.append(replace(step, do=_SIMPLER[step.do]))
        variants += [replace(step, **{name: _DEFAULTS[name]}) for name in _changed(step)]
        variants += [replace(step, times=(step.times + 1) // 2), replace(step, count=(step.count + 1) // 2)]
        variants += [replace(step, steps=inner) for inner in _plainer(step.steps)]
        yield from (_with_step(plan, at, variant) for variant in variants)
    # A recursion survives only if both of its steps are renamed together.
    for name in dict.fromkeys(one.step.name for one in plans.walk(plan)):
        yield _renamed(plan, name)


def _with_step(plan: Plan, at: int, step: PlanStep) -> Plan:
    return (*plan[:at], step, *plan[at + 1 :])


def _renamed(plan: Plan, name: str) -> Plan:
    return tuple(
        replace(step, name=_DEFAULTS["name"] if step.name == name else step.name, steps=_renamed(step.steps, name))
        for step in plan
    )
