import re

import pytest

pytestmark = pytest.mark.slow

GPU = "0000:26:00.0"
STRESS = "rcc_rocm_stress_test"


@pytest.mark.parametrize(("size", "bytes_each"), [("2", 2 << 20), ("512K", 512 << 10), ("1m", 1 << 20), ("4kB", 4096)])
def test_sdma_makes_exactly_the_copies_asked_for(workload, size, bytes_each):
    done = workload("sdma-test", "--size", size, "-n", 2, "-c", 3, "-d", 1)
    assert "Data verification: PASSED" in done.out
    assert {(c.source, c.destination): (c.count, c.bytes) for c in done.ledger.copies} == dict.fromkeys(
        [("host", GPU), (GPU, GPU), (GPU, "host")], (6, 6 * bytes_each)
    )


def test_sdma_reports_a_size_that_does_not_fit(workload):
    done = workload("sdma-test", "-s", "5G")
    assert done.code == 1 and "out of memory" in done.err


@pytest.mark.parametrize(("count", "gpus"), [(-1, 4), (1, 1)])
def test_stress_loads_each_gpu_from_a_thread_of_its_own(workload, count, gpus):
    done = workload(STRESS, 1, count)
    assert len(done.ledger.gpus) == gpus
    assert (
        len({(entry["gpu"], entry["tid"]) for entry in done.logged("kernel") if entry["name"] == "gemm_kernel"}) == gpus
    )
    for precision in ("FP64", "FP32", "FP16", "BF16"):
        assert len(re.findall(rf"Device \d \({precision}\): Performance: [\d.]+ GFLOPS", done.out)) == gpus
    assert done.out.count("(FP8): left out: ") == done.out.count("Summary of device") == gpus
    assert done.out.count("(To device ") == gpus * (gpus - 1)


@pytest.mark.parametrize(("first", "where"), [(1, "memory"), (2, "copies"), (13, "FP64 GEMM"), (16, "BF16 GEMM")])
def test_stress_checks_every_phase(workload, first, where):
    done = workload(STRESS, 1, 1, HARNESS_HOST_CORRUPT=first)
    assert done.code == 1 and f"wrong result in GPU 0's {where}" in done.err
    assert "Finished" not in done.out
