"""Reads a database's regions, kernel dispatches and memory copies into one set of spans."""

from itertools import compress

import numpy as np

from harness.memory import Store
from harness.profiler.categories import SPAN_CATEGORIES
from harness.profiler.columns import depths, distinct, in_time_order, look_up, numbered, tally
from harness.profiler.details import UNKNOWN, Details, Ints, Mask
from harness.profiler.formats.rocpd.details import SPAN_TABLES
from harness.profiler.formats.rocpd.markers import range_messages
from harness.profiler.formats.rocpd.tables import NULL, Columns, Tables
from harness.profiler.listed import listed_spans
from harness.profiler.names import category_kind, is_sampled
from harness.profiler.recording import Health
from harness.profiler.spans import Spans, SpanTable
from harness.result import Reason, failed

_TABLE_OF_KIND = {"kernel": 1, "copy": 2, "kernel-or-copy": 3}
_ALLOCATIONS = {
    ("ALLOC", "REAL"): "ALLOCATE",
    ("FREE", "REAL"): "FREE",
    ("ALLOC", "VIRTUAL"): "VMEM_ALLOCATE",
    ("FREE", "VIRTUAL"): "VMEM_FREE",
    ("RECLAIM", "SCRATCH"): "SCRATCH_MEMORY_ASYNC_RECLAIM",
}


def read_spans(tables: Tables, loaded: dict[str, Columns], details: Details) -> tuple[Spans, Health]:
    codes = {"": 0, "kernel_dispatch": 1, "memory_copy": 2}

    def coded(table: str, text: str) -> tuple[Ints, Ints]:
        rows = tables.rows(table, "id", f"CAST(ifnull({text}, '') AS TEXT)")
        pairs = np.array([(row_id, codes.setdefault(text, len(codes))) for row_id, text in rows], np.int64)
        return pairs.reshape(-1, 2)[:, 0], pairs.reshape(-1, 2)[:, 1]

    def joined(column: str) -> Ints:
        return np.concatenate([loaded[table][column] for table in SPAN_TABLES])

    regions, kernels, copies = (loaded[table] for table in SPAN_TABLES)
    strings, symbols = coded("string", "string"), coded("info_kernel_symbol", "ifnull(display_name, kernel_name)")
    named = ((strings, regions["name_id"]), (symbols, kernels["kernel_id"]), (strings, copies["name_id"]))
    name = np.concatenate([look_up(*table, ids, 0) for table, ids in named])
    if messages := range_messages(tables):
        marked = np.array([(event, codes.setdefault(text, len(codes))) for event, text in messages.items()], np.int64)
        renamed = look_up(marked[:, 0], marked[:, 1], joined("event_id"))
        name = np.where(renamed == UNKNOWN, name, renamed)
    source = np.repeat(np.arange(len(SPAN_TABLES)), [len(loaded[table]["start"]) for table in SPAN_TABLES])
    event, start, end = joined("event_id"), joined("start"), joined("end")
    category = look_up(*strings, look_up(loaded["event"]["id"], loaded["event"]["category_id"], event, NULL), 0)
    category, is_kept, health = _by_table(category, source, list(codes))
    queues = kernels["queue_id"] * 1024 + kernels["agent_id"]
    owner = np.concatenate([regions["tid"], queues, copies["tid"] * 1024 + copies["dst_agent_id"]])
    # As in a trace, a thread's sampled frames get their own lane, since they do not nest with its calls.
    is_frame = np.fromiter(map(is_sampled, codes), bool)[category]
    lane = numbered((owner * len(SPAN_TABLES) + source) * 2 + is_frame).astype(np.int32)

    used = np.zeros(len(codes), bool)  # most strings name tracks
    used[name] = used[category] = True
    recoded = (np.cumsum(used) - 1).astype(np.int32)
    order = in_time_order(start, end)
    order = order[is_kept[order]] if health.unread else order
    start, end, lane = start[order], end[order], lane[order]
    columns = Store(
        name=recoded[name][order],
        category=recoded[category][order],
        start=start,
        duration=end - start,
        unclosed=end == NULL,
        depth=depths(start, end, lane),
        lane=lane,
        id=order.astype(np.int32),
    )
    return Spans(SpanTable(list(compress(codes, used)), columns, details)), health


def _by_table(category: Ints, source: Ints, strings: list[str]) -> tuple[Ints, Mask, Health]:
    """Gives each row of the kernel and copy tables the category of its table, and reports wrong categories.

    Returns the corrected categories, a mask of the rows to keep, and any faults. A region with a kernel's or a copy's
    category is not kept.

    `source` is each row's table, as an index into SPAN_TABLES. The same index gives the table's category in `strings`.
    """
    implied = np.zeros(len(strings), np.int8)
    for code in np.flatnonzero(tally(category)).tolist():
        implied[code] = _TABLE_OF_KIND.get(category_kind(strings[code]), 0)
    mismatched = implied[category] != source
    duplicates, foreign = mismatched & (source == 0), mismatched & (source > 0)
    known = [strings[code] for code in distinct(category[foreign]).tolist() if strings[code] in SPAN_CATEGORIES]
    faults = [
        failed(Reason.CORRUPT, f"Expected kernels and copies to have a kernel or copy category, found {name}")
        for name in known
        if category_kind(name) != "kernel-or-copy"
    ]
    for table in distinct(source[foreign]).tolist():
        if not foreign[source == table].all():
            found = strings[category[foreign & (source == table)][0]][:100] or "none"
            message = (
                f"Expected all rows of rocpd_{SPAN_TABLES[table]} to have the same category, but some have {found}"
            )
            faults.append(failed(Reason.CORRUPT, message))
    unread = {"regions with the category of a kernel or a copy": int(duplicates.sum())} if duplicates.any() else {}
    category[foreign] = source[foreign]
    return category, ~duplicates, Health(tuple(faults[:1]), unread=unread)


def read_allocations(tables: Tables, loaded: dict[str, Columns], details: Details) -> Spans:
    """Reads the allocations and scratch memory events, and names them as a trace does."""
    rows, (kinds, codes) = loaded["memory_allocate"], tables.texts("memory_allocate", "type", "level")
    names = [_ALLOCATIONS.get((kind, level), f"{level}_MEMORY_{kind}") for kind, level in kinds]
    categories = ["SCRATCH_MEMORY" if level == "SCRATCH" else "MEMORY_ALLOCATION" for _, level in kinds]
    first_id = sum(len(loaded[table]["start"]) for table in SPAN_TABLES)
    times = rows["start"], rows["end"]
    return listed_spans([*names, *categories], codes, codes + len(names), *times, rows["tid"], details, first_id)
