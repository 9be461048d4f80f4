"""Builds the table that shows each kind of data in a run, and how far it can be trusted."""

from collections.abc import Iterator

import click

from harness.report.table import aligned
from harness.result import EVENT_KINDS, Result, RunInfo
from harness.text import listed

HEADS = ["Data", "Records", "Status", "Compared with"]

_COLOURS = {"verified": "green", "wrong": "red", "unusable": "yellow"}


def shows_data(result: Result) -> bool:
    """True if the terminal report should show the table, which it does for a single run checked with `integrity`."""
    return len(result.runs) == 1 and any(one.rules.partition(":")[0] == "integrity" for one in result.checks)


def data_rows(run: RunInfo) -> list[list[str]]:
    """Returns the rows of the run's table of data, with one cell for each of `HEADS`."""
    return [
        [
            _names([one.kind for one in own]),
            f"{sum(one.records for one in own):,}",
            str(own[0].status),
            "; ".join(filter(None, (", ".join(own[0].compared_with), own[0].note))),
        ]
        for own in run.data_groups
    ]


def _names(kinds: list[str]) -> str:
    return ", ".join(kinds) if kinds[0] in EVENT_KINDS else listed(kinds, 2 if kinds[3:] else 3)


def data_lines(run: RunInfo) -> Iterator[str]:
    """Yields the run's table of data as aligned lines for a terminal."""
    if run.data:
        yield from aligned([HEADS, *data_rows(run)], right=[1], indent="  ", style=_coloured)


def _coloured(cell: str) -> str:
    colour = _COLOURS.get(cell.strip())
    return click.style(cell, fg=colour) if colour else cell
