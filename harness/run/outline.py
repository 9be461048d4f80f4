"""Keeps a small summary of each process, so that whole-run checks can run after its recordings are freed."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct

from harness.profiler.metrics import LINK_METRICS
from harness.profiler.names import is_sampled
from harness.profiler.recording import Recording


class Outline(Struct, frozen=True):
    file: str
    programs: dict[int, str]
    """The name of each program, keyed by process id."""
    pids: Mapping[Path, frozenset[int]]
    """Maps each output file of this process to the process ids that appear in it.

    Merged files and CSV files are not listed.
    """
    host: str | None
    hip_calls: int
    only_lifetime: bool
    """True if the process recorded no call, kernel or region except the region around the whole program."""
    seconds: float
    fingerprints: frozenset[object]
    """A fingerprint of the contents of each output file, for detecting a file that is a copy of another process's."""
    links: Mapping[tuple[str, int], float]
    """The highest link width and speed, keyed by metric and GPU.

    The maximum is used because an idle link may drop to a lower speed.
    """


def outline_of(recordings: Sequence[Recording], file: str, *, alone: bool) -> Outline:
    start, end = next(filter(None, (recording.spans.main_region for recording in recordings)), (0, 0))
    return Outline(
        file,
        programs={pid: name for recording in recordings for pid, name in recording.processes.items()},
        pids={recording.path: frozenset(recording.processes) for recording in recordings if not recording.label},
        host=next((recording.host for recording in reversed(recordings) if recording.host), None),
        hip_calls=max(int(np.count_nonzero(recording.is_of_kind("hip"))) for recording in recordings),
        only_lifetime=all(map(_only_lifetime, recordings)),
        seconds=(end - start) / 1e9,
        fingerprints=frozenset(() if alone else (_fingerprint(one) for one in recordings if one.health.readable)),
        links=_links(recordings),
    )


def _links(recordings: Sequence[Recording]) -> dict[tuple[str, int], float]:
    highest: dict[tuple[str, int], float] = {}
    for series in (one for recording in recordings for metric in LINK_METRICS for one in recording.metric(metric)):
        if series.gpu is not None and series.readings.any():
            key = series.metric, series.gpu
            highest[key] = max(highest.get(key, 0), float(series.readings.max()))
    return highest


def _only_lifetime(recording: Recording) -> bool:
    counts = recording.spans.count_by("category")
    own = {name: count for name, count in counts.items() if name != "pthread" and not is_sampled(name)}
    return own == {"host": 1} or (not own and recording.format == "rocpd")


def _fingerprint(recording: Recording) -> object:
    if len(starts := recording.spans.start):
        return recording.format, len(starts), int(starts[0]), int(starts[-1])
    import hashlib

    return recording.label, hashlib.sha256(recording.path.read_bytes()).digest()
