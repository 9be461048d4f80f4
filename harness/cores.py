"""Spreads work that runs outside the GIL over the cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

LARGE_BYTES = 8 << 20
"""For a smaller file, another thread or process takes longer to start than it saves."""

_sharers = 1
_own = threading.local()


def cores() -> int:
    """Those that are this process's to use."""
    return max(len(os.sched_getaffinity(0)) // _sharers, 1)


def share_among(processes: int) -> None:
    global _sharers
    _sharers *= processes


def ahead(jobs: Sequence[Callable[[], T]], most_threads: int) -> Iterator[T]:
    """The jobs' results, in order. Only the next few are worked on, so that results do not pile up."""
    if (threads := min(len(jobs), cores(), most_threads)) < 2:
        yield from (job() for job in jobs)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    import numpy as np

    abandoned, of_callers, on_errors = threading.Event(), getattr(_own, "abandoned", ()), np.geterr()

    def start_thread() -> None:
        _own.abandoned = (*of_callers, abandoned)
        np.seterr(**on_errors)

    with ThreadPoolExecutor(threads, initializer=start_thread) as pool:

        def begin(job: Callable[[], T]) -> Future[T]:
            try:
                return pool.submit(job)
            except RuntimeError as error:  # there is no room for another thread's stack
                raise MemoryError from error

        try:
            begun = deque(map(begin, jobs[:threads]))
            for job in jobs[threads:]:
                stop_if_abandoned()
                begun.append(begin(job))
                yield begun.popleft().result()
            while begun:
                yield begun.popleft().result()
        finally:
            abandoned.set()


def stop_if_abandoned() -> None:
    """A long job of `ahead` calls this now and then, since Ctrl-C reaches only the main thread."""
    if any(event.is_set() for event in getattr(_own, "abandoned", ())):
        raise KeyboardInterrupt
