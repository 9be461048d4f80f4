"""Keeps the data that the HTML report shows for each process.

It is collected during checking, so no file is read twice.
"""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from harness.profiler.recording import Recording
from harness.profiler.spans import Spans
from harness.run.discovery import Artifact
from harness.run.summary import Contents

_MAX_CACHED_FILE_BYTES = 2 << 30


class ReportData(Struct, frozen=True):
    recording: Recording
    """The recording, stripped of its spans and its database connection so that it can be sent between processes."""
    contents: Contents
    """The totals of the file's spans and series. It is empty if the file cannot be read."""

    @classmethod
    def of(cls, recording: Recording) -> "ReportData":
        contents = Contents()
        if recording.health.readable:
            contents.add(recording)
        none = Spans.none()
        without_spans = replace(recording, spans=none, allocations=none, marks=none)
        return cls(replace(without_spans, descriptions={}, sql=None, find_damage=tuple), contents)


class ReportCache(Struct):
    """A cache of the HTML report's data for each file.

    The data includes every sample, so the cache has a size limit. Files that do not fit are read again for the report.
    """

    kept: dict[tuple[Path, str], ReportData] = field(default_factory=dict)
    _bytes: int = 0

    def keep(self, entries: Iterable[ReportData]) -> None:
        """Adds all of these entries to the cache, or none of them if the cache is already full."""
        if self._bytes < _MAX_CACHED_FILE_BYTES:
            for data in entries:
                path = data.recording.path
                self.kept[path, data.recording.label or path.name] = data
                self._bytes += path.stat().st_size

    def of(self, artifact: Artifact) -> ReportData:
        return self.kept.get((artifact.path, artifact.label)) or ReportData.of(artifact.read())
