"""Finds broken foreign keys in a database.

SQLite does not check them on reading, and the views silently drop such rows.
"""

from typing import cast

import numpy as np
from msgspec import Struct

from harness.profiler.details import Ints
from harness.profiler.formats.rocpd.tables import NULL, Columns, Tables
from harness.result import Findings, Reason, failed

_OWNED = {"nid": "info_node", "pid": "info_process"}
_SPAN_REFERENCES = {"event_id": "event", **_OWNED, "tid": "info_thread"}
_GPU_WORK_REFERENCES = {**_SPAN_REFERENCES, "queue_id": "info_queue", "stream_id": "info_stream"}
REFERENCES = {
    "event": {"category_id": "string"},
    "region": {**_SPAN_REFERENCES, "name_id": "string"},
    "kernel_dispatch": {
        **_GPU_WORK_REFERENCES,
        "kernel_id": "info_kernel_symbol",
        "agent_id": "info_agent",
        "region_name_id": "string",
    },
    "memory_copy": {
        **_GPU_WORK_REFERENCES,
        "name_id": "string",
        "src_agent_id": "info_agent",
        "dst_agent_id": "info_agent",
        "region_name_id": "string",
    },
    "memory_allocate": {**_GPU_WORK_REFERENCES, "agent_id": "info_agent"},
    "pmc_event": {"event_id": "event", "pmc_id": "info_pmc"},
    "sample": {"event_id": "event", "track_id": "track"},
    "arg": {"event_id": "event"},
    "track": {**_OWNED, "tid": "info_thread", "name_id": "string"},
    "info_process": {"nid": "info_node"},
    "info_thread": _OWNED,
    "info_agent": _OWNED,
    "info_queue": _OWNED,
    "info_stream": _OWNED,
    "info_pmc": {**_OWNED, "agent_id": "info_agent"},
    "info_code_object": {**_OWNED, "agent_id": "info_agent"},
    "info_kernel_symbol": {**_OWNED, "code_object_id": "info_code_object"},
}
"""The schema's foreign keys. It maps each table and column to the table that the column refers to."""
_MAY_BE_NULL = {
    "kernel_dispatch": ("region_name_id",),
    "memory_copy": ("queue_id", "region_name_id"),
    "memory_allocate": ("agent_id", "queue_id", "stream_id"),
    "pmc_event": ("event_id",),  # a counter value with no event is reported elsewhere, as having no timestamp
    "track": ("tid",),
    "info_pmc": ("agent_id",),
    "info_code_object": ("agent_id",),
}
"""The foreign keys that may be NULL. The schema allows NULL in many more, but no profiler writes it there."""


class _Tally(Struct):
    rows: int = 0
    lost: int = 0
    first: int = NULL
    nulls: int = 0


class Orphans:
    def __init__(self, tables: Tables, event_ids: Ints) -> None:
        targets = {target for references in REFERENCES.values() for target in references.values()}
        self._ids = {target: np.sort(tables.integers(target, "id")["id"]) for target in targets - {"event"}}
        self._ids["event"] = np.sort(event_ids)
        self._gapless = {target for target, ids in self._ids.items() if len(ids) and (np.diff(ids) == 1).all()}
        self._tallies = {(table, column): _Tally() for table, columns in REFERENCES.items() for column in columns}

    def count_broken(self, table: str, rows: Columns) -> None:
        """Counts the broken references in some rows of a table. Each row must be passed exactly once."""
        for column, target in REFERENCES[table].items():
            values, tally = rows[column], self._tallies[table, column]
            lost = self._absent(target, values)
            nulls = lost == NULL
            tally.nulls, lost = tally.nulls + int(nulls.sum()), lost[~nulls]
            if len(lost) and not tally.lost:
                tally.first = int(lost[0])
            tally.rows += len(values)
            tally.lost += len(lost)

    def findings(self) -> Findings:
        for (table, column), tally in self._tallies.items():
            if tally.lost:
                message = (
                    f"{tally.lost:,} of {tally.rows:,} rows of rocpd_{table} have a value of {column} that "
                    f"matches no row of rocpd_{REFERENCES[table][column]}; the first missing id is {tally.first}"
                )
                yield failed(Reason.ORPHAN, message)
            if tally.nulls and column not in _MAY_BE_NULL.get(table, ()):
                found = f"found NULL in {tally.nulls:,} of {tally.rows:,}"
                yield failed(Reason.ORPHAN, f"Expected a value of {column} in each row of rocpd_{table}, {found}")

    def _absent(self, target: str, values: Ints) -> Ints:
        """Returns the values that are not ids in the target table, including any NULLs."""
        ids = self._ids[target]
        if target in self._gapless:
            return cast(Ints, values[(values < ids[0]) | (values > ids[-1])])
        return cast(Ints, values[ids.take(ids.searchsorted(values), mode="clip") != values]) if len(ids) else values
