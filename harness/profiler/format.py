"""Defines the interface of a file format. Each format is a module in `formats/`."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import ClassVar, NamedTuple

from harness.profiler.recording import Recording
from harness.registry import classes_in

Progress = Callable[[int, int], None]
"""A progress callback that takes the number of bytes read and the file's size."""


class OtherFile(NamedTuple):
    """Describes a file that is in none of the supported formats, though it may resemble one."""

    what: str
    is_profiler_output: bool = False
    certain: bool = False
    """True if the file's contents prove that it is another kind of file, rather than damaged profiler output."""


class Member(NamedTuple):
    """One of the processes whose data a file holds. A merged file has several."""

    key: str
    """A unique id of the process, such as the suffix of its rocpd tables. Merging files does not change it."""
    title: str = ""
    """A label that distinguishes this process from the others in the file."""
    pid: int | None = None
    host: str | None = None


class Format:
    name: ClassVar[str]
    """The format's name in rule files and in `Recording.format`."""
    title: ClassVar[str]
    noun: ClassVar[str]
    """A one-word name for the format, such as `trace`, for use in messages."""
    file_names: ClassVar[str]
    """A regular expression that matches the names of this format's files.

    A file with such a name is reported as damaged if its contents are not recognised.
    """
    signature: ClassVar[bytes] = b""
    """The magic bytes at the start of every file of this format."""
    suffix: ClassVar[str | None] = None
    """The format's file extension. It identifies a file that the user passed by path but that has an unusual name."""
    switch: ClassVar[str | None] = None
    """The environment variable that turns this format on in rocprof-sys, such as ROCPROFSYS_USE_ROCPD.

    Only the Perfetto trace and the rocpd database have one. For every other format it is None.
    """
    is_report: ClassVar[bool] = False
    """True for a summary, such as a timemory profile, that rocprof-sys writes beside or instead of a trace."""
    has_timeline: ClassVar[bool] = False
    """True for rocprofv3's CSV and JSON, which hold timestamped events as the trace and the database do.

    The trace and the database leave this false, because their `switch` already implies that they hold events.
    """

    def claims(self, path: Path, head: bytes) -> bool:
        """True if a file that begins with `head` is of this format, even if it is damaged."""
        raise NotImplementedError

    def identify_other(self, path: Path) -> OtherFile | None:
        """Says what a file really is, if it only resembles this format, such as a SQLite file that is not rocpd.

        Returns None if the file is of this format. The call is skipped if `members` has already identified a process in
        it.
        """
        return None

    def read(self, path: Path, progress: Progress | None, *, columns: bool) -> Recording:
        """Reads the file into a recording. Bad content is reported in `Recording.health`, and is not raised.

        If `columns` is false, the spans and series may be left out.
        """
        raise NotImplementedError

    def files(self, path: Path) -> list[Path]:
        """Returns the set of files that are read together with `path`. Any file of the set gives the same list."""
        return [path]

    def size(self, path: Path) -> int:
        return sum(file.stat().st_size for file in self.files(path))

    def label(self, path: Path) -> str:
        """Returns the name that findings use for this file, or for the set of files that it belongs to."""
        return path.name

    def members(self, path: Path) -> list[Member]:
        """Returns the processes whose data the file holds, for formats that can be merged.

        If there are several, `read_member` reads each of them.
        """
        return []

    def read_member(self, path: Path, member: Member, *, columns: bool) -> Recording:
        raise NotImplementedError


@cache
def formats() -> dict[str, Format]:
    return {kind.name: kind() for kind in classes_in("harness.profiler.formats", Format)}


@cache
def process_formats() -> dict[str, Format]:
    """Returns the formats of which rocprof-sys writes one file per process: the trace and the database."""
    return {name: format for name, format in formats().items() if format.switch}


@cache
def timeline_formats() -> dict[str, Format]:
    """Returns all formats that record a process's events, including rocprofv3's CSV and JSON."""
    return {name: format for name, format in formats().items() if format.switch or format.has_timeline}


@cache
def profiler_formats() -> dict[str, Format]:
    """Returns the formats that a rule file can refer to.

    These are the formats with timestamped events, and summaries such as the timemory profile.
    """
    return {name: format for name, format in formats().items() if name in timeline_formats() or format.is_report}
