"""Prints the benchmark's tables, and writes them into docs/reference/performance.md."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from inputs import ROOT

PAGE = ROOT / "docs/reference/performance.md"

Row = Sequence[object]


class Table(NamedTuple):
    head: Row
    rows: Iterable[Row]
    """A generator that runs each row's benchmark when that row is requested."""
    notes: Sequence[str] = ()


def line(cells: Row) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"
    return f"Measured on {cores}, with Python {platform.python_version()}."


def show(table: Table) -> str | None:
    """Measures and prints the table. Returns its Markdown, or None if it has no row."""
    lines = [line(table.head), "|---" * len(table.head) + "|"]
    rows = []
    print(*lines, sep="\n")
    for row in table.rows:
        rows.append(line(row))
        print(rows[-1], flush=True)
    notes = ["", machine(), *table.notes, ""]
    print(*notes, sep="\n")
    return "\n".join([*lines, *rows, *notes]) if rows else None


def rewrite(name: str, markdown: str) -> None:
    start = f"<!-- table: {name} -->\n"
    before, rest = PAGE.read_text(encoding="utf-8").split(start)
    PAGE.write_text(before + start + markdown + rest[rest.index("<!-- end of table -->") :], encoding="utf-8")
