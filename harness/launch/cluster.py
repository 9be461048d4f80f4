"""Wraps the Slurm commands sinfo, scontrol, sbatch, squeue and scancel as functions."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from harness.errors import HarnessError, UsageError
from harness.launch.process import ToolError, ask
from harness.launch.tools import require_program
from harness.redaction import Secrets

_TIMEOUT = 120
_NOT_PASSED_ON = ("SINFO_", "SQUEUE_", "SCANCEL_", "GITHUB_STEP_SUMMARY")
"""The prefixes of environment variables that are not passed to Slurm's commands.

The first three would change the commands' output format. GITHUB_STEP_SUMMARY is removed so that only the submitting
process writes that summary.
"""
_OUT_OF_SERVICE = re.compile(r"down|drain|fail|inval|future|unknown|no_respond|.*\*", re.IGNORECASE)


class ClusterNode(Struct, frozen=True):
    name: str
    partition: str
    gpus: int
    trouble: str | None
    """The reason that the node accepts no jobs, or None if it is in service."""


class JobState(Struct, frozen=True):
    state: str
    reason: str


def find_nodes(nodes: str | None, partition: str | None) -> list[ClusterNode]:
    if not nodes and not partition:
        raise UsageError("--slurm needs --nodes LIST or --partition NAME")
    for program in ("sinfo", "scontrol", "sbatch", "squeue", "scancel"):
        require_program(program, "--slurm:", os.environ)
    try:
        known = node_states(partition)
        names = _run_slurm("scontrol", "show", "hostnames", nodes).split() if nodes else list(known)
    except ToolError as error:
        raise HarnessError(f"cannot get the list of nodes from Slurm: {error}") from error
    if partition and not known:
        raise UsageError(f"--partition {partition}: Slurm has no such partition, or the partition has no nodes")
    if unknown := [name for name in names if name not in known] or ([] if names else [str(nodes)]):
        where = f"the partition {partition}" if partition else "Slurm"
        raise UsageError(f"--nodes {nodes}: {where} has no node {', '.join(unknown[:8])}")
    return [known[name] for name in dict.fromkeys(names)]


def node_states(partition: str | None) -> dict[str, ClusterNode]:
    """Returns Slurm's nodes by name. A node that is in several partitions is listed under the default partition."""
    scope = f"--partition={partition}" if partition else "--all"
    rows = [line.split("|", 4) for line in _run_slurm("sinfo", "-hN", scope, "-o", "%N|%P|%T|%G|%E").splitlines()]
    found: dict[str, ClusterNode] = {}
    for name, home, state, gres, reason in (row for row in rows if len(row) == 5):
        gpus = sum(map(int, re.findall(r"(?:^|,)gpu(?::[^:,(]+)*?:(\d+)(?=[(,]|$)", gres)))
        state = state.replace("*", "*, not responding")
        trouble = f"{name} is {state.replace('*', '')} ({reason})" if _OUT_OF_SERVICE.match(state) else None
        if name not in found or home.endswith("*"):
            found[name] = ClusterNode(name, home.rstrip("*"), gpus, trouble and trouble.removesuffix(" (none)"))
    return found


def submit(node: ClusterNode, name: str, command: Sequence[str], log: Path, options: Sequence[str]) -> str:
    """Submits a job to one node, and returns the job's id.

    `options` are the user's sbatch options. They can override the defaults, but not the job's name, node or log file.
    """
    defaults = [f"--partition={node.partition}", "--exclusive", "--no-requeue", "--export=ALL"]
    output = str(log).replace("%", "%%")
    required = ["--parsable", f"--job-name={name}", "--nodes=1", f"--nodelist={node.name}", f"--output={output}"]
    # Slurm stores the script and shows it to others, so secrets travel in the job's environment.
    secrets = Secrets({}, command)
    script = f"--wrap=exec {secrets.shell_command(command)}"
    answer = _run_slurm("sbatch", *defaults, *options, *required, script, variables=secrets.variables)
    if job := re.search(r"^(\d+)(;|$)", answer, re.MULTILINE):
        return job[1]
    raise ToolError(f"sbatch printed no job id: {answer.strip()}")


def job_states(name: str) -> dict[str, JobState]:
    """Returns the state of each job with this name, keyed by job id. Slurm forgets a job minutes after it ends."""
    lines = _run_slurm("squeue", "-h", "--all", "--states=all", f"--name={name}", "-o", "%i|%T|%r").splitlines()
    return {row[0]: JobState(*row[1:]) for row in (line.split("|", 2) for line in lines) if len(row) == 3}


def cancel(name: str, *ids: str) -> None:
    """Cancels all jobs with this name, or only those among them that are in `ids`.

    Cancelling by name also reaches a job whose id sbatch has not yet printed.
    """
    _run_slurm("scancel", f"--name={name}", f"--user={os.getuid()}", *ids)


def _run_slurm(*command: str, variables: Mapping[str, str] | None = None) -> str:
    env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_PASSED_ON)}
    env.update(variables or {})
    try:
        return ask(command, timeout=_TIMEOUT, env=env)
    except ToolError as error:
        raise ToolError(f"{command[0]} {error}") from error
