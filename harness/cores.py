"""Spreads work that runs outside the GIL over the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_MOST_THREADS = 8


def cores() -> int:
    return len(os.sched_getaffinity(0))


def ahead(jobs: Sequence[Callable[[], T]], *, worth_it: bool = True) -> Iterator[T]:
    """The jobs' results, in order. Only the next few are worked on, so that results do not pile up."""
    if len(jobs) < 2 or not worth_it:
        yield from (job() for job in jobs)
        return
    threads = min(cores(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        begun = deque(map(pool.submit, jobs[:threads]))
        for job in jobs[threads:]:
            begun.append(pool.submit(job))
            yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
