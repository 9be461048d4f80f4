import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.simulate import root

PRESET = {
    "TRACE": "ON",
    "TRACE_LEGACY": "ON",
    "USE_ROCPD": "ON",
    "ROCM_DOMAINS": "hip_runtime_api",
    "AMD_SMI_METRICS": "busy,temp,power,xgmi,pcie",
    "PROCESS_SAMPLING_FREQ": "50",
    "TIME_OUTPUT": "OFF",
    "USE_PID": "OFF",
}
WORKLOAD = [sys.executable, "-S", str(Path(__file__).with_name("scripted_runtime.py"))]


@dataclass
class Node:
    """A simulated machine, and a folder for its profiler's output."""

    path: Path
    out: Path

    def start(self, *command, environment=None, **settings):
        chosen = {**PRESET, "OUTPUT_PATH": str(self.out), **settings}
        variables = {f"ROCPROFSYS_{name}": value for name, value in chosen.items() if value is not None}
        return subprocess.Popen(
            [self.path / "bin/rocprof-sys-run", *command],
            env={"PATH": os.environ["PATH"], "HOME": str(self.path), **variables, **(environment or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            cwd=self.path.parent,
        )

    def run(self, *command, **settings):
        with self.start(*command, **settings) as process:
            log = process.communicate()[0]
        assert "Traceback" not in log, log
        return process.returncode, log

    def script(self, *arguments):
        return ["--", *WORKLOAD, *map(str, arguments)]

    def profile(self, seconds=0.1, **settings):
        status, log = self.run(*self.script(seconds), **settings)
        assert status == 0, log
        return log

    def query(self, sql):
        with closing(sqlite3.connect(self.out / "rocpd.db")) as connection:
            return connection.execute(sql).fetchall()

    def readings(self, name):
        """The values of the metrics with this name pattern, as {(gpu, name): [value, ...]}."""
        found = {}
        for gpu, metric, value in self.query(
            "SELECT type_index, p.name, value FROM rocpd_pmc_event e JOIN rocpd_info_pmc p ON p.id = pmc_id"
            f" JOIN rocpd_info_agent a ON a.id = agent_id WHERE p.name GLOB '{name}' ORDER BY e.id"
        ):
            found.setdefault((gpu, metric), []).append(value)
        return found


@pytest.fixture
def node(tmp_path):
    def make(machine="mi300x", gpus=None, fault=None):
        return Node(root.create(tmp_path / "a node", machine, gpus, fault).path, tmp_path / "out put")

    return make
