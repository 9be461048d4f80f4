"""Recognises wrapper programs, such as `env` or `mpirun`.

If a command starts with a wrapper, the profiler records the wrapper or nothing, instead of the real program.
"""

import re
from collections.abc import Sequence
from pathlib import PurePath

_PARENTS = re.compile(r"timeout|time|xargs|make|strace|flock|watch|mpirun.*|mpiexec.*|orterun|prterun|srun")
_LEAVE_NO_FILES = re.compile(r"(ba|da|z|k|c|tc)?sh|env|taskset|numactl|nice|ionice|chrt|nohup|setsid|stdbuf|setarch")
_INTERPRETERS = re.compile(r"(python|pypy|perl|ruby|node|julia)[\d.]*|Rscript")
_UTILITIES = re.compile(
    r"sleep|uname|which|cat|ls|git|hostname|lscpu|nproc|file|ldconfig.*|rocminfo|(rocm|amd|nvidia)-smi|rocm_agent_enum.*"
)


def is_utility(program: str) -> bool:
    """True for a system utility, such as `uname`, that a program may start but that does none of its real work."""
    return bool(_UTILITIES.fullmatch(program))


def is_wrapper(program: str) -> bool:
    return bool(_PARENTS.fullmatch(PurePath(program).name)) or leaves_no_files(program)


def leaves_no_files(program: str) -> bool:
    """True for a wrapper that calls `exec()` or `_exit()`, so that the profiler never writes its files."""
    return bool(_LEAVE_NO_FILES.fullmatch(PurePath(program).name))


def started_program(command: Sequence[str]) -> str | None:
    """Returns the program that a wrapper's command line starts, such as `app` in `timeout 10 app`.

    Returns None if there is no program, or if it is ambiguous. In `wrapper -x app`, for example, `app` could be the
    value of `-x`.
    """
    wrapper, *arguments = command or [""]
    name = PurePath(wrapper).name
    if name == "make":
        return None
    operands, may_be_a_value = int(name == "flock"), False  # flock takes a file or a folder first
    for word in arguments:
        if word.startswith("-") or re.match(r"\d|\w+=|[A-Z]+$", word):
            may_be_a_value = bool(re.fullmatch(r"-[A-Za-z]+|--[\w-]+", word))
        elif may_be_a_value:
            return None
        elif not operands:
            return word
        else:
            operands -= 1
    return None


def is_interpreter(program: str) -> bool:
    return bool(_INTERPRETERS.fullmatch(PurePath(program).name))


def is_profilers_helper(command_line: str) -> bool:
    """True for a helper process that the profiler starts, to find PyTorch's path or to merge traces."""
    return "import torch; print(torch.__path__[0])" in command_line or "rocprof-sys-merge-output.sh" in command_line


def how_to_launch(wrapper: str) -> str:
    name = PurePath(wrapper).name
    if name.startswith(("mpi", "orterun", "prterun", "srun")):
        return f"give `{name}` and its flags to --mpi, and put the program alone after the --"
    if name == "timeout":
        return "put the program itself after the --, and use --timeout for the time limit"
    if name == "env":
        return "put the program itself after the --, and use --env for its variables"
    if is_wrapper(name) and not name.endswith("sh"):
        return f"put the program itself after the --, and `{name}` in front of `validate`"
    return "put the program itself after the --, with --env for the variables that it needs"
