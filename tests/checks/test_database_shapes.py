"""Databases that were merged, or that their users have worked on."""

import re
import shutil
import sqlite3
from contextlib import closing

import pytest
from support import (
    TRACES,
    as_rank,
    assert_healthy,
    edit_database,
    failed_ids,
    findings,
    recorded_copy,
    rule_file,
    run,
    said,
)

from harness import open_run, validate

HEALTHY, SILENT = TRACES / "gpu-connect-legacy", TRACES / "gpu-connect-one-gpu-silent"


def merge(sources, path):
    """As `rocpd merge` does: each file's tables under their own names, and views that join them."""
    path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path, isolation_level=None)) as merged:
        merged.execute("PRAGMA journal_mode = WAL")
        by_view = {}
        for source in sources:
            merged.execute("ATTACH ? AS source", [str(source)])
            [(suffix,)] = merged.execute("SELECT value FROM source.rocpd_metadata WHERE tag = 'uuid'")
            for name, sql in _tables(merged, "source"):
                merged.executescript(f"{sql}; INSERT INTO main.{name} SELECT * FROM source.{name}")
                by_view.setdefault(name.removesuffix(suffix), []).append(f"SELECT * FROM {name}")
            merged.execute("DETACH source")
        for view, selects in by_view.items():
            merged.execute(f"CREATE VIEW {view} AS {' UNION ALL '.join(selects)}")
    return path


def _tables(connection, schema="main"):
    return connection.execute(
        f"SELECT name, sql FROM {schema}.sqlite_master WHERE type = 'table' AND name LIKE 'rocpd%'"
    ).fetchall()


def as_process(source, folder, rank, *, pid=5, host="node"):
    """A recording as another process's, whose tables have a suffix of their own. Its trace keeps the id 5."""
    folder.mkdir(exist_ok=True)
    as_rank(source, folder, rank)
    old, new = folder / f"rocpd-{rank}.db", folder / f"rocpd-{pid}-{rank}.db"
    edit_database(old, f"UPDATE {{info_process}} SET pid = {pid}; UPDATE {{info_node}} SET hostname = '{host}'")
    with closing(sqlite3.connect(old)) as before, closing(sqlite3.connect(new)) as after:
        [(suffix,)] = before.execute("SELECT value FROM rocpd_metadata WHERE tag = 'uuid'")
        after.executescript("\n".join(before.iterdump()).replace(suffix[1:], f"{rank:032x}"))
    old.unlink()
    return new


@pytest.fixture(scope="module")
def healthy_and_silent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    sources = as_process(HEALTHY, folder, 0, pid=700), as_process(SILENT, folder, 1, pid=701)
    return merge(sources, tmp_path_factory.mktemp("merged") / "merged.db")


def test_a_frozen_gpu_fails_though_it_is_merged_with_a_healthy_rank(healthy_and_silent):
    recordings = open_run(healthy_and_silent).recordings()
    assert [(list(one.processes), len(one.spans), len(one.series)) for one in recordings] == [
        ([700], 181, 108),
        ([701], 181, 108),
    ]
    failures = [one for one in validate("gpu-connect", healthy_and_silent).checks if one.status == "fail"]
    assert {(one.reason, one.gpu, one.artifact, *one.also_in) for one in failures} == {
        ("flat", 2, "merged.db (process 701)")
    }


@pytest.mark.parametrize("processes", ["each", "total"])
def test_sql_is_put_to_the_whole_file_once(healthy_and_silent, tmp_path, processes):
    rule = {
        "sql": "SELECT count(*) FROM rocpd_region",
        "expected_result": 2 * 181,
        "processes": processes,
        "format": "rocpd",
    }
    [finding] = validate(rule_file(tmp_path, rule), healthy_and_silent).checks
    assert (finding.status, finding.artifact, *finding.also_in) == ("pass", "merged.db")


@pytest.mark.slow
def test_the_commands_on_a_merged_file(healthy_and_silent, tmp_path):
    count = "SELECT count(*) AS count FROM rocpd_region"
    for path in (healthy_and_silent, healthy_and_silent.parent):
        assert run("rocprof-harness", "query", "--csv", path, count).stdout.split() == ["count", "362"]
    table = {"name": "rocpd_region", "validation_queries": [{"query": count, "expected_result": 362}]}
    assert (
        run("validate-rocpd", "-db", healthy_and_silent, "-r", rule_file(tmp_path, required_tables=[table])).returncode
        == 0
    )
    assert run("validate-rocpd", "-db", healthy_and_silent, "-r", "gpu-connect").returncode == 65
    assert "merged.db (process 701)" in run("rocprof-harness", "inspect", healthy_and_silent).stdout
    run("validate", "--rules", "gpu-connect", healthy_and_silent, "--html", tmp_path / "report.html")
    assert "merged.db (process 701)" in (tmp_path / "report.html").read_text()


@pytest.fixture
def two_runs(formats, tmp_path):
    """Two real processes, each with its trace, and one of them with a ledger."""
    for path in (*(formats / "mixed").glob("out_results.[dp]*"), *(formats / "sdma").rglob("*_results.[dp]*")):
        shutil.copy(path, tmp_path)
    for path in (formats / "sdma").glob("ledger-*"):
        shutil.copy(path, tmp_path)
    merge(sorted(tmp_path.glob("*.db")), tmp_path / "rocpd-output-data/merged.db")
    return tmp_path


def labels(folder):
    return sorted([one.label for one in process] for process in open_run(folder).processes)


def test_a_merged_file_beside_its_sources_is_not_counted_twice(two_runs):
    assert labels(two_runs) == [
        ["28176_results.pftrace", "28176_results.db"],
        ["out_results.pftrace", "out_results.db"],
    ]
    (two_runs / "out_results.db").unlink()
    assert labels(two_runs)[1] == ["out_results.pftrace", "merged.db (process 24156)"]
    assert_healthy(two_runs)


def test_each_member_is_compared_with_its_own_trace_and_ledger(two_runs):
    for path in two_runs.glob("*.db"):
        path.unlink()
    assert_healthy(two_runs)
    with closing(sqlite3.connect(two_runs / "rocpd-output-data/merged.db")) as merged:
        [(suffix,)] = merged.execute("SELECT replace(guid, '-', '_') FROM rocpd_info_process WHERE pid = 28176")
        merged.executescript(f"DELETE FROM rocpd_memory_copy_{suffix} WHERE id = 1")
    failures = [one for one in validate("integrity", two_runs).checks if one.status == "fail"]
    assert {"copies-agree", "copies-match-ledger"} <= {one.id for one in failures}
    assert all("28176" in one.artifact for one in failures)


def test_a_member_that_has_lost_tables_or_a_cut_file_fails(healthy_and_silent, tmp_path):
    path = shutil.copyfile(healthy_and_silent, tmp_path / "merged.db")
    with closing(sqlite3.connect(path)) as merged:
        merged.executescript(
            "".join(f"DROP TABLE rocpd_{name}_{1:032x};" for name in ("metadata", "info_process", "region"))
        )
    assert "lacks the table rocpd_region" in said(validate("integrity", path))
    path.write_bytes(healthy_and_silent.read_bytes()[:-5000])
    assert findings(validate("integrity", path), "fail") == {("complete", "truncated")}


@pytest.mark.parametrize("folders", [("b", "a"), ("x", "y")], ids=["by-host", "by-time"])
def test_two_nodes_with_equal_process_ids(tmp_path, folders):
    sources = [
        as_process(source, tmp_path / folder, rank, host=host)
        for source, folder, rank, host in zip((HEALTHY, SILENT), folders, (0, 1), "ba", strict=True)
    ]
    merge(sources, tmp_path / "merged.db")
    for path in sources:
        path.unlink()
    assert labels(tmp_path) == [
        ["perfetto-trace-0.proto", "merged.db (process 5 on b)"],
        ["perfetto-trace-1.proto", "merged.db (process 5 on a)"],
    ]


@pytest.fixture
def database(tmp_path):
    return recorded_copy(tmp_path) / "rocpd.db"


def test_what_a_user_adds_changes_nothing(database):
    with closing(sqlite3.connect(database)) as connection:
        connection.create_collation("own", lambda one, other: (one > other) - (one < other))
        [(suffix,)] = connection.execute("SELECT value FROM rocpd_metadata WHERE tag = 'uuid'")
        copies = (f"CREATE TABLE {name}_old AS SELECT * FROM {name};" for name, _ in _tables(connection))
        connection.executescript(
            f"""{"".join(copies)}
            CREATE TABLE rocpd_string_backup AS SELECT * FROM rocpd_string;
            CREATE TABLE rocpd_region_2027 (note);
            CREATE TABLE rocpd_op (note); CREATE TABLE rocpd_api (note);
            CREATE TABLE notes (name TEXT PRIMARY KEY, note) WITHOUT ROWID;
            CREATE VIEW rocpd_region_long AS SELECT * FROM a_table_that_is_gone;
            CREATE INDEX by_end ON rocpd_region{suffix} (`end` DESC, start);
            CREATE INDEX by_text ON rocpd_string{suffix} (string COLLATE own);
            CREATE TRIGGER guard BEFORE DELETE ON rocpd_region{suffix} BEGIN SELECT RAISE(ABORT, 'no'); END;
            CREATE VIRTUAL TABLE rocpd_string_search USING fts4 (string);
            ANALYZE;
            PRAGMA writable_schema = ON;
            INSERT INTO sqlite_master VALUES ('table', 'near', 'near', 0, 'CREATE VIRTUAL TABLE near USING absent');"""
        )
    assert validate("gpu-connect", database.parent, strict=True).verdict == "pass"
    assert validate(rule_file(database.parent, {"sql": "SELECT 1", "expected_result": 1, "format": "rocpd"}), database)


def without_rowids(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA legacy_alter_table = ON")
        for name, sql in _tables(connection):
            rebuilt = re.sub(r"AUTOINCREMENT", "", sql.replace(name, "rebuilt", 1))
            connection.executescript(
                f"{rebuilt} WITHOUT ROWID; INSERT INTO rebuilt SELECT * FROM {name};"
                f"DROP TABLE {name}; ALTER TABLE rebuilt RENAME TO {name}"
            )
    return edit_database(path, "CREATE INDEX by_value ON {pmc_event} (value DESC)")


def test_tables_without_rowids_are_read_and_checked(database, monkeypatch):
    monkeypatch.setattr("harness.profiler.formats.rocpd.part._ROWS_AT_ONCE", 1000)
    without_rowids(database)
    assert validate("gpu-connect", database.parent, strict=True).verdict == "pass"
    edit_database(
        database, "DELETE FROM {region} WHERE id = 9; UPDATE {pmc_event} SET value = value + 5 WHERE id = 4000"
    )
    assert {"regions-agree", "samples-agree"} <= failed_ids(database.parent)


@pytest.mark.parametrize(("table", "check"), [("kernel_dispatch", "kernels"), ("memory_copy", "copies")])
def test_the_table_says_what_a_row_is(formats, tmp_path, table, check):
    folder = shutil.copytree(
        formats / "transferbench", tmp_path / "run", ignore=shutil.ignore_patterns("*.csv", "*_results.json")
    )
    [path] = folder.rglob("*.db")
    before = len(getattr(next(open_run(path).recordings()), check))
    edit_database(
        path,
        f"""INSERT INTO {{region}} (nid, pid, tid, start, `end`, name_id, event_id)
        SELECT nid, pid, tid, start, `end`, (SELECT category_id FROM {{event}} WHERE id = event_id), event_id
        FROM {{{table}}}""",
    )
    assert len(getattr(next(open_run(path).recordings()), check)) == before > 0
    assert not failed_ids(folder)
    edit_database(path, f"DELETE FROM {{{table}}} WHERE id = 1")
    assert {f"{check}-agree", f"{check}-match-ledger"} <= failed_ids(folder)
