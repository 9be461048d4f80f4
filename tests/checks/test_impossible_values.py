"""Readings that all mean "not supported", and sizes that were cut to 32 bits."""

import pytest
from hip_programs import MIB, Program
from support import edit_database, edit_json, findings, said, writable_copy

from harness import validate
from harness.simulate.faults.database_editor import DatabaseEditor
from harness.simulate.faults.trace_editor import TraceEditor

AS_MI210 = "UPDATE {info_agent} SET name = 'gfx90a', extdata = replace(extdata, 'gfx942', 'gfx90a') WHERE type = 'GPU'"
LARGE = 4100 * MIB
NO_COUNTERS = {"xgmi": "gfx90a has XGMI links but no counters for them"}


def set_readings(folder, value, prefix=""):
    for editor in (TraceEditor(folder / "perfetto-trace.proto"), DatabaseEditor(folder / "rocpd.db")):
        for series in editor.series:
            if series.metric.startswith(prefix):
                series.samples = [sample._replace(value=value) for sample in series.samples]
        editor.save()


@pytest.fixture
def run(virtual, tmp_path):
    return writable_copy(virtual / "gpu-connect", tmp_path / "run")


@pytest.mark.parametrize(("value", "prefix"), [(2**16 - 1, ""), (2**32 - 1, ""), (2**16 - 1, "xgmi.")])
def test_all_ones_fail_whatever_else_the_folder_holds(run, value, prefix):
    set_readings(run, value, prefix)
    for remove in (
        lambda: None,
        lambda: edit_json(run / "run.json", lambda record: record.update(driver_xgmi={}, driver_links={})),
        (run / "run.json").unlink,
        next(run.glob("ledger-*")).unlink,
    ):
        remove()
        failures = findings(validate("gpu-connect", run), "fail")
        assert ("xgmi-read-grows", "sentinel") in failures
        assert (("sensors-read", "sentinel") in failures) == (not prefix)


@pytest.mark.parametrize("told_by", ["record", "database"])
def test_a_machine_without_xgmi_counters_skips_them_but_needs_some_reading(run, told_by):
    if told_by == "record":
        edit_json(run / "run.json", lambda record: record["lacks"].update(NO_COUNTERS))
    else:
        (run / "run.json").unlink()
        edit_database(run / "rocpd.db", AS_MI210)
    set_readings(run, 2**16 - 1, "xgmi.")
    result = validate("gpu-connect", run)
    assert result, said(result)
    assert ("xgmi-read-grows", "unsupported") in findings(result, "skip")
    set_readings(run, 2**16 - 1)
    assert ("sensors-read", "sentinel") in findings(validate("gpu-connect", run), "fail")


def with_large_copy(folder, asked=LARGE, moved=LARGE):
    program = Program().some_work()
    program.copy(size=asked, pieces=[(None, 0, moved)])
    program.wait()
    program.write(folder)
    copies = {"source": "host", "destination": "0000:05:00.0", "by": "runtime", "count": 2, "bytes": LARGE + 4 * MIB}
    calls = {"hipSetDevice": 1, "hipMemcpyAsync": 2, "hipLaunchKernel": 3, "hipStreamSynchronize": 2}
    ledger = {"format": 1, "workload": "program", "host": "node", "pid": 100, "rank": None, "verified": True}
    ledger |= {"gpus": ["0000:05:00.0"], "calls": calls, "kernels": {"scale": 3}, "copies": [copies], "libraries": []}
    (folder / "ledger-node-100.json").write_text("{}")
    edit_json(folder / "ledger-node-100.json", lambda empty: empty.update(ledger))
    return folder


def test_a_copy_of_over_4_gib_passes(tmp_path):
    result = validate("integrity", with_large_copy(tmp_path))
    assert result, said(result)


@pytest.mark.parametrize("files", [["rocpd.db"], ["perfetto-trace.proto"], ["rocpd.db", "perfetto-trace.proto"]])
@pytest.mark.parametrize("fields", [["moved"], ["asked"], ["asked", "moved"]])
def test_a_size_that_was_cut_to_32_bits_fails(tmp_path, files, fields):
    cut = with_large_copy(tmp_path / "cut", **dict.fromkeys(fields, LARGE % 2**32))
    folder = with_large_copy(tmp_path / "run")
    for name in files:
        (cut / name).replace(folder / name)
    failing = set(dict(findings(validate("integrity", folder), "fail")))
    assert ("copies-match-ledger" if "moved" in fields else "copies-match-calls") in failing
