import json
import os
import re
import subprocess
from array import array
from collections import Counter, defaultdict
from functools import cache
from itertools import islice
from pathlib import Path

import pytest
from support import ROOT

from harness.launch.project import build_project

pytestmark = pytest.mark.slow


def test_regions_go_through_roctx_where_there_is_no_user_api(tmp_path):
    library, program = tmp_path / "librocprofiler-sdk-roctx.so.1", tmp_path / "volume"
    subprocess.run(["c++", "-shared", "-fPIC", Path(__file__).with_name("mock_roctx.cpp"), "-o", library], check=True)
    subprocess.run(["c++", "-std=c++17", ROOT / "apps/cpu/volume.cpp", "-o", program, "-ldl"], check=True)
    env = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path), "HARNESS_LEDGER_DIR": str(tmp_path)}
    printed = subprocess.run([program, "100"], env=env, capture_output=True, text=True, check=True).stdout
    assert Counter(printed.splitlines()) == {
        "push one_of_10": 10,
        "push one_of_100": 100,
        "pop": 110,
        "Result: PASSED": 1,
    }
    [thread] = json.loads(next(tmp_path.glob("ledger-*.json")).read_text())["threads"]
    assert [region["count"] for region in thread["regions"]] == [10, 100]


@pytest.fixture(scope="module")
def built():
    return cache(lambda name: build_project(ROOT / "apps/cpu", lambda _: None, name))


def launched(program, folder, **env):
    env = {**os.environ, "HARNESS_LEDGER_DIR": str(folder), "UCX_TLS": "self,sm", **env}
    done = subprocess.run([program], env=env, capture_output=True, text=True, check=True, timeout=300)
    if done.stdout.startswith("Skipped: "):
        pytest.skip(done.stdout)
    assert done.stdout == "Result: PASSED\n"
    [ledger] = (json.loads(path.read_text()) for path in folder.glob("ledger-*.json"))
    return ledger, done.stderr


@pytest.mark.parametrize("name", ["openmp", "kokkos", "shmem", "ucx"])
def test_without_its_library_a_workload_says_what_to_install(tmp_path, name):
    subprocess.run(["c++", "-std=c++17", ROOT / f"apps/cpu/{name}.cpp", "-o", tmp_path / name, "-ldl"], check=True)
    assert re.fullmatch(
        r"Skipped: built without .*; install lib.*\n", subprocess.check_output([tmp_path / name], text=True)
    )


@pytest.mark.parametrize(
    ("name", "call", "moved"),
    [("kokkos", "saved <- sums [deep_copy]", 4 * 1000 * 8), ("ucx", "ucp_put_nbx", 500 + 1000 + 1500 + 2000)],
)
def test_a_workload_lists_its_bytes(built, tmp_path, name, call, moved):
    ledger, _ = launched(built(name), tmp_path)
    [thread] = ledger["threads"]
    assert [region["bytes"] for region in thread["regions"] if region["name"] == call] == [moved]


@pytest.mark.parametrize("policy", ["passive", "active"])
def test_the_openmp_ledger_is_what_the_runtime_tells_a_tool(built, tmp_path, policy):
    tool = tmp_path / "tool.so"
    subprocess.run(["c++", "-shared", "-fPIC", Path(__file__).with_name("ompt_logger.cpp"), "-o", tool], check=True)
    ledger, log = launched(built("openmp"), tmp_path, OMP_TOOL_LIBRARIES=str(tool), OMP_WAIT_POLICY=policy)
    stacks, places, times = defaultdict(list), Counter(), defaultdict(list)
    for thread, name, edges, time in map(str.split, log.splitlines()):
        stack = stacks[thread]
        if int(edges) & 1:
            stack.append((name, int(time)))
        if int(edges) & 2:
            places[(int(thread), *(outer for outer, _ in stack))] += 1
            times[int(thread), name].append((stack.pop()[1], int(time)))
    regions = [(thread["tid"], region) for thread in ledger["threads"] for region in thread["regions"]]
    assert places == {(tid, *region["within"], region["name"]): region["count"] for tid, region in regions}

    words = iter(array("q", next(tmp_path.glob("ledger-*.bin")).read_bytes()))
    for table in ledger["events"]:
        for _ in range(table["rows"]):
            thread, start, end, _, inner_start, inner_end, *_ = islice(words, 4 + len(table["fields"]))
            fitting = (
                one
                for one in times[thread, table["name"]]
                if start <= one[0] <= inner_start and inner_end <= one[1] <= end
            )
            times[thread, table["name"]].remove(next(fitting))
    assert not any(times.values())
