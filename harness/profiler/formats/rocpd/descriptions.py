"""Reads the descriptions of the host, process, agents, kernels and settings from rocprofv3's database."""

import re
import sqlite3
from functools import partial
from typing import NamedTuple

from harness.profiler.descriptions import Described, Descriptions, fields_in, flattened
from harness.profiler.details import Unreadable
from harness.profiler.formats.rocpd.tables import Tables


class _Kind(NamedTuple):
    table: str
    key: str
    columns: tuple[str, ...]
    renamed: dict[str, str]
    """Maps column names to rocprofiler-sdk's field names where the two differ, such as `init` to `init_time`."""
    extdata: str | None = ""
    """The prefix to add to each key of the JSON in the `extdata` column, such as `config_`.

    It is None if the table has no `extdata` column.
    """


_SYSTEM = ("machine_id", "system_name", "hostname", "release", "version", "hardware_name", "domain_name")
_SEGMENTS = ("kernarg_segment_size", "kernarg_segment_alignment", "group_segment_size", "private_segment_size")
_REGISTERS = ("sgpr_count", "arch_vgpr_count", "accum_vgpr_count")
_KINDS = {
    "host": _Kind("info_node", "''", _SYSTEM, {}, None),
    "process": _Kind("info_process", "''", ("command",), {"init": "init_time", "fini": "fini_time"}, "config_"),
    "agent": _Kind(
        "info_agent",
        "logical_index",
        ("name", "model_name", "vendor_name", "product_name"),
        {"type": "agent_type", "absolute_index": "node_id", "type_index": "logical_node_type_id", "uuid": "device_id"},
    ),
    "code object": _Kind("info_code_object", "id", ("uri", "load_base", "load_size", "load_delta"), {}),
    "kernel symbol": _Kind(
        "info_kernel_symbol",
        "id",
        ("code_object_id", "kernel_name", "kernel_object", *_SEGMENTS, *_REGISTERS),
        {"display_name": "formatted_kernel_name"},
    ),
}
_SWITCHES = {
    "ROCPROF_KERNEL_TRACE": "kernel",
    "ROCPROF_MEMORY_COPY_TRACE": "copy",
    "ROCPROF_MEMORY_ALLOCATION_TRACE": "allocation",
}
_LIMITS = r"ROCPROF_(KERNEL_FILTER|COLLECTION_PERIOD|SELECTED_REGIONS|ATTACH)"


def requested_in(tables: Tables) -> frozenset[str]:
    """Returns the domains that rocprofv3 was asked to trace, according to the environment stored in the database.

    The set is empty if an option such as a kernel filter limited the tracing.
    """
    environment = {
        name: value for (text,) in tables.rows("info_process", "environment") for name, value in fields_in(text).items()
    }
    if any(re.match(_LIMITS, name) and value not in ("", "0") for name, value in environment.items()):
        return frozenset()
    return frozenset(domain for switch, domain in _SWITCHES.items() if environment.get(switch) == "1")


def descriptions_in(tables: Tables) -> Descriptions:
    return {name: partial(_described, tables, kind) for name, kind in _KINDS.items()}


def _described(tables: Tables, kind: _Kind) -> Described:
    """Reads the fields of each object of one kind, such as each agent.

    `extdata` has the SDK's full record. Where a field also has a column, the column's value is used, because that is
    what users' queries read.
    """
    names = [*kind.columns, *kind.renamed.values()]
    try:
        extdata = "NULL" if kind.extdata is None else "extdata"
        rows = tables.rows(kind.table, kind.key, extdata, *kind.columns, *kind.renamed)
    except sqlite3.DatabaseError as error:
        raise Unreadable(f"{tables.path}: a part of the database cannot be read: {error}") from error
    return {
        str(key): flattened(fields_in(text), kind.extdata or "") | dict(zip(names, values, strict=True))
        for key, text, *values in rows
    }
