"""`console.log`: what the launcher and the workload printed."""

import re
from pathlib import Path

from harness.files import as_text

FILE_NAME = "console.log"
BYTES_AT_EACH_END = 32_000_000

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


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
