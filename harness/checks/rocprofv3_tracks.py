"""rocprofv3 gives a track to each thread, and to each stream or, with `--group-by-queue`, each queue."""

import re

import numpy as np

from harness.profiler.details import UNKNOWN, Codes, Mask
from harness.profiler.recording import Recording
from harness.profiler.spans import Spans
from harness.result import Finding, Reason, failed
from harness.text import counted

_OF_A_STREAM = re.compile(r"STREAM \[\D*(\d{1,18})\D*\]")
_OWNERS = {"kernel": "queue", "copy": "thread and destination"}
"""What a database's lane stands for. That of a call is its thread."""


def on_wrong_track(noun: str, traced: Spans, stored: Spans, trace: Recording) -> Finding | None:
    """The two sides are in the same order."""
    names = map(_OF_A_STREAM.match, trace.tracks)
    streams = np.array([int(name[1]) if name else UNKNOWN for name in names], np.int64)[traced.lane]
    by_stream = streams != UNKNOWN
    wrong = by_stream.copy()
    if noun in _OWNERS:
        wrong &= streams != stored.stream
        others = trace.spans.lane[~trace.is_of_kind("kernel" if noun == "kernel" else "copy")]
        wrong |= ~by_stream & np.isin(traced.lane, others)
    lanes = traced.lane[~by_stream], stored.lane[~by_stream]
    wrong[~by_stream] |= _unlike_its_group(*lanes) | _unlike_its_group(*lanes[::-1])
    if not wrong.any():
        return None
    row = int(wrong.argmax())
    of_stream = noun in _OWNERS and by_stream.any()
    owner = f"stream {stored.stream[row]}" if of_stream else f"its {_OWNERS.get(noun, 'thread')} alone"
    count = f"{wrong.sum():,} of {counted(len(traced), noun)} are on a wrong track"
    expected = f"Expected {traced.label(row)} {traced.at(traced.start[row])} on the track of {owner}"
    found = trace.tracks[traced.lane[row]].strip() or "a track with no name"
    return failed(Reason.MISMATCH, f"{count}. {expected}, found it on {found}")


def _unlike_its_group(groups: Codes, values: Codes) -> Mask:
    """Which rows have another value than the first of their group."""
    firsts = np.zeros(groups.max(initial=0) + 1, values.dtype)
    firsts[groups[::-1]] = values[::-1]
    return np.asarray(values != firsts[groups])
