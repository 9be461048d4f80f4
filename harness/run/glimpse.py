"""What the page shows of a process. It is taken while the process is checked, so that no file is read twice."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from harness.profiler.recording import Recording
from harness.profiler.spans import Spans
from harness.run.discovery import Artifact
from harness.run.summary import Contents

_MOST_BYTES_OF_FILES = 2 << 30


class Glimpse(Struct, frozen=True):
    recording: Recording
    """It has no events. Their columns keep a database open, which cannot leave a worker process."""
    contents: Contents
    """Empty for a file that cannot be read."""

    @classmethod
    def of(cls, recording: Recording) -> "Glimpse":
        contents = Contents()
        if recording.health.readable:
            contents.add(recording)
        none = Spans.none()
        return cls(replace(recording, spans=none, allocations=none, marks=none, sql=None, find_damage=tuple), contents)


class Glimpses(Struct):
    """They hold every sample. So they are kept only up to a limit, past which a file is read again."""

    kept: dict[tuple[Path, str], Glimpse] = field(default_factory=dict)
    _bytes: int = 0

    def keep(self, glimpses: Iterable[Glimpse]) -> None:
        """All of these, or none."""
        if self._bytes < _MOST_BYTES_OF_FILES:
            for glimpse in glimpses:
                path = glimpse.recording.path
                self.kept[path, glimpse.recording.label or path.name] = glimpse
                self._bytes += path.stat().st_size

    def of(self, artifact: Artifact) -> Glimpse:
        return self.kept.get((artifact.path, artifact.label)) or Glimpse.of(artifact.read())
