"""Conditions on a generated fault, which decide whether an `Explanation` applies to the fault."""

import re
from typing import Any

from harness.run.ledger import HOST
from harness.run.run import Run
from harness.simulate.activity import LARGEST_KERNEL_COPY
from harness.simulate.sweep.faults import Generated
from harness.simulate.sweep.source import Interval
from harness.simulate.sweep.sources.events import Events

_GPU_SLICES = re.compile(r"slice:\w*(kernel_dispatch|memory_copy|memory_allocat\w+|hip_stream).*")


def is_empty(fault: Generated) -> bool:
    """True if the edited column is empty or 0 in every row of the original table."""
    return all(value in (None, 0, "", "{}", "null") for value in column_of(fault))


def is_runtime_kernel(fault: Generated) -> bool:
    """True if the fault edits only the HIP runtime's internal kernels, such as `__amd_rocclr_copyBuffer`."""
    names = [row.values["name"] for changes in fault.changes.values() for row in changes if "name" in row.values]
    return bool(names) and all(name.startswith("__amd_rocclr_") for name in names)


def is_unsupported(fault: Generated) -> bool:
    """True if every original value of the edited column is 65535, which means "not supported"."""
    return set(column_of(fault)) == {0xFFFF}


def swapped_events_are_equal(fault: Generated) -> bool:
    """True if the two regions that exchange their `event_id` have equal events and equal arguments."""
    tables = {table.name: table for source in fault.changes for table in source.tables}
    kind = fault.table.name.partition(":")[2]
    events = {tuple({**row.values, "id": None}.items()) for row in tables[f"event:{kind}"].rows}
    arguments: dict[object, list[object]] = {}
    for row in tables[f"arg:{kind}"].rows if f"arg:{kind}" in tables else ():
        arguments.setdefault(row.values["event_id"], []).append({**row.values, "id": None, "event_id": None})
    swapped = [arguments.get(row.values["event_id"]) for row in fault.edit.changes]
    return len(events) == 1 and all(own == swapped[0] for own in swapped)


def flow_has_no_kernel_or_copy(fault: Generated) -> bool:
    tables = (table for source in fault.changes for table in source.tables if _GPU_SLICES.fullmatch(table.name))
    flows = {row.values.get(fault.edit.column) for table in tables for row in table.rows} - {None}
    return flows.isdisjoint(row.values[fault.edit.column] for row in fault.edit.changes)


def track_has_a_parent(fault: Generated) -> bool:
    return all("parent_uuid" in row.values for row in fault.edit.changes)


def track_has_no_events(fault: Generated) -> bool:
    rows = [row for source in fault.changes for table in source.tables for row in table.rows]
    used = {row.values.get(column) for row in rows for column in ("track", "parent_uuid")}
    return used.isdisjoint(row.values["uuid"] for row in fault.edit.changes)


def is_host_address(fault: Generated) -> bool:
    """True if the fault changes a host address in one of the ledger's copies, either the source or the destination."""
    [source], end = fault.changes, fault.edit.column.removeprefix("field.").removesuffix("_address")
    return isinstance(source, Events) and all(source.labels(row).get(end) == HOST for row in fault.edit.changes)


def column_of(fault: Generated) -> list[Any]:
    """Returns the original values of the edited column, for all rows of the table."""
    return [row.values.get(fault.edit.column) for row in fault.table.rows]


def is_the_only_row(fault: Generated) -> bool:
    return len(fault.table.rows) == 1


def is_host_end_of_a_copy(fault: Generated) -> bool:
    """True if the fault changes a host address in a copy that the profiler recorded."""
    direction = "HOST_TO_" if fault.edit.column == "src_address" else "_TO_HOST"
    return all(direction in row.values["name_id"] for row in fault.edit.changes)


def ledger_has_libraries(fault: Generated, run: Run) -> bool:
    return any(ledger.libraries for ledger in run.ledgers)


def ledger_copies_are_small(fault: Generated, run: Run) -> bool:
    """True if HIP performs all the ledger's copies with kernels, because none is larger than 16 KiB."""
    sizes = [size for ledger in run.ledgers for size in run.events(ledger, "copy").field("bytes").tolist()]
    return bool(sizes) and max(sizes) <= LARGEST_KERNEL_COPY


def ledger_lacks_the_argument(fault: Generated, run: Run) -> bool:
    """True if the ledger has no value to compare with the edited call argument.

    The result is False for a ledger that has only totals, because another explanation covers that case.
    """
    name = fault.edit.column.removeprefix("value.")
    starts = [row.event.start for row in fault.edit.changes if isinstance(row.event, Interval)]
    for ledger in run.ledgers:
        calls = run.events(ledger, "call", lambda table: name in table.fields)
        if any(((calls["start"] <= start) & (start <= calls["end"])).any() for start in starts):
            return False
    return any(ledger.events for ledger in run.ledgers)
