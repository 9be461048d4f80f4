"""Runs jobs in forked processes, for work that holds the GIL."""

import multiprocessing
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import TypeVar

from harness import cores
from harness.errors import HarnessError

T = TypeVar("T")

_REQUESTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def can_fork() -> bool:
    """Another thread may hold a lock, which the child would never see released."""
    return threading.active_count() == 1 and not multiprocessing.current_process().daemon


def in_workers(jobs: Sequence[Callable[[], T]], count: int) -> Generator[T, None, None]:
    """The jobs' results, in order. A pool would hang on a killed worker, or outlive Ctrl-C."""
    context = multiprocessing.get_context("fork")
    readers: list[Connection] = []
    with ExitStack() as at_the_end:
        for first in range(count):
            reader, writer = context.Pipe(duplex=False)
            readers.append(at_the_end.enter_context(reader))
            worker = context.Process(target=_work, args=(jobs[first::count], count, writer, readers))
            with writer, _requests_held():
                worker.start()
                at_the_end.callback(worker.join)
                at_the_end.callback(worker.terminate)
        for number in range(len(jobs)):
            try:
                result, error = readers[number % count].recv()
            except EOFError:
                raise HarnessError("a process that checked files was killed, perhaps for lack of memory") from None
            if error:
                raise error
            yield result


@contextmanager
def _requests_held() -> Iterator[None]:
    """A request to stop that came while a worker was starting would leave that worker running."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _REQUESTS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _work(jobs: Sequence[Callable[[], T]], count: int, writer: Connection, readers: list[Connection]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _REQUESTS)
    for reader in readers:  # so that writing fails once the parent is gone
        reader.close()
    cores.share_among(count)
    with suppress(BrokenPipeError):
        try:
            for job in jobs:
                writer.send((job(), None))
        except Exception as error:
            writer.send((None, error))
