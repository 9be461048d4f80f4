"""A bundle gives the findings of its run, and holds none of its secrets."""

import gzip
import json
import os
import shutil
import sqlite3
import sys
import tarfile
import zlib
from contextlib import closing
from pathlib import Path

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
from support import TRACES, edit_database, recorded_copy, rule_file, run, validate_json

from harness import validate
from harness.bundle.create import create_bundle
from harness.errors import UsageError
from harness.options import Options

pytestmark = pytest.mark.slow

ORDINARY, SHORT, ARGUMENT, TOKEN = "correct-horse", "zq9!", "battery_staple", "t0ken/VaLue+77"
COMMAND = ["--size", "8", "-p", SHORT, f"--note={ARGUMENT}", "--token", TOKEN]
# The long variable puts each later value on another page of the database.
VARIABLES = {"PAD": "p" * 9000, "FAVOURITE": ORDINARY, "pin": SHORT, "HF_TOKEN": TOKEN, "ROCPROF_KERNEL_TRACE": "1"}
PLANTED = [ORDINARY, SHORT, ARGUMENT, "VaLue+77", "p" * 50]
ARCHIVE = Path("bug.tar.gz")


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def recording(archive, name):
    with tarfile.open(TRACES / f"{archive}.tar.xz") as tar:
        tar.extractall(members=(one for one in tar if one.name.startswith(f"{archive}/{name}/")))
    return Path(archive, name)


@pytest.fixture
def planted():
    """A real run of rocprofv3 in all four formats, as if its program had been given these secrets."""
    folder = recording("formats", "mixed")
    document = json.loads((folder / "out_results.json").read_text())
    metadata = document["rocprofiler-sdk-tool"][0]["metadata"]
    metadata["command"] += COMMAND
    metadata["environment"] = VARIABLES
    (folder / "out_results.json").write_text(json.dumps(document))
    process = f"command = command || ' {' '.join(COMMAND)}', environment = '{json.dumps(VARIABLES)}'"
    edit_database(folder / "out_results.db", f"UPDATE {{info_process}} SET {process}")
    trace = Trace.FromString((folder / "out_results.pftrace").read_bytes())
    for packet in trace.packet:
        if packet.track_descriptor.process.cmdline:
            packet.track_descriptor.process.cmdline.extend(COMMAND)
    (folder / "out_results.pftrace").write_bytes(trace.SerializeToString())
    return folder


def contents(path):
    files = filter(Path.is_file, [path, *path.rglob("*")])
    return {file: file.read_bytes() for file in files}


def members():
    with tarfile.open(ARCHIVE) as tar:
        return {one.name.removeprefix("bug/"): tar.extractfile(one).read() for one in tar if one.isfile()}


def leaks(secrets=PLANTED):
    return [
        (name, text) for name, data in members().items() for text in secrets if text.encode() in name.encode() + data
    ]


def outcome(result):
    return result.verdict, [(one.id, one.status, one.reason, one.invariant, one.gpu) for one in result.checks]


def bundled(path, rules=(), kept=()):
    """Makes the bundle, and asserts what holds for every one."""
    before = contents(path)
    made = create_bundle(str(path), ARCHIVE, [*map(str, rules)], Options(), kept)
    assert contents(path) == before
    assert made.is_faithful and outcome(validate(paths=ARCHIVE)) == outcome(validate(rules or None, path))
    return made


def stored_process(name="run/out_results.db"):
    Path("received.db").write_bytes(members()[name])
    with closing(sqlite3.connect("received.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        [(command, environment)] = connection.execute("SELECT command, environment FROM rocpd_info_process")
    return command, json.loads(environment)


def test_every_format_loses_its_secrets_and_keeps_the_rest(planted):
    (planted / "console.log").write_text(
        f"note is {ARGUMENT}\nOTHER=plain-other\npassword: in-the-log7\nat db://me:pw99@host\n"
    )
    (planted / "my.cfg").write_text("$WORD = plain-config\nROCPROFSYS_TRACE = true\n")
    environment = [{"key": "ALSO", "value": "plain-metadata"}, {"key": "ROCPROFSYS_CI", "value": "true"}]
    metadata = {"info": {}, "settings": {"command_line": ["app", "plain-argument"]}, "environment": environment}
    (planted / "metadata.json").write_text(json.dumps({"rocprofiler-systems": {"metadata": metadata}}, indent=1))
    (planted / "id_rsa").write_text("plain-file")
    (planted / ".env").write_text("plain-hidden")
    (planted / f"{TOKEN.rpartition('/')[0]}-{ARGUMENT}.log").write_text("named after an argument")
    made = bundled(planted)
    assert made.result.verdict == "pass"
    assert leaks([*PLANTED, "plain-", "in-the-log7", "pw99"]) == []
    command, variables = stored_process()
    assert command.endswith(f" --size 8 -p #### --note={'#' * 14} --token {'#' * 14}")
    assert (variables["ROCPROF_KERNEL_TRACE"], variables["pin"]) == ("1", "####")
    assert b'"true"' in members()["run/metadata.json"] and b"TRACE = true" in members()["run/my.cfg"]


def test_keep_spares_a_variable_and_an_argument(planted):
    bundled(planted / "out_results.db", kept=["FAVOURITE", f"--note={ARGUMENT}"])
    command, variables = stored_process()
    assert (variables["FAVOURITE"], ARGUMENT in command, leaks([TOKEN, SHORT])) == (ORDINARY, True, [])


def delete_a_row(database):
    script = "PRAGMA secure_delete = OFF; INSERT INTO {string} (string) VALUES ('%s'); DELETE FROM {string} WHERE %s"
    edit_database(database, script % ("x" * 5000 + "deleted-row " * 2000, "string LIKE 'xxx%'"))
    assert b"deleted-row" in database.read_bytes()


def leave_a_wal(database):
    shutil.copyfile(database, "open.db")
    with closing(sqlite3.connect("open.db", isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        [(table,)] = connection.execute("SELECT name FROM sqlite_master WHERE name LIKE 'rocpd_info_process_%'")
        connection.execute(f"""UPDATE `{table}` SET environment = '{{"LATER": "deleted-row"}}'""")
        for suffix in ("", "-wal"):
            shutil.copyfile(f"open.db{suffix}", f"{database}{suffix}")


def cut(file):
    os.truncate(file, file.stat().st_size * 9 // 10)


def spoil_a_table(database):
    delete_a_row(database)
    with closing(sqlite3.connect(database)) as connection, database.open("r+b") as file:
        [(page,)] = connection.execute("SELECT rootpage FROM sqlite_master WHERE name LIKE 'rocpd_arg_%' LIMIT 1")
        os.pwrite(file.fileno(), b"\x07" * 12, (page - 1) * 4096)


def gzipped(trace):
    trace.write_bytes(gzip.compress(trace.read_bytes()))


def with_compressed_packets(trace):
    compressed = Trace()
    compressed.packet.add().compressed_packets = zlib.compress(trace.read_bytes())
    trace.write_bytes(compressed.SerializeToString())


def cut_in_the_environment(document):
    text = document.read_text()
    document.write_text(text[: text.index(ORDINARY) + len(ORDINARY)])


@pytest.mark.parametrize(
    ("name", "changes", "verdict"),
    [
        ("db", [delete_a_row], "pass"),
        ("db", [leave_a_wal], "pass"),
        ("db", [cut], "fail"),
        ("db", [spoil_a_table], "fail"),
        ("pftrace", [cut], "fail"),
        ("pftrace", [gzipped], "pass"),
        ("pftrace", [gzipped, cut], "fail"),
        ("pftrace", [with_compressed_packets], "pass"),
        ("json", [cut_in_the_environment], "fail"),
    ],
)
def test_damage_stays_and_hides_no_secret(planted, name, changes, verdict):
    file = planted / f"out_results.{name}"
    for change in changes:
        change(file)
    assert bundled(file).result.verdict == verdict
    assert leaks([*PLANTED, "deleted-row"]) == []
    if name == "pftrace":
        data = members()[f"run/{file.name}"]
        data = zlib.decompressobj(31).decompress(data) if gzipped in changes else data
        assert b"--size" in data and not any(text.encode() in data for text in PLANTED)


def test_a_variable_among_the_launchers_flags():
    folder = recorded_copy(Path())
    repeat = f"validate --rules integrity --mpi 'mpirun -x FAVOURITE={ORDINARY} -n 1' -- app {SHORT}"
    (folder / "run.json").write_text(
        json.dumps({"format": 1, "rules": "r", "host": "h", "started": "", "repeat": repeat})
    )
    (folder / "console.log").write_text(f"it is {ORDINARY}")
    assert "'mpirun -x FAVOURITE=" in bundled(folder).result.runs[0].repeat
    assert leaks() == []


def test_a_secret_in_a_long_string_is_found_across_pages(planted):
    rows = ", ".join(f"('{'y' * padding}{TOKEN * 700}')" for padding in (1, 2))
    edit_database(planted / "out_results.db", f"INSERT INTO {{string}} (string) VALUES {rows}")
    bundled(planted / "out_results.db")
    stored_process()
    assert leaks([TOKEN[:5], TOKEN[-5:]]) == []


def test_an_ordinary_value_stays_only_if_a_finding_depends_on_it():
    folder = recorded_copy(Path())
    environment = json.dumps({"OPERATION": "hipMemcpy", "FAVOURITE": ORDINARY})
    edit_database(folder / "rocpd.db", f"UPDATE {{info_process}} SET environment = '{environment}'")
    with (folder / "console.log").open("a") as log:
        log.write(f"{ORDINARY}\nterminate called after throwing an instance of 'int'\nPHASE=terminate called\n")
    made = bundled(folder)
    assert (made.result.verdict, leaks([ORDINARY])) == ("fail", [])
    assert any("PHASE also occurs in the run's data" in note for note in made.notes)


def test_a_finding_that_needs_a_secret_is_told_and_the_secret_goes():
    folder = recorded_copy(Path())
    (folder / "console.log").write_text("terminate called after throwing an instance of 'int'\n")
    done = run("rocprof-harness", "bundle", folder, "-o", ARCHIVE, env={**os.environ, "DB_PASSWORD": "after throwing"})
    assert (done.returncode, leaks(["after throwing"])) == (1, [])
    assert "run's verdict is fail, and the bundle's is pass" in done.stderr
    assert b"does not give the same findings" in members()["report.md"]


def test_a_fleet_keeps_its_empty_and_unreadable_nodes():
    for node in ("gpu01", "gpu02"):
        shutil.copytree(TRACES / "gpu-connect-legacy", f"fleet/{node}", copy_function=shutil.copyfile)
    Path("fleet/gpu03").mkdir()
    Path("private").write_text(ORDINARY)
    Path("fleet/gpu02/console.log").unlink()
    Path("fleet/gpu02/console.log").symlink_to("../../private")
    result = bundled(Path("fleet")).result
    assert {result.runs[one.run].path for one in result.checks if one.status == "fail"} == {
        "bug.tar.gz/run/gpu02",
        "bug.tar.gz/run/gpu03",
    }
    assert leaks() == []


def test_rule_files_site_and_flags_travel(tmp_path):
    (tmp_path / "mine/shared").mkdir(parents=True)
    base = rule_file(tmp_path / "mine/shared", {"id": "many", "gpus": 9}, {"id": "more", "gpus": 10})
    own = {"env": {"FAVOURITE": ORDINARY}, "command": ["app", ARGUMENT], "args": [SHORT]}
    rules = rule_file(tmp_path / "mine", include=["integrity", str(base)], run=own)
    Path("mine/site.json").write_text(json.dumps({"known_failures": [{"check": "many", "reason": "ordered"}]}))
    flags = ["--rules", rules, "--site", "mine/site.json", "--no-skip"]
    folder = recorded_copy(tmp_path)
    code, expected = validate_json(*flags, folder)
    assert run("rocprof-harness", "bundle", *flags, folder, "-o", ARCHIVE).returncode == 0
    shutil.rmtree("mine")
    shutil.rmtree(folder)
    received, found = validate_json(ARCHIVE)
    assert (received, found["checks"], leaks()) == (code, expected["checks"], [])
    assert {(one["id"], one["status"]) for one in found["checks"]} >= {("many", "warn"), ("more", "fail")}


def test_the_report_gives_the_runs_versions_and_never_this_machines():
    bundled(recording("formats", "transferbench"))
    report = members()["report.md"].decode()
    assert "| Kernel | 7.3.0-fc-v793 |" in report and "| amdgpu driver | not recorded |" in report
    bundled(TRACES / "gpu-connect-one-gpu-silent/perfetto-trace.proto", ["gpu-connect"])
    report = members()["report.md"].decode()
    assert "| Kernel | not recorded |" in report and "FAIL" in report and "GPU 2" in report


@pytest.mark.parametrize("output", ["gpu-connect-legacy/bug.tar.gz", "bug.zip", "absent/bug.tar.gz"])
def test_a_wrong_destination(output):
    with pytest.raises(UsageError, match=output):
        create_bundle(str(recorded_copy(Path())), Path(output), [], Options(), [])
    assert not Path(output).exists()


def test_a_failed_launch_with_its_own_rule_file(tmp_path):
    rules = rule_file(tmp_path, {"output": "never printed"}, include=["integrity"])
    program = [sys.executable, "-c", "import os, sys; print(sys.argv, os.environ); exit(3)", *COMMAND]
    variables = ["--env", f"FAVOURITE={ORDINARY}", "--env", f"HF_TOKEN={TOKEN}"]
    variables += ["--env", 'PHRASE=it\'s "sesame"', "--env", "PIN=83920174"]
    code, launched = validate_json("--rules", rules, "--simulate", "--out=run", *variables, "--", *program)
    assert run("rocprof-harness", "bundle", "run", "-o", ARCHIVE).returncode == 0
    rules.unlink()
    received, found = validate_json(ARCHIVE)
    assert (code, received, leaks([ORDINARY, ARGUMENT, TOKEN, "83920174"])) == (1, 1, [])
    assert [(one["id"], one["status"]) for one in found["checks"]] == [
        (one["id"], one["status"]) for one in launched["checks"]
    ]
    # Python has printed the one in its own way, and the other is too short to be searched for.
    assert {name for name, _ in leaks(["sesame", SHORT])} == {"run/console.log"}


def test_every_command_takes_the_archive(tmp_path):
    folder = recorded_copy(tmp_path)
    bundled(folder, ["gpu-connect"])
    (scratch := tmp_path / "scratch").mkdir()
    for words in (
        ["inspect", ARCHIVE],
        ["query", ARCHIVE, "SELECT count(*) FROM slice"],
        ["compare", folder, ARCHIVE],
        ["init", ARCHIVE],
        ["mutate", "--rules", "gpu-connect", "--only", "db-*", ARCHIVE],
        ["bundle", ARCHIVE, "-o", "again.tgz"],
        ["validate", "again.tgz"],
    ):
        done = run("rocprof-harness", *words, env={**os.environ, "TMPDIR": str(scratch)})
        assert (done.returncode, str(scratch) in done.stdout + done.stderr) == (0, False), (words, done)
    assert "gpu-connect on again.tgz" in done.stdout
    bundled(TRACES / "gpu-connect-one-gpu-silent", ["gpu-connect"])
    assert run("validate", ARCHIVE, "--html", "page.html").returncode == 1 and "<svg" in Path("page.html").read_text()
    assert list(scratch.iterdir()) == []


def test_a_users_own_table_and_passwords_in_commands_and_xml_stay_behind(planted):
    (planted / "logins.csv").write_text("user,password\nbob,oakbark55\n")
    (planted / "console.log").write_text("curl -u bob:figleaf99 https://host\n<password>ashtwig33</password>\n")
    bundled(planted)
    assert leaks(["oakbark55", "figleaf99", "ashtwig33"]) == []


def test_a_secret_that_is_a_word_of_the_schema_is_erased_only_from_the_environment(planted):
    script = """UPDATE {info_process} SET environment = json_set(environment, '$.API_KEY', 'kernel')"""
    edit_database(planted / "out_results.db", script)
    bundled(planted)
    assert stored_process()[1]["API_KEY"] == "######"
