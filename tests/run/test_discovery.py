import gzip
import shutil
import sqlite3
from contextlib import closing

import pytest
from support import TRACES, edit_database, recorded_copy

from harness import UsageError, open_run
from harness.profiler.metrics import identify
from harness.profiler.names import plain_kernel_name
from harness.run.run import open_runs

TRACE = TRACES / "gpu-connect-legacy/perfetto-trace.proto"
DATABASE = TRACES / "gpu-connect-legacy/rocpd.db"


def lay_out(folder, traces=(), databases=()):
    for source, names in ((TRACE, traces), (DATABASE, databases)):
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / name)
    return folder


def processes(folder):
    run = open_run(folder)
    return [[(run.name_of(artifact.path), artifact.format) for artifact in process] for process in run.processes]


@pytest.mark.parametrize(
    ("trace", "database"),
    [
        ("perfetto-trace-4711.pftrace", "rocpd.db"),
        ("out/2026-01-01_10.00/perfetto-trace-5.proto", "out/2026-01-01_10.00/rocpd-5.db"),
        ("perfetto-trace-0.proto", "rocpd-5-0.db"),
        ("PERFETTO-TRACE.PROTO", "ROCPD.DB"),
        ("rocpd.db", "perfetto-trace.proto"),
        ("trace", "database"),
    ],
)
def test_kind_goes_by_content_and_files_pair_up(tmp_path, trace, database):
    assert processes(lay_out(tmp_path, [trace], [database])) == [[(trace, "perfetto"), (database, "rocpd")]]


def test_files_of_two_processes_do_not_pair(tmp_path):
    edit_database(
        lay_out(tmp_path, ["perfetto-trace-5.proto"], ["rocpd-7.db"]) / "rocpd-7.db",
        "UPDATE {info_process} SET pid = 7",
    )
    assert len(processes(tmp_path)) == 2


def test_merged_trace_counts_only_on_its_own(tmp_path):
    assert processes(lay_out(tmp_path, ["merged.proto"])) == [[("merged.proto", "perfetto")]]
    assert processes(lay_out(tmp_path, ["perfetto-trace-0.proto"])) == [[("perfetto-trace-0.proto", "perfetto")]]


def test_other_files_are_passed_over(tmp_path):
    lay_out(tmp_path, ["perfetto-trace.proto", ".hidden/perfetto-trace.proto"], ["rocpd.db.bak"])
    (tmp_path / "notes").write_text("\nnotes\n")
    (tmp_path / "schema.proto").write_text('syntax = "proto2";')
    (tmp_path / "sources.tar.gz").write_bytes(gzip.compress(b"text" * 100))
    assert processes(tmp_path) == [[("perfetto-trace.proto", "perfetto")]]


def test_a_folder_of_runs_gives_each(tmp_path):
    for name in ("a", "b"):
        (lay_out(tmp_path / name, ["perfetto-trace.proto"]) / "console.log").touch()
    assert [run.path.name for run in open_runs([tmp_path])] == ["a", "b"]
    with pytest.raises(UsageError, match="holds 2 runs"):
        open_run(tmp_path)


@pytest.mark.parametrize(
    ("name", "identity"),
    [
        ("GPU [2] XGMI Read Data [03] (S)", ("xgmi.read", 2, 3)),
        ("GPU [2] device_xgmi_write_data [3] (S)", ("xgmi.write", 2, 3)),
        ("device_xgmi_read_data_3", ("xgmi.read", None, 3)),
        ("device_xgmi_read_data_link3", ("xgmi.read", None, 3)),
        ("device_xgmi_read_data", ("xgmi.read", None, None)),
        ("GPU XGMI Link Width [12] (S)", ("xgmi.width", 12, None)),
        ("GPU [2] PCIe Bandwidth Inst (S)", ("pcie.bandwidth", 2, None)),
        ("GPU Busy [0] (S)", ("gpu.busy", 0, None)),
        ("GPU [1] UMC Avg. Busy (S)", ("gpu.umc_busy", 1, None)),
        ("GPU [1] Avg. Power (S)", ("gpu.power", 1, None)),
        ("GPU SDMA Usage [1] (S)", ("gpu.sdma", 1, None)),
        ("GPU [1] VCN Busy XCP_2: [01] (S)", ("gpu.vcn", 1, 201)),
        ("device_vcn_activity_2_1", ("gpu.vcn", None, 201)),
        ("GPU L2CacheHit [0]", ("L2CacheHit", 0, None)),
        ("CPU Memory Usage (S)", ("CPU Memory Usage", None, None)),
    ],
)
def test_names_of_every_version(name, identity):
    assert identify(name)[:3] == identity


@pytest.mark.parametrize(
    "name",
    [
        "copy",
        "copy.kd",
        "copy(int*, int) [clone .kd]",
        "void (anonymous namespace)::copy<4, true>(float*)",
        "a::copy()",
    ],
)
def test_plain_kernel_names(name):
    assert plain_kernel_name(name) == "copy"


def test_an_unrelated_database_beside_the_runs_is_passed_over(tmp_path):
    (recorded_copy(tmp_path) / "console.log").touch()
    with closing(sqlite3.connect(tmp_path / "nightly.db")) as other:
        other.execute("CREATE TABLE results (id)")
    assert [run.path.name for run in open_runs([tmp_path])] == ["gpu-connect-legacy"]
