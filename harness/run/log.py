"""Reads and parses `console.log`, which holds the output of the launcher and the workload."""

import re
from collections.abc import Iterable
from itertools import filterfalse, islice
from pathlib import Path

from harness.files import as_text

FILE_NAME = "console.log"
BYTES_AT_EACH_END = 32_000_000

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_TIME_OF_DAY = re.compile(r"\[(\d\d):(\d\d):(\d\d\.\d+)\]\[P:")
_WRITTEN = re.compile(r"\[(\d+)\]\[\w+\]> Outputting '([^']+)'")
_LIFETIME = re.compile(r"rocprofsys/process/(\d+) : +(\d+\.\d+) sec wall_clock")
_NOT_A_MESSAGE = re.compile(
    r"\s*$"
    r"|(?=.*[_|])[\s_|/\\()<V]{40,}$"  # the profiler's banner
    r"|Backtrace( \(\w+\))?:\s*$|\[PID=\d+\]\[TID=\d+\]\[\d+/\d+\]|\s+\[\S*:(\d+|\?)\] "  # a backtrace and its frames
    r"|/proc/\d+/maps:|\s+[0-9a-f]+-[0-9a-f]+ [-r][-w][-x][ps] "  # the memory map between two backtraces
)
_FORK = re.compile(r"fork\(\) called on PID (\d+) created PID (\d+)")


def read_log(path: Path) -> list[str]:
    """Returns the log's lines without colour codes. For a huge log, only the start and the end are read."""
    with path.open("rb") as file:
        raw = file.read(BYTES_AT_EACH_END)
        file.seek(max(len(raw), path.stat().st_size - BYTES_AT_EACH_END))
        raw += file.read()
    return _COLOUR.sub("", as_text(raw)).splitlines()


def tail(lines: list[str], count: int) -> list[str]:
    """Returns the last `count` lines that are not blank."""
    return [line.rstrip() for line in lines[-50 * count :] if line.strip()][-count:]


def last_messages(lines: list[str], count: int) -> list[str]:
    """Returns the last `count` lines that are not blank, and not part of a banner, a backtrace or a memory map."""
    return list(islice(filterfalse(_NOT_A_MESSAGE.match, reversed(lines)), count))[::-1]


def forks(lines: Iterable[str]) -> dict[int, int]:
    """Returns the parent process id of each child whose fork the profiler logged, keyed by the child's id."""
    matches = filter(None, (_FORK.search(line) for line in lines if "fork()" in line))
    return {int(match[2]): int(match[1]) for match in matches}


def seconds_spanned(lines: Iterable[str]) -> float:
    """Returns the seconds between the first and the last timestamped line that the profiler logged."""
    stamps = filter(None, map(_TIME_OF_DAY.match, lines))
    times = [int(stamp[1]) * 3600 + int(stamp[2]) * 60 + float(stamp[3]) for stamp in stamps]
    return (times[-1] - times[0]) % 86_400 if times else 0


def writers(lines: Iterable[str]) -> dict[str, set[int]]:
    """Returns, for each output file name, the ids of the processes that logged writing it."""
    pids: dict[str, set[int]] = {}
    for match in filter(None, (_WRITTEN.search(line) for line in lines if "Outputting" in line)):
        pids.setdefault(Path(match[2]).name, set()).add(int(match[1]))
    return pids


def lifetimes(lines: Iterable[str]) -> list[tuple[int, float]]:
    """Returns (process id, seconds) for each process whose wall-clock time the profiler logged."""
    matches = filter(None, (_LIFETIME.search(line) for line in lines if "wall_clock" in line))
    return [(int(match[1]), float(match[2])) for match in matches]
