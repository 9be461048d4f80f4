"""Invariants for placement: each kernel and copy is on the GPU, the stream and the thread of its call."""

import numpy as np

from harness.checks.invariants.table import (
    OF_WORK,
    Context,
    Violations,
    in_work,
)
from harness.model.calls import Calls
from harness.model.work import Work
from harness.profiler import hip
from harness.profiler.columns import NONE, look_up, minority
from harness.profiler.details import UNKNOWN, Ints, Mask, Narrow
from harness.profiler.versions import older
from harness.result import Reason

_FIRST_ROCM_WITH_STREAMS = "7.0"


@OF_WORK.add(
    "kernels", "kernel-on-chosen-gpu", Reason.MISMATCH, "Expected each kernel to be on the GPU that its thread selected"
)
def _kernel_on_chosen_gpu(work: Work, context: Context) -> Violations:
    """Compares each kernel's GPU with the HIP device of its launch.

    A device mask renumbers the GPUs. If the mask is unknown, devices and GPUs must still map one to one.
    """
    devices, gpus, noun = work.of_call(work.calls.device), work.spans.gpu, "GPU"
    if (gpus[work.is_kernel] == UNKNOWN).all():
        gpus, noun = work.spans.column("agent"), "agent"
    checked = _on_their_streams_gpu(work) & (devices >= 0) & (gpus != UNKNOWN)
    wrong = minority(devices, gpus, checked) | minority(gpus, devices, checked)
    # Newer profilers may list only the visible GPUs.
    if noun == "GPU" and (expected := context.source.gpus_by_device) is not None and (gpus != devices)[checked].any():
        misplaced = checked & (devices < len(expected)) & (gpus != expected.take(devices, mode="clip"))
        wrong = misplaced if misplaced.any() else wrong
    yield in_work(
        work,
        wrong,
        checked,
        "kernel",
        detail=lambda row: (
            f"The first was launched on HIP device {devices[row]}, but is recorded on {noun} {gpus[row]}"
        ),
    )


@OF_WORK.add(
    "kernels",
    "one-device-one-gpu",
    Reason.MISMATCH,
    "Expected copies and kernels to be on the same GPU if the program allocates on only one device",
)
def _one_device_one_gpu(work: Work, context: Context) -> Violations:
    calls = work.calls
    chosen = calls.chosen_device[calls.named(hip.takes_memory)]
    if (
        work.is_kernel.all()
        or not len(chosen)
        or chosen.min() < max(chosen.max(), 0)
        or calls.named(hip.shares_memory).any()
    ):
        return
    kernels = _on_their_streams_gpu(work) & (work.of_call(calls.device) == chosen[0])
    with_host = np.isin(work.direction, (hip.HOST_TO_DEVICE, hip.DEVICE_TO_HOST)) & (work.call != NONE)
    noun, gpus, agents = "GPU", work.spans.gpu, work.spans.column("agent")
    if not work.conventions.lists_agents and (agents[kernels] != UNKNOWN).all():
        ends = work.spans.column("destination"), work.spans.column("source")
        noun, gpus = "agent", np.where(with_host, np.where(work.direction == hip.HOST_TO_DEVICE, *ends), agents)
    if len(known := gpus[kernels & (gpus != UNKNOWN)]):
        among = with_host & (gpus != UNKNOWN)
        yield in_work(
            work,
            gpus != known[0],
            among,
            "copy",
            detail=lambda row: f"The first names {noun} {gpus[row]} instead of {known[0]}",
        )


@OF_WORK.add(
    "copies",
    "peer-copy-between-named-gpus",
    Reason.MISMATCH,
    "Expected each peer copy to have the source and destination GPUs that its call specified",
)
def _peer_copy_between_named_gpus(work: Work, context: Context) -> Violations:
    calls = work.calls
    if not (
        peers := (work.direction == hip.DEVICE_TO_DEVICE) & work.of_call(calls.named(hip.copies_to_a_peer), False)
    ).any():
        return
    named = [work.of_call(calls.number(f"{end}DeviceId", f"{end}Device")) for end in ("src", "dst")]
    devices, agents = np.stack(named), np.stack([work.spans.column("source"), work.spans.column("destination")])
    checked = peers & (devices != UNKNOWN) & (agents != UNKNOWN)
    known_agents = agents_by_device(work, context)
    devices = _devices_as_recorded(work, devices, agents, checked.all(axis=0), known_agents)
    expected = look_up(*known_agents, devices.ravel()).reshape(devices.shape)
    wrong = checked & (expected != UNKNOWN) & (agents != expected)
    for groups, values in ((devices, agents), (agents, devices)):
        wrong |= minority(groups.ravel(), values.ravel(), checked.ravel()).reshape(devices.shape)

    def detail(row: int) -> str:
        return (
            f"The first goes from agent {agents[0, row]} to {agents[1, row]}, "
            f"but its call copies from device {named[0][row]} to {named[1][row]}"
        )

    yield in_work(work, wrong.any(axis=0), checked.any(axis=0), "peer copy", detail=detail)


def _starts_work_directly(calls: Calls) -> Mask:
    return calls.named(hip.launches) | calls.named(hip.copies) | calls.named(hip.fills)


def _on_named_streams(work: Work) -> tuple[Mask, Ints, Narrow]:
    """Finds the kernels and copies that were submitted to a stream that the program created itself.

    Returns three arrays: a mask of those rows, the stream id that the profiler recorded for each row, and the stream
    that the row's HIP call specified.
    """
    calls, streams = work.calls, work.spans.stream
    chosen = work.of_call(np.where(calls.handle > hip.LAST_IMPLICIT_STREAM, calls.stream, UNKNOWN))
    direct = work.of_call(_starts_work_directly(calls), False)
    return direct & (chosen != UNKNOWN) & (streams != UNKNOWN), streams, chosen


@OF_WORK.add(
    "placement",
    "work-on-named-stream",
    Reason.MISMATCH,
    "Expected each kernel and copy to be on the stream that its call named",
    also={"stream-id-unique": "Expected each stream to have a unique id"},
)
def _work_on_named_stream(work: Work, context: Context) -> Violations:
    checked, streams, chosen = _on_named_streams(work)
    wrong, caveat = minority(chosen, streams, checked), None
    if not wrong.any() and (wrong := checked & (streams == 0)).any():
        record = context.facts.run.record
        rocm = record.versions.get("rocm") if record else None
        if not (streams > 0).any() and (not rocm or older(rocm, _FIRST_ROCM_WITH_STREAMS)):
            caveat = f"a profiler that was built for ROCm before {_FIRST_ROCM_WITH_STREAMS} does not track streams"
    yield in_work(work, wrong, checked, detail=lambda row: f"The first is on stream {streams[row]}", caveat=caveat)
    if not wrong.any() and checked.any():
        shared = minority(streams, work.of_call(work.calls.handle), checked)
        yield in_work(
            work,
            shared,
            checked,
            detail=lambda row: f"The first shares the id {streams[row]} with another stream",
            invariant="stream-id-unique",
        )


@OF_WORK.add(
    "placement",
    "work-on-null-stream",
    Reason.MISMATCH,
    "Expected each kernel and copy whose call used the null stream to be on stream 0",
)
def _work_on_null_stream(work: Work, context: Context) -> Violations:
    """Checks the null stream's kernels and copies. rocprofiler-sdk gives that stream the id 0 on every GPU."""
    calls, streams = work.calls, work.spans.stream
    on_null = calls.on_null_stream & (_starts_work_directly(calls) | calls.named(hip.launches_graph))
    if (checked := work.of_call(on_null, False) & (streams != UNKNOWN)).any():
        yield in_work(work, streams != 0, checked, detail=lambda row: f"The first is on stream {streams[row]}")


@OF_WORK.add(
    "placement",
    "work-on-calling-thread",
    Reason.MISMATCH,
    "Expected each kernel and copy to name the same thread as its call",
)
def _work_on_calling_thread(work: Work, context: Context) -> Violations:
    if not work.calls.threads_merged:
        found, expected = work.spans.thread, work.of_call(work.hip_calls.thread)
        known = (found != UNKNOWN) & (expected != UNKNOWN)
        if "thread" not in work.conventions.promises:  # older traces number the threads of GPU work from 0
            known &= np.isin(found, work.hip_calls.thread)
        yield in_work(
            work,
            found != expected,
            known,
            detail=lambda row: f"The first has thread {found[row]} instead of {expected[row]}",
        )


def _on_their_streams_gpu(work: Work) -> Mask:
    """Marks the kernels that must run on their stream's GPU.

    A kernel that performs a copy is not marked, because it may run on the GPU that holds the memory.
    """
    fills: Mask = work.of_call(work.calls.named(hip.fills), False)
    return work.own_kernels | (work.is_kernel & fills)


def _devices_as_recorded(work: Work, devices: Ints, agents: Ints, peers: Mask, known: tuple[Ints, Ints]) -> Ints:
    """Returns the source and destination devices that a correct recording should show for each peer copy.

    These can differ from the call's arguments, because HIP reports the stream's GPU as the source. For example, a copy
    from GPU 0 to GPU 1 on a stream of GPU 1 is recorded as going from 1 to 1, or from 1 to 0.
    """
    of_stream = work.of_call(work.calls.device)
    pulled = peers & ((of_stream == devices[1]) | (of_stream < 0))
    pushed = peers & ~pulled
    ids, values = (
        np.concatenate([ends[:, pushed].ravel(), own]) for ends, own in zip((devices, agents), known, strict=True)
    )
    source, destination = (look_up(ids, values, end) for end in devices)
    swapped = np.where(
        (source == UNKNOWN) & (destination == UNKNOWN),
        (agents[0] < agents[1]) != (devices[0] < devices[1]),
        (agents[0] == destination) | (agents[1] == source),
    )
    to_itself = agents[0] == agents[1]
    return np.where(pulled & to_itself, devices[1], np.where(pulled & swapped, devices[::-1], devices))


def agents_by_device(work: Work, context: Context) -> tuple[Ints, Ints]:
    """Returns two arrays: HIP device ids, and the agent of each of those devices.

    The mapping comes from run.json if possible, and otherwise from the agents on which each device's kernels ran.
    """
    gpus, record = context.source.gpus_by_device, context.facts.run.record
    listed = max((recording.agents for recording in context.facts.recordings), key=len)
    indices, numbers = np.array([(agent.index, agent.logical_index) for agent in listed], np.int64).reshape(-1, 2).T
    if gpus is not None and record and len(listed) == len(record.gpus):
        return np.arange(len(gpus)), numbers[gpus]
    devices, agents = work.of_call(work.calls.device), work.spans.column("agent")
    agents = np.where(agents == UNKNOWN, look_up(indices, numbers, work.spans.gpu), agents)
    known = _on_their_streams_gpu(work) & (devices >= 0) & (agents != UNKNOWN)
    return devices[known], agents[known]
