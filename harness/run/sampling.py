"""Determines the sampling rates that a run requested, and parses the timers and thread CPU times in its log."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from functools import lru_cache
from itertools import dropwhile, takewhile
from pathlib import PurePath

from msgspec import Struct

from harness.profiler.settings import is_on
from harness.run.run import Run

CPU_TIME, REAL_TIME = "CPUTIME", "REALTIME"
"""The names, as used in the settings, of the two timers that sample call stacks."""

_DEFAULT_HERTZ, _DEFAULT_DELAY_SECONDS = 300, 0.5
_MAX_DEFAULT_POLL_HERTZ, _MAX_POLL_HERTZ = 100, 1000

_ECHOED = re.compile(r"ROCPROFSYS_(\w+)=(\S*)\s*")
_TIMER = re.compile(r"\[P:(\d+) .*Sampler for thread (\d+) will be triggered (\d+\.\d)x per second of (CPU|wall)-time")
_THREAD = re.compile(r"rocprofsys/process/(\d+)/thread/(\d+) :.* (\d+\.\d+) sec thread_cpu_clock")


class Timer(Struct, frozen=True):
    """A call stack sampling timer that the profiler's log reports for one thread."""

    pid: int
    thread: int
    """The profiler's index of the thread. The main thread is 0."""
    clock: str
    hertz: float


class CpuTime(Struct, frozen=True):
    seconds: list[tuple[int, float]]
    """A (thread index, CPU seconds) pair for each thread."""
    is_complete: bool


class Sampling(Struct, frozen=True):
    settings: Mapping[str, str]
    """The profiler's settings, keyed by name without `ROCPROFSYS_`."""
    is_known: bool
    """True if `settings` is complete, so that an absent setting had its default value."""
    timers: tuple[Timer, ...]
    cpu_seconds: Mapping[tuple[int, int], float]
    """The CPU seconds, keyed by process id and thread index. The log omits threads that were still running at exit."""

    def number(self, *names: str) -> float | None:
        """Returns the value of the first of these settings that is a positive number, or None."""
        for name in names:
            try:
                if 0 < (value := float(self.settings.get(name, ""))) < float("inf"):
                    return value
            except ValueError:
                continue
        return None

    @property
    def poll_hertz(self) -> float | None:
        if not self.is_known:
            return None
        inherited = min(self.number("SAMPLING_FREQ") or _DEFAULT_HERTZ, _MAX_DEFAULT_POLL_HERTZ)
        return min(self.number("PROCESS_SAMPLING_FREQ") or inherited, _MAX_POLL_HERTZ)

    def stack_hertz(self, pids: Collection[int]) -> dict[str, float]:
        """Returns the rate of each active call stack timer, in Hz.

        If the settings are unknown, the log's rates are used.
        """
        announced = {timer.clock: timer.hertz for timer in self.timers if timer.pid in pids and timer.hertz}
        if not self.is_known:
            return announced
        clocks = [clock for clock in (CPU_TIME, REAL_TIME) if is_on(self.settings.get(f"SAMPLING_{clock}"))]
        return announced | {
            clock: self.number(f"SAMPLING_{clock}_FREQ", "SAMPLING_FREQ") or _DEFAULT_HERTZ
            for clock in clocks or [CPU_TIME]
        }

    def cpu_time(self, pids: Collection[int]) -> CpuTime:
        """Returns the CPU time of the sampled threads in these processes."""
        announced = {(timer.pid, timer.thread) for timer in self.timers if timer.pid in pids}
        only_some = any(self.settings.get(name) for name in ("SAMPLING_TIDS", "SAMPLING_CPUTIME_TIDS"))
        threads = announced or {key for key in self.cpu_seconds if key[0] in pids and not only_some}
        seconds = [(thread, self.cpu_seconds[pid, thread]) for pid, thread in threads & self.cpu_seconds.keys()]
        return CpuTime(seconds, is_complete=bool(announced) and len(seconds) == len(announced))

    @property
    def cpu_delay_seconds(self) -> float:
        """The CPU seconds that each thread runs before its first call stack sample."""
        return self.number("SAMPLING_CPUTIME_DELAY", "SAMPLING_DELAY") or _DEFAULT_DELAY_SECONDS


@lru_cache(maxsize=1)
def sampling_of(run: Run) -> Sampling:
    """Returns a run's sampling settings.

    They come from the environment and from the launcher's flags, which take priority. The effect of the flags is read
    from the log, where the launcher prints the variables that it sets.
    """
    log = run.log or []
    echoes = {
        (match[1], match[2]) for line in log if line.startswith("ROCPROFSYS_") and (match := _ECHOED.fullmatch(line))
    }
    settings = {name.removeprefix("ROCPROFSYS_"): value for name, value in run.settings.items()} | dict(echoes)
    rates = [name for name, _ in echoes if name.endswith("_FREQ")]
    is_known = (
        bool(run.settings)
        and len(rates) == len(set(rates))  # several launches may share a log
        and (bool(echoes) or not _has_launcher_flags(run))
        and (bool(run.metadata_files) or not settings.get("CONFIG_FILE"))
    )
    return Sampling(settings, is_known, _timers(log), _cpu_seconds(log))


def _has_launcher_flags(run: Run) -> bool:
    command = run.record.command if run.record else []
    launcher = dropwhile(lambda word: not re.search(r"-sys-(run|sample)$", PurePath(word).name), command)
    return len(list(takewhile("--".__ne__, launcher))) > 1


def _timers(log: list[str]) -> tuple[Timer, ...]:
    found = (match.groups() for line in log if "triggered" in line and (match := _TIMER.search(line)))
    return tuple(
        Timer(int(pid), int(thread), CPU_TIME if clock == "CPU" else REAL_TIME, float(hertz))
        for pid, thread, hertz, clock in found
    )


def _cpu_seconds(log: list[str]) -> dict[tuple[int, int], float]:
    found = [match.groups() for line in log if "thread_cpu_clock" in line and (match := _THREAD.search(line))]
    repeats = Counter((pid, thread) for pid, thread, _ in found)  # process ids repeat across nodes
    return {(int(pid), int(thread)): float(seconds) for pid, thread, seconds in found if repeats[pid, thread] == 1}
