"""Paths and helpers that tests share."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

from harness import validate

ROOT = Path(__file__).resolve().parent.parent
TRACES = ROOT / "traces"
SHARED = ROOT.parent / "shared"
DATA = SHARED / "data"
BIN = Path(sys.executable).parent
BASE_PYTHON = Path(sys.executable).resolve()  # for `#!` lines, which cannot hold a space in the clone's path

DEFECTS_ON_VIRTUAL_GPUS = {
    "gpu-connect": set(),
    "gpu-connect-cached": {"xgmi-labelled-bytes"},
    "sdma": {"memory-use-scaled"},
    "stress": {"memory-use-scaled", "threads-on-one-track"},
    "transferbench": {"memory-use-scaled"},
}

# For each profiler and rule set on the emulator: the verdict, and the known defects that are always named.
ON_THE_EMULATOR = {
    ("1.4", "gpu-connect"): ("pass", set()),
    ("1.4", "sdma"): ("pass", {"memory-use-scaled"}),
    ("1.4", "transferbench"): ("pass", {"memory-use-scaled", "peer-copies-mislabelled"}),
    ("1.8", "gpu-connect"): ("fail", {"database-lacks-xgmi-links"}),
    ("1.8", "gpu-connect-cached"): ("fail", {"database-lacks-xgmi-links", "main-thread-unnamed"}),
    ("1.8", "sdma"): ("pass", {"main-thread-unnamed"}),
    ("1.8", "transferbench"): ("pass", {"main-thread-unnamed", "peer-copies-mislabelled"}),
    ("1.8", "hip-python"): ("pass", {"main-thread-unnamed", "program-region-left-open"}),
    ("1.8", "stress"): ("pass", {"main-thread-unnamed"}),
    ("rocprofv3", "gpu-connect"): ("skip", set()),
    ("rocprofv3", "sdma"): ("pass", set()),
    ("rocprofv3", "transferbench"): ("pass", {"peer-copies-mislabelled"}),
    ("rocprofv3", "hip-python"): ("pass", set()),
}
SOMETIMES_NAMED = {"region-start-corrupted", "emulator-starts-early"}

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the reference data in ../shared")
uses_the_oracle = pytest.mark.xdist_group("oracle")


def run(command, *arguments, **options):
    """Runs one of the installed commands, as a user would."""
    done = subprocess.run([BIN / command, *map(str, arguments)], capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr and "internal error" not in done.stderr, done.stderr
    return done


def validate_json(*arguments, **options):
    """The exit code and the JSON result of `validate`."""
    done = run("validate", "--json", "-", *arguments, **options)
    return done.returncode, json.loads(done.stdout)


def writable_copy(source, destination):
    """A copy of a folder of read-only reference files."""
    shutil.copytree(source, destination, copy_function=shutil.copyfile)
    for folder in [destination, *filter(Path.is_dir, destination.rglob("*"))]:
        folder.chmod(0o755)
    return destination


def recorded_copy(tmp_path, name="gpu-connect-legacy"):
    """A writable copy of one of the recordings in traces/."""
    return writable_copy(TRACES / name, tmp_path / name)


def edit_database(path, script):
    """Runs SQL on a rocpd file. `{region}` and the like stand for the suffixed tables."""
    with closing(sqlite3.connect(path)) as connection:
        [(suffix,)] = connection.execute("SELECT value FROM rocpd_metadata WHERE tag = 'uuid'")
        connection.executescript(re.sub(r"\{(\w+)\}", rf"`rocpd_\1{suffix}`", script))
    return path


def edit_json(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document, indent=1))
    return path


def as_rank(source, folder, rank, prefix=""):
    """Copies a recording as another process's: that many microseconds later."""
    shift = 1000 * rank
    trace = Trace.FromString((source / "perfetto-trace.proto").read_bytes())
    for packet in trace.packet:
        if packet.HasField("track_event"):
            packet.timestamp += shift
    (folder / f"{prefix}perfetto-trace-{rank}.proto").write_bytes(trace.SerializeToString())
    edit_database(
        shutil.copyfile(source / "rocpd.db", folder / f"{prefix}rocpd-{rank}.db"),
        f"UPDATE {{region}} SET start = start + {shift}, `end` = `end` + {shift};"
        f"UPDATE {{sample}} SET timestamp = timestamp + {shift}",
    )


def findings(result, status):
    """The id and reason of each finding with this status."""
    return {(check.id, check.reason) for check in result.checks if check.status == status}


def defects(result):
    return {check.defect for check in result.checks if check.defect}


def unexplained(result):
    """The id, reason and GPU of each failure that names no known defect."""
    return {(one.id, one.reason, one.gpu) for one in result.checks if one.status == "fail" and not one.defect}


def said(result, status="fail"):
    return "\n".join(check.message for check in result.checks if check.status == status)


def assert_healthy(folder):
    result = validate("integrity", folder, strict=True)
    assert result and not findings(result, "warn"), said(result) + said(result, "warn")
    return result


def failed_ids(folder):
    return {check_id for check_id, _ in findings(validate("integrity", folder), "fail")}


def rule_file(tmp_path, *checks, **parts):
    path = tmp_path / "rules.json"
    numbered = [{"id": f"c{number}", **check} for number, check in enumerate(checks)]
    path.write_text(json.dumps({**({"checks": numbered} if checks else {}), **parts}))
    return path
