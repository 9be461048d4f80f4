"""Paths and helpers that tests share."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
TRACES = ROOT / "traces"
SHARED = ROOT.parent / "shared"
DATA = SHARED / "data"
BIN = Path(sys.executable).parent

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the reference data in ../shared")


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
