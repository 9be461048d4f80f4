"""Reads a rocpd database into a `Recording`. Faults in the file are reported in `Recording.health`."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import accumulate
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from harness.cores import in_threads
from harness.profiler.details import Column
from harness.profiler.formats.rocpd.contradictions import contradictions
from harness.profiler.formats.rocpd.descriptions import descriptions_in, requested_in
from harness.profiler.formats.rocpd.details import RECORD_TABLES, DatabaseDetails
from harness.profiler.formats.rocpd.file import DatabaseFile
from harness.profiler.formats.rocpd.markers import read_marks
from harness.profiler.formats.rocpd.references import REFERENCES, Orphans
from harness.profiler.formats.rocpd.series import read_series
from harness.profiler.formats.rocpd.spans import read_allocations, read_spans
from harness.profiler.formats.rocpd.tables import Columns, Tables
from harness.profiler.names import SIMULATED
from harness.profiler.recording import Agent, Conventions, Health, Recording
from harness.profiler.spans import Spans
from harness.profiler.sql import Sql, quoted
from harness.profiler.versions import older
from harness.result import Finding, Reason, failed

_NEWEST_SCHEMA = 3
_FIRST_WITH_PATCH_NUMBER = "1.8"
_FURTHER_COLUMNS = dict.fromkeys(RECORD_TABLES, ("start", "end"))
_ONLY_CHECKED = ("nid", "pid", "stream_id", "region_name_id")
_FULLY_SCANNED = ("rocpd_pmc_event", "rocpd_sample")
_NEEDS_AN_EXTENSION = re.compile(r"no such (collation|function)|unknown function")
"""Matches the errors that SQLite gives when a user has added an index that needs an extension.

SQLite then cannot check the table, but the table is not damaged.
"""
_ALWAYS_STORED = frozenset({*get_args(Column), "grid", "workgroup"}) - {"call_stream", "result"}
_EARLY_WRITER_OMITS = frozenset({"gpu.busy", "gpu.umc_busy", "host", "numa", "pthread"})


def read_database(path: Path, suffix: str | None = None, *, columns: bool = True) -> Recording:
    """Reads a rocpd database. If `columns` is false, spans and series are skipped, which is fast and enough for SQL.

    In a merged file, `suffix` selects the tables of one process.
    """
    try:
        file = DatabaseFile(path)
        if cut := file.truncation():
            return Recording(path, "rocpd", Health((cut,), readable=False))
        tables = Tables(file, suffix)
        if columns and (too_new := _too_new(tables)):
            return Recording(path, "rocpd", Health((too_new,), readable=False))
        recording = Recording(path, "rocpd", Health(), sql=Sql(file.lend, path.stat().st_size))
        if not columns:
            recording = replace(recording, find_damage=cache(lambda: tuple(_damage(tables, tables.own_names))))
        try:
            recording = _with_metadata(recording, tables)
            return _with_columns(recording, tables) if columns else recording
        except sqlite3.OperationalError as error:
            if "no such column" not in str(error):
                raise
            fault = failed(Reason.MISSING, f"the database does not have the rocpd schema: {error}")
            return replace(recording, health=Health((fault,) if columns else ()))
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        fault = failed(Reason.CORRUPT, f"the database cannot be read: {error}")
        return Recording(path, "rocpd", Health((fault,), readable=False))


def _too_new(tables: Tables) -> Finding | None:
    try:
        versions = tables.rows("metadata", "CAST(value AS TEXT)", where="tag = 'schema_version'")
    except sqlite3.OperationalError:  # `_with_metadata` reports what is wrong with that table
        return None
    for (version,) in versions:
        if version and not older(version, str(_NEWEST_SCHEMA + 1)):
            message = f"The database's schema is too new. Expected rocpd schema {_NEWEST_SCHEMA}, found {version}"
            hint = "upgrade rocprof-harness, or check the trace alone; the data itself may be valid"
            return failed(Reason.UNSUPPORTED, message, hint=hint)
    return None


def _with_metadata(recording: Recording, tables: Tables) -> Recording:
    metadata = dict(tables.rows("metadata", "tag", "CAST(value AS TEXT)"))
    guid = metadata.get("guid") or ""
    early = guid == "{{guid}}"
    tool = "rocprofv3" if "-" in guid else "rocprof-sys"
    is_late = tool == "rocprof-sys" and "schema_version_patch" in metadata
    writer = f"{tool} before 1.2" if early else tool
    described = (
        "type_index",
        "ifnull(name, '')",
        "ifnull(product_name, '')",
        "CAST(ifnull(logical_index, -1) AS INTEGER)",
    )
    gpus = tables.rows("info_agent", *described, where="type = 'GPU' AND typeof(type_index) = 'integer'")
    agents = tuple(Agent(*row) for row in sorted(set(gpus)))
    simulated = f", {SIMULATED}" if any(SIMULATED in agent.product.lower() for agent in agents) else ""
    return replace(
        recording,
        agents=agents,
        processes=dict(tables.rows("info_process", "pid", "ifnull(command, '')")),
        writer=f"{writer}, schema {metadata.get('schema_version', 'unknown')}{simulated}",
        host=next((host for (host,) in tables.rows("info_node", "hostname")), None),
        tool=tool,
        likely_version="1.1" if early else _FIRST_WITH_PATCH_NUMBER if is_late else None,
        omits=_EARLY_WRITER_OMITS if early else frozenset(),
    )


def _without_arguments(command: str, spans: Spans) -> str:
    """Returns the program's path, from the full command line that newer profiler versions store.

    The path may contain spaces, so it cannot simply be cut at the first space. Instead this finds the prefix whose file
    name equals a host region's name, because the profiler names the outermost region after the program.
    """
    if " " not in command:
        return command
    regions = spans[spans.having("category", "host".__eq__)].count_by("name")
    prefixes = accumulate(command.split(" "), "{} {}".format)
    return next((prefix for prefix in prefixes if Path(prefix).name in regions), command)


def _with_columns(recording: Recording, tables: Tables) -> Recording:
    """Returns the recording with its spans and series read from the database.

    SQLite's integrity check runs at the same time, since much of the reading uses only one core.
    """

    def check() -> Recording:
        unscanned = [name for name in tables.own_names if not name.startswith(_FULLY_SCANNED)]
        return replace(recording, health=Health((*_absent_tables(tables), *_damage(tables, unscanned))))

    checked, read = in_threads([check, lambda: _read_columns(recording, tables)], tables.threads)
    return replace(read, health=replace(read.health, troubles=(*checked.health.troubles, *read.health.troubles)))


def _read_columns(recording: Recording, tables: Tables) -> Recording:
    loaded, orphans = _load(tables)
    series, timing = read_series(tables, loaded, orphans)
    troubles = [*orphans.findings(), *timing]
    details = DatabaseDetails(tables, loaded)
    troubles += contradictions(tables, loaded)
    spans, of_spans = read_spans(tables, loaded, details)
    return replace(
        recording,
        processes={pid: _without_arguments(command, spans) for pid, command in recording.processes.items()},
        spans=spans,
        series=series,
        health=replace(of_spans, troubles=(*troubles, *of_spans.troubles)),
        conventions=_conventions(tables, recording.tool),
        requested=requested_in(tables) if recording.tool == "rocprofv3" else frozenset(),
        descriptions=descriptions_in(tables),
        allocations=read_allocations(tables, loaded, details),
        marks=read_marks(tables) if recording.tool == "rocprofv3" else Spans.none(),
    )


def _load(tables: Tables) -> tuple[dict[str, Columns], Orphans]:
    """Loads the needed columns of all tables except `pmc_event` and `sample`, which are read in chunks later."""
    loaded = {"event": tables.integers("event", "id", *REFERENCES["event"])}
    orphans = Orphans(tables, loaded["event"]["id"])
    for table in (table for table in REFERENCES if table not in ("pmc_event", "sample")):
        columns = loaded.get(table) or tables.integers(table, *REFERENCES[table], *_FURTHER_COLUMNS.get(table, ()))
        orphans.count_broken(table, columns)
        loaded[table] = {name: column for name, column in columns.items() if name not in _ONLY_CHECKED}
    return loaded, orphans


def _conventions(tables: Tables, tool: str) -> Conventions:
    if tool != "rocprofv3":
        return Conventions(promises=_ALWAYS_STORED, omits=frozenset({"scratch"}), lists_agents=True)
    # With `--agent-index absolute`, the other files identify agents by their absolute index.
    renumbered = tables.rows("info_agent", "1", where="logical_index != absolute_index")
    return Conventions(
        promises=_ALWAYS_STORED | {"arguments"},
        omits=frozenset({"openmp", "kfd", "rocjpeg"}),
        own_numbering=frozenset({"queue", *(("agent", "source", "destination") if renumbered else ())}),
        lists_agents=True,
        shortens_names=True,
    )


def _absent_tables(tables: Tables) -> Iterator[Finding]:
    if absent := [f"rocpd_{table}" for table in REFERENCES if not tables.has(table)]:
        yield failed(Reason.MISSING, f"the database lacks the table {', '.join(absent)}")


def _damage(tables: Tables, names: Sequence[str]) -> Iterator[Finding]:
    one_at_a_time = sqlite3.sqlite_version_info >= (3, 33) and len(names) < len(tables.names)
    targets = map(quoted, names) if one_at_a_time else ["1"]
    for finding in in_threads([partial(_quick_check, tables, target) for target in targets], tables.threads):
        if finding != "ok":
            yield failed(Reason.CORRUPT, f"SQLite finds damage: {finding.splitlines()[-1]}")
            return


def _quick_check(tables: Tables, target: str) -> str:
    try:
        return str(tables.query(f"PRAGMA quick_check({target})")[0][0])
    except sqlite3.DatabaseError as error:
        return "ok" if _NEEDS_AN_EXTENSION.match(str(error)) else str(error)
