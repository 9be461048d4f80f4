"""A folder that somebody sent is checked without deleting, changing or disclosing anything outside it."""

import os
import shutil
import sqlite3
import struct
from contextlib import closing

import pytest
from support import TRACES, edit_database, findings, recorded_copy, run

import harness

pytestmark = pytest.mark.slow

JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")
SECRET = "a private line"


@pytest.fixture
def folder(tmp_path):
    return recorded_copy(tmp_path)


@pytest.fixture
def private(tmp_path):
    (path := tmp_path / "private.txt").write_text(f"Segmentation fault: {SECRET}\n")
    return path


def kill_a_writer(database, statement):
    """Leaves uncommitted pages in the file, and the hot journal that undoes them."""
    journal = database.with_name(f"{database.name}-journal")
    with closing(sqlite3.connect(database, isolation_level=None)) as writer:
        writer.executescript(f"PRAGMA cache_size = 1; BEGIN; {statement}; CREATE TABLE big AS SELECT zeroblob(500000)")
        left = {file: file.read_bytes() for file in (database, journal)}
    for file, content in left.items():
        file.write_bytes(content)
    return journal


def name_a_super_journal(journal, path):
    """The trailer is a page number, the name, its length, the sum of its bytes and the magic number."""
    name = os.fsencode(path)
    trailer = struct.pack(">I", 2**30 // 4096 + 1) + name + struct.pack(">II", len(name), sum(name)) + JOURNAL_MAGIC
    journal.write_bytes(journal.read_bytes() + trailer)


@pytest.fixture
def armed(folder, private):
    with closing(sqlite3.connect(folder / "rocpd.db")) as connection:
        [(suffix,)] = connection.execute("SELECT value FROM rocpd_metadata WHERE tag = 'uuid'")
    name_a_super_journal(kill_a_writer(folder / "rocpd.db", f"DELETE FROM rocpd_region{suffix}"), private)
    return folder


def test_sqlite_itself_deletes_the_file_that_the_journal_names(armed, private):
    with closing(sqlite3.connect(armed / "rocpd.db")) as connection:
        connection.execute("SELECT count(*) FROM sqlite_master")
    assert not private.exists()


@pytest.mark.parametrize(
    "call",
    [
        "validate --rules gpu-connect .",
        "rocprof-harness inspect .",
        "rocprof-harness init .",
        "rocprof-harness compare . .",
        "rocprof-harness mutate --rules gpu-connect --only xgmi-flat .",
        "rocprof-harness mutate --rules gpu-connect --only xgmi-flat rocpd.db",
        "pytest -p no:cacheprovider --harness-rules gpu-connect --harness-path .",
    ],
)
def test_no_command_deletes_a_super_journal(armed, private, call):
    before = {file.name: file.read_bytes() for file in armed.iterdir()}
    done = run(*call.split(), cwd=armed)
    assert private.exists()
    assert done.returncode == 0, done.stdout + done.stderr
    assert {file.name: file.read_bytes() for file in armed.iterdir()} == before


def test_the_journal_is_still_rolled_back(armed, private):
    done = run("rocprof-harness", "query", "--csv", armed / "rocpd.db", "SELECT count(*) AS n FROM rocpd_region")
    assert done.stdout.split() == ["n", "181"]
    assert "validat" in run("validate-rocpd", "-db", armed / "rocpd.db").stdout
    assert harness.validate("gpu-connect", armed).verdict == "pass"
    assert private.exists()


def test_a_history_is_not_opened_beside_an_unsafe_journal(folder, private, tmp_path):
    adding = ("validate", "--rules", "integrity", folder, "--history", history := tmp_path / "history.db")
    run(*adding)
    journal = kill_a_writer(history, "DELETE FROM results")
    ordinary = journal.read_bytes()
    name_a_super_journal(journal, private)
    for call, code in ((("rocprof-harness", "history", history), 2), (adding, 3)):
        done = run(*call)
        assert private.exists()
        assert done.returncode == code and "history.db-journal: this journal names another file" in done.stderr
    journal.unlink()
    os.link(private, journal)
    assert run(*adding).returncode == 3 and SECRET in private.read_text()
    journal.unlink()
    journal.write_bytes(ordinary)
    assert run("rocprof-harness", "history", history).returncode == 0


@pytest.mark.parametrize("name", ["console.log", "run.json", "ledger-a-1.json", "metadata.json"])
@pytest.mark.parametrize("kind", ["link", "device", "pipe"])
def test_a_link_out_of_the_folder_or_a_special_file_fails_unread(folder, private, name, kind):
    (path := folder / name).unlink(missing_ok=True)
    if kind == "pipe":
        os.mkfifo(path)
    else:
        path.symlink_to(private if kind == "link" else os.devnull)
    result = harness.validate("integrity", folder)
    assert SECRET not in str(result.to_json())
    assert findings(result, "fail") == {("launch", "corrupt")}
    assert name in {check.artifact for check in result.checks if check.status == "fail"}


@pytest.mark.parametrize("suffix", ["-wal", "-shm", "-journal"])
@pytest.mark.parametrize("kind", ["link", "hard link", "pipe", "folder"])
def test_what_is_no_journal_is_left_alone(folder, private, suffix, kind):
    path = folder / f"rocpd.db{suffix}"
    make = {"link": os.symlink, "hard link": os.link, "pipe": lambda _, new: os.mkfifo(new)}
    make.get(kind, lambda _, new: new.mkdir())(private, path)
    assert harness.validate("integrity", folder).verdict == "pass"
    assert SECRET in private.read_text()


def test_the_journal_of_a_database_elsewhere_is_refused(folder, tmp_path):
    journal = kill_a_writer(shutil.copyfile(folder / "rocpd.db", tmp_path / "other.db"), "SELECT 1")
    (folder / "rocpd.db-journal").symlink_to(journal)
    with pytest.raises(harness.UsageError, match="link that leads out of its folder"):
        harness.validate("integrity", folder)


def test_a_mirror_of_links_and_a_link_to_a_renamed_database_still_pass(folder, tmp_path):
    (mirror := tmp_path / "mirror").mkdir()
    for file in (TRACES / "gpu-connect-legacy").iterdir():
        (mirror / file.name).symlink_to(file)
    (folder / "rocpd.db").symlink_to((folder / "rocpd.db").rename(tmp_path / "3f9a"))
    assert harness.validate("gpu-connect", [mirror, folder]).verdict == "pass"


def test_mutate_keeps_no_copy_of_a_file_outside(folder, private, tmp_path):
    (folder / "notes.txt").symlink_to(private)
    (folder / "wall_clock.json").symlink_to(private)
    (folder / "elsewhere").symlink_to(tmp_path)
    (rules := tmp_path / "rules.json").write_text('{"checks": [{"id": "files", "files": ["rocpd"]}]}')
    run("rocprof-harness", "mutate", "--rules", rules, "--only", "xgmi-flat", "--keep", tmp_path / "kept", folder)
    kept = [file for file in (tmp_path / "kept").rglob("*") if file.is_file()]
    assert kept and not any(SECRET.encode() in file.read_bytes() for file in kept)


@pytest.mark.parametrize("report", ["result.json", "reports/private.txt", "pipe"])
def test_a_report_does_not_follow_a_link_in_the_checked_folder(folder, private, report):
    (folder / "result.json").symlink_to(private)
    (folder / "reports").symlink_to(private.parent)
    os.mkfifo(folder / "pipe")
    done = run("validate", "--rules", "integrity", ".", "--json", report, cwd=folder, timeout=120)
    assert done.returncode == 3 and "a link that leads out of it" in done.stderr
    assert SECRET in private.read_text()


def test_a_view_cannot_load_code(folder):
    edit_database(folder / "rocpd.db", "CREATE VIEW trap AS SELECT load_extension('./trap')")
    done = run("rocprof-harness", "query", folder / "rocpd.db", "SELECT * FROM trap")
    assert done.returncode == 2 and ("unsafe use" in done.stderr or "refused" in done.stderr)


def test_a_virtual_table_over_an_endless_view_is_damage(folder):
    edit_database(
        folder / "rocpd.db",
        """DROP TABLE {info_node};
        CREATE VIEW endless AS WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)
            SELECT i AS rowid, 'host' AS hostname FROM n WHERE i < 0;
        CREATE VIRTUAL TABLE {info_node} USING fts5(hostname, content=endless)""",
    )
    done = run("validate", "--rules", "integrity", folder / "rocpd.db", timeout=120)
    assert done.returncode == 1 and "never finishes" in done.stdout


def test_a_package_in_the_current_folder_is_not_run(folder):
    (folder / "harness").mkdir()
    (folder / "harness/__init__.py").write_text("open('ran', 'w')")
    assert "xgmi-flat" in run("validate", "--rules", "integrity", "--inject", "help", cwd=folder).stdout
    assert not (folder / "ran").exists()
