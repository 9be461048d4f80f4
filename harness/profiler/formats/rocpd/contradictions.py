"""Finds contradictions within a database's metadata and info tables, and between them and the event records."""

from collections import Counter

import numpy as np

from harness.profiler.columns import look_up, repeats
from harness.profiler.descriptions import fields_in
from harness.profiler.formats.rocpd.details import RECORD_TABLES
from harness.profiler.formats.rocpd.rccl_counters import rccl_contradictions
from harness.profiler.formats.rocpd.references import REFERENCES
from harness.profiler.formats.rocpd.tables import NULL, Columns, Tables
from harness.profiler.names import without_descriptor_suffix
from harness.result import Findings, Reason, failed

_UNIQUE = (
    ("metadata", ("tag",)),
    ("info_process", ("pid",)),
    ("info_thread", ("tid", "name", "start")),  # Linux may reuse a thread id
    ("info_agent", ("absolute_index",)),
    ("info_agent", ("logical_index",)),
    ("info_agent", ("type", "type_index")),
)
_ALL_OR_NONE = {
    "info_agent": ("absolute_index", "logical_index", "type_index", "name"),
    "info_kernel_symbol": ("kernel_name", "display_name"),
}
_SEGMENTS = {"group_segment_size": "LDS", "private_segment_size": "scratch memory"}
_VERSION_PARTS = ("schema_version_major", "schema_version_minor", "schema_version_patch")
_UNSET_GUID = "{{guid}}"
"""The earliest rocprof-sys versions leave this placeholder as the `guid` in the metadata.

They store the real GUID under the tag `upid`.
"""


def contradictions(tables: Tables, loaded: dict[str, Columns]) -> Findings:
    if all(map(tables.has, ("metadata", *REFERENCES))):  # a missing table is reported elsewhere
        metadata = dict(tables.rows("metadata", "tag", "CAST(value AS TEXT)"))
        yield from _in_metadata(tables, metadata)
        yield from _foreign_guids(tables, metadata)
        yield from _repeats(tables)
        yield from _nulls_in_descriptions(tables)
        segments = tables.integers("kernel_dispatch", *_SEGMENTS)
        yield from _nulls_in_records("kernel_dispatch", segments)
        yield from _nulls_in_records("memory_copy", tables.integers("memory_copy", "src_address", "dst_address"))
        yield from _kernel_name_mismatches(tables)
        yield from _thread_and_agent_mismatches(tables)
        yield from _shared_events(loaded)
        yield from _symbol_mismatches(tables, loaded["kernel_dispatch"] | segments)
        yield from rccl_contradictions(tables)


def _in_metadata(tables: Tables, metadata: dict[str, str]) -> Findings:
    """Checks the `uuid` and the schema version in `rocpd_metadata`.

    AMD's rocpd tools find the tables by the `uuid`, and choose their views by the version.
    """
    if absent := [tag for tag in ("schema_version", "uuid", "guid") if tag not in metadata]:
        yield failed(Reason.MISSING, f"Expected a row for {absent[0]} in rocpd_metadata, found none")
        return
    expected = {"uuid": tables.suffixes[0]}
    if any(tag in metadata for tag in _VERSION_PARTS):
        expected["schema_version"] = ".".join(metadata.get(tag) or "?" for tag in _VERSION_PARTS)
    for tag, value in expected.items():
        if metadata[tag] != value:
            found = f"found {metadata[tag]!r:.80}"
            yield failed(Reason.MISMATCH, f"Expected {value!r:.80} as the {tag} in rocpd_metadata, {found}")


def _foreign_guids(tables: Tables, metadata: dict[str, str]) -> Findings:
    """Checks that each row has the database's GUID. rocpd's views silently drop a row with any other GUID.

    Only the first and last pages of each table are checked, because reading every page would make a large run 20%
    slower.
    """
    if (guid := metadata.get("guid")) is None:
        return
    own = {guid, metadata.get("upid")} if guid == _UNSET_GUID else {guid}
    for table in ("string", "info_node", *REFERENCES):
        if foreign := [found for found in tables.values_at_ends(table, "guid") if found not in own]:
            message = f"Expected the guid {guid:.80} in each row of rocpd_{table}, found {foreign[0]!r:.80}"
            yield failed(Reason.ORPHAN, message)
            return


def _repeats(tables: Tables) -> Findings:
    for table, columns in _UNIQUE:
        for values, count in Counter(tables.rows(table, *columns)).most_common(1):
            if count > 1 and values[0] is not None:
                which = " and ".join(f"{column} {value!r:.40}" for column, value in zip(columns, values, strict=True))
                yield failed(Reason.DUPLICATE, f"Expected one row of rocpd_{table} with {which}, found {count:,}")


def _nulls_in_descriptions(tables: Tables) -> Findings:
    for table, columns in _ALL_OR_NONE.items():
        [(total, *counts)] = tables.rows(table, "count(*)", *(f"count({column})" for column in columns))
        for column, count in zip(columns, counts, strict=True):
            yield from _partly_null(table, column, total - count, total)


def _nulls_in_records(table: str, columns: Columns) -> Findings:
    for column, values in columns.items():
        yield from _partly_null(table, column, int(np.count_nonzero(values == NULL)), len(values))


def _partly_null(table: str, column: str, nulls: int, total: int) -> Findings:
    """Yields a finding if a column is NULL in some rows but not in all.

    A given profiler version either always fills the column or never does, so a mixture means that values were lost.
    """
    if 0 < nulls < total:
        found = f"found NULL in {nulls:,} of {total:,}"
        yield failed(Reason.MISSING, f"Expected a value of {column} in each row of rocpd_{table}, {found}")


def _kernel_name_mismatches(tables: Tables) -> Findings:
    """Checks that a kernel whose name is not mangled has the same `kernel_name` and `display_name`."""
    for names in tables.rows("info_kernel_symbol", "kernel_name", "display_name", where="kernel_name NOT GLOB '_Z*'"):
        name, shown = (without_descriptor_suffix(str(one)) for one in names)
        if name != shown and names[1] and shown.isidentifier():
            wanted = f"the display_name of the kernel {name!r:.100} to equal its kernel_name"
            yield failed(Reason.MISMATCH, f"Expected {wanted}, found {shown!r:.100}")
            return


def _thread_and_agent_mismatches(tables: Tables) -> Findings:
    parents = dict(tables.rows("info_process", "id", "ppid"))
    for tid, process, parent in tables.rows("info_thread", "tid", "pid", "ppid"):
        if parent != (expected := parents.get(process, parent)):
            wanted = f"thread {tid} to have the ppid of its process, {expected}"
            yield failed(Reason.MISMATCH, f"Expected {wanted}, found {parent} in rocpd_info_thread")
            break
    for number, name, extdata in tables.rows("info_agent", "logical_index", "name", "extdata"):
        if name != (expected := fields_in(extdata).get("name", name)):
            wanted = f"agent {number} to be named {expected!r:.80}, as in its extdata column"
            yield failed(Reason.MISMATCH, f"Expected {wanted}, found {name!r:.80} in rocpd_info_agent")
            break


def _shared_events(loaded: dict[str, Columns]) -> Findings:
    """Checks that no two records share an event, since an event holds the ids and arguments of one record."""
    for table in RECORD_TABLES:
        events = loaded[table]["event_id"]
        if len(shared := events[repeats(events) & (events != NULL)]):
            found = f"found {len(shared):,} that reuse the event of an earlier row. The first has event {shared[0]}"
            yield failed(Reason.DUPLICATE, f"Expected each row of rocpd_{table} to have its own event, {found}")


def _symbol_mismatches(tables: Tables, kernels: Columns) -> Findings:
    """Checks each dispatch against its kernel symbol.

    It must run on the agent that the code object was loaded for, and use at least the symbol's LDS and scratch memory.
    """
    if not len(ids := kernels["kernel_id"]):
        return
    symbols = tables.integers("info_kernel_symbol", "id", "code_object_id", *_SEGMENTS)
    objects = tables.integers("info_code_object", "id", "agent_id")
    symbols["agent_id"] = look_up(objects["id"], objects["agent_id"], symbols["code_object_id"], NULL)
    for column in ("agent_id", *_SEGMENTS):
        expected = look_up(symbols["id"], symbols[column], ids, NULL)
        found = kernels[column]
        wrong = (found < expected if column in _SEGMENTS else found != expected) & (found != NULL) & (expected != NULL)
        if len(rows := np.flatnonzero(wrong)):
            wanted = (
                f"at least as much {_SEGMENTS[column]} as its kernel symbol declares"
                if column in _SEGMENTS
                else "its code object's agent"
            )
            first = f"The first (kernel id {ids[rows[0]]}) has {column} {found[rows[0]]} instead of {expected[rows[0]]}"
            among = f"{len(rows):,} of {len(ids):,} that do not"
            yield failed(Reason.MISMATCH, f"Expected each dispatch to have {wanted}, found {among}. {first}")
