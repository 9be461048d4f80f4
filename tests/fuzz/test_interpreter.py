"""The interpreter's ledger and `repro.cpp`, against what the host runtime and a ROCTx library saw."""

import json
import os
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path
from typing import get_args

import msgspec
import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent
from support import ROOT, rule_file, said

from harness import validate
from harness.fuzz import plans
from harness.fuzz.generator import AWKWARD_NAMES
from harness.fuzz.program import Target
from harness.fuzz.reproducer import reproducer
from harness.fuzz.space import Space
from harness.launch.build import HOST, build
from harness.profiler.plan_step import Action
from harness.profiler.plan_step import PlanStep as Step

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("interpreter")]

RUNTIME = ROOT / "apps/backends/host"
MARKED = (Step("region", "inner", times=2), Step("print"))
NODES = (Step("kernel", times=2, blocks=(2, 1, 3)), Step("template-kernel"))
EVERY_STEP = (
    *(
        Step(action, gpu=gpu, peer=1 - gpu, stream=stream)
        for action in sorted(plans.ON_GPU - {"graph"})
        for gpu, stream in ((1, 1), (0, "null"), (1, "blocking"))
    ),
    *(Step(action, stream=2, count=3, steps=NODES) for action in plans.GRAPHS),
    *(Step("region", name) for name in AWKWARD_NAMES),
    *(Step(action, steps=(*MARKED, Step("kernel"))) for action in ("roctx-range", "pause", "allocate")),
    *(Step(action, count=2, steps=(*MARKED, Step("copy-to-host"), Step("lock"))) for action in plans.THREADS),
    *(Step(action, times=2, steps=MARKED) for action in plans.CHILDREN),
    *(
        Step(action, "started", steps=(Step("roctx-mark", "mark"),))
        for action in ("roctx-start-stop", "roctx-handover")
    ),
    *map(Step, ("overlap", "roctx-overlap", "spin", "leave-thread")),
    Step("exit", status=3),
)


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    """Runs a program with a ROCTx library that logs, and gives its folder and what it printed."""
    library = tmp_path_factory.mktemp("roctx") / "librocprofiler-sdk-roctx.so.1"
    compile_source("-shared", "-fPIC", Path(__file__).with_name("logging_roctx.cpp"), "-o", library)

    def run(program, plan=None):
        folder = tmp_path_factory.mktemp("run")
        (folder / "plan.json").write_bytes(plan if isinstance(plan, bytes) else msgspec.json.encode(plan))
        env = {"LD_LIBRARY_PATH": library.parent, "HARNESS_LEDGER_DIR": folder, "HARNESS_HOST_CALLS": folder / "calls"}
        arguments = [] if plan is None else [folder / "plan.json"]
        return folder, subprocess.run([program, *arguments], env=env, capture_output=True, text=True, timeout=120)

    return run


@pytest.fixture(scope="module")
def interpreter():
    return build(["plan"], HOST, print)[0]


def compile_source(*arguments, compiler="c++"):
    env = {**os.environ, "HIP_PLATFORM": "amd"}
    done = subprocess.run([compiler, "-std=c++17", *arguments], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr


def ranges_in(done):
    rows = (line.split()[1:] for line in done.stderr.splitlines() if line.startswith("range "))
    return [(int(tid), int(start), int(end), bytes.fromhex(name[1:]).decode()) for tid, start, end, name in rows]


def what_it_did(folder, done):
    """Only the interpreter asks what the GPUs are."""
    entries = map(json.loads, (folder / "calls").read_text().splitlines())
    keys = ("type", "name", "gpu", "grid", "workgroup", "source", "destination", "bytes")
    work = Counter(str([entry.get(key) for key in keys]).replace("shapes::", "") for entry in entries)
    work = {key: count for key, count in work.items() if not any(map(key.count, ("process", "Properties", "PCIBus")))}
    return work, Counter(name for *_, name in ranges_in(done)), done.stdout.count("A line of"), done.returncode


def test_a_reproducer_does_what_the_interpreter_does(interpreter, launch, tmp_path):
    assert {one.step.do for one in plans.walk(EVERY_STEP)} == set(get_args(Action)) - {"traced-lock", "raise"}
    (tmp_path / "repro.cpp").write_text(reproducer(EVERY_STEP))
    compile_source(f"-I{RUNTIME}", tmp_path / "repro.cpp", RUNTIME / "runtime.cpp", "-o", tmp_path / "repro", "-ldl")
    work, ranges, lines, status = expected = what_it_did(*launch(interpreter, EVERY_STEP))
    # Each of these prints once: a range, a pause, an allocation, 4 threads and 4 children. The pause hides its regions.
    assert (ranges["inner"], lines, status) == (2 * 10, 11, 3)
    assert sum(count for key, count in work.items() if key.startswith("['kernel'") and "[2, 1, 3]" in key) == 2 * 2 * 3
    assert (ranges["started"], ranges["mark"]) == (2, 2)
    assert sum(count for key, count in work.items() if key.endswith(f" {4 * 65536}]")) == 3 * 3  # the 2D copies
    assert what_it_did(*launch(tmp_path / "repro")) == expected


def test_every_reproducer_compiles(tmp_path):
    """Each is in a namespace of one file, since compiling the headers takes most of the time."""
    generated = [one.plan for one in map(Space.of(1, Target(gpus=2), plans.FEATURES).program, range(40))]
    alone = [(Step(action),) for action in get_args(Action) if action != "traced-lock"]
    sources = [reproducer(plan).splitlines() for plan in (*generated, *alone)]
    lines = sorted({line for source in sources for line in source if line.startswith("#include")})
    for number, source in enumerate(sources):
        code = (line for line in source if not line.startswith("#include"))
        lines += [f"namespace n{number} {{", *code, "}", "#undef CHECK", "#undef LAUNCH"]
    (tmp_path / "all.cpp").write_text("\n".join(lines))
    compile_source("-fsyntax-only", f"-I{RUNTIME}", tmp_path / "all.cpp")


@pytest.mark.skipif(not shutil.which("hipcc"), reason="needs hipcc")
def test_a_reproducer_with_every_step_builds_with_hipcc(tmp_path):
    (tmp_path / "repro.cpp").write_text(reproducer(EVERY_STEP))
    flags = ("-O0", "--offload-arch=gfx90a", "-pthread", tmp_path / "repro.cpp", "-o", tmp_path / "repro", "-ldl")
    compile_source(*flags, compiler="hipcc")
    assert b"amdhsa--gfx90a" in (tmp_path / "repro").read_bytes()


def write_trace(folder, ranges):
    """As a faithful profiler would. Each range has a track of its own, so that ranges can overlap."""
    ledgers = (json.loads(file.read_text()) for file in folder.glob("ledger-*.json"))
    [main] = (ledger for ledger in ledgers if "parent" not in ledger)
    own, trace = {thread["tid"] for thread in main["threads"]}, Trace()
    trace.packet.add(track_descriptor={"uuid": 2**31, "process": {"pid": main["pid"], "process_name": "plan"}})
    for tid in own:
        trace.packet.add(track_descriptor={"uuid": tid, "thread": {"pid": main["pid"], "tid": tid}})
    for track, (tid, start, end, name) in enumerate((one for one in ranges if one[0] in own), start=2**32):
        trace.packet.add(track_descriptor={"uuid": track, "parent_uuid": tid, "name": str(track)})
        begin = {"type": TrackEvent.TYPE_SLICE_BEGIN, "name": name, "categories": ["rocm_marker_api"]}
        for time, event in ((start, begin), (end, {"type": TrackEvent.TYPE_SLICE_END})):
            trace.packet.add(trusted_packet_sequence_id=1, timestamp=time, track_event={"track_uuid": track, **event})
    (folder / "perfetto-trace.proto").write_bytes(trace.SerializeToString())


def test_the_check_of_regions_passes_a_faithful_trace_and_no_other(interpreter, launch, tmp_path):
    rules = rule_file(tmp_path, {"truth": "regions"})

    def verdicts(folder, ranges):
        write_trace(folder, ranges)
        result = validate(rules, folder / "perfetto-trace.proto")
        return {check.status for check in result.checks if check.id == "c0"}, said(result)

    generated = (one.plan for one in map(Space.of(2, Target(), plans.CPU_FEATURES).program, range(40)))
    for plan in filter(plans.recorded_regions, generated):
        folder, done = launch(interpreter, plan)
        assert verdicts(folder, ranges_in(done))[0] == {"pass"}, (
            msgspec.json.encode(plan),
            verdicts(folder, ranges_in(done)),
        )

    folder, done = launch(interpreter, [Step("overlap")])
    (tid, start, end, name), (_, later_start, later_end, later_name) = ranges_in(done)
    assert verdicts(folder, [(tid, start, later_end, name), (tid, later_start, end, later_name)])[0] == {"fail"}


def test_a_plan_can_end_by_a_signal_after_its_ledger_is_written(interpreter, launch):
    folder, done = launch(interpreter, [Step("kernel"), Step("raise")])
    assert done.returncode == -signal.SIGINT
    assert json.loads(next(folder.glob("ledger-*.json")).read_text())["kernels"] == {"plain_kernel": 1}


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (b'[{"do": "spin"', "expected '}' at byte 14"),
        (b'[{"do": "spin", "tims": 2}]', 'a known key in place of "tims"'),
        (b'[{"do": "region", "steps": [{"do": "fork"}]}]', '"fork" is unknown, or is not allowed inside another'),
        (b'[{"do": "graph", "steps": [{"do": "wait"}]}]', "a graph takes only kernels"),
        (b'[{"do": "graph", "stream": "null"}]', "HIP cannot capture the null stream"),
        (b'[{"do": "wait", "stream": "nul"}]', 'number, "null" or "blocking" at byte 31'),
    ],
)
def test_a_bad_plan_is_named(interpreter, launch, plan, message):
    folder, done = launch(interpreter, plan)
    assert done.returncode == 2 and message in done.stderr
    assert not list(folder.glob("ledger-*"))
