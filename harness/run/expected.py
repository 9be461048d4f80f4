"""Which measurements a built-in workload must have made, going by the rest of its ledger."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from harness.figures import PRECISIONS, is_peak
from harness.grouping import grouped
from harness.result import Measurement
from harness.run.ledger import HOST, Ledger
from harness.run.run import Run

Expected = tuple[str, dict[str, str]]
"""A name, and the labels that tell which one. An executor may be a pattern."""

_EXECUTORS = {"runtime": "DMA", "kernel": "GFX*", "cpu": "CPU", "nic": "NIC"}
_TITLE_OF_A_TABLE = re.compile(r"(GFX.*|DMA), GB/s:")
_ITERATIONS = re.compile(r"NUM_ITERATIONS=(-?\d+) NUM_SUBITERATIONS=")


def makes_measurements(ledger: Ledger) -> bool:
    """Workloads that were built before there were measurements wrote neither of these keys."""
    is_recent = ledger.measurements is not None or ledger.kernels_by_gpu is not None
    return ledger.workload in WORKLOADS and ledger.verified and is_recent


def missing(ledger: Ledger, log: Sequence[str] | None) -> list[Expected]:
    """For a ledger that `makes_measurements`."""
    found = grouped(ledger.measurements or (), lambda one: (one.name, *_place(one.labels)))
    absent = {
        (name, *labels.items()): (name, labels)
        for name, labels in WORKLOADS[ledger.workload](ledger, log)
        if not any(_has(one, labels) for one in found.get((name, *_place(labels)), ()))
    }
    return list(absent.values())


def false_loads(ledger: Ledger, run: Run) -> list[str]:
    """The `load` labels that keep measurements from being judged, and that this launch cannot have written.

    Only transferBench rests, and only if NUM_ITERATIONS is negative. No workload knows that it shares a GPU.
    """
    counts = [match[1] for line in run.log or () if (match := _ITERATIONS.match(line))]
    if not counts and run.record and run.record.workload:
        counts = [run.record.environment.get("NUM_ITERATIONS", "")]
    may_rest = ledger.workload == "transferBench" and not (counts and all(map(str.isdecimal, counts)))
    loads = dict.fromkeys(one.labels["load"] for one in ledger.measurements or () if not is_peak(one))
    return [load for load in loads if not (may_rest and load == "resting")]


def _place(labels: Mapping[str, str]) -> list[str | None]:
    return [labels.get(end) for end in ("gpu", "source", "destination")]


def _has(one: Measurement, labels: Mapping[str, str]) -> bool:
    return all(fnmatchcase(one.labels.get(key, ""), labels[key]) for key in ("executor", "precision") if key in labels)


def _between_gpus(ledger: Ledger) -> Iterator[Expected]:
    """Every copy from a GPU to a GPU is timed."""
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


def _of_transfer_bench(ledger: Ledger, log: Sequence[str] | None) -> Iterator[Expected]:
    """Every executor that a GPU drives runs the same routes."""
    yield from _between_gpus(ledger)
    on_gpus = [one for one in ledger.measurements or () if one.name in ("link_bandwidth", "memory_bandwidth")]
    executors = dict.fromkeys(one.labels["executor"] for one in on_gpus if "executor" in one.labels)
    if log and sum(line.startswith("Running AllToAll") for line in log) == 1:  # the log is of this process alone
        executors |= dict.fromkeys(match[1] for line in log if (match := _TITLE_OF_A_TABLE.match(line)))
    for one, *_ in grouped(on_gpus, lambda one: tuple(_place(one.labels))).values():
        route = {end: one.labels[end] for end in ("gpu", "source", "destination") if end in one.labels}
        yield from ((one.name, {**route, "executor": executor}) for executor in executors)


def missing_host_routes(ledger: Ledger) -> Iterator[tuple[str, int, int]]:
    """The executor, with how many routes it ran and measured. These name their ends by number, so they are counted."""
    for by in ("cpu", "nic"):
        routes = sum(one.by == by for one in ledger.copies)
        own = [one for one in ledger.measurements or () if one.labels.get("executor") == _EXECUTORS[by]]
        if len(own) < routes:
            yield _EXECUTORS[by], routes, len(own)


def _of_stress_test(ledger: Ledger, log: Sequence[str] | None) -> Iterator[Expected]:
    yield from _round_trips(ledger, log)
    yield from _between_gpus(ledger)
    has_fp8 = "hipBLASLt" in ledger.libraries and log is not None and not any("(FP8): left out" in line for line in log)
    for precision in PRECISIONS if "hipBLAS" in ledger.libraries else ():
        if has_fp8 or precision != "FP8":
            yield from (("gemm", {"gpu": gpu, "precision": precision}) for gpu in ledger.gpus)


WORKLOADS: Mapping[str, Callable[[Ledger, Sequence[str] | None], Iterator[Expected]]] = {
    "transferBench": _of_transfer_bench,
    "rcc_rocm_stress_test": _of_stress_test,
    "sdma-test": _round_trips,
}
