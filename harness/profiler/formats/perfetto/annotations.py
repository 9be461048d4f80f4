"""The annotations of all of a trace's slices, read from the file in one pass."""

import numpy as np

from harness.memory import Store
from harness.profiler.columns import gathered, narrowed
from harness.profiler.details import UNKNOWN, ArgumentTable, Codes, Column, Ints, Mask, Narrow
from harness.profiler.formats.perfetto._scanner import Scanner
from harness.profiler.formats.perfetto.tables import decode

_BY_SLICE: dict[Column, tuple[str, ...]] = {"correlation": ("corr_id", "stack_id"), "dispatch": ("dispatch_id",)}
"""Each writer's annotation for a column."""
_BY_SET: dict[Column, tuple[str, ...]] = {
    "thread": ("tid",),
    "stream": ("stream_id", "stream_ID"),
    "bytes": ("bytes", "copy_bytes"),
    "agent": ("node_id", "agent"),
    "source": ("src_agent", "src_agent_id"),
    "destination": ("dst_agent", "dst_agent_id"),
}
"""Those that have few values."""
_END = "end_ns"
_TIMES = ["begin_ns", _END, "delta_ns"]
_DIFFERENT_FOR_EACH_SLICE = ["begin_ns", "delta_ns", "address", "src_address", "dst_address", "cid", "pcid"]


class Annotations:
    def __init__(self, scanner: Scanner, wanted: Mask) -> None:
        own, shared, ignored = _keys(_BY_SLICE), _keys(_BY_SET), [_END, *_DIFFERENT_FOR_EACH_SLICE]
        by_slice, by_set, set_of_span, sets, pairs, texts = scanner.columns(wanted, own, shared, ignored)
        self._by_slice = _merged(_BY_SLICE, dict(zip(own, by_slice, strict=True)))
        self._by_set = _merged(_BY_SET, dict(zip(shared, by_set, strict=True)))
        parts = (decode(text).partition("\0") for text in texts)
        self.table = ArgumentTable(
            narrowed(set_of_span),
            len(by_set[0]),
            sets,
            pairs,
            [(name, value) for name, _, value in parts],
            left_out=frozenset([*own, *shared, *ignored]),
            annotated="correlation" in self._by_slice,
        )

    def column(self, name: Column, ids: Codes | slice = slice(None)) -> Narrow:
        if name in self._by_set:
            return gathered(self._by_set[name], self.table.set_of_span[ids])
        if name in self._by_slice:
            return self._by_slice[name][ids]
        return np.broadcast_to(np.int8(UNKNOWN), len(self.table.set_of_span))[ids]


def noted_ends(scanner: Scanner, wanted: Mask) -> Ints:
    """By slice. They are seldom needed, and take more memory than all the other annotations."""
    ignored = [*_keys(_BY_SLICE), *_keys(_BY_SET), *_DIFFERENT_FOR_EACH_SLICE]
    [ends], *_ = scanner.columns(wanted, [_END], [], ignored)
    return ends if len(ends) else np.broadcast_to(UNKNOWN, len(wanted))


def noted_times(scanner: Scanner, count: int) -> dict[str, Ints]:
    """Of all slices, by the annotation's name."""
    others = [key for key in _DIFFERENT_FOR_EACH_SLICE if key not in _TIMES]
    columns, *_ = scanner.columns(np.ones(count, bool), _TIMES, [], [*_keys(_BY_SLICE), *_keys(_BY_SET), *others])
    return {key: column for key, column in zip(_TIMES, columns, strict=True) if len(column)}


def _keys(columns: dict[Column, tuple[str, ...]]) -> list[str]:
    return [key for spellings in columns.values() for key in spellings]


def _merged(columns: dict[Column, tuple[str, ...]], by_key: dict[str, Ints]) -> Store:
    """Each column that some slice has, from the first spelling that has a value."""
    merged = Store()
    for name, spellings in columns.items():
        if found := [narrowed(by_key[key]) for key in spellings if len(by_key[key])]:
            merged[name] = found[0] if len(found) == 1 else np.where(found[0] != UNKNOWN, *found)
    return merged
