"""Perfetto traces, read as the trace processor reads them."""

from harness.artifacts.perfetto.reader import read_trace
from harness.artifacts.perfetto.sniff import looks_like_trace

__all__ = ["looks_like_trace", "read_trace"]
