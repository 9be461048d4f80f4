"""Runs one validation on many nodes, as one exclusive Slurm job on each, and joins the results."""

import json
import os
import re
import shlex
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness.errors import HarnessError, UsageError
from harness.interrupts import interruptible
from harness.launch import cluster
from harness.launch.cluster import ClusterNode, JobState
from harness.launch.folders import check_out, new_run_folder
from harness.launch.process import ToolError, last_lines, python_main
from harness.options import Options
from harness.result import Finding, Reason, Result, RunInfo, Status
from harness.run.run import open_run

_MAX_OUTAGE = 300
"""The seconds for which Slurm's commands may keep failing before the harness gives up."""
_FILE_LAG = 30
"""The seconds to wait for a finished job's result file to appear on a network file system."""
_FINISHED = ("COMPLETED", "FAILED", "FORGOTTEN")
_ENDED = (*_FINISHED, "CANCELLED", "TIMEOUT", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "BOOT_FAIL", "DEADLINE")
_CANNOT_START = re.compile(r"Partition|BadConstraints|Invalid|JobHeldAdmin|DependencyNever|.*PerJob|launch.failed")
_ASKS_FOR_GPUS = re.compile(r"--gres|--gpus|-G")


class _Job(Struct):
    node: ClusterNode
    folder: Path
    id: str | None = None
    state: str = "PENDING"
    failure: str | None = None
    """The reason that the job has no result, such as a refused submission."""

    @property
    def active(self) -> bool:
        return not self.failure and self.state not in _ENDED


class Jobs(Struct, frozen=True):
    """The Slurm settings of a validation: the nodes, the partition, the sbatch options and the queue time-out."""

    nodes: str | None
    partition: str | None
    sbatch: Sequence[str]
    queue_timeout: float


def run_on_nodes(
    rules_flags: Sequence[str],
    rule_names: Sequence[str],
    options: Options,
    where: Jobs,
    progress: Callable[[str], None],
) -> Result:
    """Submits `validate` to each node, waits, and joins the results."""
    check_out(options.out)
    arguments, sbatch = [*rules_flags, *options.flags()], _words(where.sbatch)
    with interruptible():
        found = cluster.find_nodes(where.nodes, where.partition)
        _, at, faulty = (options.inject or "").partition("@")
        if at and faulty not in [node.name for node in found]:
            raise UsageError(f"--inject {options.inject}: {faulty} is not one of the selected nodes")
        folder = new_run_folder("slurm", options.out, alone=False)
        name = f"rocprof-harness-{os.urandom(6).hex()}"
        jobs = [_Job(node, folder / node.name, failure=node.trouble) for node in found]
        try:
            for job in filter(lambda job: job.active, jobs):
                progress(f"Slurm: submitting to {job.node.name}")
                _submit(job, name, arguments, sbatch if options.has_simulated_gpus else _with_gpus(job.node, sbatch))
            _wait(jobs, name, where.partition, where.queue_timeout, progress)
        except BaseException as error:
            _cancel_all(name)
            raise KeyboardInterrupt(folder) if isinstance(error, KeyboardInterrupt) else error from None
        return Result.join(_result(job, rule_names, options.has_simulated_gpus) for job in jobs)


def _words(options: Sequence[str]) -> list[str]:
    """Splits `--sbatch` values into arguments. Each value is one option, such as `--time=10` or `-t 10`."""
    try:
        return [word for text in options for word in ([text] if re.match(r"--[\w-]+=", text) else shlex.split(text))]
    except ValueError as error:
        raise UsageError(f"--sbatch: {str(error).lower()}") from error


def _with_gpus(node: ClusterNode, options: list[str]) -> list[str]:
    is_asked = any(map(_ASKS_FOR_GPUS.match, options))
    return [f"--gres=gpu:{node.gpus}", *options] if node.gpus and not is_asked else options


def _submit(job: _Job, name: str, arguments: Sequence[str], options: Sequence[str]) -> None:
    job.folder.mkdir()
    own = ["--out", str(job.folder), "--json", str(job.folder / "job.json")]
    try:
        command = [*python_main("harness.cli.validate"), *own, *arguments]
        job.id = cluster.submit(job.node, name, command, job.folder / "job.log", options)
    except ToolError as error:
        job.failure = f"Slurm refused the job for {job.node.name}: {error}"


def _wait(
    jobs: Sequence[_Job], name: str, partition: str | None, queue_timeout: float, progress: Callable[[str], None]
) -> None:
    start = answered = time.monotonic()
    while active := [job for job in jobs if job.active]:
        tally = Counter(job.state.lower() if job.active else "done" for job in jobs)
        progress("Slurm: " + ", ".join(f"{count} {state}" for state, count in sorted(tally.items())))
        time.sleep(
            min(15, 0.5 + (time.monotonic() - start) / 20)
        )  # poll less often over time, to limit the load on Slurm
        try:
            states, nodes = cluster.job_states(name), cluster.node_states(partition)
            for job in active:
                now = states.get(str(job.id), JobState("FORGOTTEN", ""))
                job.state = now.state
                late = queue_timeout if time.monotonic() - start > queue_timeout else None
                if cause := _will_not_start(now, nodes.get(job.node.name), late):
                    cluster.cancel(name, str(job.id))
                    job.failure = f"job {job.id} for {job.node.name} never started and was cancelled: {cause}"
            answered = time.monotonic()
        except ToolError as error:
            if time.monotonic() - answered > _MAX_OUTAGE:
                raise HarnessError(f"Slurm has not answered for {_MAX_OUTAGE} s: {error}") from error


def _will_not_start(job: JobState, node: ClusterNode | None, waited: float | None) -> str | None:
    if job.state != "PENDING":
        return None
    if node and node.trouble:
        return node.trouble
    if _CANNOT_START.match(job.reason):
        return f"Slurm gives the reason {job.reason}"
    return (
        None
        if waited is None
        else f"it waited longer than the --queue-timeout of {waited:g} s; Slurm gives the reason {job.reason}"
    )


def _cancel_all(name: str) -> None:
    try:
        cluster.cancel(name)
    except ToolError as error:
        raise HarnessError(
            f"the submitted jobs could not be cancelled ({error}); cancel them with `scancel --name={name}`"
        ) from error


def _result(job: _Job, rule_names: Sequence[str], simulate: bool) -> Result:
    result = None if job.failure or job.state not in _FINISHED else _read_result(job)
    if result is None:
        return _never_ran(job, rule_names, simulate)
    node = job.node.name
    return replace(
        result,
        checks=tuple(_fail_if_no_gpu(job, check, result.runs[check.run]) for check in result.checks),
        runs=tuple(replace(run, host=node) for run in result.runs) or (RunInfo(str(job.folder), node),),
        errors=tuple(f"{node}: {error}" for error in result.errors),
    )


def _read_result(job: _Job) -> Result | None:
    deadline = time.monotonic() + _FILE_LAG
    while True:
        with suppress(OSError, ValueError):
            list(job.folder.iterdir())  # refreshes the NFS directory cache
            return Result.from_json(json.loads((job.folder / "job.json").read_bytes()))
        if job.state != "COMPLETED" or time.monotonic() > deadline:
            return None
        time.sleep(1)


def _never_ran(job: _Job, rule_names: Sequence[str], simulate: bool) -> Result:
    log, hint = job.folder / "job.log", None
    message = job.failure or f"job {job.id} on {job.node.name} ended in the state {job.state} without writing a result"
    if not job.failure and log.exists():
        message += f"; job.log ends: {' | '.join(last_lines(log, 3).splitlines())}"
    elif not job.failure and job.state in _FINISHED:
        hint = (
            "the --out folder and the harness's installation must be on a shared file system, "
            "at the same paths on every node"
        )
    return Result.join(
        Result(
            (Finding("slurm-job", Status.FAIL, message, Reason.NOT_STARTED, hint=hint, rules=rules),),
            (RunInfo(str(job.folder), job.node.name, simulated=simulate),),
        )
        for rules in rule_names
    )


def _fail_if_no_gpu(job: _Job, check: Finding, run: RunInfo) -> Finding:
    """Turns the skip `no-gpu` into a failure if the Slurm job had no usable GPU at all.

    If the job had some GPUs, but fewer than the rule set needs, the finding remains a skip.
    """
    if check.status is not Status.SKIP or check.reason is not Reason.NO_GPU:
        return check
    record = open_run(run.path).record
    if record and any(gpu.usable for gpu in record.gpus):
        return check
    return replace(check, status=Status.FAIL, text=f"job {job.id} on {job.node.name} got no GPU: {check.text}")
