"""Finds ids that point at nothing. SQLite does not check foreign keys on reading."""

import numpy as np

from harness.profiler.details import Ints
from harness.profiler.formats.rocpd.tables import NULL, Tables
from harness.result import Finding, Reason, failed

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
    "memory_allocate": {"event_id": "event"},
    "pmc_event": {"event_id": "event", "pmc_id": "info_pmc"},
    "sample": {"event_id": "event", "track_id": "track"},
    "event": {"category_id": "string"},
    "arg": {"event_id": "event"},
    "track": {"name_id": "string"},
    "info_pmc": {"agent_id": "info_agent"},
}


def orphans(tables: Tables, loaded: dict[str, dict[str, Ints]]) -> list[Finding]:
    """`loaded` has the referring columns of each table above."""
    targets = {target for references in REFERENCES.values() for target in references.values()}
    ids = {t: loaded[t]["id"] if "id" in loaded.get(t, ()) else tables.integers(t, "id")["id"] for t in targets}
    troubles = []
    for table, references in REFERENCES.items():
        for column, target in references.items():
            values = loaded[table][column]
            if len(lost := values[~np.isin(values, ids[target]) & (values != NULL)]):
                message = (
                    f"{len(lost):,} of {len(values):,} rows of rocpd_{table} refer by {column} to rows that "
                    f"rocpd_{target} lacks, the first to id {lost[0]}"
                )
                troubles.append(failed(Reason.ORPHAN, message))
    return troubles
