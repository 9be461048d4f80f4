"""Reads the ids, sizes and arguments of a database's spans, on demand."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Literal

import numpy as np

from harness.memory import stored_column
from harness.profiler.columns import first_known, gathered, look_up, narrowed
from harness.profiler.details import (
    UNKNOWN,
    Arguments,
    ArgumentTable,
    Codes,
    Column,
    Details,
    Ints,
    Mask,
    Narrow,
    Unreadable,
)
from harness.profiler.formats.rocpd.arguments import read_arguments
from harness.profiler.formats.rocpd.tables import NULL, Columns, Tables

SPAN_TABLES = ("region", "kernel_dispatch", "memory_copy")
RECORD_TABLES = (*SPAN_TABLES, "memory_allocate")
"""The tables that hold spans and allocations.

A span's id is its row number when these tables are concatenated in this order.
"""

_KERNELS, _COPIES, _ALLOCATIONS = RECORD_TABLES[1:]
_ON_A_GPU = _KERNELS, _COPIES, _ALLOCATIONS
_OWN_COLUMNS: dict[Column, tuple[str, tuple[str, ...]]] = {
    "process": ("pid", RECORD_TABLES),
    "stream": ("stream_id", _ON_A_GPU),
    "queue": ("queue_id", (_KERNELS, _ALLOCATIONS)),
    "dispatch": ("dispatch_id", (_KERNELS,)),
    "kernel": ("kernel_id", (_KERNELS,)),
    "lds": ("group_segment_size", (_KERNELS,)),
    "scratch": ("private_segment_size", (_KERNELS,)),
    "bytes": ("size", (_COPIES, _ALLOCATIONS)),
    "address": ("address", (_ALLOCATIONS,)),
    "source_address": ("src_address", (_COPIES,)),
    "destination_address": ("dst_address", (_COPIES,)),
}
_SYMBOL_COLUMNS: dict[Column, str] = {
    "vgprs": "arch_vgpr_count",
    "accum_vgprs": "accum_vgpr_count",
    "sgprs": "sgpr_count",
}
_READ_ELSEWHERE = re.compile(
    r"id|guid|nid|tid|start|end|type|level|extdata|queue_id|(\w*name|event|\w*agent)_id|(grid|workgroup)_size_[xyz]"
)
_HAS_AN_ID = "typeof(id) = 'integer'"
_PRELOADED = (("event", "id"), ("arg", "event_id"), *((table, "tid") for table in RECORD_TABLES))
_SIZES = [f"{name}_size_{axis}" for name in ("grid", "workgroup") for axis in "xyz"]
_GPU_WORK_COLUMNS = [
    *(column for column, _ in _OWN_COLUMNS.values()),
    *_SIZES,
    "agent_id",
    "src_agent_id",
    "dst_agent_id",
]
_READ_TOGETHER = {"event": ["stack_id", "parent_stack_id"], **dict.fromkeys(_ON_A_GPU, _GPU_WORK_COLUMNS)}


class DatabaseDetails(Details):
    def __init__(self, tables: Tables, loaded: dict[str, Columns]) -> None:
        """Creates a reader for the database's `tables`. `loaded` has the columns that are already in memory."""
        events = [loaded[table]["event_id"] for table in RECORD_TABLES]
        self._tables, self._events = tables, narrowed(np.concatenate(events))
        ends = np.cumsum(list(map(len, events))).tolist()
        self._ids = {
            table: range(end - len(own), end) for table, own, end in zip(RECORD_TABLES, events, ends, strict=True)
        }
        self._loaded = {(table, column): _kept(loaded[table][column]) for table, column in _PRELOADED}
        self._by_id: dict[tuple[str, str], Ints] = {}

    def column(self, name: Column, ids: Codes) -> Ints:
        if name in _OWN_COLUMNS:
            column, tables = _OWN_COLUMNS[name]
            return self._span_column(column, ids, *tables)
        if name in _SYMBOL_COLUMNS:
            return self._referenced_column(
                "info_kernel_symbol", _SYMBOL_COLUMNS[name], self._span_column("kernel_id", ids, _KERNELS)
            )
        match name:
            case "correlation":
                return gathered(self._correlation, ids).astype(np.int64, copy=False)
            case "parent":
                return gathered(self._parent, ids).astype(np.int64, copy=False)
            case "thread":
                return self._referenced_column("info_thread", "tid", self._span_column("tid", ids, *RECORD_TABLES))
            case "agent" | "source" | "destination":
                return self._referenced_column("info_agent", "logical_index", self._agent_ids(name, ids))
            case "gpu":
                of_gpus = "CASE WHEN type = 'GPU' THEN type_index END"
                places: tuple[Column, ...] = ("agent", "source", "destination")
                gpus = [self._referenced_column("info_agent", of_gpus, self._agent_ids(place, ids)) for place in places]
                return first_known(gpus).astype(np.int64, copy=False)
        return super().column(name, ids)

    def other_fields(self, ids: Codes) -> set[str]:
        known = {column for column, _ in _OWN_COLUMNS.values()}
        tables = (table for table in RECORD_TABLES if len(ids) and int(ids[0]) in self._ids[table])
        names = {name for table in tables for name in self._tables.column_names(table)}
        return {name for name in names - known if not _READ_ELSEWHERE.fullmatch(name)}

    def sizes(self, name: Literal["grid", "workgroup"], ids: Codes) -> Ints:
        return np.stack([self._span_column(f"{name}_size_{axis}", ids, _KERNELS) for axis in "xyz"], axis=1)

    def argument_table(self) -> ArgumentTable:
        return self._argument_table

    def arguments(self, ids: Codes) -> list[Arguments]:
        """Returns each span's arguments. The GPU, sizes and agents of a kernel or copy are included as arguments."""
        arguments: list[Arguments] = [{**own} for own in self.argument_table().of_spans(ids)]
        kernels, copies = (np.flatnonzero(self._are_in(table, ids)) for table in (_KERNELS, _COPIES))
        own_columns = {
            "gpu": (kernels, self.column("gpu", ids[kernels])),
            "grid_size": (kernels, self.sizes("grid", ids[kernels]).prod(axis=1)),
            "workgroup_size": (kernels, self.sizes("workgroup", ids[kernels]).prod(axis=1)),
            "src_agent": (copies, self.column("source", ids[copies])),
            "dst_agent": (copies, self.column("destination", ids[copies])),
            "copy_bytes": (copies, self.column("bytes", ids[copies])),
        }
        for name, (rows, values) in own_columns.items():
            for row, value in zip(rows, values.tolist(), strict=True):
                arguments[row][name] = None if value == UNKNOWN else value
        return arguments

    @stored_column
    def _correlation(self) -> Narrow:
        return self._of_events("stack_id")

    @stored_column
    def _parent(self) -> Narrow:
        return self._of_events("parent_stack_id")

    def _of_events(self, column: str) -> Narrow:
        return narrowed(look_up(self._full_column("event", "id"), self._full_column("event", column), self._events))

    @cached_property
    def _argument_table(self) -> ArgumentTable:
        with self._reading():
            table = read_arguments(self._tables, self._full_column("arg", "event_id"), self._events)
        self._loaded.pop(("arg", "event_id"), None)  # this is the longest column, and nothing else needs it
        return table

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise Unreadable(f"{self._tables.path}: a part of the database cannot be read: {error}") from error

    def _agent_ids(self, place: Column, ids: Codes) -> Ints:
        if place == "agent":
            return self._span_column("agent_id", ids, _KERNELS, _ALLOCATIONS)
        return self._span_column("src_agent_id" if place == "source" else "dst_agent_id", ids, _COPIES)

    def _span_column(self, column: str, ids: Codes, *tables: str) -> Ints:
        """Returns a column's value for each span that is in one of these tables, and UNKNOWN for the other spans."""
        found = np.full(len(ids), UNKNOWN)
        for table in tables:
            if (inside := self._are_in(table, ids)).any():
                rows = slice(None) if inside.all() else np.flatnonzero(inside)
                found[rows] = gathered(self._full_column(table, column), ids[rows] - self._ids[table].start)
        return found

    def _are_in(self, table: str, ids: Codes) -> Mask:
        return np.asarray((ids >= self._ids[table].start) & (ids < self._ids[table].stop))

    def _referenced_column(self, table: str, column: str, references: Ints) -> Ints:
        """Looks up a column of an info table, such as `info_agent`, for each of the row ids in `references`."""
        if (table, column) not in self._by_id:
            with self._reading():
                rows = self._tables.rows(table, "id", f"CAST(ifnull({column}, {UNKNOWN}) AS INTEGER)", where=_HAS_AN_ID)
            self._by_id[table, column] = np.array(rows, np.int64).reshape(-1, 2).T
        ids, values = self._by_id[table, column]
        return look_up(ids, values, references)

    def _full_column(self, table: str, column: str) -> Narrow:
        if (table, column) not in self._loaded:
            with self._reading():
                self._load(table, column)
        return self._loaded[table, column]

    def _load(self, table: str, column: str) -> None:
        """Loads a column, together with the other commonly needed columns of its table.

        Reading them together saves passes over the table's pages, which are the main cost.
        """
        others = (name for name in _READ_TOGETHER.get(table, ()) if (table, name) not in self._loaded)
        names = sorted({column, *self._tables.column_names(table).intersection(others)})
        parts: dict[str, list[Narrow]] = {name: [np.empty(0, np.int8)] for name in names}
        for chunk in self._tables.chunks(table, *parts):
            for name, values in chunk.items():
                parts[name].append(_kept(values))
        self._loaded.update(((table, name), np.concatenate(own)) for name, own in parts.items())


def _kept(column: Ints) -> Narrow:
    return narrowed(np.where(column == NULL, UNKNOWN, column))
