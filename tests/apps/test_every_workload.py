"""What every compiled workload promises, on the host back end."""

from collections import Counter

import pytest

from harness.launch.build import projects

pytestmark = pytest.mark.slow

# tests/fuzz has the interpreter's tests, and the host back end has no RCCL.
NAMES = [name for name in projects() if name not in ("plan", "rccl")]
STRESS = "rcc_rocm_stress_test"


@pytest.fixture
def briefly(workload):
    return lambda name, **settings: workload(name, *(["1"] if name == STRESS else []), NUM_ITERATIONS=2, **settings)


def test_there_are_seventeen():
    assert len(NAMES) == 17


@pytest.mark.parametrize("name", NAMES)
def test_the_ledger_agrees_with_the_runtimes_own_log(briefly, name):
    done = briefly(name)
    assert (done.code, done.err) == (0, "")
    assert done.out.endswith("Result: PASSED (simulated GPUs)\n")
    ledger = done.ledger
    assert (ledger.workload, ledger.verified, ledger.rank) == (name, True, None)

    calls = Counter(entry["name"] for entry in done.logged("call"))
    kernels = Counter(entry["name"] for entry in done.logged("kernel"))
    by_library = kernels.pop("gemm_kernel", 0)
    assert ledger.libraries == (["hipBLAS"] if by_library else [])
    assert ledger.calls == calls - Counter(hipLaunchKernel=by_library, hipGetLastError=by_library)
    assert ledger.kernels == kernels

    counts, sizes = Counter(), Counter()
    for kind, by in (("copy", "runtime"), ("traffic", "kernel")):
        for entry in done.logged(kind):
            counts[entry["source"], entry["destination"], by] += 1
            sizes[entry["source"], entry["destination"], by] += entry["bytes"]
    assert {(c.source, c.destination, c.by): (c.count, c.bytes) for c in ledger.copies} == {
        route: (counts[route], sizes[route]) for route in counts
    }
    assert set(ledger.gpus) == {entry["gpu"] for entry in done.logged("allocate")} - {"host"}
    assert sum(entry["bytes"] for entry in done.logged("allocate")) == 0


@pytest.mark.parametrize("name", NAMES)
def test_a_wrong_result_fails_and_still_leaves_a_ledger(briefly, name):
    done = briefly(name, HARNESS_HOST_CORRUPT=1)
    assert done.code == 1
    assert "wrong result in" in done.err
    assert "PASSED" not in done.out and "Aggregate" not in done.out
    assert not done.ledger.verified
    assert done.ledger.calls == Counter(entry["name"] for entry in done.logged("call"))


@pytest.mark.parametrize("name", NAMES)
def test_help_needs_no_gpu(workload, name):
    done = workload(name, "--help", HARNESS_HOST_DEVICES="")
    assert (done.code, done.ledger) == (0, None)
    assert done.out.startswith(f"Usage: {name}") and "Example:" in done.out


@pytest.mark.parametrize("name", NAMES)
def test_no_gpu_is_an_error(briefly, name):
    done = briefly(name, ROCR_VISIBLE_DEVICES="")
    assert done.code == 1
    assert "no ROCm-capable device" in done.err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        *((f"{name} --nonsense", "unknown option --nonsense") for name in NAMES),
        ("sdma-test -x", "unknown option -x"),
        ("sdma-test -s", "-s needs a value"),
        ("sdma-test extra", "unexpected argument 'extra'"),
        *(
            (f"sdma-test -s {size}", "--size must be a size")
            for size in ("0", "-1", "1.5", "4X", "M", "9" * 30, "2000G")
        ),
        ("sdma-test -n -1", "--iterations must be a whole number"),
        ("sdma-test -c 0", "--copies must be a whole number from 1"),
        ("sdma-test -c 3x", "not '3x'"),
        ("sdma-test -d 4", "--device must be a whole number from 0 to 3"),
        ("transferBench 1001", "BYTES must be a multiple of 4"),
        ("transferBench -e gfx,", "--executors must be any of"),
        ("smem --only both", "--only must be kernel|control"),
        ("smem --blocks 0", "--blocks must be"),
        (f"{STRESS} 0", "SECONDS must be"),
        (f"{STRESS} -5", "SECONDS must be"),
        (f"{STRESS} 1 0", "GPUS must be"),
        (f"{STRESS} 1 5", "GPUS must be a whole number from 1 to 4"),
        (f"{STRESS} -s 100", "--size must be a multiple of 16"),
    ],
)
def test_a_bad_argument_is_named(workload, command, message):
    done = workload(*command.split())
    assert (done.code, done.ledger) == (2, None)
    assert message in done.err


@pytest.mark.parametrize(
    ("settings", "rank"),
    [({"SLURM_PROCID": 3}, 3), ({"PMI_RANK": 0}, 0), ({"SLURM_PROCID": 0, "OMPI_COMM_WORLD_RANK": 5}, 5)],
)
def test_the_ledger_holds_the_rank(workload, settings, rank):
    assert workload("smem", **settings).ledger.rank == rank


def test_rccl_skips_where_there_is_no_rccl(workload):
    done = workload("rccl")
    assert (done.code, done.out) == (77, "Skipped: RCCL runs only on AMD GPUs and on the emulator\n")
    assert workload("rccl", "--size", "6").code == 2


def test_a_ledger_that_cannot_be_written_fails_the_run(workload, tmp_path):
    done = workload("smem", HARNESS_LEDGER_DIR=tmp_path / "absent")
    assert done.code == 1
    assert f"cannot write {tmp_path}/absent/ledger-" in done.err


@pytest.mark.parametrize(
    ("masks", "bus"),
    [
        ({}, "05"),
        ({"ROCR_VISIBLE_DEVICES": "3,1"}, "65"),
        ({"ROCR_VISIBLE_DEVICES": "3,1", "HIP_VISIBLE_DEVICES": "1"}, "26"),
        ({"CUDA_VISIBLE_DEVICES": "2"}, "46"),
    ],
)
def test_the_ledger_names_the_gpu_behind_the_masks(workload, masks, bus):
    assert workload("smem", **masks).ledger.gpus == [f"0000:{bus}:00.0"]
