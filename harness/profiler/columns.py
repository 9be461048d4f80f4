"""Fast join, group and sort operations on numpy columns of integers."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.profiler.details import UNKNOWN, Codes, Ints, Mask, Narrow

NONE = -1
"""The value that means "no such row" in a column of row numbers."""
_ROWS_PER_BLOCK = 1 << 17
_SMALL_CODE = 512


def find(ids: Narrow, wanted: Narrow) -> tuple[Narrow, Mask]:
    """Returns, for each wanted id, its row in `ids` and whether it was found."""
    if not len(ids):
        return np.zeros(len(wanted), np.intp), np.zeros(len(wanted), bool)
    if ids.min() >= 0 and int(ids.max()) < 2 * len(wanted):  # a lookup table is then faster than a binary search
        by_id = np.zeros(int(ids.max()) + 1, np.int32)
        by_id[ids] = np.arange(len(ids), dtype=np.int32)
        rows: Narrow = by_id.take(wanted, mode="clip")
    else:
        order = np.argsort(ids, kind="stable")
        rows = order.take(np.searchsorted(ids[order], wanted), mode="clip")
    return rows, gathered(ids, rows) == wanted


def look_up(ids: Narrow, values: Narrow, wanted: Narrow, absent: int = UNKNOWN) -> Ints:
    if not len(ids):
        return np.full(len(wanted), absent)
    rows, found = find(ids, wanted)
    return np.where(found, gathered(values, rows).astype(np.int64, copy=False), absent)


def first_known(columns: Sequence[Narrow]) -> Narrow:
    """Combines columns like SQL's COALESCE: each row gets its first value that is not UNKNOWN."""
    return reduce(lambda first, other: np.where(first != UNKNOWN, first, other), columns)


def numbered(*columns: NDArray[Any]) -> Codes:
    """Returns a group number for each row, so that rows which are equal in all the columns share a number.

    The numbers start at 0 and follow the sorted order of the rows.
    """
    numbers = columns[0]
    for codes in map(_small, columns[1:]):
        if highest := int(codes.max(initial=0)):
            numbers = _small(numbers)
            fits = (int(numbers.max()) + 1) * (highest + 1) < 2**31
            numbers = np.multiply(numbers, highest + 1, dtype=np.int32 if fits else np.int64)
            numbers += codes
    return _ranks(numbers)


def _small(column: NDArray[Any]) -> NDArray[Any]:
    """Replaces a column's values with small non-negative integers that sort in the same order, such as their ranks.

    A long column whose values are already small is returned unchanged, which saves time.
    """
    if len(column) > _ROWS_PER_BLOCK and column.dtype.kind == "i" and 0 <= column.min() <= column.max() < _SMALL_CODE:
        return column
    return _ranks(column)


def _ranks(column: NDArray[Any]) -> Codes:
    """Returns each value's rank among the distinct values, like the inverse from `np.unique` but faster."""
    ranks = np.zeros(len(column), np.int32)
    if not len(column) or (lowest := int(column.min())) == (highest := int(column.max())):
        return ranks
    if highest - lowest >= len(column):
        values = distinct(column)
        for block in blocks(len(column)):
            ranks[block] = values.searchsorted(column[block])
        return ranks
    occurs = np.zeros(highest - lowest + 1, bool)
    for block in blocks(len(column)):
        ranks[block] = np.subtract(column[block], lowest, dtype=np.int64)
        occurs[ranks[block]] = True
    return gathered(np.cumsum(occurs, dtype=np.int32) - 1, ranks)


def distinct(column: NDArray[Any]) -> NDArray[Any]:
    """Returns the distinct values, sorted. `np.unique` hashes, which is ten times slower if many values differ."""
    ordered = np.sort(column)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])] if len(ordered) else ordered


def percentile(column: NDArray[Any], percent: float) -> float:
    """Returns a percentile of the column. It avoids `np.percentile`, which triggers a slow import of `numpy.ma`."""
    return float(np.interp(percent, np.linspace(0, 100, len(column)), np.sort(column)))


def repeats(values: Narrow) -> Mask:
    """Returns a mask of the values that equal an earlier value. UNKNOWN never counts as a repeat."""
    known = values[values != UNKNOWN]
    if not (known[1:] > known[:-1]).all():
        known.sort()
    if (known[1:] != known[:-1]).all():
        return np.zeros(len(values), bool)
    repeated: Mask = values != UNKNOWN
    repeated[np.unique(values, return_index=True)[1]] = False
    return repeated


def runs(*columns: Narrow) -> tuple[Ints, Ints]:
    """Returns the first row and the length of each sequence of consecutive equal rows."""
    starts = np.zeros(len(columns[0]), bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    firsts = np.flatnonzero(starts)
    return firsts, np.diff(firsts, append=len(starts))


def narrowed(column: Narrow) -> Narrow:
    """Returns the column in the smallest integer type that holds its values, to save memory."""
    reach = max(int(column.max(initial=0)), -int(column.min(initial=0)))
    return column.astype(np.min_scalar_type(-reach - 1), copy=False) if reach < 2**31 else column


def blocks(length: int) -> Iterator[slice]:
    """Splits `length` rows into slices, for operations that would take too much memory on all rows at once."""
    return (slice(first, min(first + _ROWS_PER_BLOCK, length)) for first in range(0, length, _ROWS_PER_BLOCK))


def gathered(table: NDArray[Any], codes: Narrow) -> NDArray[Any]:
    """Returns `table[codes]`, about twice as fast as plain indexing.

    It works in blocks to save memory, because `np.take` converts all its indices to 64 bits.
    """
    if len(codes) <= _ROWS_PER_BLOCK:
        return table.take(codes)
    values = np.empty(len(codes), table.dtype)
    for block in blocks(len(codes)):
        values[block] = table.take(codes[block])
    return values


def tally(codes: Narrow) -> Ints:
    """Counts each code like `np.bincount`, but in blocks, so that the codes are not all widened to 64 bits at once."""
    counts = np.zeros(int(codes.max(initial=-1)) + 1, np.int64)
    for block in blocks(len(codes)):
        counts += np.bincount(codes[block], minlength=len(counts))
    return counts


def in_time_order(start: Ints, end: Ints) -> Ints:
    """Returns the order that sorts spans by start time. Of spans that start together, the longest comes first."""
    order = np.argsort(start, kind="stable")
    rows = order[places := tied(start[order])]
    order[places] = rows[np.lexsort((-end[rows], start[rows]))]
    return order


def tied(ordered: Ints) -> Ints:
    """Returns the rows of a sorted column whose value occurs more than once."""
    equals_previous = np.zeros(len(ordered) + 1, bool)
    np.equal(ordered[1:], ordered[:-1], out=equals_previous[1:-1])
    return np.flatnonzero(equals_previous[1:] | equals_previous[:-1])


def depths(start: Ints, end: Ints, lane: Codes) -> Codes:
    """Returns each span's nesting depth: the number of earlier spans in its lane that are still open when it starts."""
    depth = np.zeros(len(start), np.int32)
    by_lane = np.argsort(narrowed(lane), kind="stable")
    for rows in np.split(by_lane, np.flatnonzero(np.diff(lane[by_lane])) + 1):
        lasting = end[rows] > start[rows]
        begun: Ints = np.cumsum(lasting) - lasting
        depth[rows] = begun - np.searchsorted(np.sort(end[rows][lasting], kind="stable"), start[rows], side="right")
    return depth


def first_after(keys: np.ndarray, from_rows: Narrow, own_keys: np.ndarray, candidates: Mask) -> Narrow:
    """Searches forwards for the first row with a given key, such as the next synchronisation on a given stream.

    It runs many searches at once. Search `i` starts at row `from_rows[i]`, and looks for a row whose value in
    `own_keys` is `keys[i]`. Only rows where `candidates` is true can match. A search that finds nothing gives NONE.
    """
    return _nearest(keys, from_rows, own_keys, candidates, 0)


def last_before(keys: np.ndarray, up_to_rows: Narrow, own_keys: np.ndarray, candidates: Mask) -> Narrow:
    """Searches backwards for the last row with a given key, such as the previous launch on a given stream.

    Search `i` looks only at the rows before `up_to_rows[i]`. The other arguments are as in `first_after`.
    """
    return _nearest(keys, up_to_rows, own_keys, candidates, -1)


def _nearest(keys: np.ndarray, rows: Narrow, own_keys: np.ndarray, candidates: Mask, step: int) -> Narrow:
    found = np.flatnonzero(candidates & (own_keys != UNKNOWN))
    answers = np.full(len(keys), NONE, np.int32)
    if not len(found):
        return answers
    found = found[np.argsort(narrowed(own_keys[found]), kind="stable")]
    known, width = distinct(own_keys[found]), len(own_keys) + 1
    # Combine each key and row into one sorted number, so that one search finds both.
    places = known.searchsorted(own_keys[found]) * width + found
    for block in blocks(len(keys)):
        ranks, is_known = find(known, keys[block])
        asked = np.flatnonzero(is_known)
        lowest = ranks[asked].astype(np.int64) * width
        at = places.searchsorted(lowest + rows[block][asked]) + step
        nearest = places.take(at, mode="clip") - lowest
        has_the_key = (at >= 0) & (at < len(places)) & (nearest >= 0) & (nearest < width)
        answers[block][asked] = np.where(has_the_key, nearest, NONE)
    return answers


def minority(groups: Narrow, values: Narrow, considered: Mask) -> Mask:
    """Returns a mask of the rows whose value differs from the most common value in their group.

    Only the rows that `considered` marks are considered.
    """
    wrong = np.zeros(len(groups), bool)
    groups = narrowed(groups[considered])
    pair_of = numbered(groups, narrowed(values[considered]))
    counts = np.bincount(pair_of)
    group_of = np.zeros(len(counts), np.int64)
    group_of[pair_of] = groups
    by_count = np.lexsort((-counts, group_of))
    is_rare = np.ones(len(counts), bool)
    is_rare[by_count[runs(group_of[by_count])[0]]] = False
    wrong[considered] = is_rare[pair_of]
    return wrong


def neighbours(*keys: Narrow) -> tuple[Ints, Ints]:
    """Pairs each row with the next row that has the same keys, and returns the earlier and the later rows as arrays."""
    groups = narrowed(numbered(*keys))  # numpy sorts narrow integers by radix, in linear time
    order = np.argsort(groups, kind="stable")
    alike = np.diff(groups[order]) == 0
    return order[:-1][alike], order[1:][alike]
