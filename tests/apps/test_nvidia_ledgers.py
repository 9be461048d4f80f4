"""The NVIDIA benchmark's comparisons of a ledger. Nothing here runs on a GPU."""

import json
import runpy
from types import SimpleNamespace

import pytest
from support import ROOT

ledgers = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks/nvidia/ledgers.py")))

GPU = "0000:01:00.0"
COPY, FILL = "kernel _ZN14transfer_bench11copy_kernelILi2EEEvPjPKjmm", "kernel _Z11fill_kernelPjmj"
GEMM = "kernel sm90_xmma_gemm_f64f64"
SENT = ["copy H2D 8"] * 2


@pytest.mark.parametrize(
    ("log", "libraries", "differing"),
    [
        ([COPY, *SENT], [], []),
        ([COPY, GEMM, *SENT], ["hipBLAS"], []),
        ([COPY, GEMM, *SENT], [], ["sm90_xmma_gemm_f64f64"]),
        ([COPY, FILL, *SENT], ["hipBLAS"], ["fill_kernel"]),
        ([COPY, COPY, *SENT], [], ["copy_kernel"]),
        ([COPY, "copy H2D 16"], [], ["H2D"]),
        ([COPY, "copy H2D 8", "copy H2D 9"], [], ["H2D"]),
        ([COPY, *SENT, "copy D2H 8"], [], ["D2H", "D2H"]),
        ([], [], ["copy_kernel", "H2D", "H2D"]),
    ],
)
def test_kernels_and_copies_must_equal_cuptis(log, libraries, differing):
    copies = [
        {"source": "host", "destination": GPU, "by": "runtime", "count": 2, "bytes": 16},
        {"source": GPU, "destination": GPU, "by": "kernel", "count": 1, "bytes": 16},
    ]
    ledger = {"kernels": {"copy_kernel": 1}, "copies": copies, "libraries": libraries}
    found = ledgers.work_differences(ledgers.entered_work(ledger), ledgers.recorded_work("\n".join(log), ledger))
    assert [difference.partition(":")[0] for difference in found] == differing


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "figures"), [("sdma-test -n 1", 3), ("transferBench -e gfx,dma,cpu", 6), ("rcc_rocm_stress_test 1", 7)]
)
def test_the_ledgers_figures_must_be_the_printed_ones(workload, tmp_path, command, figures):
    settings = {"HARNESS_HOST_DEVICES": f"{GPU},gfx942,0", "A2A_LOCAL": 1, "NUM_ITERATIONS": 1}
    printed = ledgers.printed_figures(workload(*command.split(), HARNESS_LEDGER_DIR=tmp_path, **settings).out)
    ledger = json.loads(next(tmp_path.glob("ledger-*.json")).read_text())
    *others, last = ledger["measurements"]

    def differences(*measurements):
        return ledgers.figure_differences(ledgers.entered_figures(ledger | {"measurements": measurements}), printed)

    assert (len(others) + 1, differences(*others, last)) == (figures, [])
    assert len(differences(*others)) == len(differences(*others, last | {"value": last["value"] + 0.02})) == 1
