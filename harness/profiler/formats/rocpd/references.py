"""Finds ids that point at nothing. SQLite does not check foreign keys on reading."""

from typing import cast

import numpy as np
from msgspec import Struct

from harness.profiler.details import Ints
from harness.profiler.formats.rocpd.tables import NULL, Columns, Tables
from harness.result import Findings, Reason, failed

_OF_A_SPAN = {"event_id": "event", "pid": "info_process", "tid": "info_thread"}
REFERENCES = {
    "region": {**_OF_A_SPAN, "name_id": "string"},
    "kernel_dispatch": {
        **_OF_A_SPAN,
        "kernel_id": "info_kernel_symbol",
        "agent_id": "info_agent",
        "queue_id": "info_queue",
        "stream_id": "info_stream",
    },
    "memory_copy": {
        **_OF_A_SPAN,
        "name_id": "string",
        "src_agent_id": "info_agent",
        "dst_agent_id": "info_agent",
        "stream_id": "info_stream",
    },
    "memory_allocate": {**_OF_A_SPAN, "agent_id": "info_agent"},
    "pmc_event": {"event_id": "event", "pmc_id": "info_pmc"},
    "sample": {"event_id": "event", "track_id": "track"},
    "event": {"category_id": "string"},
    "arg": {"event_id": "event"},
    "track": {"name_id": "string"},
    "info_pmc": {"agent_id": "info_agent"},
}


class _Tally(Struct):
    rows: int = 0
    lost: int = 0
    first: int = NULL


class Orphans:
    def __init__(self, tables: Tables, event_ids: Ints) -> None:
        targets = {target for references in REFERENCES.values() for target in references.values()}
        self._ids = {target: np.sort(tables.integers(target, "id")["id"]) for target in targets - {"event"}}
        self._ids["event"] = np.sort(event_ids)
        self._gapless = {target for target, ids in self._ids.items() if len(ids) and (np.diff(ids) == 1).all()}
        self._tallies = {(table, column): _Tally() for table, columns in REFERENCES.items() for column in columns}

    def look_at(self, table: str, rows: Columns) -> None:
        """Each of the table's rows must come here once, with its referring columns."""
        for column, target in REFERENCES[table].items():
            values, tally = rows[column], self._tallies[table, column]
            lost = self._absent(target, values)
            if len(lost) and not tally.lost:
                tally.first = int(lost[0])
            tally.rows += len(values)
            tally.lost += len(lost)

    def findings(self) -> Findings:
        for (table, column), tally in self._tallies.items():
            if tally.lost:
                message = (
                    f"{tally.lost:,} of {tally.rows:,} rows of rocpd_{table} refer by {column} to rows that "
                    f"rocpd_{REFERENCES[table][column]} lacks, the first to id {tally.first}"
                )
                yield failed(Reason.ORPHAN, message)

    def _absent(self, target: str, values: Ints) -> Ints:
        ids, absent = self._ids[target], values != NULL
        if target in self._gapless:
            absent &= (values < ids[0]) | (values > ids[-1])
        elif len(ids):
            absent &= ids.take(ids.searchsorted(values), mode="clip") != values
        return cast(Ints, values[absent])
