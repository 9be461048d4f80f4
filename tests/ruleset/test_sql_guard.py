"""Users' SQL only reads, and ends."""

import os
import sqlite3
import sys
import threading
from contextlib import closing

import pytest

from harness.profiler import sql
from harness.profiler.sql import QueryError, Refused, Sql

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


@pytest.fixture
def database(tmp_path, monkeypatch):
    """Opened for writing, so that nothing but the guard protects it."""
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect(path := tmp_path / "a.db")) as connection:
        connection.executescript("CREATE TABLE t AS SELECT 1 AS a, 'x' AS `b c`; CREATE VIEW v AS SELECT * FROM t")
    before = path.read_bytes()
    yield Sql(lambda _: sqlite3.connect(path))
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


@pytest.mark.parametrize(
    "statement",
    [
        "DROP TABLE t",
        "/* why */ delete from v",
        "SELECT 1; DROP TABLE t",
        "WITH x AS (SELECT 2) UPDATE t SET a = 2",
        "WITH x AS (SELECT 2) INSERT INTO v VALUES (1, 2)",
        "CREATE TEMP TABLE u (a)",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'other.db'",
        "BEGIN EXCLUSIVE",
        "PRAGMA user_version = 5",
        "PRAGMA query_only = OFF",
        "PRAGMA journal_mode(WAL)",
        "PRAGMA optimize",
        "SELECT load_extension('absent')",
    ],
)
def test_what_does_more_than_read_is_refused(database, statement):
    with pytest.raises(Refused):
        database.query(statement)


@pytest.mark.parametrize(
    ("statement", "value"),
    [
        ('SELECT "b c" FROM "t";', "x"),
        ("""SELECT 'a"b; DROP TABLE t' -- "c" """, 'a"b; DROP TABLE t'),
        ("SELECT replace('it''s', '''', '\"')", 'it"s'),
        ("SELECT COUNT(*) FROM pragma_table_info('t')", 2),
        ("SELECT SUM(value) FROM json_each('[1, 2]')", 3),
        ("PRAGMA user_version", 0),
        ("PRAGMA quick_check", "ok"),
        ("SELECT CAST(x'ff' AS TEXT)", "\ufffd"),
    ],
)
def test_reading_is_left_alone(database, statement, value):
    assert database.query(statement).rows == [(value,)]


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ('SELECT a FROM t WHERE "b c" = "x"', "no such column: x .* put text in single quotes"),
        ("SELECT 1; SELECT 2", "one statement"),
        ("SELECT '\0'", "null character"),
        ("SELECT '\ud800'", "not valid UTF-8"),
        (ENDLESS + "SELECT i FROM n", "over the limit of 50 rows"),
        (ENDLESS + "SELECT zeroblob(900000) FROM n", "or 2 MB"),
    ],
)
def test_a_statement_with_no_answer_says_why(database, monkeypatch, statement, said):
    monkeypatch.setattr(sql, "MAX_ROWS", 50)
    monkeypatch.setattr(sql, "MAX_BYTES", 2_000_000)
    with pytest.raises(QueryError, match=said):
        database.query(statement)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="sqlite3 sets limits from Python 3.11")
def test_a_huge_value_is_never_built(database):
    with pytest.raises(QueryError, match="over the limit of 16 MB"):
        database.query("SELECT length(randomblob(900000000))")


def test_an_endless_query_stops_and_costs_no_other_its_answer(database, monkeypatch):
    monkeypatch.setattr(sql, "BASE_SECONDS", 0)
    endless, plain = ENDLESS + "SELECT COUNT(*) FROM n", "SELECT a FROM t"
    answers = database.query_all([endless, plain])
    assert (answers[endless].reason, str(answers[endless])) == (
        "timeout",
        "the query was stopped at its time limit of 0 s",
    )
    assert answers[plain].rows == [(1,)]


def test_queries_run_side_by_side_and_once(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    both_begun, asked = threading.Barrier(2, timeout=60), []

    def connect(statement):
        asked.append(statement)
        both_begun.wait()
        return sqlite3.connect(":memory:")

    database = Sql(connect, size=10**9)
    database.query_all(["SELECT 1", "SELECT 2", "SELECT 1"])
    assert database.query_all(["SELECT 2"])["SELECT 2"].rows == [(2,)]
    assert sorted(asked) == ["SELECT 1", "SELECT 2"]


def test_the_calling_thread_does_other_work_while_the_queries_run(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    all_begun = threading.Barrier(3, timeout=60)

    def connect(statement):
        all_begun.wait()
        return sqlite3.connect(":memory:")

    answers = Sql(connect, size=10**9).query_all(["SELECT 1", "SELECT 2"], meanwhile=all_begun.wait)
    assert answers["SELECT 2"].rows == [(2,)]
