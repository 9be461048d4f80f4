"""The last line names all that was skipped."""

import pytest
from msgspec.structs import replace

from harness.report.summary import headline
from harness.result import Finding, Reason, Result, RunInfo, Status

PASSES = Finding("sound", Status.PASS, "it is")


def skip(reason=Reason.UNSUPPORTED, capability=None, id="launch"):
    return Finding(id, Status.SKIP, "why", reason, capability=capability)


def launch(title, *findings, host="n1", profiler="1.8.0"):
    run = RunInfo("folder", host, profiler_version=profiler, mode=title.partition(":")[2] or "run")
    return Result(tuple(replace(one, rules=title) for one in findings), (run,))


def each(titles, *findings):
    return [launch(title, *findings) for title in titles.split()]


NO_INSTRUMENTER = [
    launch("cpu/functions:baseline", skip(Reason.NOT_APPLICABLE)),
    *each("cpu/functions:rewrite cpu/functions:instrument cpu/functions-legacy:rewrite", skip(Reason.NO_PROFILER)),
]
CASES = {
    "cpu/functions* (instrumentation)": [*NO_INSTRUMENTER, launch("cpu/fork", PASSES)],
    "cpu/causal (no tool for the mode causal)": each("cpu/causal:causal", skip(Reason.NO_PROFILER)),
    "cpu/* (no profiler)": [launch(one, skip(Reason.NO_PROFILER), profiler=None) for one in ("cpu/a", "cpu/b:rewrite")],
    "cpu/*-legacy (the legacy trace)": [
        *each("cpu/mpi cpu/fork", PASSES),
        *each("cpu/mpi-legacy cpu/fork-legacy", skip(capability="legacy_trace")),
    ],
    "counters/*, sdma (too few GPUs); cpu/mpi (needs mpi)": [
        *each("counters/a counters/b sdma", skip(Reason.NO_GPU)),
        launch("cpu/mpi", skip(Reason.CLOSED_GATE, "mpi")),
        launch("cpu/mpi-legacy", PASSES),
    ],
    "counters/a, counters/b (too few GPUs)": [
        *each("counters/a counters/b", skip(Reason.NO_GPU)),
        launch("counters/c", PASSES),
    ],
    "app:run, app:causal": [*each("app app:causal", skip(Reason.WORKLOAD_SKIPPED)), launch("app:sample", PASSES)],
    "sdma on n[2-3] (SDMA usage)": [
        launch("sdma", PASSES),
        *(launch("sdma", skip(capability="sdma_usage"), host=host) for host in ("n2", "n3")),
    ],
    "app in 1 of 2 runs": [launch("app", PASSES), launch("app", skip())],
    "XGMI, PCIe; the check mine": [
        launch("app", PASSES, skip(capability="xgmi", id="a"), skip(capability="pcie", id="b"), skip(id="mine"))
    ],
    "the checks a, b, c, d, e and 2 more": [launch("app", PASSES, *(skip(id=id) for id in "abcdefg"))],
    "": [launch("app", PASSES)],
}


@pytest.mark.parametrize("expected", CASES)
def test_the_last_line_names_what_was_skipped(expected):
    assert headline(Result.join(CASES[expected])).partition("; not checked: ")[2] == expected
