"""Every field that two of a process's files hold is compared, in every domain."""

import pytest
from support import edit_database, said, writable_copy
from trace_edits import add_slice, edited_trace

from harness import validate
from harness.model import domains

CACHED, OF_ROCPROFV3 = "1.8-transferbench", "rocprofv3-transferbench"


@pytest.fixture
def copy(real_stack, tmp_path):
    """Without the ledger, so that only the other file can show a fault."""

    def make(name):
        folder = writable_copy(real_stack / name, tmp_path / name)
        for path in (*folder.rglob("ledger-*"), folder / "run.json"):
            path.unlink()
        return folder

    return make


def change(folder, script):
    edit_database(next(folder.rglob("*.db")), script)


def trace_of(folder):
    return edited_trace(next(path for path in folder.rglob("*") if path.suffix in (".pftrace", ".proto")))


def broken(folder, status="fail"):
    return {check.invariant for check in validate("integrity", folder).checks if check.status == status}


@pytest.mark.parametrize("name", [CACHED, OF_ROCPROFV3])
def test_the_unchanged_recordings_pass(copy, name):
    assert broken(copy(name)) == set()


@pytest.mark.parametrize(
    ("name", "table", "assignment", "invariant"),
    [
        (CACHED, "kernel_dispatch", "queue_id = queue_id % 6 + 1", "kernel-queue-equal"),
        (CACHED, "kernel_dispatch", "group_segment_size = 512", "kernel-lds-size-equal"),
        (CACHED, "kernel_dispatch", "private_segment_size = NULL", "kernel-scratch-size-equal"),
        (CACHED, "kernel_dispatch", "grid_size_x = 1, grid_size_y = grid_size_x", "kernel-grid-size-equal"),
        (CACHED, "memory_copy", "src_address = src_address + 8", "copy-source-address-equal"),
        (CACHED, "memory_copy", "dst_address = 0", "copy-destination-address-equal"),
        (CACHED, "memory_allocate", "size = size * 1024", "allocation-size-equal"),
        (CACHED, "memory_allocate", "address = address + 4096", "allocation-address-equal"),
        (CACHED, "memory_allocate", "agent_id = agent_id % 3 + 1", "allocation-agent-equal"),
        (CACHED, "memory_allocate", "stream_id = 3", "allocation-stream-equal"),
        (CACHED, "memory_allocate", "type = 'FREE'", "allocation-name-equal"),
        (CACHED, "memory_allocate", "start = start - 5000", "allocation-start-equal"),
        (CACHED, "memory_allocate", "`end` = start - 1", "end-after-start"),
        (CACHED, "memory_allocate", "size = 1 << 60", "field-in-range"),
        (OF_ROCPROFV3, "kernel_dispatch", "queue_id = (SELECT max(id) FROM {info_queue})", "kernel-queue-equal"),
        (OF_ROCPROFV3, "kernel_dispatch", "group_segment_size = 512", "kernel-lds-size-equal"),
        (OF_ROCPROFV3, "event", "parent_stack_id = 7", "hip-parent-id-equal"),
    ],
)
def test_one_wrong_field_of_one_row_fails(copy, name, table, assignment, invariant):
    change(folder := copy(name), f"UPDATE {{{table}}} SET {assignment} WHERE id = 10")
    assert invariant in broken(folder)


def test_a_kernels_registers_are_compared_with_its_symbols(copy):
    change(folder := copy(OF_ROCPROFV3), "UPDATE {info_kernel_symbol} SET arch_vgpr_count = arch_vgpr_count + 4")
    assert broken(folder) == {"kernel-vgpr-count-equal"}


def add_to_the_trace(folder, category):
    with trace_of(folder) as (trace, slices):
        call = next(one for one in slices if one.name == "hipGetLastError")
        start = call.end.timestamp + 10
        add_slice(trace, call, category, "ncclAllReduce", start, start + 10, corr_id=100_000)


@pytest.mark.parametrize("domain", ["rocm_rccl_api", "rocm_hsa_api", "rocm_marker_api", "rocm_rocdecode_api", "kokkos"])
def test_a_domain_that_the_database_has_lost_fails(copy, domain):
    add_to_the_trace(folder := copy(CACHED), domain)
    assert f"{domains.domain_of(domain).name}-in-database" in broken(folder)


def test_a_category_with_no_row_only_warns_and_one_row_makes_it_a_domain(copy, monkeypatch):
    add_to_the_trace(folder := copy(CACHED), "rocm_fft_api")
    assert broken(folder) == set() and "rocm_fft_api-in-database" in broken(folder, "warn")
    row = domains.Domain("fft", "rocFFT call", "api_call", "rocm_fft_api", "fft_api")
    monkeypatch.setattr(domains, "DOMAINS", (*domains.DOMAINS, row))
    monkeypatch.setattr(domains, "domain_of", domains.domain_of.__wrapped__)
    monkeypatch.setattr("harness.model.source.domain_of", domains.domain_of)
    assert "Expected each rocFFT call in the trace to be in the database too" in said(validate("integrity", folder))


def test_a_field_that_the_schema_lacks_is_listed(copy):
    change(folder := copy(CACHED), "ALTER TABLE {kernel_dispatch} ADD COLUMN cluster_size INTEGER")
    with trace_of(folder) as (_, slices):
        for one in (one for one in slices if "dispatch_id" in one):
            one.event.debug_annotations.add(name="wave_size", uint_value=64)
    [finding] = (
        check for check in validate("integrity", folder).checks if check.id == "kernels-agree" and not check.reason
    )
    assert all(words in finding.text.partition("not compared: ")[2] for words in ("`cluster_size`", "`wave_size`"))


def test_a_defect_excuses_only_the_rows_that_show_its_pattern(cpu, tmp_path):
    folder = writable_copy(cpu / "threads-legacy", tmp_path / "run")
    last = "(SELECT max(id) FROM {region} WHERE name_id = (SELECT id FROM {string} WHERE string = 'outer'))"
    change(folder, f"UPDATE {{region}} SET tid = 1 WHERE id = {last}")
    own = [check for check in validate("integrity", folder).checks if check.invariant == "user-thread-equal"]
    assert {(check.status, check.defect) for check in own} == {("warn", "ended-thread-named"), ("fail", None)}
