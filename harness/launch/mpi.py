"""The user's MPI command, which goes around the launcher."""

import re
import shlex
from collections.abc import Mapping, Sequence

from harness.errors import HarnessError, UsageError
from harness.launch.process import Unanswered, ask
from harness.launch.tools import require_program

_RANKS = re.compile(r"(?:^| )(?:-n ?|--?np |--n |--ntasks[ =])([1-9]\d*)(?= |$)")
_ROLL_CALL = "rank-is-here"


def parse(text: str, env: Mapping[str, str]) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UsageError(f"--mpi {text}: {str(error).lower()}") from error
    if not words:
        raise UsageError('--mpi needs a command, such as "srun -n 8"')
    require_program(words[0], "--mpi", env)
    return words


def count_ranks(mpi: Sequence[str], env: Mapping[str, str], timeout: float) -> int:
    """From `-n`. Without it the number depends on hosts and allocations, so the ranks are started and counted."""
    if stated := _RANKS.findall(" ".join(mpi)):
        return int(stated[-1])
    try:
        ranks = ask([*mpi, "echo", _ROLL_CALL], timeout=timeout, env=env).count(_ROLL_CALL)
    except Unanswered as error:
        raise HarnessError(f"--mpi: `{shlex.join(mpi)} echo`, run to count the ranks, {error}") from error
    if not ranks:
        raise UsageError(f"--mpi {shlex.join(mpi)}: cannot tell how many ranks it starts; add -n N")
    return ranks


def wrap(mpi: Sequence[str], settings: Mapping[str, str], command: Sequence[str]) -> list[str]:
    """Open MPI hands no environment to other nodes, so the settings go on the command line."""
    return [*mpi, "env", *(f"{name}={value}" for name, value in settings.items()), *command]
