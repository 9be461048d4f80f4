import importlib.util
import json
import os
import shutil
import subprocess
import tempfile
from array import array
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from harness.launch.build import HOST, build, projects
from harness.run.ledger import Ledger
from harness.stored import from_json


def events_in(folder, kind):
    """Each event as a dictionary, by start time. The file is read as the manual says, without the harness."""
    [path] = folder.glob("ledger-*.json")
    words, events = iter(array("q", path.with_suffix(".bin").read_bytes())), []
    for table in json.loads(path.read_text())["events"]:
        for _ in range(table["rows"]):
            row = {name: next(words) for name in ("thread", "start", "end", "result")}
            row["fields"] = {name: next(words) for name in table["fields"]}
            if table["kind"] == kind:
                events.append({"name": table["name"], **table.get("labels", {}), **row})
    assert next(words, None) is None
    return sorted(events, key=lambda event: event["start"])


@dataclass
class Outcome:
    code: int
    out: str
    err: str
    ledger: Ledger | None
    log: list[dict]
    folder: Path

    def logged(self, kind):
        return [entry for entry in self.log if entry["type"] == kind]

    def events(self, kind):
        return events_in(self.folder, kind)


@pytest.fixture(scope="session")
def programs():
    """Every compiled workload by name, built for the host back end."""
    names = list(projects())
    return dict(zip(names, build(names, HOST, print), strict=True))


@pytest.fixture
def run_program(tmp_path):
    """Runs a command with no settings but those given, and collects its ledger and the runtime's call log."""

    def run(*command, **settings):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        calls = folder / "calls.jsonl"
        inherited = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ}
        environment = {**inherited, "HARNESS_LEDGER_DIR": folder, "HARNESS_HOST_CALLS": calls, **settings}
        environment = {name: str(value) for name, value in environment.items()}
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment, timeout=300)
        ledger = None
        for file in set(folder.iterdir()) - {calls, *folder.glob("ledger-*.bin")}:
            document = json.loads(file.read_text())
            assert (file.name, document["format"]) == (f"ledger-{document['host']}-{document['pid']}.json", 1)
            ledger = from_json(Ledger, document)
        log = list(map(json.loads, calls.read_text().splitlines())) if calls.exists() else []
        return Outcome(done.returncode, done.stdout, done.stderr, ledger, log, folder)

    return run


@pytest.fixture
def workload(programs, run_program):
    return lambda name, *arguments, **settings: run_program(programs[name], *arguments, **settings)


@pytest.fixture(scope="session")
def mock_library(tmp_path_factory):
    """Compiles one of the mocks beside this file into a shared library."""

    @cache
    def compile_mock(source, name):
        library = tmp_path_factory.mktemp("mock") / "lib" / name
        library.parent.mkdir()
        command = ["c++", "-std=c++17", "-shared", "-fPIC", Path(__file__).with_name(source), "-o", library]
        subprocess.run(command, check=True)
        return library

    return compile_mock


@pytest.fixture
def mock_rocm(mock_library):
    if not importlib.util.find_spec("hip"):
        pytest.skip("needs hip-python")
    library = mock_library("mock_hip.cpp", "libamdhip64.so")
    shutil.copy(library, library.with_name("libhiprtc.so"))
    return {"ROCM_PATH": library.parent.parent, "LD_LIBRARY_PATH": library.parent}
