"""Writes host names as a Slurm host list."""

import re
from collections.abc import Iterable, Iterator

from harness.grouping import grouped

_NUMBERED = re.compile(r"(.*?)(\d{1,9})", re.ASCII)


def hostlist(hosts: Iterable[str]) -> str:
    """Gives `gpu01`, `gpu02` and `gpu07` as `gpu[01-02,07]`. Only a number that ends a name is folded."""
    parts = []
    names = (_split(host) for host in sorted(set(hosts), key=natural_order))
    for (prefix, is_numbered), own in grouped(names, lambda name: (name[0], bool(name[1]))).items():
        numbers = [number for _, number in own]
        parts.append(f"{prefix}[{','.join(_ranges(numbers))}]" if is_numbered and numbers[1:] else prefix + numbers[0])
    return ",".join(parts)


def natural_order(host: str) -> list[str]:
    """A sort key that puts `gpu9` before `gpu10`."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", host)]


def _split(host: str) -> tuple[str, str]:
    match = _NUMBERED.fullmatch(host)
    return (match[1], match[2]) if match else (host, "")


def _ranges(numbers: list[str]) -> Iterator[str]:
    """Slurm pads each number of a range to the width of the first."""
    first = last = numbers[0]
    for number in [*numbers[1:], ""]:
        if number != str(int(last) + 1).zfill(len(first)):
            yield first if first == last else f"{first}-{last}"
            first = number
        last = number
