"""Temporary copies do not outlive an interrupt, and a full temporary folder is not blamed on the input."""

import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support import TRACES, recorded_copy, run

from harness import open_run

HEALTHY = TRACES / "gpu-connect-legacy"

# The process signals itself, or its parent, in the middle of a copy.
INTERRUPTED = """
import os, shutil, sys, time
import harness
from harness.cli import entry

main, copy, number = os.getpid(), shutil.copyfile, int(sys.argv.pop(1))
in_a_worker = "mutate" in sys.argv

def copy_and_signal(*paths):
    copy(*paths)
    if not in_a_worker or os.getpid() != main:
        os.kill(main, number)
        time.sleep(60)

shutil.copyfile = copy_and_signal
harness.validate("integrity", sys.argv[2]) if sys.argv[1] == "api" else entry.rocprof_harness()
"""


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def with_a_wal(tmp_path):
    folder = recorded_copy(tmp_path)
    with closing(sqlite3.connect(folder / "rocpd.db")) as writer:
        writer.executescript("PRAGMA journal_mode = WAL; CREATE TABLE late (id)")
        left = {file: file.read_bytes() for file in (folder / "rocpd.db", folder / "rocpd.db-wal")}
    for file, content in left.items():
        file.write_bytes(content)
    return folder


@pytest.mark.parametrize(
    ("call", "number"),
    [
        ("inspect", signal.SIGINT),
        ("inspect", signal.SIGTERM),
        ("api", signal.SIGHUP),
        ("validate --rules integrity", signal.SIGTERM),
        ("mutate --rules integrity --only xgmi-flat", signal.SIGTERM),
        ("mutate --rules integrity --only xgmi-flat", signal.SIGHUP),
    ],
)
def test_an_interrupt_leaves_no_copy(with_a_wal, scratch, call, number):
    command = [sys.executable, "-c", INTERRUPTED, str(number.value), *call.split(), with_a_wal]
    done = subprocess.run(
        command, capture_output=True, timeout=50, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    )
    assert done.returncode in (130, -number) and b"Traceback" not in done.stderr
    assert not any(scratch.iterdir())


def test_a_database_that_is_open_has_no_copy_for_a_kill_to_leave(with_a_wal, scratch, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    [recording] = open_run(with_a_wal / "rocpd.db").recordings()
    assert not any(scratch.iterdir())
    assert recording.sql.query("SELECT count(*) FROM late").rows == [(0,)]


def small_files():
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))


SORTED = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 9000) SELECT i, zeroblob(999) FROM n ORDER BY -i"


@pytest.mark.parametrize(
    "call",
    [
        ["validate", "--rules", "integrity", "gpu-connect-legacy"],
        ["mutate", "--rules", "integrity", HEALTHY],
        ["init", HEALTHY],
        ["query", HEALTHY / "rocpd.db", SORTED],
    ],
    ids=lambda call: call[0],
)
def test_a_full_temporary_folder_is_named(with_a_wal, scratch, call, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # the size limit would leave truncated .pyc files behind
    done = run("rocprof-harness", *call, cwd=with_a_wal.parent, preexec_fn=small_files)
    assert done.returncode == 3 and f"in the temporary folder {scratch}: " in done.stderr
    assert not any(scratch.iterdir())
