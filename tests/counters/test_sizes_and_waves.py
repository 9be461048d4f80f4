"""The checks on request sizes, stalls, wave modes and occupancy, each with one counter wrong."""

import pytest
from counter_figures import launches_of, write_ledger
from counter_output import write_rocprofv3, write_trace

import harness

BYTES = {"32b-bytes", "64b-bytes", "128b-bytes"}


@pytest.fixture
def judge(tmp_path):
    def validate(workload, arch, launches, write=write_rocprofv3):
        write_ledger(tmp_path, workload, launches)
        write(tmp_path, launches, arch)
        return harness.validate(f"counters/{workload}", tmp_path)

    return validate


def messages(result, status):
    return {check.id: check.message for check in result.checks if check.status == status}


def scaled(launches, counter, factor, side=""):
    for kernel, values in launches:
        if kernel.endswith(side):
            values[counter] *= factor
    return launches


@pytest.mark.parametrize(
    ("workload", "arch", "counter", "factor", "side", "failing"),
    [
        ("mem_sizes", "gfx950", "TCC_EA0_RDREQ_128B_sum", 1.1, "", set()),
        ("mem_sizes", "gfx950", "TCC_EA0_RDREQ_128B_sum", 2, "", BYTES),
        ("mem_sizes", "gfx1100", "GL2C_EA_RDREQ_128B_sum", 0, "", {*BYTES, "memory-requests"}),
        ("mem_sizes", "gfx1100", "GL2C_EA_RDREQ_128B_sum", 0.25, "kernel", {"memory-requests"}),
        ("mem_sizes", "gfx1100", "GL2C_EA_RDREQ_128B_sum", 0.5, "", {"128b-bytes"}),
        ("mem_sizes", "gfx1030", "GL2C_EA_RDREQ_128B_sum", 0.25, "64b", {"64b-bytes"}),
        ("mem_sizes", "gfx90a", "TCC_EA_RDREQ_sum", 0.25, "kernel", {"32b-bytes", "memory-requests"}),
        ("mem_sizes", "gfx942", "TCC_BUBBLE_sum", 0, "", {"128b-bytes"}),
        ("waits_stalls", "gfx942", "GRBM_TA_BUSY", 0, "control", set()),
        ("waits_stalls", "gfx942", "GRBM_TA_BUSY", 0, "", {"memory-stalls", "stall-share"}),
        ("waits_stalls", "gfx942", "GRBM_TA_BUSY", 0.0001, "", {"stall-share"}),
        ("waits_stalls", "gfx942", "GRBM_TA_BUSY", 2, "", {"stall-share"}),
        ("waits_stalls", "gfx1030", "GRBM_TA_BUSY", 500, "control", {"memory-stalls"}),
        ("wave_modes", "gfx1100", "SQ_WAVES", 2, "wave64", {"wave64-waves"}),
        ("wave_modes", "gfx1100", "SQ_WAVE32_INSTS", 0, "", {"wave32-instructions"}),
        ("wave_modes", "gfx1100", "SQ_WAVE64_INSTS", 0, "", {"wave64-instructions"}),
        ("wave_modes", "gfx942", "SQ_WAVE_CYCLES", 10, "sparse", {"occupancy"}),
        ("wave_modes", "gfx942", "SQ_BUSY_CYCLES", 0, "", {"occupancy", "occupancy-possible"}),
        ("wave_modes", "gfx942", "SQ_BUSY_CYCLES", 0.001, "", {"occupancy-possible"}),
        ("wave_modes", "gfx942", "SQ_WAVES", 0.5, "sparse", {"sparse-waves"}),
    ],
)
def test_a_wrong_counter_fails_its_own_checks(judge, workload, arch, counter, factor, side, failing):
    result = judge(workload, arch, scaled(launches_of(workload, arch), counter, factor, side))
    assert (result.exit_code, set(messages(result, "fail"))) == (int(bool(failing)), failing)


def test_counters_that_do_not_tell_the_modes_apart_fail(judge):
    both = {"SQ_WAVE32_INSTS": 10**7, "SQ_WAVE64_INSTS": 10**7}
    result = judge("wave_modes", "gfx1100", [(k, v | both) for k, v in launches_of("wave_modes", "gfx1100")])
    assert set(messages(result, "fail")) == {"wave32-instructions", "wave64-instructions"}


@pytest.mark.parametrize("arch", ["gfx90a", "gfx942"])
def test_small_requests_count_for_32_bytes(judge, arch):
    total = 256 << 20
    launches = launches_of("mem_sizes", arch)
    for _, values in launches[:4]:
        values |= {name: total // 32 for name in values if "RDREQ" in name} | {"TCC_BUBBLE_sum": 0}
    assert f"is {total:,} per launch" in messages(judge("mem_sizes", arch, launches), "pass")["32b-bytes"]


def test_a_term_that_is_no_count_fails_though_the_sum_is_right(judge):
    launches = launches_of("mem_sizes", "gfx942")
    launches[0][1]["TCC_EA0_RDREQ_32B_sum"] = -5
    failures = messages(judge("mem_sizes", "gfx942", launches), "fail")
    assert failures == {"32b-bytes": "Expected TCC_EA0_RDREQ_32B_sum to be 0 or more for mem_sizes_kernel, found -5"}


@pytest.mark.parametrize(("write", "name"), [(write_rocprofv3, "TCC_BUBBLE_sum"), (write_trace, "L2_BYTES_READ")])
def test_a_lost_term_fails(judge, write, name):
    launches = launches_of("mem_sizes", "gfx942")
    for _, values in launches:
        del values["TCC_BUBBLE_sum"]
    failures = messages(judge("mem_sizes", "gfx942", launches, write), "fail")
    assert failures == dict.fromkeys(BYTES, f"Expected values of {name}, found none")


def test_the_three_sizes_are_not_all_that_gfx12_reads(judge):
    launches = scaled(launches_of("mem_sizes", "gfx1100"), "GL2C_EA_RDREQ_128B_sum", 0.01)
    result = judge("mem_sizes", "gfx1201", launches)
    assert (result.exit_code, set(messages(result, "skip"))) == (0, {*BYTES, "memory-requests"})


def test_a_gpu_that_has_the_mode_counters_must_show_them(judge):
    launches = launches_of("wave_modes", "gfx1100")
    for _, values in launches:
        del values["SQ_WAVE64_INSTS"]
    assert set(messages(judge("wave_modes", "gfx1100", launches), "fail")) == {"wave64-instructions"}
