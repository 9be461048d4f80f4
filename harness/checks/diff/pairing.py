"""Pairs each event in one table with the same event in another table, even if one of its fields is wrong."""

import numpy as np

from harness.model.schema import FieldName
from harness.model.table import Table
from harness.profiler.columns import NONE, find, first_after, gathered, narrowed, numbered, repeats, runs
from harness.profiler.details import UNKNOWN, Ints, Mask, Narrow
from harness.profiler.names import plain_among, plain_kernel_name, without_descriptor_suffix

Pairs = tuple[Narrow, Narrow]
"""Two arrays of row numbers, one for each table. The two rows at the same position are the same event."""

_KEYS: tuple[tuple[FieldName | None, ...], ...] = (
    (None, "thread"),
    (None,),
    ("correlation", "thread", "stream", "queue", "grid", "workgroup"),
    ("correlation", "stream", "queue", "grid", "workgroup"),
    ("correlation",),
    ("thread",),
    (),
)
"""The keys that are tried in turn to pair events with the same name, most reliable first.

Each key lists the fields that must be equal in both events. None means the start time.
"""
_KEYS_WITHIN_READINGS: tuple[tuple[FieldName, ...], ...] = (("thread", "address"), ("thread",), ("address",), ())
_KEY_OF_GRAPH_NODES: tuple[FieldName, ...] = ("thread", "grid", "workgroup")
_MAX_ROUNDS = 50


def pair(first: Table, second: Table) -> Pairs:
    """Returns the rows of the two tables that are the same events, in the order of the first table."""
    if first.conventions.has_readings:
        return _by_readings(first, second)
    partner = np.full(len(first), UNKNOWN, np.int32)
    is_taken = np.zeros(len(second), bool)

    def settle(rows: Narrow, other_rows: Narrow) -> tuple[Ints, Ints]:
        partner[rows], is_taken[other_rows] = other_rows, True
        return np.flatnonzero(partner == UNKNOWN), np.flatnonzero(~is_taken)

    left = settle(*_with_unique(first.spans.start, second.spans.start))
    if all(map(len, left)):
        rows = _with_unique(first[left[0]].column("correlation"), second[left[1]].column("correlation"))
        left = settle(left[0][rows[0]], left[1][rows[1]]) if first.domain.table == "api_call" else left
    names = shared_names(first, second) if all(map(len, left)) else left
    for key in _KEYS:
        if all(map(len, left)):
            columns = [names, *filter(None, (_key_column(name, first, second) for name in key))]
            groups = numbered(*(np.concatenate([one[left[0]], other[left[1]]]) for one, other in columns))
            rows = _in_groups_of_equal_size(groups[: len(left[0])], groups[len(left[0]) :])
            left = settle(left[0][rows[0]], left[1][rows[1]])
    for _ in range(_MAX_ROUNDS):
        if not all(map(len, left)):
            break
        rows = _nearest(names[0][left[0]], first[left[0]].spans.start, names[1][left[1]], second[left[1]].spans.start)
        if not len(rows[0]):
            break
        left = settle(left[0][rows[0]], left[1][rows[1]])
    paired = np.flatnonzero(partner != UNKNOWN).astype(np.int32)
    return paired, partner[paired]


def shared_names(first: Table, second: Table) -> Pairs:
    """Returns an integer code for each row's name, as one array for each table.

    Equal names get equal codes, even if one source shortens its kernel names.
    """
    names_by_code = [
        {code: without_descriptor_suffix(one.spans.strings[code]) for code in one.spans.codes("name")}
        for one in (first, second)
    ]
    may_be_short = first.domain.table == "dispatch" and any(one.conventions.shortens_names for one in (first, second))
    if may_be_short and set(names_by_code[0].values()) != set(names_by_code[1].values()):
        plain = {
            plain_kernel_name(name) for names in names_by_code for name in names.values() if not name.startswith("_Z")
        }
        names_by_code = [{code: plain_among(name, plain) for code, name in names.items()} for names in names_by_code]
    numbers: dict[str, int] = {}

    def coded(table: Table, names: dict[int, str]) -> Narrow:
        by_code = np.zeros(len(table.spans.strings), np.int64)
        by_code[list(names)] = [numbers.setdefault(name, len(numbers)) for name in names.values()]
        return gathered(narrowed(by_code), table.spans.name)

    return coded(first, names_by_code[0]), coded(second, names_by_code[1])


def _key_column(name: FieldName | None, first: Table, second: Table) -> Pairs | None:
    """Returns a field's values in both tables for use as a pairing key, or None if either table lacks the field."""
    if name is None:
        return first.spans.start, second.spans.start
    one, other = first.column(name), second.column(name)
    if (one == UNKNOWN).all() or (other == UNKNOWN).all():
        return None
    if one.ndim > 1:
        return one.prod(axis=1) % 2**32, other.prod(axis=1) % 2**32
    if name in first.conventions.own_numbering | second.conventions.own_numbering:
        return numbered(one), numbered(other)
    return one, other


def _by_readings(first: Table, second: Table) -> Pairs:
    """Pairs each event in a ledger (`first`) with the same event in a profiler's file (`second`).

    The workload reads the clock just before and just after each event. The partner is the first matching recorded event
    that starts between those two times. Any events left over are paired in order, if both sides have equally many.
    """
    start, end, found = first.spans.start, first.spans.end, second.spans.start
    if len(found) == len(start) and ((start <= found) & (found <= end)).all() and (end[:-1] < start[1:]).all():
        in_order = np.arange(len(start), dtype=np.int32)  # the usual case, which has only one answer
        return in_order, in_order
    partner, is_free, names = np.full(len(first), NONE), np.ones(len(second), bool), shared_names(first, second)

    def pair_by(key: tuple[FieldName, ...]) -> bool:
        """Pairs the remaining rows whose `key` fields are equal, and returns True if it paired any.

        If several ledger rows match the same event, only the first of them is paired.
        """
        if not (len(rows := np.flatnonzero(partner == NONE)) and is_free.any()):
            return False
        columns = [*filter(None, (_key_column(name, first, second) for name in key))]
        keys = numbered(*map(np.concatenate, columns), np.concatenate(names) * (not second.conventions.is_partial))
        nearest = first_after(keys[rows], found.searchsorted(start[rows]), keys[len(first) :], is_free)
        nearest[found[nearest] > first[rows].readings("start")[1]] = NONE
        partner[rows] = np.where(repeats(nearest), NONE, nearest)
        is_free[nearest[nearest != NONE]] = False
        return bool((nearest != NONE).any())

    # The kernels of one graph launch have the same readings, and a file need not list them in the order of the graph.
    if first.domain.table == "dispatch":
        pair_by((*_KEY_OF_GRAPH_NODES, "position"))
        for _ in range(_MAX_ROUNDS):
            if not pair_by(_KEY_OF_GRAPH_NODES):
                break
    for key in _KEYS_WITHIN_READINGS:
        pair_by(key)
    if len(rows := np.flatnonzero(partner == NONE)) and len(others := np.flatnonzero(is_free)):
        left = _in_groups_of_equal_size(names[0][rows], names[1][others])
        partner[rows[left[0]]] = others[left[1]]
    return np.flatnonzero(partner != NONE), partner[partner != NONE]


def _with_unique(first: Ints, second: Ints) -> Pairs:
    """Pairs the rows whose key occurs exactly once on each side."""
    sides = [_rows_with_unique_key(keys) for keys in (first, second)]
    if np.array_equal(first[sides[0]], second[sides[1]]):
        return sides[0], sides[1]
    rows, found = find(second[sides[1]], first[sides[0]])
    return sides[0][found], sides[1][rows[found]]


def _rows_with_unique_key(keys: Ints) -> Ints:
    order = np.argsort(keys, kind="stable")
    firsts, counts = runs(keys[order])
    rows = order[firsts[counts == 1]]
    return np.asarray(rows[keys[rows] > 0])


def _in_groups_of_equal_size(first: Narrow, second: Narrow) -> Pairs:
    """Pairs the rows of each group in order, but only if both tables have equally many rows in that group."""
    size = max(first.max(), second.max()) + 1
    is_equal: Mask = np.bincount(first, minlength=size) == np.bincount(second, minlength=size)
    orders = (np.argsort(narrowed(groups), kind="stable") for groups in (first, second))
    one, other = (order[is_equal[groups[order]]] for order, groups in zip(orders, (first, second), strict=True))
    return one, other


def _nearest(names: Narrow, starts: Ints, other_names: Narrow, other_starts: Ints) -> Pairs:
    """Pairs two rows of the same name, one from each table, if each is the other's nearest in start time."""
    all_names, all_starts = np.concatenate([names, other_names]), np.concatenate([starts, other_starts])
    order = np.lexsort((all_starts, all_names))
    are_candidates = (np.diff(all_names[order]) == 0) & np.diff(order < len(names))
    gaps = np.pad(np.where(are_candidates, np.diff(all_starts[order]), np.inf), 1, constant_values=np.inf)
    at = np.flatnonzero((gaps[1:-1] < gaps[:-2]) & (gaps[1:-1] <= gaps[2:]))
    return np.minimum(order[at], order[at + 1]), np.maximum(order[at], order[at + 1]) - len(names)
