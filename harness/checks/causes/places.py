"""Work is on the GPU, the stream and the thread of its call."""

import numpy as np
from msgspec.structs import replace

from harness.checks.causes import stream_ids
from harness.checks.causes.calls import NONE
from harness.checks.causes.kernels import own_kernels
from harness.checks.causes.pairs import work_failure
from harness.checks.causes.work import Work
from harness.profiler import hip
from harness.profiler.columns import look_up, narrowed, numbered, runs
from harness.profiler.details import UNKNOWN, Ints, Mask
from harness.profiler.versions import older
from harness.result import Finding, Reason, Status
from harness.run.facts import Facts
from harness.text import counted

_FIRST_ROCM_WITH_STREAMS = "7.0"
_MASKS = (("ROCR_VISIBLE_DEVICES",), ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"))
"""In the order in which they apply."""


def on_wrong_gpu(work: Work, facts: Facts) -> Finding | None:
    """A device mask renumbers the GPUs. Where it is not known, each device must still be one GPU of its own."""
    devices, gpus, noun = work.of_call(work.calls.device), work.spans.gpu, "GPU"
    if (gpus[work.is_kernel] == UNKNOWN).all():
        gpus, noun = work.spans.column("agent"), "agent"
    judged = _on_their_streams_gpu(work) & (devices >= 0) & (gpus != UNKNOWN)
    if not judged.any():
        return None
    count = counted(judged.sum(), "kernel")
    if noun == "GPU" and (due := _gpus_by_device(facts)) is not None:
        # A later profiler may list only the visible GPUs.
        wrong = judged & (devices < len(due)) & (gpus != due.take(devices, mode="clip"))
        if wrong.any() and (gpus != devices)[judged].any():
            row = int(wrong.argmax())
            what = f"{wrong.sum():,} of {count} are on another GPU than their thread chose"
            return work_failure(Reason.MISMATCH, f"{what}; the first should be on GPU {due[devices[row]]}", work, row)
    if (wrong := _minority(devices, gpus, judged)).any():
        row = int(wrong.argmax())
        what = f"{wrong.sum():,} of {count} are on another {noun} than the others of HIP's device {devices[row]}"
        return work_failure(Reason.MISMATCH, f"{what}; the first", work, row)
    if (wrong := _minority(gpus, devices, judged)).any():
        row = int(wrong.argmax())
        what = f"{wrong.sum():,} of {count} share their {noun} with those of another HIP device"
        return work_failure(Reason.MISMATCH, f"{what}; the first was launched on device {devices[row]}", work, row)
    return _apart_from_copies(work, judged)


def _on_their_streams_gpu(work: Work) -> Mask:
    """The runtime may run a copy's kernel where the memory is."""
    fills: Mask = work.of_call(work.calls.named(hip.fills), False)
    return own_kernels(work) | (work.is_kernel & fills)


def between_wrong_gpus(work: Work, facts: Facts) -> Finding | None:
    """A peer copy's call names the devices at both its ends."""
    calls = work.calls
    peers = (work.direction == hip.DEVICE_TO_DEVICE) & work.of_call(calls.named(hip.copies_to_a_peer), False)
    if not peers.any():
        return None
    named = [work.of_call(calls.number(f"{end}DeviceId", f"{end}Device")) for end in ("src", "dst")]
    devices, agents = np.stack(named), np.stack([work.spans.column("source"), work.spans.column("destination")])
    judged = peers & (devices != UNKNOWN) & (agents != UNKNOWN)
    known_agents = _agents_by_device(work, facts)
    devices = _as_handed_to_the_engine(work, devices, agents, judged.all(axis=0), known_agents)
    due = look_up(*known_agents, devices.ravel()).reshape(devices.shape)
    wrong = judged & (due != UNKNOWN) & (agents != due)
    for groups, values in ((devices, agents), (agents, devices)):
        wrong |= _minority(groups.ravel(), values.ravel(), judged.ravel()).reshape(devices.shape)
    if not (wrong := wrong.any(axis=0)).any():
        return None
    row = int(wrong.argmax())
    what = f"{wrong.sum():,} of {peers.sum():,} peer copies have other ends than their call named"
    seen = f"from agent {agents[0, row]} to {agents[1, row]}, for device {named[0][row]} to {named[1][row]}"
    failure = work_failure(Reason.MISMATCH, f"{what}; the first goes {seen}", work, row)
    all_to_self = not work.is_trace and (agents[0] == agents[1])[~work.is_kernel].all()
    return facts.excuse("copy-agents-equal" if all_to_self else None, failure)


def _as_handed_to_the_engine(work: Work, devices: Ints, agents: Ints, peers: Mask, known: tuple[Ints, Ints]) -> Ints:
    """HIP gives the stream's GPU as the source, since that picks the engine, and the profiler records it so.

    On the destination's stream, a copy therefore goes from the destination to itself or to the source.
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


def _agents_by_device(work: Work, facts: Facts) -> tuple[Ints, Ints]:
    """Some of HIP's devices, and their agents: by the run's record, or else by where their kernels ran."""
    gpus, record = _gpus_by_device(facts), facts.run.record
    listed = [agent for recording in facts.recordings for agent in recording.agents]  # only a database has them
    indices, numbers = np.array([(agent.index, agent.logical_index) for agent in listed], np.int64).reshape(-1, 2).T
    if gpus is not None and record and len(listed) == len(record.gpus):
        return np.arange(len(gpus)), numbers[gpus]
    devices, agents = work.of_call(work.calls.device), work.spans.column("agent")
    agents = np.where(agents == UNKNOWN, look_up(indices, numbers, work.spans.gpu), agents)
    known = _on_their_streams_gpu(work) & (devices >= 0) & (agents != UNKNOWN)
    return devices[known], agents[known]


def _apart_from_copies(work: Work, kernels: Mask) -> Finding | None:
    """A program that only ever uses one device has all its memory there."""
    calls, gpus = work.calls, work.spans.gpu
    chosen = calls.chosen_device[calls.named(hip.takes_memory)]
    one_device = work.of_call(calls.device)[kernels][0]
    if not len(chosen) or (chosen != one_device).any() or calls.named(hip.shares_memory).any():
        return None
    with_host = np.isin(work.direction, (hip.HOST_TO_DEVICE, hip.DEVICE_TO_HOST)) & (work.call != NONE)
    noun, agents = "GPU", work.spans.column("agent")
    if work.is_trace and (agents[kernels] != UNKNOWN).all():
        ends = work.spans.column("destination"), work.spans.column("source")
        noun, gpus = "agent", np.where(with_host, np.where(work.direction == hip.HOST_TO_DEVICE, *ends), agents)
    gpu = gpus[kernels][0]
    if (wrong := with_host & (gpus != UNKNOWN) & (gpus != gpu)).any():
        what = f"the program has memory on one device, whose kernels are on {noun} {gpu}"
        what += f", yet {wrong.sum():,} copies name another"
        return work_failure(Reason.MISMATCH, f"{what}; the first", work, int(wrong.argmax()))
    return None


def on_wrong_stream(work: Work, facts: Facts) -> Finding | None:
    calls, streams = work.calls, work.spans.stream
    chosen = work.of_call(np.where(calls.handle > hip.LAST_IMPLICIT_STREAM, calls.stream, UNKNOWN))
    direct = work.of_call(calls.named(hip.launches) | calls.named(hip.copies) | calls.named(hip.fills), False)
    judged = direct & (chosen != UNKNOWN) & (streams != UNKNOWN)
    shared = _minority(streams, work.of_call(calls.handle), judged & (streams > 0))
    split = _minority(chosen, streams, judged)
    if (wrong := split | shared).any():
        row = int(wrong.argmax())
        what = f"{wrong.sum():,} of {judged.sum():,} kernels and copies are on another stream than their call named"
        failure = work_failure(Reason.MISMATCH, f"{what}; the first is on stream {streams[row]}", work, row)
        is_known = (
            not split.any() and streams[judged].all() and stream_ids.fit_the_faulty_numbering(work, judged, facts)
        )
        return facts.excuse(stream_ids.DEFECT if is_known else None, failure)
    if not (wrong := judged & (streams == 0)).any():
        return None
    what = f"{wrong.sum():,} of {judged.sum():,} kernels and copies are on stream 0, though their call named another"
    failure = work_failure(Reason.MISMATCH, f"{what}; the first", work, int(wrong.argmax()))
    rocm = facts.run.record.versions.get("rocm") if facts.run.record else None
    if (streams > 0).any() or (rocm and not older(rocm, _FIRST_ROCM_WITH_STREAMS)):
        return failure
    doubt = f"a profiler that was built for ROCm before {_FIRST_ROCM_WITH_STREAMS} does not follow streams"
    return replace(failure, status=Status.WARN, hint=doubt)


def on_wrong_thread(work: Work) -> Finding | None:
    own, due = work.spans.thread, work.of_call(work.calls.spans.thread)
    # An early trace numbers the threads of its work from 0.
    known = np.isin(own, work.calls.spans.thread) if work.is_trace else True
    if work.calls.threads_merged or not (wrong := known & (own != UNKNOWN) & (due != UNKNOWN) & (own != due)).any():
        return None
    row = int(wrong.argmax())
    what = f"{wrong.sum():,} of {len(work):,} kernels and copies are booked to another thread than their call's"
    return work_failure(Reason.MISMATCH, f"{what}; the first has thread {own[row]} for {due[row]}", work, row)


def _minority(groups: Ints, values: Ints, judged: Mask) -> Mask:
    """The rows whose value is not the commonest of their group."""
    wrong = np.zeros(len(groups), bool)
    groups = narrowed(groups[judged])
    pair_of = numbered(groups, narrowed(values[judged]))
    counts = np.bincount(pair_of)
    group_of = np.zeros(len(counts), np.int64)
    group_of[pair_of] = groups
    by_count = np.lexsort((-counts, group_of))
    is_rare = np.ones(len(counts), bool)
    is_rare[by_count[runs(group_of[by_count])[0]]] = False
    wrong[judged] = is_rare[pair_of]
    return wrong


def _gpus_by_device(facts: Facts) -> Ints | None:
    """Kernels are booked in KFD's order, as HIP's devices are. That tells where masks are plain and all GPUs open."""
    record = facts.run.record
    if not (record and record.gpus) or any(gpu.index is None for gpu in record.gpus):
        return None
    gpus = np.arange(len(record.gpus))
    for names in _MASKS:
        if mask := next(filter(None, map(facts.run.settings.get, names)), None):
            if not all(word.isdecimal() and int(word) < len(gpus) for word in mask.split(",")):
                return None
            gpus = gpus[[int(word) for word in mask.split(",")]]
    return gpus if len(gpus) == sum(gpu.usable for gpu in record.gpus) else None
