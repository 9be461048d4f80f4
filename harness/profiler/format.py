"""What the harness needs of a kind of file. Each one is a module in `formats/`."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import ClassVar, NamedTuple

from harness.profiler.recording import Recording
from harness.registry import classes_in

Progress = Callable[[int, int], None]
"""Takes the bytes read, and the file's size."""


class Lookalike(NamedTuple):
    """A file that is of none of the formats."""

    what: str
    of_a_profiler: bool = False
    certain: bool = False
    """It is no damaged file of ours, whatever its name."""


class Member(NamedTuple):
    """One of the processes in a file."""

    key: str
    """The same in a merged file as in the file that it was made from."""
    title: str = ""
    """Tells it from the file's other processes."""
    pid: int | None = None
    host: str | None = None


class Format:
    name: ClassVar[str]
    """As rules and `Recording.format` spell it."""
    title: ClassVar[str]
    noun: ClassVar[str]
    """The title in one word."""
    file_names: ClassVar[str]
    """A regular expression. A file with such a name and no known content is a damaged one."""
    signature: ClassVar[bytes] = b""
    """The bytes with which every such file begins."""
    suffix: ClassVar[str | None] = None
    """For a file that the user named, this is enough in place of `file_names`."""
    switch: ClassVar[str | None] = None
    """The setting with which rocprof-sys writes one for each process. None for reports and other tools' files."""
    is_report: ClassVar[bool] = False
    """rocprof-sys writes it beside its trace and database, or in their place."""
    has_timeline: ClassVar[bool] = False
    """It records one process's events, though it has no `switch` and is never expected by default."""

    def claims(self, path: Path, head: bytes) -> bool:
        """Whether a file that begins with these bytes is of this format, though perhaps damaged."""
        raise NotImplementedError

    def lookalike(self, path: Path) -> Lookalike | None:
        """What a claimed file really is, if not of this format. A file whose members have keys is not asked."""
        return None

    def read(self, path: Path, progress: Progress | None, *, columns: bool) -> Recording:
        """Bad content goes into the recording's health. Without `columns`, spans and series may be left out."""
        raise NotImplementedError

    def files(self, path: Path) -> list[Path]:
        """All that `read` takes its records from, in the same order whichever of them is given."""
        return [path]

    def size(self, path: Path) -> int:
        return sum(file.stat().st_size for file in self.files(path))

    def label(self, path: Path) -> str:
        """What findings call those files."""
        return path.name

    def members(self, path: Path) -> list[Member]:
        """For a format whose files can be merged. A file with several members is read by `read_member`."""
        return []

    def read_member(self, path: Path, member: Member, *, columns: bool) -> Recording:
        raise NotImplementedError


@cache
def formats() -> dict[str, Format]:
    return {kind.name: kind() for kind in classes_in("harness.profiler.formats", Format)}


@cache
def process_formats() -> dict[str, Format]:
    """Those of which each process leaves one file."""
    return {name: format for name, format in formats().items() if format.switch}


@cache
def timeline_formats() -> dict[str, Format]:
    """Those, and the further ones that a process may leave."""
    return {name: format for name, format in formats().items() if format.switch or format.has_timeline}


@cache
def profiler_formats() -> dict[str, Format]:
    """Those that rules can name."""
    return {name: format for name, format in formats().items() if name in timeline_formats() or format.is_report}
