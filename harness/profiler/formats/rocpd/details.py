"""The ids, sizes and arguments of a database's spans."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np

from harness.cached import cached_property
from harness.profiler.columns import look_up, narrowed
from harness.profiler.details import UNKNOWN, Arguments, ArgumentTable, Codes, Column, Details, Ints, Narrow, Unreadable
from harness.profiler.formats.rocpd.arguments import read_arguments
from harness.profiler.formats.rocpd.tables import NULL, Columns, Tables

SPAN_TABLES = ("region", "kernel_dispatch", "memory_copy")
"""A span's id is its row in these, one after the other."""

_KERNELS, _COPIES = SPAN_TABLES[1:]
_HAS_AN_ID = "typeof(id) = 'integer'"
_READ_ANYWAY = (("event", "id"), ("arg", "event_id"), *((table, "tid") for table in SPAN_TABLES))


class DatabaseDetails(Details):
    def __init__(self, tables: Tables, loaded: dict[str, Columns]) -> None:
        """`loaded` has the columns that were read anyway."""
        events = [loaded[table]["event_id"] for table in SPAN_TABLES]
        self._tables, self._events = tables, narrowed(np.concatenate(events))
        self._firsts = dict(zip(SPAN_TABLES, np.cumsum([0, *map(len, events)]), strict=False))
        self._loaded = {(table, column): _kept(loaded[table][column]) for table, column in _READ_ANYWAY}

    def column(self, name: Column, ids: Codes) -> Ints:
        match name:
            case "correlation":
                return self._correlation[ids].astype(np.int64)
            case "thread":
                return self._through("info_thread", "+tid", self._own("tid", ids, *SPAN_TABLES))
            case "process":
                return self._own("+pid", ids, *SPAN_TABLES)
            case "stream":
                return self._own("+stream_id", ids, _KERNELS, _COPIES)
            case "dispatch":
                return self._own("+dispatch_id", ids, _KERNELS)
            case "bytes":
                return self._own("size", ids, _COPIES)
            case "agent" | "source" | "destination":
                return self._through("info_agent", "logical_index", self._agent_ids(name, ids))
            case "gpu":
                of_gpus = "CASE WHEN type = 'GPU' THEN type_index END"
                places: tuple[Column, ...] = ("agent", "destination", "source")
                agent, to, from_ = (
                    self._through("info_agent", of_gpus, self._agent_ids(place, ids)) for place in places
                )
                return np.select([agent != UNKNOWN, from_ != UNKNOWN], [agent, from_], to)
        return super().column(name, ids)

    def sizes(self, name: Literal["grid", "workgroup"], ids: Codes) -> Ints:
        return np.stack([self._own(f"{name}_size_{axis}", ids, _KERNELS) for axis in "xyz"], axis=1)

    def argument_table(self) -> ArgumentTable:
        return self._argument_table

    def arguments(self, ids: Codes) -> list[Arguments]:
        """A kernel's or a copy's own columns count as arguments."""
        arguments: list[Arguments] = [{**own} for own in self.argument_table().of_spans(ids)]
        kernels = np.flatnonzero((ids >= self._firsts[_KERNELS]) & (ids < self._firsts[_COPIES]))
        copies = np.flatnonzero(ids >= self._firsts[_COPIES])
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

    @cached_property
    def _correlation(self) -> Narrow:
        stack_ids = self._whole("event", "stack_id")
        return narrowed(look_up(self._whole("event", "id"), stack_ids, self._events))

    @cached_property
    def _argument_table(self) -> ArgumentTable:
        with self._reading():
            return read_arguments(self._tables, self._whole("arg", "event_id"), self._events)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise Unreadable(f"{self._tables.path}: a part of the database cannot be read: {error}") from error

    def _agent_ids(self, place: Column, ids: Codes) -> Ints:
        if place == "agent":
            return self._own("agent_id", ids, _KERNELS)
        return self._own("src_agent_id" if place == "source" else "dst_agent_id", ids, _COPIES)

    def _own(self, column: str, ids: Codes, *tables: str) -> Ints:
        """A column that these tables of spans have."""
        found = np.full(len(ids), UNKNOWN)
        for table in tables:
            rows = ids - self._firsts[table]
            if (rows >= 0).any():
                values = self._whole(table, column)
                inside = (rows >= 0) & (rows < len(values))
                found[inside] = values[rows[inside]]
        return found

    def _through(self, table: str, column: str, references: Ints) -> Ints:
        """A column of one of the small tables that spans refer to."""
        with self._reading():
            rows = self._tables.rows(table, "id", f"CAST(ifnull({column}, {UNKNOWN}) AS INTEGER)", where=_HAS_AN_ID)
        ids, values = np.array(rows, np.int64).reshape(-1, 2).T
        return look_up(ids, values, references)

    def _whole(self, table: str, column: str) -> Narrow:
        if (table, column) not in self._loaded:
            with self._reading():
                self._loaded[table, column] = _kept(self._tables.integers(table, column)[column])
        return self._loaded[table, column]


def _kept(column: Ints) -> Narrow:
    return narrowed(np.where(column == NULL, UNKNOWN, column))
