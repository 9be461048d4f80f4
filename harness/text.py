"""Formats numbers, lists and users' text for messages."""

import re
from collections.abc import Iterable

QUOTED_NUMBER = re.compile(r"\s*[-+]?\d[\d.,]*([eE][-+]?\d+)?\s*")


def plain(text: str) -> str:
    """Returns the text as one printable line, with control characters and invalid UTF-8 escaped, as in `\\x1b`."""
    return text if text.isprintable() else "".join(c if c.isprintable() else _escaped(c) for c in text)


def _escaped(character: str) -> str:
    undecoded_byte = 0xDC80 <= ord(character) <= 0xDCFF
    return f"\\x{ord(character) & 0xFF:02x}" if undecoded_byte else ascii(character)[1:-1]


def number(value: float, unit: str = "") -> str:
    exact = abs(value) < 2**53 and value == int(value)
    return f"{f'{int(value):,}' if exact else f'{value:,.6g}'} {unit}".rstrip()


def counted(count: float, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + ("es" if noun.endswith(("s", "ch")) else "s")
    return f"{count:,.0f} {noun if count == 1 else plural}"


def seconds(nanoseconds: float) -> str:
    return f"{nanoseconds / 1e9:,.2f} s" if abs(nanoseconds) >= 1e8 else f"{nanoseconds / 1e6:.3g} ms"


def moment(nanoseconds: float) -> str:
    return f"at {nanoseconds / 1e9:,.6f} s"


def duration(nanoseconds: float) -> str:
    """Formats a duration in a suitable unit, from nanoseconds to minutes."""
    for unit, scale in (("min", 60e9), ("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if abs(nanoseconds) >= (2 * scale if unit == "min" else scale):
            return f"{nanoseconds / scale:,.4g} {unit}"
    return f"{nanoseconds:.0f} ns"


def listed(items: Iterable[object], most: int = 4) -> str:
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def ranges(numbers: Iterable[int]) -> str:
    """Formats integers as ranges: 0, 1, 2 and 5 become `0-2,5`."""
    known = set(numbers)
    starts = sorted(number for number in known if number - 1 not in known)
    ends = sorted(number for number in known if number + 1 not in known)
    return ",".join(str(start) if start == end else f"{start}-{end}" for start, end in zip(starts, ends, strict=True))


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches

    by_lower = {name.lower(): name for name in known}
    return next((by_lower[close] for close in get_close_matches(word.lower(), by_lower, 1, cutoff)), None)


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    return None if (close := closest(word, known)) is None else f'did you mean "{close}"?'


def suggestion(word: str, known: Iterable[str]) -> str:
    """Returns a hint for an unknown word: the closest known name, or else a list of all known names."""
    names = list(known)
    return did_you_mean(word, names) or f"known: {', '.join(names)}"
