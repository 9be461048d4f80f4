"""Shifting all times, renumbering ids or reordering rows never changes a verdict, on healthy runs and faulty ones."""

import tarfile
from functools import cache
from random import Random

import pytest
from equivalents import REWRITES, shift_times
from support import TRACES, edit_database, writable_copy

from harness import validate

LOST_COPY = "DELETE FROM {memory_copy} WHERE id = 3"
LATE_KERNEL = "UPDATE {kernel_dispatch} SET `end` = `end` + 5000000000 WHERE id = 2"

# Each case is a recording, its rule set, a fault to give its database, and the verdict.
QUICK = {
    "1.4": ("real-stack/1.4-sdma", "sdma", None, "pass"),
    "1.8-lost-copy": ("real-stack/1.8-sdma", "sdma", LOST_COPY, "fail"),
    "rocprofv3": ("real-stack/rocprofv3-sdma", "sdma", None, "pass"),
}
SLOW = {
    "1.8": ("real-stack/1.8-sdma", "sdma", None, "pass"),
    "1.4-legacy": ("real-stack/1.4-gpu-connect", "gpu-connect", None, "pass"),
    "1.4-silent-gpu": ("real-stack/1.4-one-gpu-silent", "gpu-connect", None, "fail"),
    "1.8-threads": ("real-stack/1.8-stress", "stress", None, "pass"),
    "rocprofv3-late-kernel": ("real-stack/rocprofv3-sdma", "sdma", LATE_KERNEL, "fail"),
    "rocprofv3-graph": ("programs/graph", "integrity", None, "pass"),
    "1.8-ranks": ("cpu-1.8/mpi", "cpu/mpi", None, "pass"),
    "1.8-window": ("cpu-1.8/window", "cpu/window", None, "pass"),
}
CASES = QUICK | SLOW | {"events": ("formats/sdma", "sdma", None, "pass")}


def verdicts(rules, folder):
    result = validate(rules, folder)
    found = {(c.id, c.invariant, c.status, c.reason, c.artifact, c.metric, c.gpu, c.defect) for c in result.checks}
    return result.verdict, found


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Gives a case's folder and its verdicts."""
    top = tmp_path_factory.mktemp("originals")

    @cache
    def unpack(name):
        with tarfile.open(TRACES / f"{name}.tar.xz") as archive:
            archive.extractall(top, filter="data")

    @cache
    def prepare(case):
        recording, rules, fault, verdict = CASES[case]
        unpack(recording.partition("/")[0])
        folder = writable_copy(top / recording, top / case)
        if fault:
            edit_database(next(folder.rglob("*.db")), fault)
        found = verdicts(rules, folder)
        assert found[0] == verdict
        return folder, found

    return prepare


def contents(folder):
    return [path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()]


@pytest.mark.parametrize("rewrite", REWRITES)
@pytest.mark.parametrize("case", [*QUICK, *(pytest.param(case, marks=pytest.mark.slow) for case in SLOW)])
def test_an_equivalent_run_has_the_same_verdicts(original, tmp_path, case, rewrite):
    folder, expected = original(case)
    copy = writable_copy(folder, tmp_path / "run")
    rewrite(copy, Random(case))
    assert contents(copy) != contents(folder)
    assert verdicts(CASES[case][1], copy) == expected


def test_a_later_run_with_the_ledgers_events_has_the_same_verdicts(original, tmp_path):
    folder, expected = original("events")
    copy = writable_copy(folder, tmp_path / "run")
    shift_times(copy, Random(0))
    [events] = copy.glob("ledger-*.bin")
    assert events.read_bytes() != (folder / events.name).read_bytes()
    assert verdicts("sdma", copy) == expected
