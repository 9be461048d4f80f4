"""Statistics, sizes, GPUs and parents in span checks."""

import json
import tarfile

import pytest
from compat.samples import Slice, validate_trace, write_trace
from support import DATA, TRACES, needs_shared, rule_file, said

from harness import UsageError, validate

MS = 10**6
SCALE, FILL, UPLOAD = "void ns::scale<4>(float*)", "fill(int)", "MEMORY_COPY_HOST_TO_DEVICE"
KERNEL, COPIES = {"name": "scale"}, {"kind": "copy"}
W7800 = DATA / "real/w7800-transpose"


def launch(id, name, start, length, **arguments):
    """A call at `start` ms, and its work."""
    call, category = (
        ("hipMemcpy", "rocm_memory_copy") if name == UPLOAD else ("hipLaunchKernel", "rocm_kernel_dispatch")
    )
    return [
        Slice(call, start * MS, start * MS + 10, "rocm_hip_api", {"corr_id": id}),
        Slice(name, (start + 1) * MS, (start + 1 + length) * MS, category, {"corr_id": id, **arguments}, track=2),
    ]


# `scale` lasts 1, 2, 3 and 10 ms: 16 in all, 4 on average, and 2.5 in the middle.
SLICES = [
    Slice("main", 0, 1000 * MS),
    Slice("solve(int)", 5 * MS, 300 * MS),
    *launch(1, SCALE, 10, 1),
    *launch(2, SCALE, 100, 2),
    *launch(3, SCALE, 200, 3),
    *launch(4, SCALE, 400, 10),
    *launch(5, FILL, 500, 1),
    *launch(6, UPLOAD, 600, 1, bytes=2000),
    *launch(7, UPLOAD, 700, 1, bytes=8000),
]


@pytest.fixture
def failure(tmp_path):
    """What fails, or nothing for a pass."""

    def judge(check, slices=SLICES, path=None, **more):
        path = path or write_trace(tmp_path / "perfetto-trace.proto", slices, **more)
        result = validate(rule_file(tmp_path, check), path)
        assert any(one.id == "c0" for one in result.checks)
        return "\n".join(one.message for one in result.checks if (one.id, one.status) == ("c0", "fail"))

    return judge


@pytest.mark.parametrize(
    "check",
    [
        {"span": KERNEL, "count": 4, "mean_ns": 4e6, "median_ns": 2.5e6, "p95_ns": 10e6, "total_ns": 16e6},
        {"span": {"name": SCALE}, "count": 4},
        {"span": {"name": "solve"}, "count": 0},  # only a kernel has a plain name
        {"span": COPIES, "bytes": {"min": 2000, "max": 8000}},
        {"span": {**KERNEL, "parent": "solve(int)"}, "count": 3},
        {"span": {**KERNEL, "parent": "main"}, "count": 1},
        {"span": {"parent": "hipLaunchKernel"}, "count": 5},
        {"span": {"kind": "hip", "parent": "main"}, "count": 4},
        {"span": {"parent": FILL}, "count": 0},
        {"span": {}, "order": ["main", "scale", "fill"]},
        {"span": {"kind": "kernel"}, "outline": [{"name": "scale", "count": 4, "depth": 0}]},
    ],
    ids=str,
)
def test_passes(failure, check):
    assert not failure(check)


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ({"span": KERNEL, "mean_ns": {"max": 3e6}}, 'mean of 4 spans named "scale" to be at most 3 ms, found 4 ms'),
        ({"span": KERNEL, "median_ns": {"min": 3e6}}, "to be at least 3 ms, found 2.5 ms. The shortest"),
        ({"span": KERNEL, "p95_ns": {"max": 9e6}}, "at 0.401000 s, lasts 10 ms"),
        ({"span": KERNEL, "total_ns": {"max": 16e6 - 1}}, "to be at most 15,999,999 ns, found 16,000,000 ns"),
        ({"span": KERNEL, "duration_ns": {"max": 1e6}}, "at 0.401000 s lasts 10 ms. 3 of 4"),
        ({"span": COPIES, "bytes": 1000}, "at 0.701000 s moves 8,000 bytes. 2 of 2"),
        ({"span": COPIES, "arguments": {"bytes": {"max": 5}}}, "to be at most 5, found 8000"),
        (
            {"span": {"name": "absent"}, "count": {"min": 0}, "total_ns": {"max": 1}},
            "at least one span for the total, found 0 spans",
        ),
        ({"span": KERNEL, "bytes": {"max": 1}}, "holds no size for 4 of 4"),
        ({"span": {**KERNEL, "gpu": 1}, "count": 0}, "names no GPU for 4 of"),
        ({"span": {"name": "main", "gpu": 1}, "count": 0}, "only kernels and copies have a GPU"),
        ({"span": {"name": "fill", "parent": "solve(int)"}}, '1 span named "fill" under "solve(int)", found 0'),
        ({"span": {}, "order": ["fill", "scale"]}, 'Expected "fill" to appear before "scale"'),
    ],
    ids=str,
)
def test_fails(failure, check, words):
    assert words in failure(check)


def test_what_a_file_lacks_never_passes(failure):
    total = {"span": {"kind": "kernel"}, "total_ns": {"max": 1e12}}
    assert "never ends" in failure(total, [*SLICES, Slice(FILL, 900 * MS, None, "rocm_kernel_dispatch", track=2)])
    assert "lost packets" in failure(total, dropped=1)
    no_calls = [one for one in SLICES if one.category != "rocm_hip_api"]
    assert "lacks the parent HIP call" in failure({"span": {**KERNEL, "parent": "main"}, "count": 0}, no_calls)


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ({"span": {}, "total_ns": 1, "processes": "total"}, "applies per process"),
        ({"span": {}, "elapsed_ns": 1, "processes": "total"}, "applies per process"),
        ({"span": {}, "mean_ns": 1, "processes": "total", "format": "timemory"}, "applies per process"),
        ({"span": {}, "elapsed_ns": 1, "format": "timemory"}, "has no timestamps"),
        ({"span": {}, "p95_ns": 1, "format": "timemory"}, "a timemory profile has"),
        ({"span": {"gpu": 0}, "format": "timemory"}, "a timemory profile has"),
        ({"span": {"gpu": 0, "kind": "hip"}}, "only kernels and copies"),
        ({"span": {"kind": "hip"}, "bytes": 1}, "only copies"),
        ({"span": {}, "mean_ns": {"min": 2, "max": 1}}, "swap them"),
    ],
)
def test_rules_that_no_file_can_answer(tmp_path, check, words):
    with pytest.raises(UsageError, match=words):
        validate(rule_file(tmp_path, check), TRACES / "gpu-connect-legacy")


@pytest.mark.parametrize(
    ("check", "passes"),
    [
        ({"span": {"name": "step"}, "total_ns": 900, "mean_ns": 180}, True),
        ({"span": {"name": "step", "parent": "solve"}, "count": 4, "mean_ns": 200}, True),
        ({"span": {"name": "step"}, "mean_ns": {"max": 179}}, False),
        ({"span": {"name": "absent"}, "count": {"min": 0}, "mean_ns": {"max": 1}}, False),
    ],
)
def test_a_profile_has_totals_and_parents(tmp_path, check, passes):
    rows = [("main", 0, 1, 1000), ("solve", 1, 1, 850), ("step", 2, 4, 800), ("step", 1, 1, 100)]
    graph = [
        {
            "prefix": f">>> {'|_' * bool(depth)}{name}",
            "depth": depth,
            "entry": {"laps": laps, "accum": total},
            "stats": {},
        }
        for name, depth, laps, total in rows
    ]
    (path := tmp_path / "wall_clock.json").write_text(
        json.dumps({"timemory": {"wall_clock": {"ranks": [{"graph": graph}]}}})
    )
    result = validate(rule_file(tmp_path, {"format": "timemory", **check}), path)
    assert bool(result) == passes, said(result)


def test_upstreams_labels_stay_whole_names(tmp_path):
    trace = write_trace(tmp_path / "perfetto-trace.proto", SLICES)
    for flags in ([], ["-m", "rocm_kernel_dispatch", "-c", 4, "-d", 0]):
        assert [validate_trace(trace, "-l", name, *flags).code for name in ("scale", SCALE)] == [1, 0]


def test_the_real_profilers_two_gpus(failure, tmp_path):
    with tarfile.open(TRACES / "virtual-gpus.tar.xz") as archive:
        for member in archive:
            if member.isfile() and "/transferbench/" in member.name:
                (tmp_path / member.name.split("/")[-1]).write_bytes(archive.extractfile(member).read())
    launches = json.loads(next(tmp_path.glob("ledger-*")).read_text())["kernels"]["copy_kernel"]
    for gpu, words in ((0, ""), (1, ""), (2, '24 spans named "copy_kernel" on GPU 2, found 0')):
        check = {"span": {"name": "copy_kernel", "gpu": gpu}, "count": launches // 2}
        assert (words in (failed := failure(check, path=tmp_path))) and bool(failed) == bool(words)


@needs_shared
def test_the_w7800(failure):
    """The figures are those of plain SQL on the database."""
    kernel = {"name": "transpose_a", "gpu": 0, "parent": "hipLaunchKernel"}
    assert not failure({"span": kernel, "count": 1000, "mean_ns": {"min": 4_485_937, "max": 4_485_938}}, path=W7800)
    sizes = {"span": COPIES, "bytes": {"min": 24_526_848, "max": 33_554_432}}
    assert not failure(sizes, path=W7800)
    assert "moves 24,526,848 bytes" in failure({**sizes, "bytes": 33_554_432}, path=W7800)
    assert "holds no size" in failure({**sizes, "format": "perfetto"}, path=W7800)
    assert "holds no size" in failure(sizes, path=next(W7800.glob("*.proto")))


@needs_shared
def test_work_that_joins_an_hsa_call_has_the_hip_call_around_it(failure):
    trace = DATA / "real/rocprofv3-gfx1035/output_results.pftrace"
    assert not failure({"span": {"name": "mat_mult", "parent": "hipLaunchKernel"}, "count": 1}, path=trace)
    assert not failure({"span": {**COPIES, "parent": "hipMemcpy"}, "count": 3}, path=trace)
