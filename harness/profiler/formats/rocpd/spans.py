"""Regions, kernel dispatches and memory copies, as one set of spans."""

from collections import defaultdict
from functools import partial

import numpy as np

from harness.profiler.formats.rocpd.tables import NULL, Tables, look_up
from harness.profiler.recording import Arguments, Codes, Ints, Spans

TABLES = ("region", "kernel_dispatch", "memory_copy")
_FIELDS = {
    "kernel_dispatch": {
        "gpu": "agent_id",
        "grid_size": "grid_size_x * grid_size_y * grid_size_z",
        "workgroup_size": "workgroup_size_x * workgroup_size_y * workgroup_size_z",
    },
    "memory_copy": {"src_agent": "src_agent_id", "dst_agent": "dst_agent_id", "copy_bytes": "size"},
}


def read_spans(tables: Tables, loaded: dict[str, dict[str, Ints]]) -> Spans:
    codes = {"": 0, "kernel_dispatch": 1, "memory_copy": 2}

    def coded(table: str, text: str) -> tuple[Ints, Ints]:
        rows = tables.rows(table, "id", f"CAST(ifnull({text}, '') AS TEXT)")
        pairs = np.array([(row_id, codes.setdefault(text, len(codes))) for row_id, text in rows], np.int64)
        return pairs.reshape(-1, 2)[:, 0], pairs.reshape(-1, 2)[:, 1]

    def joined(column: str) -> Ints:
        return np.concatenate([loaded[table][column] for table in TABLES])

    regions, kernels, copies = (loaded[table] for table in TABLES)
    strings, symbols = coded("string", "string"), coded("info_kernel_symbol", "ifnull(display_name, kernel_name)")
    named = ((strings, regions["name_id"]), (symbols, kernels["kernel_id"]), (strings, copies["name_id"]))
    name = np.concatenate([look_up(*table, ids, 0) for table, ids in named])
    source = np.repeat(np.arange(len(TABLES)), [len(loaded[table]["start"]) for table in TABLES])
    event, start, end = joined("event_id"), joined("start"), joined("end")
    category = look_up(*strings, look_up(loaded["event"]["id"], loaded["event"]["category_id"], event), 0)
    category = np.where((category == 0) & (source > 0), source, category)
    queues = kernels["queue_id"] * 1024 + kernels["agent_id"]
    owner = np.concatenate([regions["tid"], queues, copies["tid"] * 1024 + copies["dst_agent_id"]])
    lane = np.unique(owner * len(TABLES) + source, return_inverse=True)[1]

    order = np.lexsort((-end, start))
    used, recoded = np.unique([name[order], category[order]], return_inverse=True)  # most strings name tracks
    texts = list(codes)
    names, categories = recoded.reshape(2, -1).astype(np.int32)
    return Spans(
        [texts[code] for code in used],
        names,
        categories,
        start[order],
        (end - start)[order],
        (end == NULL)[order],
        _depths(start[order], end[order], lane[order]),
        lane[order].astype(np.int32),
        order.astype(np.int32),
        partial(_arguments, tables, event, len(regions["start"])),
    )


def _depths(start: Ints, end: Ints, lane: Ints) -> Codes:
    """How many earlier spans of its lane are still open when each one starts."""
    depth = np.zeros(len(start), np.int32)
    by_lane = np.argsort(lane, kind="stable")
    for rows in np.split(by_lane, np.flatnonzero(np.diff(lane[by_lane])) + 1):
        lasting = end[rows] > start[rows]
        begun: Ints = np.cumsum(lasting) - lasting
        depth[rows] = begun - np.searchsorted(np.sort(end[rows][lasting]), start[rows], side="right")
    return depth


def _arguments(tables: Tables, events: Ints, regions: int, ids: Codes) -> list[Arguments]:
    """A kernel's or a copy's own columns count as arguments."""
    wanted = events[ids].tolist()
    few = len(wanted) < 10_000 and len(tables.suffixes) == 1
    where = f"event_id IN ({', '.join(map(str, wanted))})" if few else "1"
    by_event: dict[int, Arguments] = defaultdict(dict)
    for event, name, value in tables.rows("arg", "event_id", "name", "value", where=where):
        by_event[event][name] = value
    arguments = [dict(by_event.get(event, {})) for event in wanted]
    agents = dict(tables.rows("info_agent", "id", "logical_index"))
    gpus = dict(tables.rows("info_agent", "id", "type_index", where="type = 'GPU'"))
    numbering = {"gpu": gpus, "src_agent": agents, "dst_agent": agents}
    first = regions
    for table, fields in _FIELDS.items():
        if (ids < regions).all():
            break
        columns = tables.integers(table, *fields.values())
        rows = len(columns[next(iter(columns))])
        for place in np.flatnonzero((ids >= first) & (ids < first + rows)):
            values = {name: int(columns[column][ids[place] - first]) for name, column in fields.items()}
            arguments[place] |= {name: numbering[name].get(v) if name in numbering else v for name, v in values.items()}
        first += rows
    return arguments
