"""Determines which GPUs a run used. The profiler samples idle GPUs too, and the checks expect no traffic on those."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from harness.grouping import grouped
from harness.profiler import hip
from harness.profiler.columns import distinct
from harness.profiler.recording import Recording, Series
from harness.result import Finding, Reason, warned
from harness.run.ledger import Ledger
from harness.run.record import Gpu
from harness.run.run import Run
from harness.text import counted, listed

NOISE_KB = 1024
"""The XGMI traffic, in KB, that counts as noise. An idle link's counters still grow by a few KB."""
NOISE_PERCENT = 2
"""The busy percentage that counts as noise. Monitoring or a display can keep an idle GPU this busy."""
NOISE_WATTS = 10

_MASKS = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


class Participants(Struct, frozen=True):
    gpus: tuple[int, ...]
    """The GPUs that the run used, as the profiler numbers them.

    A partitioned card is listed once, as its first partition, because only that partition reports all metrics.
    """
    source: str
    """How the GPUs were identified, such as `by the ledger`."""
    warning: Finding | None = None
    unlinked: frozenset[int] = frozenset()
    """The GPUs that have no XGMI link to any other GPU that was used."""


def participants(
    run: Run, recordings: Sequence[Recording], ledgers: Sequence[Ledger], requested: tuple[int, ...] | None
) -> Participants:
    machine = run.record.gpus if run.record else []
    if used := {pci.lower() for ledger in ledgers for pci in ledger.gpus}:
        cards = [card_of(machine, pci) for pci in used]
        if all(card and card.index is not None for card in cards):
            return _mapped([card for card in cards if card], "by the ledger")
        if requested is None:
            count = len({pci.rpartition(".")[0] for pci in used})
            why = "the ledger's PCI addresses cannot be mapped to the profiler's GPU indices"
            return _most_active(recordings, count, why)
    if requested is not None:
        named = [gpu for gpu in machine if gpu.index in requested]
        if len(named) == len(set(requested)):
            return _mapped([card_of(machine, gpu.pci) or gpu for gpu in named], "by --gpus")
        return Participants(tuple(sorted(set(requested))), "by --gpus")
    return _inferred(run, recordings, machine)


def card_of(machine: Sequence[Gpu], pci: str) -> Gpu | None:
    """Returns the first partition of the card that has this PCI address, or None if the machine has no such card."""
    cards = {gpu.card for gpu in machine if gpu.pci == pci.lower()}
    partitions = [gpu for gpu in machine if gpu.card in cards]
    return min(partitions, key=lambda gpu: (gpu.index is None, gpu.pci), default=None)


def traffic(series: Sequence[Series]) -> float:
    """Returns the total XGMI traffic, read plus written, that these series show, in KB."""
    return sum(abs(one.growth) for one in series if one.metric in ("xgmi.read", "xgmi.write"))


def _mapped(cards: Sequence[Gpu], source: str) -> Participants:
    by_index = {gpu.index: gpu for gpu in cards if gpu.index is not None}
    used = {gpu.card for gpu in cards}
    unlinked = frozenset(index for index, gpu in by_index.items() if not used & set(gpu.xgmi_peers))
    return Participants(
        tuple(sorted(by_index)), source, unlinked=unlinked if len(unlinked) < len(used) else frozenset()
    )


def _inferred(run: Run, recordings: Sequence[Recording], machine: Sequence[Gpu]) -> Participants:
    series = _series_by_gpu(recordings)
    chosen = chosen_devices(recordings)
    active = {gpu for gpu, own in series.items() if _was_busy(own) or traffic(own) > NOISE_KB}
    if machine:  # HIP numbers the GPUs in its own order, so its device ids show only how many cards were used
        visible = [gpu for gpu in machine if gpu.usable]
        count = len({visible[device].card for device in chosen if device < len(visible)})
        firsts = {card.index for gpu in visible if (card := card_of(machine, gpu.pci))}
        series = {gpu: own for gpu, own in series.items() if gpu in firsts}
        used_gpus = _ranked(series)[: max(count, len(active & set(series)))]
    elif chosen and any(run.settings.get(mask) for mask in _MASKS):
        return _most_active(recordings, max(len(chosen), len(active)), "a device mask renumbered the GPUs")
    elif chosen != active and len(chosen) == len(active) and chosen == set(range(len(chosen))):
        why = (
            f"the program selected HIP devices {listed(sorted(chosen), 8)}, "
            "but other GPUs were active, which suggests a device mask"
        )
        return _most_active(recordings, len(chosen), why)
    else:
        # Without a busy metric or a hipSetDevice call, a sampled GPU cannot be shown to be idle.
        unknown = {gpu for gpu, own in series.items() if own and not chosen and not _has_busy(own)}
        used_gpus = sorted(active | chosen | unknown)
    warning = None
    if idle := sorted(set(series) - set(used_gpus)):
        names = listed((f"GPU {gpu}" for gpu in idle), 8)
        message = (
            "These GPUs were not checked, because they seem idle (never busy, "
            f"no hipSetDevice call, no XGMI traffic): {names}"
        )
        warning = warned(Reason.IDLE, message, "gpus-active", hint="name the GPUs that were used with --gpus")
    return Participants(tuple(sorted(used_gpus)), "by their activity and hipSetDevice", warning)


def _most_active(recordings: Sequence[Recording], count: int, why: str) -> Participants:
    """Picks the `count` most active GPUs, with a warning, for a run whose GPUs cannot be identified exactly."""
    series = _series_by_gpu(recordings)
    unsampled = [gpu for gpu in range(count) if gpu not in series]
    message = f"{why}, so the checks use the most active {counted(count, 'GPU')}"
    warning = warned(Reason.UNMAPPED, message, "gpus-mapped", hint="name the GPUs that were used with --gpus")
    return Participants(tuple(sorted((_ranked(series) + unsampled)[:count])), "by counting them", warning)


def _ranked(series: dict[int, list[Series]]) -> list[int]:
    return sorted(series, key=lambda gpu: (traffic(series[gpu]) <= NOISE_KB, not _was_busy(series[gpu]), gpu))


def _series_by_gpu(recordings: Sequence[Recording]) -> dict[int, list[Series]]:
    by_gpu = grouped((one for recording in recordings for one in recording.series), lambda one: one.gpu)
    listed_gpus = (agent.index for recording in recordings for agent in recording.agents)
    return {gpu: by_gpu.get(gpu, []) for gpu in (*listed_gpus, *by_gpu) if gpu is not None}


def _has_busy(series: Sequence[Series]) -> bool:
    return any(one.metric == "gpu.busy" for one in series)


def _was_busy(series: Sequence[Series]) -> bool:
    loads = [one.readings for one in series if one.metric == "gpu.busy" and len(one.readings)]
    return any(load.max() > NOISE_PERCENT and not _is_stuck(load, series) for load in loads)


def _is_stuck(load: NDArray[np.float64], series: Sequence[Series]) -> bool:
    """True if a GPU's busy metric reads 100% although the GPU is idle.

    Some idle cards read 100% for the whole run. Others read 100% from the moment that HIP opens them, which is detected
    by their constant power draw.
    """
    powers = [one.readings for one in series if one.metric == "gpu.power" and one.readings.any()]
    is_idle = bool(powers) and all(np.ptp(power) < NOISE_WATTS for power in powers)
    return bool((load == 100).all() or (is_idle and (load[load.argmax() :] == 100).all()))


def chosen_devices(recordings: Sequence[Recording]) -> set[int]:
    chosen: set[int] = set()
    for recording in recordings:
        if len(calls := recording.spans[recording.spans.having("name", "hipSetDevice".__eq__)]):
            chosen.update(distinct(calls.argument("deviceId", parse=hip.number)).tolist())
    return {device for device in chosen if device >= 0}
