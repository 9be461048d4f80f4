"""rocmProfileData's files share some table names with rocpd, and are another format."""

import sqlite3
from contextlib import closing

import pytest
from support import recorded_copy, run

from harness import UsageError, validate


def rpd(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            """CREATE TABLE rocpd_string (id INTEGER PRIMARY KEY, string TEXT);
            CREATE TABLE rocpd_metadata (id INTEGER PRIMARY KEY, tag TEXT, value TEXT);
            CREATE TABLE rocpd_op (id INTEGER PRIMARY KEY, gpuId, queueId, start, "end", description_id);
            CREATE TABLE rocpd_api (id INTEGER PRIMARY KEY, pid, tid, start, "end", apiName_id)"""
        )
    return path


@pytest.mark.parametrize("name", ["trace.rpd", "rocpd.db"])
def test_it_is_a_wrong_call_as_a_file_and_in_a_folder(tmp_path, name):
    for path in (rpd(tmp_path / name), tmp_path):
        with pytest.raises(UsageError, match=f"{name} is a database of rocmProfileData"):
            validate("integrity", path)


def test_the_drop_in_names_the_format(tmp_path):
    done = run("validate-rocpd", "-db", rpd(tmp_path / "trace.rpd"))
    assert done.returncode == 1 and "rocmProfileData" in done.stdout


def test_one_beside_the_profilers_files_is_ignored(tmp_path):
    assert validate("integrity", rpd(recorded_copy(tmp_path) / "trace.rpd").parent).verdict == "pass"
