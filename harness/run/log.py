"""`console.log`: what the launcher and the workload printed."""

import re
from collections.abc import Iterable
from pathlib import Path

from harness.files import as_text

FILE_NAME = "console.log"
BYTES_AT_EACH_END = 32_000_000

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_TIME_OF_DAY = re.compile(r"\[(\d\d):(\d\d):(\d\d\.\d+)\]\[P:")


def read_log(path: Path) -> list[str]:
    """Its lines, without colour codes. Of a huge one, the start and the end."""
    with path.open("rb") as file:
        raw = file.read(BYTES_AT_EACH_END)
        file.seek(max(len(raw), path.stat().st_size - BYTES_AT_EACH_END))
        raw += file.read()
    return _COLOUR.sub("", as_text(raw)).splitlines()


def tail(lines: list[str], count: int) -> list[str]:
    """The last ones that are not blank."""
    return [line.rstrip() for line in lines[-50 * count :] if line.strip()][-count:]


def seconds_spanned(lines: Iterable[str]) -> float:
    """From the first to the last of the profiler's own lines."""
    stamps = filter(None, map(_TIME_OF_DAY.match, lines))
    times = [int(stamp[1]) * 3600 + int(stamp[2]) * 60 + float(stamp[3]) for stamp in stamps]
    return (times[-1] - times[0]) % 86_400 if times else 0
