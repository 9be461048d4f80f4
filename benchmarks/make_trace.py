"""Writes a large synthetic trace with eight threads.

Usage: make_trace.py OUT SLICES SHAPE

SHAPE selects the content:
- `bare` has HIP calls with no annotations, and takes about 48 bytes per slice.
- `calls` annotates the HIP calls as a legacy trace does, and takes about 250 bytes per slice.
- `work` adds a kernel dispatch for each launch call, and a memory copy for each copy call.
- `kernels` is like `work`, but has 20,000 different kernel names.
"""

import sys
from pathlib import Path

import numpy as np
from template import BEGIN, END, Packet, Template, encode, placeholder

THREADS = 8
ROUNDS_PER_BATCH = 500
START_NS, STEP_NS, STEPS_PER_ROUND = 1 << 44, 5_000, 10
TIMES = [placeholder() for _ in range(STEPS_PER_ROUND)]
LAUNCH, COPY, WAIT = IDS = [placeholder() for _ in range(3)]
CALL, KERNEL, TRANSFER = CATEGORIES = "rocm_hip_api", "rocm_kernel_dispatch", "rocm_memory_copy"
NAMES = "hipLaunchKernel", "hipMemcpyAsync", "hipStreamSynchronize", "step", "MEMORY_COPY_HOST_TO_DEVICE"
KERNEL_TRACKS, COPY_TRACKS, PROCESS_TRACK = 100, 200, 300
KERNEL_NAMES, KERNEL_NAME = 20_000, placeholder()

Arguments = dict[str, int | str]
NOTES: Arguments = {"parent_stack_id": 0, "external_id": 0}


def kernel_names(shape: str) -> list[str]:
    """Returns the names for the shape `kernels`. They are instances of 200 C++ templates, as in a BLAS library."""
    count = KERNEL_NAMES if shape == "kernels" else 0
    return [f"void blas::gemm_{number % 200}<float, {number}>(float const*, float*, int)" for number in range(count)]


def opening(thread: int, shape: str) -> list[Packet]:
    sequence = {"trusted_packet_sequence_id": thread}
    interned = {
        "event_categories": [{"iid": iid, "name": name} for iid, name in enumerate(CATEGORIES, 1)],
        "event_names": [{"iid": iid, "name": name} for iid, name in enumerate([*NAMES, *kernel_names(shape)], 1)],
    }
    of_process = {"parent_uuid": PROCESS_TRACK}
    tracks = [
        {"uuid": PROCESS_TRACK, "process": {"pid": 1}},
        {"uuid": thread, "thread": {"pid": 1, "tid": thread}},
        {"uuid": KERNEL_TRACKS + thread, "name": f"GPU Kernel Dispatch [0] Queue {thread}", **of_process},
        {"uuid": COPY_TRACKS + thread, "name": f"GPU Memory Copy to Agent [1] Thread {thread}", **of_process},
    ]
    return [
        {**sequence, "sequence_flags": 1, "interned_data": interned},
        *({**sequence, "track_descriptor": track} for track in tracks),
    ]


def one_round(thread: int, shape: str) -> list[Packet]:
    def span(
        category: str, name: int, track: int, first: int, last: int, id: int, arguments: Arguments
    ) -> list[Packet]:
        begin = {"type": BEGIN, "category_iids": [CATEGORIES.index(category) + 1], "name_iid": name + 1}
        end: Packet = {"type": END}
        if shape != "bare":
            begin |= {"flow_ids": [id], **annotated({"begin_ns": TIMES[first], "stack_id": id, **NOTES, **arguments})}
            end |= annotated({"end_ns": TIMES[last]})
        common = {"trusted_packet_sequence_id": thread, "sequence_flags": 2}
        return [
            {**common, "timestamp": TIMES[step], "track_event": {**event, "track_uuid": track}}
            for step, event in ((first, begin), (last, end))
        ]

    stream: Arguments = {"stream": f"{0x55D0C0DE0000 + thread:#x}"}
    launch: Arguments = {
        "function_address": "0x401000",
        "numBlocks": "{z=1, y=1, x=64}",
        "dimBlocks": "{z=1, y=1, x=256}",
    }
    if shape == "kernels":
        launch["function_address"] = KERNEL_NAME
    copy = {"dst": "0x7f0000000000", "src": "0x7e0000000000", "sizeBytes": "1048576", "kind": "HostToDevice"}
    packets = [
        *span(CALL, 0, thread, 0, 1, LAUNCH, {**launch, "sharedMemBytes": "0", **stream}),
        *span(CALL, 1, thread, 2, 3, COPY, {**copy, **stream}),
        *span(CALL, 2, thread, 4, 9, WAIT, stream),
    ]
    if shape in ("work", "kernels"):
        sizes = {"workgroup_size": "(256,1,1)", "grid_size": "(16384,1,1)"}
        kernel: Arguments = {"stream_id": thread, "node_id": 1, "dispatch_id": LAUNCH, **sizes}
        name = KERNEL_NAME - 1 if shape == "kernels" else 3
        packets += span(KERNEL, name, KERNEL_TRACKS + thread, 5, 6, LAUNCH, kernel)
        agents: Arguments = {"stream_id": thread, "src_agent": 0, "dst_agent": 1}
        packets += span(TRANSFER, 4, COPY_TRACKS + thread, 7, 8, COPY, agents)
    return packets


def annotated(arguments: Arguments) -> Packet:
    kinds = {int: "uint_value", str: "string_value"}
    return {"debug_annotations": [{"name": name, kinds[type(value)]: value} for name, value in arguments.items()]}


def write(path: Path, slices: int, shape: str) -> None:
    threads = range(1, THREADS + 1)
    templates = {thread: Template(one_round(thread, shape)) for thread in threads}
    slices_per_round = len(one_round(1, shape)) // 2
    with path.open("wb") as out:
        out.writelines(encode(opening(thread, shape)) for thread in threads)
        for first in range(0, slices // slices_per_round // THREADS, ROUNDS_PER_BATCH):
            rounds = first + np.arange(ROUNDS_PER_BATCH)
            for thread, template in templates.items():
                starts = START_NS + rounds * STEPS_PER_ROUND * STEP_NS + thread
                times = {mark: starts + step * STEP_NS for step, mark in enumerate(TIMES)}
                ids = {mark: (rounds * len(IDS) + call) * THREADS + thread for call, mark in enumerate(IDS)}
                names = {KERNEL_NAME: len(NAMES) + 1 + (rounds * THREADS + thread) % KERNEL_NAMES}
                out.write(template.filled(times | ids | names))


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
