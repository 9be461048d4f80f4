"""Reads many processes side by side, as many as cores and memory allow."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from harness.profiler.recording import Recording
from harness.run.discovery import Artifact, Process

T = TypeVar("T")

_MEMORY_A_BYTE = 4
"""Reading and checking a file takes up to about this many times its size."""


def each_process(
    processes: Sequence[Process],
    reduce: Callable[[tuple[Recording, ...]], T],
    progress: Callable[[float], None],
    *,
    columns: bool = True,
) -> list[T]:
    """Each process's recordings are reduced, and let go, before the next ones load. Progress runs from 0 to 1."""
    sizes = {artifact: artifact.size for process in processes for artifact in process}
    done, total = dict.fromkeys(sizes, 0), max(sum(sizes.values()), 1)

    def read(artifact: Artifact) -> Recording:
        def advance(bytes_read: int, _: int = 0) -> None:
            done[artifact] = min(bytes_read, sizes[artifact])
            progress(sum(done.values()) / total)

        recording = artifact.read(advance, columns=columns)
        advance(sizes[artifact])
        return recording

    def work(process: Process) -> T:
        return reduce(tuple(map(read, process)))

    if len(processes) < 2:
        return [work(process) for process in processes]
    largest = max(sum(sizes[artifact] for artifact in process) for process in processes)
    fitting = _free_memory() // max(_MEMORY_A_BYTE * largest, 1)
    pool = ThreadPoolExecutor(max(1, min(len(os.sched_getaffinity(0)), fitting)))
    try:
        return list(pool.map(work, processes))
    finally:
        pool.shutdown(cancel_futures=True)


def _free_memory() -> int:
    """In a container or a Slurm job, the control group's limit comes before the machine's."""
    import psutil

    free = psutil.virtual_memory().available
    try:
        group = Path("/sys/fs/cgroup" + Path("/proc/self/cgroup").read_text().strip().rpartition("::")[2])
        files = (folder / "memory.max" for folder in (group, *group.parents))
        limits = [file.read_text().strip() for file in files if file.exists()]
    except OSError:
        return free
    return min([free, *(int(limit) for limit in limits if limit.isdigit())])
