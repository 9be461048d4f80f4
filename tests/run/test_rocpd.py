import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import TRACES, edit_database, findings, recorded_copy

from harness import UsageError, open_run, validate

HEALTHY = TRACES / "gpu-connect-legacy/rocpd.db"


def read(path):
    [recording] = open_run(path).recordings()
    return recording


def snapshot(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture
def database(tmp_path):
    return recorded_copy(tmp_path) / "rocpd.db"


def test_series_equal_plain_sql(database):
    edit_database(database, "UPDATE {pmc_event} SET value = value / 7.0 + 1e-9 WHERE id % 3 = 0")
    with closing(sqlite3.connect(database)) as connection:
        rows = connection.execute(
            """SELECT p.name, a.type_index, s.time, e.value FROM rocpd_pmc_event e
            JOIN rocpd_info_pmc p ON p.id = e.pmc_id JOIN rocpd_info_agent a ON a.id = p.agent_id
            JOIN (SELECT event_id, min(timestamp) AS time FROM rocpd_sample GROUP BY 1) s USING (event_id)"""
        ).fetchall()
    ours = [(s.name, s.gpu, *sample) for s in read(database).series for sample in zip(s.times, s.values, strict=True)]
    assert len(rows) == 4968
    assert sorted(ours) == sorted(rows)


def test_spans_equal_the_trace_of_the_same_run():
    trace, database = (recording.hip_calls for recording in open_run(HEALTHY.parent).recordings())
    assert len(database) == 180
    for column in ("start", "duration", "depth"):
        assert np.array_equal(getattr(trace, column), getattr(database, column))
    assert database[:2].arguments()[0] == {"deviceId": "0"}


def test_views_are_not_needed(database):
    with closing(sqlite3.connect(database)) as connection:
        for (view,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'view'").fetchall():
            connection.execute(f"DROP VIEW {view}")
    assert validate("gpu-connect", database, strict=True).verdict == "pass"


@pytest.mark.parametrize(("mode", "calls"), [("WAL", 80), ("DELETE", 180)])
def test_a_wal_or_a_hot_journal_is_honoured_and_left_alone(database, tmp_path, mode, calls):
    """What a killed writer leaves: committed rows in the WAL alone, or uncommitted pages in the file."""
    killed = tmp_path / "odd ?#%20 name"
    with closing(sqlite3.connect(database, isolation_level=None)) as writer:
        [(suffix,)] = writer.execute("SELECT value FROM rocpd_metadata WHERE tag = 'uuid'")
        writer.executescript(f"PRAGMA journal_mode = {mode}; PRAGMA cache_size = 1; BEGIN")
        writer.execute(f"DELETE FROM rocpd_region{suffix} WHERE id <= 100")
        writer.execute(f"UPDATE rocpd_pmc_event{suffix} SET value = 1")
        if mode == "WAL":
            writer.execute("COMMIT")
        shutil.copytree(database.parent, killed)
    before = snapshot(killed)
    killed.chmod(0o555)
    assert any(name.startswith("rocpd.db-") for name in before)
    assert len(read(killed / "rocpd.db").hip_calls) == calls
    assert snapshot(killed) == before


@pytest.mark.parametrize("size", [0, 7, 16, 99, 4096, 500_000, HEALTHY.stat().st_size - 1])
def test_a_cut_database_is_truncated(database, size):
    database.write_bytes(HEALTHY.read_bytes()[:size])
    assert findings(validate("gpu-connect", database), "fail") == {("complete", "truncated")}


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(page=st.integers(0, HEALTHY.stat().st_size // 4096 - 1))
def test_a_lost_page_never_passes(tmp_path_factory, page):
    content = bytearray(HEALTHY.read_bytes())
    content[page * 4096 : (page + 1) * 4096] = bytes(4096)
    (path := tmp_path_factory.mktemp("lost") / "rocpd.db").write_bytes(content)
    assert validate("integrity", path).verdict == "fail"


def test_other_sqlite_files_are_refused(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "rocpd.db")) as connection:
        connection.execute("CREATE TABLE invoices (id)")
    with pytest.raises(UsageError, match="tables invoices, not rocpd"):
        open_run(path)
