"""Who decides `requires`. The amd-smi here is a script that prints what the test gives it."""

import json
import os

import pytest
from compat.samples import query, write_database

from harness.run.record import Ending, Gpu, RunRecord

HERE = os.uname().nodename
READING = {"value": 0, "unit": "%"}
PCIE_ONLY = {"xgmi_metric": [[{"link_metrics": {"link_type": "PCIE", "bit_rate": {"value": 32, "unit": "Gb/s"}}}]]}
LINKED = {"xgmi_metric": [[{"link_metrics": {"link_type": "XGMI", "bit_rate": "N/A", "links": [{"read": READING}]}}]]}


@pytest.fixture
def amd_smi(tmp_path, monkeypatch):
    """Installs one that answers so. It notes its calls in the file that is returned."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "no rocm"))

    def install(answer, status=0):
        text = answer if isinstance(answer, str) else json.dumps(answer)
        (tool := tmp_path / "amd-smi").write_text(f'#!/bin/sh\necho "$@" >> "$0.calls"\necho \'{text}\'; exit {status}')
        tool.chmod(0o755)
        return tmp_path / "amd-smi.calls"

    return install


@pytest.fixture
def failing(ask, tmp_path):
    """A query that fails if it runs, on a database of this host."""

    def run(requires, *changes, host=HERE):
        on = write_database(tmp_path / "rocpd.db", *changes, polls=1, host=host)
        return ask(query("SELECT 1", requires=requires), on=on)

    return run


def test_r11_with_no_amd_smi_the_query_runs(amd_smi, failing):
    assert failing("xgmi").code == 65


@pytest.mark.parametrize(("answer", "status"), [(PCIE_ONLY, 1), ("ERROR: no driver", 0), ([], 0), ({"new": 1}, 0)])
def test_an_amd_smi_that_fails_or_is_not_understood_decides_nothing(amd_smi, failing, answer, status):
    amd_smi(answer, status)
    assert failing("xgmi").code == 65


@pytest.mark.parametrize(
    ("requires", "command", "gpus", "lacking"),
    [
        ("xgmi", "xgmi", PCIE_ONLY, True),
        ("xgmi", "xgmi", LINKED, False),
        ("xgmi", "xgmi", [{"link_metrics": {"link_type": "XGMI", "bit_rate": "N/A", "links": []}}], True),
        ("pcie", "metric -P", [{"pcie": "N/A"}], True),
        ("pcie", "metric -P", [{"pcie": "N/A"}, {"pcie": {"width": 16, "speed": "N/A"}}], False),
        ("busy", "metric -u", [{"usage": {"gfx_activity": READING, "mm_activity": "N/A"}}], False),
        ("mm_activity", "metric -u", [{"usage": {"gfx_activity": READING, "mm_activity": "N/A"}}], True),
        ("vcn_busy", "metric -u", [{"usage": {"vcn_activity": [READING], "vcn_busy": {"xcp_0": ["N/A"]}}}], True),
        ("vcn_activity", "metric -u", [{"usage": {"vcn_activity": ["N/A"], "vcn_busy": {"xcp_0": [READING]}}}], False),
        ("edge_temperature", "metric -t", [{"temperature": {"edge": "N/A", "hotspot": READING}}], True),
        ("temp", "metric -t", [{"temperature": {"edge": "N/A", "hotspot": READING}}], False),
        ("power", "metric -p", [{"power": {"socket_power": {"value": "N/A", "unit": "W"}}}], True),
        ("mem_clock", "metric -c", [{"clock": {"gfx_0": {"clk": READING}, "mem_0": "N/A"}}], True),
        ("mem_usage", "monitor", [{"vram_used": "N/A"}], True),
    ],
)
def test_amd_smi_decides_for_a_run_of_this_host(amd_smi, failing, requires, command, gpus, lacking):
    calls = amd_smi({"gpu_data": gpus})
    outcome = failing(requires)
    assert outcome.code == (0 if lacking else 65)
    cause = f"the run was made on this machine, and `amd-smi {command}` does not report this metric"
    assert (f"Skipped: held: the query needs {requires}, but {cause}" in outcome.text) == lacking
    assert calls.read_text() == f"{command} --json\n"


def test_amd_smi_is_not_asked_about_another_host(amd_smi, failing):
    calls = amd_smi(PCIE_ONLY)
    assert failing("xgmi", host="another").code == 65
    assert not calls.exists()


@pytest.mark.parametrize(("lacks", "answer", "code"), [({"xgmi": "one card"}, LINKED, 0), ({}, PCIE_ONLY, 65)])
def test_the_record_comes_before_amd_smi(amd_smi, failing, tmp_path, lacks, answer, code):
    calls = amd_smi(answer)
    RunRecord("rules", HERE, "", Ending("exited", 0), gpus=[Gpu("0000:05:00.0", "gfx942", 0, 0)], lacks=lacks).save(
        tmp_path
    )
    outcome = failing("xgmi")
    assert outcome.code == code
    assert ("needs xgmi, but one card" in outcome.text) == bool(lacks)
    assert not calls.exists()


def test_the_databases_own_architecture_decides(amd_smi, failing):
    outcome = failing("xgmi", "UPDATE rocpd_info_agent@ SET name = 'gfx90a'", host="another")
    assert outcome.code == 0
    assert "gfx90a GPUs have no XGMI counters" in outcome.text
