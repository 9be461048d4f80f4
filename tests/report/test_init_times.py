"""What `init --max-slowdown` drafts, and what every draft leaves out."""

import json
import shutil
from itertools import count

import pytest
from click.testing import CliRunner
from compat.samples import Slice, write_trace
from support import DATA, TRACES, edit_database, findings, needs_shared, said

from harness import validate
from harness.cli.main import main

MS = 1_000_000


def init(*arguments):
    return CliRunner().invoke(main, ["init", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def drafted(tmp_path):
    def draft(path, percent=20):
        done = init("--max-slowdown", percent, path)
        assert done.exit_code == 0 and "left out" not in done.stderr, done.output
        (rules := tmp_path / "rules.json").write_text(done.stdout)
        return rules

    return draft


@pytest.fixture
def traced(tmp_path):
    """A trace of a program of 1,000 ms with 10 kernels of 2 ms and 10 copies of 1 ms, unless told otherwise."""
    numbers = count()

    def trace(program=1000, kernel=2, copy=1, launches=10, folder=None, kernels=("k(int)",)):
        slices = [Slice("main", 0, int(program * MS))]
        work = [(name, kernel, "rocm_kernel_dispatch") for name in kernels for _ in range(launches)]
        work += [("MEMORY_COPY_HOST_TO_DEVICE", copy, "rocm_memory_copy")] * launches
        for place, (name, length, category) in enumerate(work, 1):
            slices.append(Slice(name, place * 10 * MS, int((place * 10 + length) * MS), category, track=2))
        return write_trace((folder or tmp_path) / f"perfetto-trace-{next(numbers)}.proto", slices)

    return trace


def failing(rules, path):
    return {id for id, _ in findings(validate(rules, path), "fail")}


@pytest.mark.parametrize(("milliseconds", "failures"), [(119, set()), (121, {"region-solve-time"})])
def test_a_draft_limits_the_long_ranges_of_roctx(drafted, tmp_path, milliseconds, failures):
    def trace(name, solve, brief):
        ranges = [Slice("solve", start * MS, (start + solve) * MS, "rocm_marker_api") for start in (100, 300, 500)]
        ranges.append(Slice("brief", 800 * MS, (800 + brief) * MS, "rocm_marker_api"))
        return write_trace(tmp_path / f"{name}.proto", [Slice("main", 0, 1000 * MS), *ranges])

    trusted = trace("trusted", 100, 1)
    assert failing(drafted(trusted), trace("later", milliseconds, 5)) == failures
    listing = CliRunner().invoke(main, ["inspect", str(trusted)]).stdout
    assert ["solve", "3", "300", "ms", "100", "ms"] in [line.split() for line in listing.splitlines()]


@pytest.mark.parametrize(
    ("times", "failures"),
    [
        ({}, set()),
        ({"program": 1190, "kernel": 2.39, "copy": 1.19}, set()),
        ({"program": 500, "kernel": 1, "copy": 0.5}, set()),
        ({"program": 1210}, {"program-time"}),
        ({"kernel": 2.41}, {"kernel-k-time"}),
        ({"kernel": 2.41, "launches": 8}, {"kernel-k-time"}),
        ({"copy": 1.21}, {"copy-HOST-TO-DEVICE-time"}),
    ],
)
def test_a_draft_fails_what_is_slower_than_the_limit(traced, drafted, times, failures):
    assert failing(drafted(traced()), traced(**times)) == failures


def test_the_failure_gives_both_times(traced, drafted):
    result = validate(drafted(traced()), traced(program=3000))
    assert "to be at most 1.2 s, found 3 s" in said(result)


def test_kernels_are_timed_over_all_processes(tmp_path, traced, drafted):
    def launch(name, second):
        (folder := tmp_path / name).mkdir()
        traced(program=900, launches=0, folder=folder)
        traced(program=950, kernel=1, folder=folder, kernels=("k(int)", "other"))
        traced(kernel=second, folder=folder)
        return folder

    rules = drafted(launch("trusted", 3))
    assert failing(rules, launch("within", 3.7)) == set()
    result = validate(rules, launch("over", 3.9))
    assert "the mean of 20 kernels" in said(result) and "to be at most 2.4 ms, found 2.45 ms" in said(result)


def test_kernels_beyond_the_longest_25_are_timed_together(traced, drafted):
    rules = drafted(traced(launches=1, kernels=[f"k{n}" for n in range(30)]))
    checks = {check["id"]: check for check in json.loads(rules.read_text())["checks"]}
    assert sum("mean_ns" in check for check in checks.values()) == 25 + 2
    assert checks["every-kernel-time"]["mean_ns"] == {"max": 2.4 * MS}


def test_a_brief_kernel_gets_room_for_noise_and_the_user_is_told(traced, drafted):
    trusted = traced(kernel=0.004, launches=1)
    assert "kernel-k-time allow a slowdown of over 20%" in init("--max-slowdown", 20, trusted).stderr
    rules = drafted(trusted)
    assert failing(rules, traced(kernel=0.007, launches=1)) == set()
    assert failing(rules, traced(kernel=0.009, launches=1)) == {"kernel-k-time"}


def test_a_real_repeat_passes(drafted):
    assert validate(drafted(TRACES / "gpu-connect-cached", 5), TRACES / "gpu-connect-legacy").verdict == "pass"


@needs_shared
def test_slower_kernels_in_a_real_database(tmp_path, drafted):
    [real] = (DATA / "real/mi308x-transpose").glob("*.db")
    fast = shutil.copyfile(real, tmp_path / "fast.db")
    edit_database(fast, "update {kernel_dispatch} set end = start + (end - start) / 3")
    assert failing(drafted(fast), real) == {"kernel-transpose-a-time"}


def test_wrong_calls(tmp_path, traced):
    no_spans = write_trace(tmp_path / "counters.proto", counters={"CPU Page Faults": [1, 2]})
    for arguments, words in (
        (("--max-slowdown", "-1", traced()), "a percentage of 0 or more"),
        (("--max-slowdown", "10", "--site", traced()), "cannot be used with --site"),
        (("--max-slowdown", "10", no_spans), "found nothing to time"),
    ):
        done = init(*arguments)
        assert (done.exit_code, done.stdout) == (2, "") and words in done.stderr


def test_no_bound_is_beyond_what_a_gpu_reads():
    checks = {check["id"]: check for check in json.loads(init(TRACES / "gpu-connect-legacy").stdout)["checks"]}
    highest = {"gpu-power": 1500, "gpu-temperature": 120, "pcie-width": 16, "xgmi-width": 16}
    assert {name: checks[f"{name}-in-range"]["max"] for name in highest} == highest


@needs_shared
@pytest.mark.parametrize("name", ["rocprofv3-gfx1035", "mi250x-pmc"])
def test_what_belongs_to_the_runtime_or_the_machine_is_left_out(name):
    text = init(DATA / "real" / name).stdout
    assert "hipMalloc" in text and "mat_mult" in text
    assert not [word for word in ("hsa", "HSA", "__hip", "mbind", "[1]") if word in text]
