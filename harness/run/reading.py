"""Reads several runs, or the processes of one run, in parallel, as far as cores and memory allow."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from harness.cores import LARGE_BYTES, cores, in_threads, stop_if_abandoned
from harness.errors import HarnessError
from harness.memory import address_space_cap, free_memory, share_one_heap
from harness.profiler.recording import Recording
from harness.run.discovery import Artifact, Process
from harness.run.run import Run
from harness.scratch import removing_scratch_on_signals

T = TypeVar("T")
Item = TypeVar("Item")
Progress = Callable[[float], None]
"""A progress callback that takes the completed fraction, from 0 to 1."""

_MEMORY_PER_BYTE = 2
"""Reading and checking a file takes up to about this many times its size in memory."""
_MEMORY_PER_WORKER = 64 << 20
"""The bytes that each worker needs for its stacks, buffers and interpreter, whatever it reads."""
_MIN_JOBS_FOR_WORKERS = 4


def each_run(runs: Sequence[Run], work: Callable[[Run, Progress], T], progress: Progress) -> Iterator[T]:
    """Calls `work` on each run, and yields the results.

    The runs are handled in parallel. If there are too few runs to fill the cores, the processes within each run are
    handled in parallel instead.
    """
    largest = max((_size(process) for run in runs for process in run.processes), default=0)
    many = len(runs) >= min(cores(), max((len(run.processes) for run in runs), default=0))
    return _each(runs, work, progress, _workers(len(runs), largest) if many else 1)


def each_process(
    processes: Sequence[Process],
    reduce: Callable[[tuple[Recording, ...], int], T],
    progress: Progress,
    *,
    columns: bool,
) -> Iterator[T]:
    """Reads each process's files, calls `reduce` on the recordings, and yields the result.

    The recordings are freed before the next process is read. The second argument of `reduce` is the number of threads
    that it may use.
    """

    def work(process: Process, progress: Progress) -> T:
        is_large = min(artifact.size for artifact in process) >= LARGE_BYTES
        threads = _threads(_workers(len(process), _size(process))) if is_large else 1
        if threads > 1:
            share_one_heap()
        try:
            return reduce(_read(process, progress, columns, threads), threads)
        except MemoryError as error:
            raise HarnessError(f"{process[0].path}: not enough memory to check this file") from error

    return _each(processes, work, progress, _workers(len(processes), max(map(_size, processes), default=0)))


def _each(items: Sequence[Item], work: Callable[[Item, Progress], T], progress: Progress, workers: int) -> Iterator[T]:
    def advance(done: int, share: float) -> None:
        progress((done + share) / len(items))

    if workers < 2:
        yield from (work(item, partial(advance, done)) for done, item in enumerate(items))
        return
    jobs = [partial(work, item, lambda _: None) for item in items]
    for done, result in enumerate(_in_parallel(jobs, workers)):
        advance(done, 1)
        yield result


def _in_parallel(jobs: Sequence[Callable[[], T]], workers: int) -> Iterator[T]:
    from harness.workers import can_fork, in_workers

    if can_fork():
        yield from in_workers(jobs, workers)
        return
    with removing_scratch_on_signals():
        yield from in_threads(jobs, _threads(workers))


def _read(process: Process, progress: Progress, columns: bool, threads: int) -> tuple[Recording, ...]:
    sizes, done = {artifact: artifact.size for artifact in process}, dict.fromkeys(process, 0)

    def read(artifact: Artifact) -> Recording:
        def advance(bytes_read: int, _: int = 0) -> None:
            stop_if_abandoned()
            done[artifact] = min(bytes_read, sizes[artifact])
            progress(sum(done.values()) / max(sum(sizes.values()), 1))

        recording = artifact.read(advance, columns=columns)
        advance(sizes[artifact])
        return recording

    with removing_scratch_on_signals():  # only the main thread can install signal handlers
        return tuple(in_threads([partial(read, artifact) for artifact in process], threads))


def _size(process: Process) -> int:
    return sum(artifact.size for artifact in process)


def _workers(jobs: int, largest: int) -> int:
    if jobs < (2 if largest >= LARGE_BYTES else _MIN_JOBS_FOR_WORKERS):
        return 1
    return max(min(jobs, cores(), free_memory() // (_MEMORY_PER_WORKER + _MEMORY_PER_BYTE * largest)), 1)


def _threads(workers: int) -> int:
    """Returns the number of threads to use. It is 1 under `ulimit -v`, because all threads would share that limit."""
    return 1 if address_space_cap() else workers
