"""Reads the debug annotations of all slices of a trace into columns, in one pass over the file."""

import numpy as np

from harness.memory import Store
from harness.profiler.columns import first_known, gathered, narrowed
from harness.profiler.details import UNKNOWN, ArgumentTable, Codes, Column, Ints, Mask, Narrow
from harness.profiler.formats.perfetto._scanner import Scanner
from harness.profiler.formats.perfetto.tables import decode

_Spellings = dict[Column, tuple[str, ...]]
"""Maps each column to the annotation names that the different profilers use for it."""

_BY_SLICE: _Spellings = {"correlation": ("corr_id", "stack_id"), "dispatch": ("dispatch_id",)}
_BY_SET: _Spellings = {
    "thread": ("tid",),
    "stream": ("stream_id", "stream_ID"),
    "bytes": ("bytes", "copy_bytes", "allocation_size"),
    "agent": ("node_id", "agent", "agent_id"),
    "source": ("src_agent", "src_agent_id"),
    "destination": ("dst_agent", "dst_agent_id"),
    "queue": ("queue",),
    "kernel": ("kernel_id",),
    "lds": ("group_segment_size", "LDS_Block_Size"),
    "scratch": ("private_segment_size", "Scratch_Size"),
    "vgprs": ("VGPR_Count",),
    "accum_vgprs": ("Accum_VGPR_Count",),
    "sgprs": ("SGPR_Count",),
}
"""The columns with few distinct values. To save memory, slices with equal arguments share one copy of them."""
_WIDE: _Spellings = {
    "noted_start": ("begin_ns",),
    "noted_end": ("end_ns",),
    "noted_duration": ("delta_ns",),
    "parent": ("ancestor_id",),
    "address": ("address",),
    "source_address": ("src_address",),
    "destination_address": ("dst_address",),
}
"""The 64-bit columns. They take more memory than all others, so a very large trace loads each only on demand."""
_MAX_SLICES_FOR_ONE_PASS = 4_000_000
_NEVER_READ = ["cid", "pcid"]


class Annotations:
    def __init__(self, scanner: Scanner, wanted: Mask) -> None:
        self._scanner, self._wanted = scanner, wanted
        self._unread = dict(_WIDE) if len(wanted) > _MAX_SLICES_FOR_ONE_PASS else {}
        now = {name: keys for name, keys in (_BY_SLICE | _WIDE).items() if name not in self._unread}
        own, shared, ignored = _keys(now), _keys(_BY_SET), [*_keys(self._unread), *_NEVER_READ]
        by_slice, by_set, set_of_span, sets, pairs, texts = scanner.columns(wanted, own, shared, ignored)
        self._by_slice, self._by_set = Store(), Store()
        _keep(self._by_slice, now, dict(zip(own, by_slice, strict=True)))
        _keep(self._by_set, _BY_SET, dict(zip(shared, by_set, strict=True)))
        parts = (decode(text).partition("\0") for text in texts)
        named = [(name, value) for name, _, value in parts]
        self.table = ArgumentTable(
            narrowed(set_of_span),
            len(by_set[0]),
            sets,
            pairs,
            named,
            left_out=frozenset([*own, *shared, *ignored]) - {name for name, _ in named},
            annotated="correlation" in self._by_slice,
        )

    def column(self, name: Column, ids: Codes | None = None) -> Narrow:
        """Returns a column's values for the slices in `ids`, or for all slices if `ids` is None."""

        def selected(whole: Narrow) -> Narrow:
            return whole if ids is None else gathered(whole, ids)

        if (keys := self._unread.pop(name, None)) and may_have_annotation_for(self._scanner, name):
            others = [key for key in _keys(_BY_SLICE | _BY_SET | _WIDE) if key not in keys]
            columns, *_ = self._scanner.columns(self._wanted, list(keys), [], [*others, *_NEVER_READ])
            _keep(self._by_slice, {name: keys}, dict(zip(keys, columns, strict=True)))
        if name in self._by_set:
            return gathered(self._by_set[name], selected(self.table.set_of_span))
        if name in self._by_slice:
            return selected(self._by_slice[name])
        return np.broadcast_to(np.int8(UNKNOWN), len(self.table.set_of_span if ids is None else ids))


def may_have_annotation_for(scanner: Scanner, name: Column) -> bool:
    """Tests quickly whether any slice might have the annotation for this column, without decoding the annotations.

    False is certain, but True may be a false positive.
    """
    return any(scanner.may_have_annotation(key.encode()) for key in _WIDE[name])


def _keys(columns: _Spellings) -> list[str]:
    return [key for spellings in columns.values() for key in spellings]


def _keep(store: Store, columns: _Spellings, by_key: dict[str, Ints]) -> None:
    """Adds to `store` each of the columns for which at least one slice has a value.

    A column may have several annotation names. Each slice's value comes from the first name that it has.
    """
    for name, spellings in columns.items():
        found = [narrowed(by_key[key]) for key in spellings if (by_key[key] != UNKNOWN).any()]
        if found:
            store[name] = first_known(found)
