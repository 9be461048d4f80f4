"""Reads a Perfetto trace file into a `Recording`."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from harness.errors import HarnessError
from harness.memory import Store
from harness.profiler.columns import tally
from harness.profiler.format import Progress
from harness.profiler.formats.perfetto._scanner import Scanner
from harness.profiler.formats.perfetto.details import TraceDetails
from harness.profiler.formats.perfetto.health import health_of
from harness.profiler.formats.perfetto.stream import scan_file
from harness.profiler.formats.perfetto.tables import connect, decode
from harness.profiler.metrics import identify
from harness.profiler.names import SIMULATED
from harness.profiler.recording import Conventions, Recording, Series
from harness.profiler.spans import Spans, SpanTable
from harness.profiler.sql import Sql
from harness.result import Findings, Reason, failed

_ROCPROFV3_CATEGORIES = {"hip_api", "hsa_api", "marker_api", "rccl_api", "kernel_dispatch", "memory_copy"}
_ROCPROFV3_TRACKS = ("ALLOCATE BYTES on ", "SCRATCH MEMORY on ")
_OMNITRACE_CATEGORIES = {"rocm_hip", "rocm_hsa", "device_hip", "device_hsa"}
_OMNITRACE_SDK = "v28.0"


def read_trace(path: Path, progress: Progress | None = None) -> Recording:
    """Reads as much of a trace as possible. Bad content is reported in `Recording.health`, and is not raised."""
    try:
        scan = scan_file(path, progress)
    except OSError as error:
        raise HarnessError(f"{path}: cannot read: {error.strerror}") from error
    except MemoryError as error:
        raise HarnessError(f"{path}: not enough memory to read it") from error
    scanner = scan.scanner
    strings = [decode(text) for text in scanner.strings()]
    slices = Store(**scanner.take_slices())
    slices["unclosed"] = slices["duration"] == -1
    spans = Spans(SpanTable(strings, slices, TraceDetails(scanner, slices, strings)))
    tool, mode, writer = _writer(scanner, strings)
    series = _series(scanner, strings)
    return Recording(
        path,
        "perfetto",
        health_of(scan, strings, _orphan_tracks(scanner, strings, spans) if tool else ()),
        spans=spans,
        series=series,
        processes={pid: strings[name] for pid, name in scanner.processes() if pid},
        writer=writer,
        tool=tool or "rocprof-sys",
        mode=mode,
        conventions=_conventions(tool, mode, series),
        tracks=tuple(strings[name] for name, *_ in scanner.tracks()),
        sql=Sql(partial(connect, scanner, slices), max(scan.size, scanner.offset)),
    )


def _orphan_tracks(scanner: Scanner, strings: Sequence[str], spans: Spans) -> Findings:
    """Yields a finding if a track with events belongs to no process or thread. Queries by process miss such a track."""
    tracks = scanner.tracks()
    orphans = [number for number, (_, _, utid, upid, _) in enumerate(tracks) if utid is None and upid is None]
    if orphans and any(pid for pid, _ in scanner.processes()):
        with_slices = set(np.flatnonzero(tally(spans.lane)).tolist())
        if used := [number for number in orphans if number in with_slices or tracks[number][-1] is not None]:
            found = f'{len(used):,} with neither. The first is "{strings[tracks[used[0]][0]][:100]}"'
            yield failed(Reason.ORPHAN, f"Expected each track to belong to a process or a thread, found {found}")


def _conventions(tool: str | None, mode: str | None, series: Sequence[Series]) -> Conventions:
    if tool != "rocprofv3":
        omits = frozenset(() if mode == "cached" else ["allocation"])
        return Conventions(omits=omits, has_flows=True, shares_timestamps=mode == "cached")
    # If counters are collected without kernel tracing, only the database lists the kernels.
    kernels = ["kernel"] if any(" PMC " in one.name for one in series) else []
    return Conventions(
        promises=frozenset({"correlation", "thread"}),
        omits=frozenset({"allocation", "scratch", "openmp", "kfd", "rocjpeg", *kernels}),
        own_numbering=frozenset({"queue"}),
        has_arguments=False,
        has_flows=True,
        sizes_are_products=True,
        trims_overlaps=True,
    )


def _series(scanner: Scanner, strings: Sequence[str]) -> tuple[Series, ...]:
    return tuple(
        Series(strings[name], *identify(strings[name], strings[unit]), times, values, strings[unit])
        for name, unit, times, values in scanner.counters()
    )


def _writer(scanner: Scanner, strings: Sequence[str]) -> tuple[str | None, Literal["legacy", "cached"] | None, str]:
    """Infers which profiler wrote a trace. Returns its name, its tracing mode and a description for the user.

    A trace does not name its writer, so this goes by the categories and track names that each profiler uses.
    """
    services = " ".join(decode(session.service_version) for session in scanner.sessions())
    version = re.search(r"v\d+\.\d+", services)
    sdk = version[0] if version else None
    tool = None
    mode: Literal["legacy", "cached"] | None = None
    if not _ROCPROFV3_CATEGORIES.isdisjoint(strings) or any(text.startswith(_ROCPROFV3_TRACKS) for text in strings):
        tool = "rocprofv3"
    elif sdk == _OMNITRACE_SDK or not _OMNITRACE_CATEGORIES.isdisjoint(strings):
        tool = "omnitrace"
    elif "host" in strings or "rocm_hip_api" in strings or any(text.endswith(" (S)") for text in strings):
        tool = "rocprof-sys"
        if scanner.annotated_ends:  # only the legacy writer annotates slice ends
            mode = "legacy"
        elif scanner.annotated_begins and scanner.may_have_annotation(b"begin_ns"):
            mode = "cached"  # turning annotations off removes `begin_ns`, but leaves some others
    words = f"{tool} {mode}" if mode else tool or "unknown"
    if SIMULATED in services:
        return tool, mode, f"{words} ({SIMULATED})"
    return tool, mode, f"{words} (Perfetto {sdk})" if sdk else words
