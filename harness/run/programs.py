"""Works out which program a launch ran, whether it was instrumented, and which child processes it started."""

import re

from harness.profiler import wrappers
from harness.profiler.tool import modes
from harness.run.log import forks
from harness.run.record import Child
from harness.run.run import Run
from harness.text import listed

_KILLED = re.compile(r"Killing process \d+ with signal")


def is_instrumented(run: Run) -> bool:
    """True if Dyninst instrumented the program, according to the launch mode in `run.json` or else to the log."""
    if run.record:
        return run.record.mode in modes() and modes()[run.record.mode].instruments
    return any(".inst' was not stopped" in line or "[rocprof-sys][exe]" in line for line in run.log or ())


def why_no_files(run: Run) -> str | None:
    """Returns a hint on why a program finished without any profiler files, or None if no cause is known."""
    program = next(iter(_command(run)), "")
    if run.record and run.record.program_kind == "static":
        return f"{program} is linked statically, so the profiler cannot be loaded into it; link it dynamically"
    if run.record and run.record.program_kind == "script":
        fix = "after the --, name the program that the script starts, or write `python3 SCRIPT` for a Python script"
        return f"{program} is a script, and the profiler does not record programs that a shell or env starts; {fix}"
    if wrappers.leaves_no_files(program):
        return f"the profiler does not record a program that {program} starts; {wrappers.how_to_launch(program)}"
    if run.log and not any("Finalizing rocprof-sys" in line for line in run.log):
        return (
            "the profiler never began to write its files; SIGTERM, SIGKILL, _exit() or a wrapping shell can cause that"
        )
    return None


def ended_badly(run: Run) -> bool:
    if not run.record:
        return any(_KILLED.search(line) for line in run.log or () if "Killing" in line)
    ending = run.record.ending
    return ending.how == "signalled" or (ending.how == "exited" and ending.code != 0 == run.record.expected_exit)


def may_do_real_work(child: Child, run: Run) -> bool:
    """True if a child process may be worth profiling. It is false for a system utility.

    A shell or another wrapper is worth profiling if it started any program that is not a system utility.
    """
    below = [one for one in run.record.children if one.parent == child.pid] if run.record else []
    if below and wrappers.is_wrapper(child.program):
        return any(not wrappers.is_utility(one.program) for one in below)
    return not wrappers.is_utility(child.program)


def unrecorded_children(run: Run, recorded: set[int]) -> list[Child]:
    """Returns the child processes that the profiler missed. `recorded` holds the ids of the processes with output.

    A child counts as missed if its parent has output, but neither the child nor any of its descendants has.
    """
    children = {pid: Child(pid, parent, "", 0) for pid, parent in forks(run.log or ()).items()}
    children |= {child.pid: child for child in run.record.children} if run.record else {}
    accounted = set(recorded)
    while parents := {children[pid].parent for pid in accounted & children.keys()} - accounted:
        accounted |= parents
    return [child for child in children.values() if child.parent in recorded and child.pid not in accounted]


def names_of(children: list[Child], run: Run, wrapper: str) -> str:
    if named := [child.program for child in children if child.program]:
        return listed(dict.fromkeys(named))
    if wrappers.is_wrapper(wrapper) and (started := wrappers.started_program(_command(run))):
        return started
    return listed(f"process {child.pid}" for child in children) or "the program"


def _command(run: Run) -> list[str]:
    """Returns the profiled command: the part of the launch's command line after `--`."""
    command = run.record.command if run.record else []
    return command[command.index("--") + 1 :] if "--" in command else []
