"""Determines which measurements a built-in workload should have reported, from the copies and GPUs in its ledger."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from harness.grouping import grouped
from harness.measures import PRECISIONS, is_peak
from harness.result import Measurement
from harness.run.ledger import HOST, Ledger
from harness.run.run import Run

Expected = tuple[str, dict[str, str]]
"""A measurement's name and the labels that identify it. The `executor` label may be a wildcard pattern."""

_EXECUTORS = {"runtime": "DMA", "kernel": "GFX*", "cpu": "CPU", "nic": "NIC"}
_TITLE_OF_A_TABLE = re.compile(r"(GFX.*|DMA), GB/s:")
_ITERATIONS = re.compile(r"NUM_ITERATIONS=(-?\d+) NUM_SUBITERATIONS=")


def makes_measurements(ledger: Ledger) -> bool:
    """True if the workload that wrote this ledger should have reported measurements, such as bandwidths.

    It is false for a user's workload, for a workload that did not verify its results, and for a ledger from an old
    release that had no measurements.
    """
    is_recent = ledger.measurements is not None or ledger.kernels_by_gpu is not None
    return ledger.workload in WORKLOADS and ledger.verified and is_recent


def missing(ledger: Ledger, log: Sequence[str] | None) -> list[Expected]:
    """Returns the expected measurements that the ledger lacks. Call it only if `makes_measurements` is true."""
    found = grouped(ledger.measurements or (), lambda one: (one.name, *_place(one.labels)))
    absent = {
        (name, *labels.items()): (name, labels)
        for name, labels in WORKLOADS[ledger.workload](ledger, log)
        if not any(_has(one, labels) for one in found.get((name, *_place(labels)), ()))
    }
    return list(absent.values())


def invalid_load_labels(ledger: Ledger, run: Run) -> list[str]:
    """Returns the values of the measurement label `load` that are impossible for this launch.

    The values `resting` (the GPUs idled between copies) and `shared` (ranks shared a GPU) exempt a measurement from the
    speed checks, so a wrong one could hide a slow GPU. Only transferBench writes `resting`, and only if NUM_ITERATIONS
    is negative. No workload writes `shared`, which the harness adds itself.
    """
    counts = [match[1] for line in run.log or () if (match := _ITERATIONS.match(line))]
    if not counts and run.record and run.record.workload:
        counts = [run.record.environment.get("NUM_ITERATIONS", "")]
    may_be_idle = ledger.workload == "transferBench" and not (counts and all(map(str.isdecimal, counts)))
    loads = dict.fromkeys(one.labels["load"] for one in ledger.measurements or () if not is_peak(one))
    return [load for load in loads if not (may_be_idle and load == "resting")]


def _place(labels: Mapping[str, str]) -> list[str | None]:
    return [labels.get(end) for end in ("gpu", "source", "destination")]


def _has(one: Measurement, labels: Mapping[str, str]) -> bool:
    return all(fnmatchcase(one.labels.get(key, ""), labels[key]) for key in ("executor", "precision") if key in labels)


def _between_gpus(ledger: Ledger) -> Iterator[Expected]:
    """Yields the bandwidth measurement that is expected for each GPU-to-GPU copy in the ledger."""
    for one in ledger.copies:
        if one.by in ("runtime", "kernel") and HOST not in (one.source, one.destination):
            executor = {"executor": _EXECUTORS[one.by]}
            if one.source == one.destination:
                yield "memory_bandwidth", {"gpu": one.source, **executor}
            else:
                yield "link_bandwidth", {"source": one.source, "destination": one.destination, **executor}


def _round_trips(ledger: Ledger, log: Sequence[str] | None) -> Iterator[Expected]:
    for gpu in ledger.gpus:
        for name in ("host_to_device_bandwidth", "memory_bandwidth", "device_to_host_bandwidth"):
            yield name, {"gpu": gpu, "executor": "DMA"}


def _expected_from_transfer_bench(ledger: Ledger, log: Sequence[str] | None) -> Iterator[Expected]:
    """Yields the measurements expected from transferBench. Each GPU executor must measure the same pairs of GPUs."""
    yield from _between_gpus(ledger)
    on_gpus = [one for one in ledger.measurements or () if one.name in ("link_bandwidth", "memory_bandwidth")]
    executors = dict.fromkeys(one.labels["executor"] for one in on_gpus if "executor" in one.labels)
    if log and sum(line.startswith("Running AllToAll") for line in log) == 1:  # the log belongs to this process only
        executors |= dict.fromkeys(match[1] for line in log if (match := _TITLE_OF_A_TABLE.match(line)))
    for one, *_ in grouped(on_gpus, lambda one: tuple(_place(one.labels))).values():
        route = {end: one.labels[end] for end in ("gpu", "source", "destination") if end in one.labels}
        yield from ((one.name, {**route, "executor": executor}) for executor in executors)


def missing_host_routes(ledger: Ledger) -> Iterator[tuple[str, int, int]]:
    """Finds missing bandwidth measurements for the copies that the CPU or a NIC performed.

    Each source-destination pair in the ledger should have a measurement. If some are missing, it yields the executor
    (`CPU` or `NIC`), the expected count and the actual count. It cannot say which pair is missing, because these
    measurements do not give PCI addresses.
    """
    for by in ("cpu", "nic"):
        routes = sum(one.by == by for one in ledger.copies)
        own = [one for one in ledger.measurements or () if one.labels.get("executor") == _EXECUTORS[by]]
        if len(own) < routes:
            yield _EXECUTORS[by], routes, len(own)


def _expected_from_stress_test(ledger: Ledger, log: Sequence[str] | None) -> Iterator[Expected]:
    yield from _round_trips(ledger, log)
    yield from _between_gpus(ledger)
    has_fp8 = "hipBLASLt" in ledger.libraries and log is not None and not any("(FP8): left out" in line for line in log)
    for precision in PRECISIONS if "hipBLAS" in ledger.libraries else ():
        if has_fp8 or precision != "FP8":
            yield from (("gemm", {"gpu": gpu, "precision": precision}) for gpu in ledger.gpus)


WORKLOADS: Mapping[str, Callable[[Ledger, Sequence[str] | None], Iterator[Expected]]] = {
    "transferBench": _expected_from_transfer_bench,
    "rcc_rocm_stress_test": _expected_from_stress_test,
    "sdma-test": _round_trips,
}
