"""The real hip-python package over a mock HIP runtime."""

import re
import sys
from collections import Counter

import pytest
from support import ROOT

pytestmark = pytest.mark.slow

SCRIPT = ROOT / "apps/hip-python/hip-python.py"
GPU = "0000:c1:00.0"


@pytest.fixture
def script(run_program):
    return lambda *arguments, **settings: run_program(sys.executable, SCRIPT, *arguments, **settings)


def test_the_ledger_holds_the_calls_that_reached_the_runtime(script, mock_rocm):
    done = script("-s", 1, "-n", 3, "-d", 1, SLURM_PROCID=2, **mock_rocm)
    assert (done.code, done.err) == (0, "")
    ledger = done.ledger
    assert ledger.calls == Counter(re.findall(r"mock: (\w+)", done.out))
    assert (ledger.verified, ledger.rank, ledger.gpus, ledger.kernels) == (True, 2, [GPU], {"scale_and_add_kernel": 3})
    assert [(c.source, c.destination, c.count, c.bytes) for c in ledger.copies] == [
        ("host", GPU, 3, 3 << 20),
        (GPU, "host", 3, 3 << 20),
    ]


@pytest.mark.parametrize(
    ("fault", "message"), [("MOCK_WRONG_RESULT", "wrong result at index 0"), ("MOCK_COMPILE_ERROR", "the log.")]
)
def test_a_fault_fails(script, mock_rocm, fault, message):
    done = script("-s", 1, **{fault: 1}, **mock_rocm)
    assert (done.code, done.ledger.verified) == (1, False)
    assert message in done.err


@pytest.mark.parametrize("error", ["ImportError", "RuntimeError"])
def test_with_no_runtime_it_skips(script, tmp_path, error):
    (tmp_path / "hip.py").write_text(f"raise {error}('not here')")
    done = script(PYTHONPATH=tmp_path)
    assert done.code == 77
    assert done.out.startswith("Skipped: no HIP runtime for Python: not here")


def test_it_never_takes_a_real_gpu_for_a_simulated_one(script, mock_rocm):
    done = script(HARNESS_HOST_DEVICES="0000:05:00.0,gfx942,1", **mock_rocm)
    assert (done.code, done.ledger.calls) == (77, {})


def test_a_bad_argument_is_named(script):
    done = script("--size", 0)
    assert done.code == 2 and "--size" in done.err
