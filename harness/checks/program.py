"""Checks that the profiler recorded the program that did the work, and not only a wrapper that started it."""

from pathlib import PurePath

from harness.profiler import wrappers
from harness.result import Findings, Reason, failed, passed
from harness.run.facts import Facts
from harness.run.programs import ended_badly, may_do_real_work, names_of, unrecorded_children
from harness.run.record import Child
from harness.text import counted, listed


def check_program(facts: Facts, max_child_share: float) -> Findings:
    programs = {pid: name for outline in facts.outlines for pid, name in outline.programs.items()}
    if not programs:
        return
    unrecorded = unrecorded_children(facts.run, set(programs))
    recorded_nothing = all(outline.only_lifetime for outline in facts.outlines)
    # A wrapper that failed may never have started anything.
    must_have_started = len(programs) == 1 and not ended_badly(facts.run)
    for outline in facts.outlines:
        for pid, program in outline.programs.items():
            children = [child for child in unrecorded if child.parent == pid and may_do_real_work(child, facts.run)]
            seconds = max_child_share * outline.seconds
            if recorded_nothing and _delegated_to_children(program, children, seconds, must_have_started):
                name, worker = PurePath(program).name, names_of(children, facts.run, program)
                message = (
                    f"Expected a recording of {worker}, which did the work, but only {name}, which started it, "
                    f"was recorded"
                )
                hint = wrappers.how_to_launch(program)
                yield failed(Reason.MISSING, message, "worker-recorded", hint=hint, artifact=outline.file)
                return
    if unrecorded:
        message = (
            f"Expected a recording of each process, "
            f"but {counted(len(unrecorded), 'child process')} went unrecorded: {names_of(unrecorded, facts.run, '')}"
        )
        yield failed(Reason.MISSING, message, "child-recorded")
    else:
        names = dict.fromkeys(PurePath(name).name or "a process" for name in programs.values())
        yield passed(f"The profiler recorded {listed(names)}")


def _delegated_to_children(program: str, children: list[Child], seconds: float, must_have_started: bool) -> bool:
    if wrappers.is_wrapper(program):
        return must_have_started or bool(children)
    if wrappers.is_interpreter(program):
        return bool(children)
    return sum(child.seconds for child in children) > seconds > 0
