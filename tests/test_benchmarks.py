"""The benchmark's handling of the tools that it compares with. Nothing here is timed."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "benchmarks/run.py"


def comparisons(*flags):
    command = [sys.executable, SCRIPT, "--only", "comparisons", "--cpu-time", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_it_names_the_rows_that_it_left_out():
    done = comparisons()
    assert done.returncode == 0, done.stderr
    assert "the trace processor loads it (needs `--trace-processor`)" in done.stdout
    assert "apply upstream's rules (needs `--upstream-tests`)" in done.stdout


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [("--trace-processor", "is not an ELF executable"), ("--upstream-tests", "has no validate-rocpd.py")],
)
def test_it_refuses_a_path_that_is_not_the_tool(tmp_path, flag, complaint):
    script = tmp_path / "trace_processor"
    script.write_text("#!/bin/sh\n")
    script.chmod(0o755)
    done = comparisons(flag, script)
    assert done.returncode == 2
    assert f"{script} {complaint}" in done.stderr
