"""Builds the MPI command, such as `mpiexec -n 4`, that wraps the profiler's command."""

import re
import shlex
from collections.abc import Mapping, Sequence

from harness.errors import HarnessError, UsageError
from harness.launch.prerequisites import Host
from harness.launch.process import ToolError, ask
from harness.launch.tools import require_program
from harness.profiler.preset import Preset
from harness.redaction import redacted

_RANKS = re.compile(r"(?:^| )(?:-n ?|--?np |--n |--ntasks[ =])([1-9]\d*)(?= |$)")
_RANK_MARKER = "rank-is-here"
OVERSUBSCRIBE = {"OMPI_MCA_rmaps_base_oversubscribe": "1", "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"}
"""The variables that let Open MPI start more ranks than there are cores.

They are used instead of `--oversubscribe`, because other MPI implementations reject that flag.
"""
UNBOUND = {"OMPI_MCA_hwloc_base_binding_policy": "none", "PRTE_MCA_hwloc_default_binding_policy": "none"}
"""The variables that turn off Open MPI's core binding, so that parallel launches do not all use the same cores."""


def own_variables(*, shares_the_machine: bool) -> dict[str, str]:
    """Returns the Open MPI variables that allow oversubscription and, for parallel launches, turn off core binding.

    They are not used if the user gave an MPI command with `--mpi`.
    """
    return OVERSUBSCRIBE | (UNBOUND if shares_the_machine else {})


def parse(text: str, env: Mapping[str, str]) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UsageError(f"--mpi {redacted(text)}: {str(error).lower()}") from error
    if not words:
        raise UsageError('--mpi needs a command, such as "srun -n 8"')
    require_program(words[0], "--mpi", env)
    return words


def with_ranks(given: Sequence[str], preset: Preset, host: Host) -> list[str]:
    """Returns the MPI command for a launch, such as `mpiexec -n 4`. It is empty if the launch does not use MPI.

    `given` is the user's `--mpi` command. The rule set's number of ranks is appended, unless `given` has its own.
    """
    if not preset.ranks or _RANKS.search(" ".join(given)):
        return list(given)
    starters = ("oshrun",) if "shmem" in preset.requires else ("mpiexec", "mpirun")
    return [*(given or [str(host.find(*starters) or starters[0])]), "-n", str(preset.ranks)]


def count_ranks(mpi: Sequence[str], env: Mapping[str, str], timeout: float) -> int:
    """Returns the number of ranks that an MPI command starts.

    If the command has no `-n`, it is run once with `echo`, and the lines are counted.
    """
    if stated := _RANKS.findall(" ".join(mpi)):
        return int(stated[-1])
    try:
        ranks = ask([*mpi, "echo", _RANK_MARKER], timeout=timeout, env=env).count(_RANK_MARKER)
    except ToolError as error:
        raise HarnessError(
            redacted(f"--mpi: cannot count the ranks, because `{shlex.join(mpi)} echo` {error}")
        ) from error
    if not ranks:
        raise UsageError(redacted(f"--mpi {shlex.join(mpi)}: cannot tell how many ranks this command starts; add -n N"))
    return ranks


def wrap(mpi: Sequence[str], settings: Mapping[str, str], command: Sequence[str]) -> list[str]:
    """Returns the command wrapped in the MPI command.

    The settings are passed through `env`, because Open MPI does not forward environment variables to the ranks.
    """
    return [*mpi, "env", *(f"{name}={value}" for name, value in settings.items()), *command]
