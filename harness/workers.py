"""Runs jobs in a pool of forked processes, for work that holds the GIL. No worker outlives the call."""

import ctypes
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import wait as wait_for_ends
from typing import Any, TypeVar

from harness import cores
from harness.errors import INTERRUPTED, HarnessError
from harness.interrupts import interruptible

T = TypeVar("T")

_REQUESTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PR_SET_PDEATHSIG = 1
_JOBS_AHEAD_PER_WORKER = 4

_jobs: Sequence[Callable[[], Any]] = ()
"""A worker inherits the jobs, so they need not be pickled."""


def can_fork() -> bool:
    """Another thread may hold a lock, which the child would never see released."""
    return threading.active_count() == 1 and not multiprocessing.current_process().daemon


def in_workers(jobs: Sequence[Callable[[], T]], count: int) -> Generator[T, None, None]:
    """The jobs' results, in order."""
    begun: deque[Future[T]] = deque()
    with _pool(jobs, count) as pool:
        for number in range(len(jobs)):
            begun.append(_submit(number, pool))
            if len(begun) > count * _JOBS_AHEAD_PER_WORKER:
                yield _first_done([begun.popleft()], pool).result()
        while begun:
            yield _first_done([begun.popleft()], pool).result()


def side_by_side(jobs: Sequence[Callable[[], T]], most: int) -> Generator[T, None, None]:
    """As `in_workers`, for jobs that launch programs. With one worker, they run in this process."""
    if (count := min(most, len(jobs))) < 2:
        return (job() for job in jobs)
    return in_workers([partial(_ending_its_launch, job) for job in jobs], count)


def as_they_finish(jobs: Sequence[Callable[[], T]], most: int) -> Generator[T, None, None]:
    """Jobs that launch programs start in order. Their results come as they end, so a long job holds up no other."""
    with _pool([partial(_ending_its_launch, job) for job in jobs], min(most, len(jobs))) as pool:
        begun: set[Future[T]] = {_submit(number, pool) for number in range(len(jobs))}
        while begun:
            begun.remove(done := _first_done(begun, pool))
            yield done.result()


def _ending_its_launch(job: Callable[[], T]) -> T:
    """A worker that is told to stop must first end the programs that it has launched."""
    try:
        with interruptible():
            return job()
    except KeyboardInterrupt:
        os._exit(INTERRUPTED)


@contextmanager
def _pool(jobs: Sequence[Callable[[], Any]], count: int) -> Iterator[ProcessPoolExecutor]:
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start, (jobs, count, os.getpid()))
    try:
        yield pool
    except BrokenProcessPool:
        raise HarnessError("a process that checked files was killed, perhaps for lack of memory") from None
    finally:
        with _requests_held():
            _stop(pool)


def _submit(number: int, pool: ProcessPoolExecutor) -> Future[Any]:
    with _requests_held():
        return pool.submit(_run, number)


def _first_done(futures: Collection[Future[T]], pool: ProcessPoolExecutor) -> Future[T]:
    """The pool does not notice a worker that is killed while it sends its result."""
    while not (done := wait(futures, 1, FIRST_COMPLETED).done):
        if wait_for_ends([worker.sentinel for worker in pool._processes.values()], timeout=0):
            raise BrokenProcessPool
    return done.pop()


def _stop(pool: Any) -> None:
    """`shutdown` alone would wait for the running jobs, and for the rest of a result that was partly sent."""
    for worker in list(pool._processes.values()):
        worker.terminate()
    pool._result_queue._writer.close()
    pool.shutdown()


@contextmanager
def _requests_held() -> Iterator[None]:
    """A request to stop that came while the workers were starting or ending would leave some running."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _REQUESTS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start(jobs: Sequence[Callable[[], Any]], count: int, parent: int) -> None:
    global _jobs
    _jobs = jobs
    cores.share_among(count)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _REQUESTS)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)  # or it would wait for a killed parent forever
    if os.getppid() != parent:
        signal.raise_signal(signal.SIGTERM)


def _run(number: int) -> Any:
    return _jobs[number]()
