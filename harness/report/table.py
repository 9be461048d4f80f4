"""Formats rows of values as aligned text, CSV or JSON."""

import csv
import io
import json
import math
from collections.abc import Callable, Collection, Iterator, Sequence

from harness.text import plain

Rows = Sequence[Sequence[object]]

_MAX_PADDING = 100


def aligned(
    rows: Rows, right: Collection[int] = (), *, indent: str = "", style: Callable[[str], str] = str
) -> Iterator[str]:
    """Yields the rows as aligned lines with control characters escaped. `right` lists the right-aligned columns."""
    cells = [[plain(_text(value, "NULL")) for value in row] for row in rows]
    widths = [min(max(map(len, column)), _MAX_PADDING) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell.rjust(widths[i]) if i in right else cell.ljust(widths[i]) for i, cell in enumerate(row))
        yield indent + "  ".join(map(style, padded)).rstrip()


def as_table(columns: Sequence[str], rows: Rows) -> str:
    numbers = [i for i in range(len(columns)) if not any(isinstance(row[i], str | bytes) for row in rows)]
    return "".join(f"{line}\n" for line in aligned([columns, *rows], numbers))


def as_csv(columns: Sequence[str], rows: Rows, *, for_terminal: bool) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    for row in (columns, *rows):
        cells = (_text(value, "") for value in row)
        writer.writerow(map(plain, cells) if for_terminal else cells)
    return out.getvalue()


def as_json(columns: Sequence[str], rows: Rows) -> str:
    lines = ",".join(f"\n  [{', '.join(map(_json, row))}]" for row in rows)
    return f'{{"columns": {json.dumps(columns)}, "rows": [{lines}]}}\n'


def _text(value: object, null: str) -> str:
    return null if value is None else value.hex() if isinstance(value, bytes) else str(value)


def _json(value: object) -> str:
    if isinstance(value, float) and math.isinf(value):
        return "9e999" if value > 0 else "-9e999"  # JSON has no infinity, and this is how SQLite writes it
    return json.dumps(value.hex() if isinstance(value, bytes) else value)
