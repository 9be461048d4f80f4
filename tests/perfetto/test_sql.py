"""The virtual tables of a trace answer as SQLite's own tables of the same rows do."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from random_traces import RandomTrace
from support import uses_the_oracle
from trace_bytes import BEGIN, END, INSTANT, event, trace

from harness.profiler import sql
from harness.profiler.formats import perfetto
from harness.profiler.formats.perfetto.reader import read_trace
from harness.profiler.sql import QueryError, Refused

HEADER = Path("/usr/include/sqlite3ext.h")
COUNT = 4200  # enough for the radix sort


def with_a_copy(path):
    """The trace's SQL, and a database of ordinary tables with its rows."""
    ours, copy = read_trace(path).sql, sqlite3.connect(":memory:")
    for name, definition in ours.query("SELECT name, sql FROM sqlite_master WHERE type = 'table'").rows:
        columns, rows = ours.query(f"SELECT * FROM {name}")
        copy.execute(definition)
        copy.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(columns))})", rows)
    return ours, copy


def mixed_events():
    values = [{"int_value": -5}, {"uint_value": 5}, {"string_value": "5"}, {"double_value": 5.0}, {"bool_value": True}]
    values += [{"double_value": -0.0}, {"double_value": float("nan")}, {"pointer_value": 255}, {"string_value": ""}]
    for number in range(COUNT):
        notes = [
            {"name": "n", "int_value": (number * 7919 % 1000 - 500) << 40},
            {"name": "any", **values[number % len(values)]},
        ]
        name = ("b", "B", "a", "10", "9")[number % 5]
        yield event(BEGIN, number * 100_000, name=name, debug_annotations=notes)
        yield event(END, number * 100_000 + number * 7919 % 50_021)


@pytest.fixture(scope="module", params=["random", "mixed"])
def both(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("sql") / "trace.proto"
    path.write_bytes(RandomTrace(1).file(1500) if request.param == "random" else trace(*mixed_events()))
    ours, copy = with_a_copy(path)
    with closing(copy):
        yield ours, copy


@pytest.fixture(scope="module")
def long_trace(tmp_path_factory):
    path = tmp_path_factory.mktemp("sql") / "trace.proto"
    path.write_bytes(trace(*mixed_events()))
    return read_trace(path).sql


@pytest.mark.parametrize("table", ["slice", pytest.param("args", marks=pytest.mark.slow), "counter", "flow"])
def test_each_column_filters_groups_and_sorts(both, table):
    ours, copy = both
    values = "5", "5.0", "4.5", "'5'", "'b'", "''", "NULL", "x'62'", "-1", "0", "1e300", "'0xff'"
    with ours.connect(table) as connection:
        for column in ["rowid", *ours.query(f"SELECT * FROM {table} LIMIT 0").columns]:
            middle = f"(SELECT {column} FROM {table} WHERE rowid = 40)"
            tests = [
                f"{column} {operator} {value}" for operator in ("=", "IS", "<", ">=") for value in (*values, middle)
            ]
            statements = [
                *(f"SELECT COUNT(*), SUM(rowid) FROM {table} WHERE {test}" for test in tests),
                f"SELECT {column}, COUNT(*), SUM(rowid) FROM {table} GROUP BY 1",
                f"SELECT rowid FROM {table} ORDER BY {column} DESC, rowid",
                f"SELECT MIN({column}), (SELECT MAX({column}) FROM {table}) FROM {table}",
            ]
            for statement in statements:
                assert connection.execute(statement).fetchall() == copy.execute(statement).fetchall(), statement


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT COUNT(*) FROM slice WHERE name = 'b' COLLATE NOCASE",
        "SELECT name, COUNT(*) FROM slice GROUP BY name COLLATE NOCASE ORDER BY 2, 1",
        "SELECT id FROM slice WHERE name IN ('b', 'a') OR depth = 1 ORDER BY id",
        "SELECT id FROM slice WHERE id IN (7, 3, '5') ORDER BY id DESC",
        "SELECT id FROM slice WHERE id > 10 AND id <= 20.5 AND depth = 0 ORDER BY id DESC",
        "SELECT id FROM slice WHERE ts > 1000 AND depth = 0 ORDER BY name DESC, dur, id",
        "SELECT id FROM slice ORDER BY parent_id NULLS LAST, id",
        "SELECT DISTINCT category, name FROM slice ORDER BY 1, 2",
        "SELECT category, name, SUM(dur), MAX(ts) FROM slice GROUP BY 1, 2 ORDER BY 1 DESC, 2",
        "SELECT key, real_value, COUNT(*) FROM args WHERE value_type = 'real' GROUP BY 1, 2",
        "SELECT s.name, a.key, COUNT(*) FROM slice s LEFT JOIN args a USING (arg_set_id) GROUP BY 1, 2",
        "SELECT tid, COUNT(*) FROM slice JOIN thread_track t ON track_id = t.id JOIN thread USING (utid) GROUP BY 1",
        "SELECT COUNT(*) FROM slice a JOIN slice b ON a.name = b.name AND a.dur = b.dur AND a.parent_id IS b.parent_id",
        "SELECT COUNT(*) FROM slice s CROSS JOIN args a ON a.display_value = s.id WHERE s.id < 9",
        "SELECT COUNT(*) FROM args a CROSS JOIN slice s ON a.string_value = s.id",
        "SELECT (SELECT b.id FROM slice b WHERE b.name = a.name ORDER BY dur LIMIT 1) FROM slice a WHERE id < 50",
        "SELECT (SELECT MAX(b.id) FROM slice b WHERE b.id < a.id AND b.name = a.name) FROM slice a",
        "SELECT ts - LAG(ts) OVER (PARTITION BY track_id ORDER BY ts, id) FROM slice ORDER BY id",
    ],
)
def test_statements_of_other_shapes(both, statement):
    ours, copy = both
    assert ours.query(statement).rows == copy.execute(statement).fetchall()


@pytest.mark.parametrize(
    "source",
    [
        "slice JOIN args USING (arg_set_id) WHERE key = 'debug.n'",
        "args CROSS JOIN slice USING (arg_set_id)",
        "slice a LEFT JOIN slice b ON b.parent_id = a.id",
        "slice a JOIN slice b ON a.name = b.name AND a.dur = b.dur",
        "args a JOIN args b USING (display_value) WHERE a.key = 'debug.n'",
        "slice s LEFT JOIN thread_track t ON s.track_id = t.id LEFT JOIN thread USING (utid)",
        "slice a WHERE (SELECT b.id FROM slice b WHERE b.id < a.id ORDER BY b.id DESC LIMIT 1)",
    ],
)
def test_a_join_takes_steps_in_proportion_to_its_rows(long_trace, source):
    statement, thousands = f"SELECT COUNT(*) FROM {source}", []
    with long_trace.connect(statement) as connection:
        connection.set_progress_handler(lambda: thousands.append(1), 1000)
        assert connection.execute(statement).fetchone()[0] >= COUNT - 2
    assert 1000 * len(thousands) < 200 * COUNT


def test_the_guards_hold_for_a_trace(long_trace, monkeypatch):
    for statement in ("WITH x AS (SELECT 1) DELETE FROM slice", "WITH x AS (SELECT 1) UPDATE args SET key = ''"):
        with pytest.raises(Refused):
            long_trace.query(statement)
    with pytest.raises(Refused):
        long_trace.query("SELECT load_extension('absent') FROM slice")
    monkeypatch.setattr(sql, "BASE_SECONDS", 0)
    with pytest.raises(QueryError, match="time limit"):
        long_trace.query("SELECT COUNT(*) FROM slice a, slice b, slice c")


def test_other_connections_get_no_tables(long_trace):
    long_trace.query("SELECT COUNT(*) FROM slice")
    with closing(sqlite3.connect(":memory:")) as other, pytest.raises(sqlite3.Error, match="no such module"):
        other.execute("CREATE VIRTUAL TABLE slice USING columns")


def test_extract_arg(read):
    notes = [{"name": "n", "int_value": 2}, {"name": "s", "string_value": "x"}, {"name": "r", "double_value": 0.5}]
    recording = read(trace(event(INSTANT, 1), event(INSTANT, 2, debug_annotations=notes), event(INSTANT, 3)))
    calls = ", ".join(f"EXTRACT_ARG(arg_set_id, 'debug.{key}')" for key in "nsrz")
    nothing = (None,) * 4
    assert recording.sql.query(f"SELECT {calls} FROM slice").rows == [nothing, (2, "x", 0.5, None), nothing]


@uses_the_oracle
@pytest.mark.slow
def test_extract_arg_is_the_trace_processors(read, oracle):
    recording = read(RandomTrace(2).file(1500))
    keys = recording.sql.query("SELECT key FROM args GROUP BY key ORDER BY COUNT(*) DESC LIMIT 8").rows
    calls = (f"EXTRACT_ARG(arg_set_id, '{key}')" for (key,) in keys)
    statements = [
        f"SELECT id, typeof({call}), '' || {call} FROM slice WHERE {call} NOTNULL ORDER BY id" for call in calls
    ]
    for statement, rows in zip(statements, oracle(recording.path, *statements), strict=True):
        assert rows and list(map(list, recording.sql.query(statement).rows)) == rows, statement


@pytest.mark.skipif(not HEADER.exists(), reason="needs SQLite's headers (Debian: libsqlite3-dev)")
def test_sqlites_routines_are_in_the_places_that_its_header_gives():
    members = HEADER.read_text().partition("struct sqlite3_api_routines {")[2].partition("};")[0]
    names = [re.search(r"\(\s*\*\s*(\w+)\s*\)", member)[1] for member in members.split(";") if "(*" in member]
    declared = (Path(perfetto.__file__).parent / "scanner/sqlite_abi.h").read_text()
    places = {int(place): name for place, name in re.findall(r"Routine<(\d+), .*> (\w+);", declared)}
    known = {place: name for place, name in places.items() if place < len(names)}
    assert len(known) > 10 and known == {place: names[place] for place in known}
