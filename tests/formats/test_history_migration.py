"""A history of an older format is read as it is, and becomes format 3 with the first result that is added."""

import multiprocessing
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harness.report import history, trends
from harness.report.outputs import Outputs, write_reports
from harness.report.page.history import as_html
from harness.result import Finding, Measured, Reason, Result, RunInfo, Status

STORED = Path(__file__).with_name("1") / "history.db"
TABLES = ("results", "runs", "checks")
FORK = multiprocessing.get_context("fork")


@pytest.fixture
def database(tmp_path):
    return Path(shutil.copy(STORED, tmp_path))


def ask(path, sql):
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as connection:
        return connection.execute(sql).fetchall()


def add(path, figures=1):
    measurements = tuple(Measured(f"figure {n}", 1, "s") for n in range(figures))
    result = Result((Finding("a", Status.PASS, "", rules="new"),), (RunInfo("absent"),), measurements=measurements)
    return write_reports(result, Outputs(history=path))


def shown(path):
    with history.opened(path) as past:
        return list(trends.lines(past))


@pytest.mark.parametrize("mode", [0o644, 0o444])
def test_reading_changes_nothing(database, mode):
    database.chmod(mode)
    with history.opened(database) as past:
        assert "xgmi-write-grows" in "".join(trends.lines(past)) and "xgmi-write-grows" in as_html(past)
    assert database.read_bytes() == STORED.read_bytes() and list(database.parent.iterdir()) == [database]


def test_every_row_column_and_finding_is_kept(database):
    findings = shown(database)[3:]
    assert add(database) == []
    assert ask(database, "pragma user_version") == [(3,)] and ask(database, "select value from measurements") == [(1,)]
    for table in TABLES:
        rows = ask(STORED, f"select * from {table}")
        assert ask(database, f"select * from {table}")[: len(rows)] == rows
    assert findings and set(findings) <= set(shown(database))


def test_format_2_keeps_its_rows_and_an_invariant_continues_its_streak(tmp_path):
    stored = Path(__file__).with_name("2") / "history.db"
    database = Path(shutil.copy(stored, tmp_path))
    failing = "gpu-connect {} node01 2026-03-02 02:00 1.4.0 {} 2026-03-01 02:00 (profiler 1.4.0) flat"
    assert " ".join(shown(database)[-1].split()) == failing.format("xgmi-write-grows", 2)
    assert database.read_bytes() == stored.read_bytes()

    flat = Finding("xgmi-write-grows", Status.FAIL, "flat", Reason.FLAT, rules="gpu-connect", invariant="grows")
    run = RunInfo("runs/4", "node01", "2026-03-04T02:00:00+00:00", "1.4.0")
    assert write_reports(Result((flat,), (run,)), Outputs(history=database)) == []
    assert ask(database, "pragma user_version") == [(3,)]
    for table in (*TABLES, "figures", "measurements"):
        rows = ask(stored, f"select * from {table}")
        assert rows and ask(database, f"select * from {table}")[: len(rows)] == rows
    lines = [" ".join(line.split()) for line in shown(database) if "xgmi-write-grows" in line]
    assert lines == [failing.format("xgmi-write-grows (grows)", 3)]


def test_a_new_file_has_the_columns_of_format_1(tmp_path):
    assert add(tmp_path / "new.db") == []
    for table in TABLES:
        columns = f"select name, upper(type), pk from pragma_table_info('{table}')"
        assert ask(tmp_path / "new.db", columns) == ask(STORED, columns)


def test_writers_at_once_migrate_once(database):
    import sqlite_utils  # noqa: F401 (once, and not in each writer)

    start = FORK.Barrier(8)

    def write():
        start.wait()
        os._exit(len(add(database)))

    writers = [FORK.Process(target=write) for _ in range(8)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0] * 8
    assert ask(database, "select count(*), count(distinct figure) from measurements") == [(8, 1)]


def test_a_writer_that_is_killed_leaves_format_1(database):
    limit = STORED.stat().st_size + 20_000

    def die():
        import resource

        # The kernel kills it in the middle of the commit, when the file grows past this.
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        add(database, figures=2000)

    before = shown(database)
    writer = FORK.Process(target=die)
    writer.start()
    writer.join()
    assert writer.exitcode == -signal.SIGXFSZ and database.stat().st_size == limit
    assert shown(database) == before and database.read_bytes() == STORED.read_bytes()
    assert add(database) == [] and ask(database, "pragma integrity_check") == [("ok",)]
