"""One fault gives one cause, and two faults give two."""

import json
from itertools import combinations

import pytest
from msgspec.structs import replace
from support import TRACES, writable_copy

from harness import validate
from harness.report import terminal
from harness.report.causes import causes
from harness.report.outputs import as_json
from harness.result import Finding, Layer, Reason, Result, RunInfo, Status
from harness.run.run import open_run
from harness.simulate import mutation
from harness.simulate.faults import CATALOGUE, Need, Specimen

RECORDED = TRACES / "gpu-connect-legacy"
RUN = RunInfo("run", "node", profiler_version="1.3.0", rocm_version="7.2.0")


def mutated(source, tmp_path, *faults):
    """A copy of a run with these faults of the catalogue."""
    run = open_run(writable_copy(source, tmp_path / "run"))
    for name in faults:
        specimen = Specimen({one.format: one.path for one in run.processes[0]}, dict.fromkeys(Need, True))
        CATALOGUE[name].apply(specimen)
        mutation._record(specimen, run)
    return run.folder


def failures(result):
    return [cause for cause in causes(result) if cause.status == "fail"]


def finding(id, reason, invariant=None, status=Status.FAIL, **fields):
    return Finding(id, status, f"{id} {fields}", reason, "rocpd.db", invariant=invariant, rules="set", **fields)


def flat(gpu, metric, **fields):
    return finding(f"{metric}-grows", Reason.FLAT, "grows", gpu=gpu, metric=metric, **fields)


def slow(gpu, peer):
    return finding("xgmi-like-peers", Reason.OUT_OF_RANGE, "like-peers", gpu=gpu, peer=peer)


def titles(*findings):
    return [cause.title for cause in causes(Result(findings, (RUN,)))]


def test_a_frozen_gpu_is_one_cause_that_keeps_every_finding(silent):
    document = json.loads(as_json(silent))
    [cause] = document["causes"]
    faults = [place for place, check in enumerate(document["checks"]) if check["status"] in ("fail", "warn")]
    assert sorted(cause["checks"]) == faults and len({document["checks"][place]["id"] for place in faults}) == 4
    assert (cause["status"], cause["summary"]) == ("fail", "GPU 2: XGMI read and XGMI write do not grow")
    assert cause["layer"] is None  # the recording has no totals of the driver's, so either could be at fault
    assert "nodes" not in document


@pytest.mark.parametrize("verbose", [False, True])
def test_the_terminal_fails_once_and_names_every_check(silent, capsys, verbose):
    terminal.show(silent, verbose=verbose)
    printed = capsys.readouterr().out
    assert printed.count("  FAIL  ") == 1
    assert all(check.id in printed.partition("  FAIL  ")[2] for check in silent.checks if check.reason)


def test_an_old_rocm_is_one_failure_in_all_rule_sets():
    own = (
        finding("launch", Reason.UNSUPPORTED, capability="xgmi"),
        finding("site-rocm", Reason.OUT_OF_RANGE),
        finding("site-profiler", Reason.OUT_OF_RANGE),
        finding("site-pcie", Reason.UNSUPPORTED),
        finding("site-mpi", Reason.CLOSED_GATE),
    )
    old, mpi = causes(Result.join([Result(own, (RUN,)), Result(own, (RUN,))]))
    assert (old.title, old.layer) == ("ROCm 7.2.0, with rocprof-sys 1.3.0, is too old", Layer.INSTALLATION)
    assert len(old.findings) == 8 and mpi.ids == ["site-mpi"]


def test_gpus_share_a_cause_only_if_they_fail_alike():
    assert titles(flat(1, "xgmi.read"), flat(3, "xgmi.read")) == ["GPU 1, 3: XGMI read does not grow"]
    assert len(titles(flat(1, "xgmi.read"), flat(3, "xgmi.write"))) == 2
    assert len(titles(flat(1, "xgmi.read", layer=Layer.HARDWARE), flat(3, "xgmi.read", layer=Layer.PROFILER))) == 2


def test_a_warning_that_other_gpus_have_is_not_put_down_to_the_frozen_one():
    frozen = flat(1, "xgmi.read"), flat(1, "xgmi.write")
    power = [finding("power", Reason.SENTINEL, "supported", Status.WARN, gpu=gpu, metric="gpu.power") for gpu in (1, 3)]
    assert (len(titles(*frozen, power[0])), len(titles(*frozen, *power))) == (1, 2)


def test_a_warning_never_stands_for_a_failure():
    loss = finding("no-data-loss", Reason.DATA_LOSS, "file-no-loss", Status.WARN, data=("*",))
    [cause] = causes(Result((loss, finding("present", Reason.MISSING, "metric-recorded")), (RUN,)))
    assert (cause.status, cause.ids) == ("fail", ["present", "no-data-loss"])


def test_a_damaged_file_explains_nothing_of_another_process():
    cut = replace(finding("complete", Reason.TRUNCATED, "file-complete", data=("*",)), artifact="trace-1.proto")
    lost = finding("regions-agree", Reason.MISMATCH, "hip-in-trace", data=("calls",))
    assert [len(titles(cut, replace(lost, artifact=f"rocpd-{rank}.db"))) for rank in (1, 2)] == [1, 2]


def test_slow_links():
    assert titles(slow(2, 3), slow(3, 2)) == ["the link between GPU 2 and GPU 3 is slow"]
    assert titles(slow(0, 3), slow(1, 3), slow(3, 2)) == ["GPU 3: its links to GPU 0, 1, 2 are slow"]
    assert len(titles(slow(0, 1), slow(2, 3))) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "title", "layer"),
    [
        ("trace-directions-swapped", "XGMI read and write are swapped between the trace and the database", "profiler"),
        ("db-gpus-swapped", "GPU 0 and GPU 3 are swapped between the trace and the database", "profiler"),
        ("db-links-swapped", "links 1 and 2 are swapped between the trace and the database", "profiler"),
        ("db-unit-error", "XGMI data in the database is 1,024 times that of the trace", "profiler"),
        ("trace-cut", "perfetto-trace.proto: the trace is cut off", "profiler"),
        ("gpu-unsampled", "GPU 3: Expected samples of each GPU that was used", None),
        ("all-ones", "GPU 3: Expected real readings of XGMI read", None),
    ],
)
def test_one_fault_is_one_cause(tmp_path, fault, title, layer):
    [cause] = failures(validate("gpu-connect", mutated(RECORDED, tmp_path, fault)))
    assert cause.title.startswith(title) and cause.layer == layer


@pytest.mark.slow
@pytest.mark.parametrize(
    "faults",
    [
        *combinations(("one-gpu-read-flat", "busy-impossible", "db-loses-calls", "first-gpu-unsampled"), 2),
        ("one-gpu-read-flat", "first-gpu-write-flat"),
        ("one-gpu-read-flat", "trace-last-byte-lost"),
        ("db-loses-calls", "trace-last-byte-lost"),
        ("db-links-swapped", "first-gpu-write-flat"),
        ("busy-impossible", "temperature-impossible"),
        ("db-loses-calls", "db-argument-garbled"),
    ],
    ids="+".join,
)
def test_two_faults_are_two_causes(tmp_path, faults):
    assert len(failures(validate("gpu-connect", mutated(RECORDED, tmp_path, *faults)))) == 2


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    """A simulated run, which has a ledger and the driver's totals."""
    result = validate("gpu-connect", simulate=True, out=tmp_path_factory.mktemp("launched"))
    assert result
    return result.runs[0].path


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "title", "layer"),
    [
        ("one-gpu-silent", "GPU 3: XGMI read and XGMI write do not grow", "profiler"),
        ("driver-counts-nothing", "GPU 0, 1, 2, 3: the driver counts none of the workload's XGMI traffic", "hardware"),
        (
            "xgmi-in-bytes",
            "GPU 0, 1, 2, 3: XGMI data is 1,024 times that of the driver, so a unit is wrong",
            "profiler",
        ),
        ("write-repeats-read", "GPU 0, 1, 2, 3: XGMI write is a copy of XGMI read", "profiler"),
        ("crash", "the launch crashed after the workload had verified its results", "profiler"),
    ],
)
def test_the_driver_and_the_ledger_show_the_layer(launched, tmp_path, fault, title, layer):
    [cause] = failures(validate("gpu-connect", mutated(launched, tmp_path, fault)))
    assert (cause.title, cause.layer) == (title, layer)


@pytest.mark.slow
def test_the_driver_shows_a_swap_where_there_is_only_one_file(launched, tmp_path):
    trace = mutated(launched, tmp_path, "trace-directions-swapped") / "perfetto-trace.proto"
    [cause] = failures(validate("gpu-connect", trace))
    assert cause.title == "GPU 0, 1, 2, 3: XGMI read and write are swapped"
