"""Writes host names as a Slurm host list."""

import re
from collections.abc import Iterable, Iterator

from harness.grouping import grouped

_NUMBERED = re.compile(r"(.*?)(\d{1,9})", re.ASCII)


def hostlist(hosts: Iterable[str]) -> str:
    """Returns a Slurm host list: `gpu01`, `gpu02` and `gpu07` become `gpu[01-02,07]`.

    Only a number at the end of a name is folded into a range.
    """
    parts = []
    names = (_split(host) for host in sorted(set(hosts), key=natural_order))
    for (prefix, is_numbered), own in grouped(names, lambda name: (name[0], bool(name[1]))).items():
        numbers = [number for _, number in own]
        parts.append(f"{prefix}[{','.join(_ranges(numbers))}]" if is_numbered and numbers[1:] else prefix + numbers[0])
    return ",".join(parts)


def natural_order(host: str) -> list[str]:
    """Returns a sort key that puts `gpu9` before `gpu10`."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", host)]


def _split(host: str) -> tuple[str, str]:
    match = _NUMBERED.fullmatch(host)
    return (match[1], match[2]) if match else (host, "")


def _ranges(numbers: list[str]) -> Iterator[str]:
    """Yields the numbers as ranges, such as `01-03`. Slurm pads each number of a range to the width of the first."""
    first = last = numbers[0]
    for number in [*numbers[1:], ""]:
        if number != str(int(last) + 1).zfill(len(first)):
            yield first if first == last else f"{first}-{last}"
            first = number
        last = number
