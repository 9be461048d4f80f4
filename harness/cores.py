"""Counts the usable CPU cores, and runs jobs that release the GIL in parallel threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

LARGE_BYTES = 8 << 20
"""The minimum size of a file that is read in parallel.

For a smaller file, starting a thread or process takes more time than it saves.
"""

_sharing_processes = 1
_thread_state = threading.local()


def cores() -> int:
    """Returns the number of cores that this process may use. Worker processes divide the cores equally."""
    return max(len(os.sched_getaffinity(0)) // _sharing_processes, 1)


def share_among(processes: int) -> None:
    """Records that this process is one of `processes` workers, so that `cores()` returns only its share."""
    global _sharing_processes
    _sharing_processes *= processes


def in_threads(jobs: Sequence[Callable[[], T]], max_threads: int) -> Iterator[T]:
    """Runs the jobs in threads and yields their results in order.

    Only a few jobs run ahead of the consumer, so that results do not pile up in memory.
    """
    if (threads := min(len(jobs), cores(), max_threads)) < 2:
        yield from (job() for job in jobs)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    import numpy as np

    abandoned, callers_events, on_errors = threading.Event(), getattr(_thread_state, "abandoned", ()), np.geterr()

    def start_thread() -> None:
        _thread_state.abandoned = (*callers_events, abandoned)
        np.seterr(**on_errors)

    with ThreadPoolExecutor(threads, initializer=start_thread) as pool:

        def begin(job: Callable[[], T]) -> Future[T]:
            try:
                return pool.submit(job)
            except RuntimeError as error:  # there is no room for another thread's stack
                raise MemoryError from error

        try:
            futures = deque(map(begin, jobs[:threads]))
            for job in jobs[threads:]:
                stop_if_abandoned()
                futures.append(begin(job))
                yield futures.popleft().result()
            while futures:
                yield futures.popleft().result()
        finally:
            abandoned.set()


def stop_if_abandoned() -> None:
    """Raises KeyboardInterrupt in a job's thread if the caller of `in_threads` has stopped waiting for results.

    Long jobs call this regularly, because Ctrl-C reaches only the main thread.
    """
    if any(event.is_set() for event in getattr(_thread_state, "abandoned", ())):
        raise KeyboardInterrupt
