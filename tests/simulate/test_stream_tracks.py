"""The mock profiler puts work on a created stream where the real writers do."""

import sys

import pytest

from harness.profiler.formats.perfetto.reader import read_trace

ONE_LAUNCH_ON_EACH_STREAM = """
import json, os, time
gpu = os.environ["HARNESS_HOST_DEVICES"].split(",")[0].replace("-", ":")
with open(os.environ["HARNESS_HOST_CALLS"], "a") as log:
    for call, stream in enumerate(["(nil)", "0x5000"], 1):
        launch = {"type": "call", "name": "hipLaunchKernel", "args": {"stream": stream}}
        kernel = {"type": "kernel", "name": "fill", "gpu": gpu, "grid": [64, 1, 1], "workgroup": [64, 1, 1]}
        for entry in (launch, kernel):
            start = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
            print(json.dumps({"tid": os.getpid(), "call": call, "start": start, "end": start + 100, **entry}), file=log)
"""


@pytest.mark.parametrize(
    ("machine", "legacy", "category"),
    [
        ("profiler-1.4", "ON", "rocm_hip_stream"),
        ("profiler-1.4", "OFF", "rocm_kernel_dispatch"),
        ("profiler-1.8", "OFF", "rocm_hip_stream"),
    ],
)
def test_the_track_of_a_kernel_on_a_created_stream(node, machine, legacy, category):
    node, domains = node(machine), "hip_runtime_api,kernel_dispatch"
    node.run("--", sys.executable, "-Sc", ONE_LAUNCH_ON_EACH_STREAM, TRACE_LEGACY=legacy, ROCM_DOMAINS=domains)
    kernels = read_trace(node.out / "perfetto-trace.proto").kernels
    assert [kernels.strings[code] for code in kernels.category] == ["rocm_kernel_dispatch", category]
    assert not any("node_id" in arguments for arguments in kernels.arguments())
