import json
import os

import pytest

from harness.checks.check import RuleSet
from harness.launch.run import launch
from harness.options import Options
from harness.profiler.preset import Preset


@pytest.fixture(autouse=True)
def _clean_slate(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ROCPROFSYS_", "ROCM_", "CTEST_", "GPU_TARGETS")) or name.endswith("_VISIBLE_DEVICES"):
            monkeypatch.delenv(name)
    (tmp_path / "my work").mkdir()
    monkeypatch.chdir(tmp_path / "my work")


@pytest.fixture
def script(tmp_path):
    def write(name, body):
        path = tmp_path / "my tools" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    return write


@pytest.fixture
def launcher(script):
    """Like the real one: it tells its version, or becomes the command."""

    def of_version(version="1.4.0"):
        answer = f"rocprof-sys-run v{version} (tag: v{version}, x86_64-linux-gnu, compiler: GNU v12.2.0)"
        return script("bin/rocprof-sys-run", f'[ "$1" = --version ] && exec echo "{answer}"\nshift\nexec "$@"')

    return of_version


@pytest.fixture
def launched(launcher):
    """Launches a shell command whatever the machine has. Gives the folder, its run.json and its log."""

    def go(shell="true", preset=None, **options):
        if "launcher" not in options:
            options["launcher"] = launcher()
        options = {"command": ("sh", "-c", shell), "force": True, **options}
        folder = launch(RuleSet("some/rules", (), preset or Preset()), Options(**options), lambda _: None)
        return folder, json.loads((folder / "run.json").read_text()), (folder / "console.log").read_text()

    return go
