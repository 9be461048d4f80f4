"""Reads Perfetto traces, with the same results as Perfetto's trace processor."""

from pathlib import Path

from harness.profiler.format import Format, Progress
from harness.profiler.formats.perfetto.reader import read_trace
from harness.profiler.formats.perfetto.sniff import looks_like_trace
from harness.profiler.recording import Recording


class Perfetto(Format):
    name = "perfetto"
    title = "Perfetto trace"
    noun = "trace"
    file_names = r"(.*perfetto-trace.*\.proto|merged\.proto|.*\.pftrace|.*\.perfetto-trace)(\.gz)?"
    signature = b"\n"
    suffix = ".proto"
    switch = "ROCPROFSYS_TRACE"

    def claims(self, path: Path, head: bytes) -> bool:
        return looks_like_trace(head)

    def read(self, path: Path, progress: Progress | None, *, columns: bool) -> Recording:
        return read_trace(path, progress)
