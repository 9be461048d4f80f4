"""The description of one known defect."""

from typing import NamedTuple

from msgspec import Struct

from harness.profiler.versions import older

EMULATOR, SDK = "rocjitsu", "rocprofiler-sdk"


class Reproduction(NamedTuple):
    """A command that shows a defect without a GPU, with the correct result and the actual result."""

    command: str
    expected: str
    found: str


class Defect(Struct, frozen=True, kw_only=True):
    id: str
    summary: str
    evidence: str
    since: str | None = None
    """The first version that has the defect, if that is known."""
    last: str
    """The newest version that is known to have the defect. A value such as `1.4` covers every 1.4.x release.

    If a later version shows the same fault, the harness reports it as a new bug.
    """
    tool: str = "rocprof-sys"
    workaround: str | None = None
    reproduction: Reproduction | None = None
    aborts_writing: str | None = None
    """The file format that the profiler is writing when this defect aborts it. The other files are still checked."""

    def affects(self, version: str) -> bool:
        return not (self.since and older(version, self.since)) and not self.ended_before(version)

    def ended_before(self, version: str) -> bool:
        """True if `version` is newer than the last version that is known to have the defect."""
        return older(self.last, ".".join(version.split(".")[: self.last.count(".") + 1]))
