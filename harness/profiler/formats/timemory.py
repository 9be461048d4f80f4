"""Reads timemory profiles, which hold a call tree with counts and totals for each component, such as `wall_clock`."""

import math
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from harness.profiler.json_format import JsonFormat
from harness.profiler.reports import COUNTING, Profile, Row
from harness.result import Finding, Reason, failed
from harness.stored import from_json
from harness.text import counted

_PREFIX = re.compile(r"(?:\|(?:\d+\|)?(?P<thread>[^>]*))?>>> (?P<label>.*)", re.DOTALL)
_COMPONENTS = (
    "wall_clock|trip_count|(thread_|process_)?cpu_(clock|util)|(user|system)_clock|(peak|page)_rss|papi_(array|vector)"
    "|sampling_(percent|wall_clock|cpu_clock)"
)


class _Entry(Struct, frozen=True):
    laps: int
    value: Any = None
    accum: Any = None
    repr_data: Any = None
    """The entry's total, in the component's display unit."""


class _Node(Struct, frozen=True):
    prefix: str
    depth: int
    entry: _Entry
    stats: dict[str, Any] = field(default_factory=dict)


class _Rank(Struct, frozen=True):
    graph: list[_Node]
    graph_size: int | None = None


class _Component(Struct, frozen=True):
    ranks: list[_Rank]
    unit_value: Any = 1


class Timemory(JsonFormat):
    name = noun = "timemory"
    title = "timemory profile"
    file_names = rf"(.*[-_])?({_COMPONENTS})(-\d+)?\.json"
    opening = r'\{"timemory":\{"(?!metadata|functions)'

    def parse(self, document: Any) -> tuple[Profile, Iterator[Finding]]:
        components = from_json(dict[str, _Component], document["timemory"])
        trees = {name: [_rows(rank, one.unit_value) for rank in one.ranks] for name, one in components.items()}
        return Profile(trees), _faults(components, trees)


def _rows(rank: _Rank, unit: Any) -> list[Row]:
    rows: list[Row] = []
    above: dict[int, str] = {}
    for node in rank.graph:
        parts = _PREFIX.fullmatch(node.prefix)
        label, thread = (parts["label"], parts["thread"] or "") if parts else (node.prefix, "")
        name = re.sub(r"^ *\|_", "", label) if node.depth else label
        above = {depth: outer for depth, outer in above.items() if depth < node.depth}
        total = next((one for one in (node.entry.accum, node.entry.value) if isinstance(one, int | float)), None)
        low, high = node.stats.get("min"), node.stats.get("max")
        extremes = (low * unit, high * unit) if isinstance(low, float) and isinstance(high, float) else None
        rows.append(Row(name, thread, node.depth, node.entry.laps, total, extremes, name in above.values()))
        above[node.depth] = name
    return rows


def _faults(components: dict[str, _Component], trees: dict[str, list[list[Row]]]) -> Iterator[Finding]:
    if not components or not all(one.ranks for one in components.values()):
        yield failed(Reason.MISSING, "the timemory profile holds no call tree")
    for name, component in components.items():
        for number, (rank, rows) in enumerate(zip(component.ranks, trees[name], strict=True)):
            which = f"the call tree of {name}" + (f", rank {number}," if len(component.ranks) > 1 else "")
            if not rows:
                yield failed(Reason.MISSING, f"{which} is empty")
            elif rank.graph_size not in (None, len(rows)):
                found = f"{which} has {counted(len(rows), 'row')}"
                yield failed(Reason.CORRUPT, f"{found}, but its graph_size is {rank.graph_size}")
            for row, node in zip(rows, rank.graph, strict=True):
                shown, unit = node.entry.repr_data, component.unit_value
                if row.count < 0 or row.depth < 0:
                    found = f"{which} gives {row.name} a count of {row.count} and a depth of {row.depth}"
                    yield failed(Reason.CORRUPT, f"{found}; neither number can be negative")
                elif row.total is not None and name in COUNTING and not 0 <= row.total < math.inf:
                    yield failed(Reason.CORRUPT, f"{which} gives {row.name} an impossible total of {row.total}")
                elif name == "wall_clock" and isinstance(shown, float) and not _is_close(shown * unit, row.total):
                    found = f"{which} gives {row.name} a raw total of {row.total} ns"
                    yield failed(Reason.CORRUPT, f"{found}, but a displayed total of {shown * unit:.0f} ns")


def _is_close(shown: float, total: float | None) -> bool:
    return total is None or math.isclose(shown, total, rel_tol=1e-3, abs_tol=1000)
