"""Runs jobs that hold the GIL in a pool of forked processes. All workers are stopped before a call returns."""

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

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PR_SET_PDEATHSIG = 1
_JOBS_AHEAD_PER_WORKER = 4

_jobs: Sequence[Callable[[], Any]] = ()
"""The jobs of the pool that this worker belongs to. They are inherited by fork, so they need not be pickled."""


def can_fork() -> bool:
    """True if forking is safe. With a second thread, the child could inherit a lock that is never released."""
    return threading.active_count() == 1 and not multiprocessing.current_process().daemon


def in_workers(jobs: Sequence[Callable[[], T]], count: int) -> Generator[T, None, None]:
    """Runs the jobs in `count` worker processes, and yields their results in the order of the jobs."""
    begun: deque[Future[T]] = deque()
    with _pool(jobs, count) as pool:
        for number in range(len(jobs)):
            begun.append(_submit(number, pool))
            if len(begun) > count * _JOBS_AHEAD_PER_WORKER:
                yield _first_done([begun.popleft()], pool).result()
        while begun:
            yield _first_done([begun.popleft()], pool).result()


def launch_in_parallel(jobs: Sequence[Callable[[], T]], most: int) -> Generator[T, None, None]:
    """Runs up to `most` jobs at once, each of which launches a program, and yields their results in order.

    If only one job can run at a time, no worker process is forked.
    """
    if (count := min(most, len(jobs))) < 2:
        return (job() for job in jobs)
    return in_workers([partial(_run_interruptibly, job) for job in jobs], count)


def launch_as_completed(jobs: Sequence[Callable[[], T]], most: int) -> Generator[T, None, None]:
    """Runs up to `most` jobs at once, each of which launches a program, and yields each result when it is ready."""
    with _pool([partial(_run_interruptibly, job) for job in jobs], min(most, len(jobs))) as pool:
        begun: set[Future[T]] = {_submit(number, pool) for number in range(len(jobs))}
        while begun:
            begun.remove(done := _first_done(begun, pool))
            yield done.result()


def _run_interruptibly(job: Callable[[], T]) -> T:
    """Runs a job in a worker.

    On a stop signal, the job can kill the programs that it launched before the worker exits.
    """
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
        raise HarnessError("a worker process was killed, perhaps for lack of memory") from None
    finally:
        with _stop_signals_blocked():
            _stop(pool)


def _submit(number: int, pool: ProcessPoolExecutor) -> Future[Any]:
    with _stop_signals_blocked():
        return pool.submit(_run, number)


def _first_done(futures: Collection[Future[T]], pool: ProcessPoolExecutor) -> Future[T]:
    """Waits for the first future to finish.

    It also detects a worker that was killed while it sent its result. The pool would wait for that result forever.
    """
    while not (done := wait(futures, 1, FIRST_COMPLETED).done):
        if wait_for_ends([worker.sentinel for worker in pool._processes.values()], timeout=0):
            raise BrokenProcessPool
    return done.pop()


def _stop(pool: Any) -> None:
    """Terminates the pool's workers. `shutdown` alone would wait for running jobs and for partly sent results."""
    for worker in list(pool._processes.values()):
        worker.terminate()
    pool._result_queue._writer.close()
    pool.shutdown()


@contextmanager
def _stop_signals_blocked() -> Iterator[None]:
    """Blocks stop signals while workers start or stop, because a signal at that time could leave workers running."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start(jobs: Sequence[Callable[[], Any]], count: int, parent: int) -> None:
    global _jobs
    _jobs = jobs
    cores.share_among(count)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles these signals, and stops the workers
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)  # exit if the parent is killed
    if os.getppid() != parent:
        signal.raise_signal(signal.SIGTERM)


def _run(number: int) -> Any:
    return _jobs[number]()
