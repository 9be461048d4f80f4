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

    def claims(self, path: Path, head: bytes) -> bool:
        """Whether a file that begins with these bytes is of this format, though perhaps damaged."""
        raise NotImplementedError

    def lookalike(self, path: Path) -> Lookalike | None:
        """What a claimed file really is, if not of this format."""
        return None

    def read(self, path: Path, progress: Progress | None, *, columns: bool) -> Recording:
        """Bad content goes into the recording's health. Without `columns`, spans and series may be left out."""
        raise NotImplementedError


@cache
def formats() -> dict[str, Format]:
    return {kind.name: kind() for kind in classes_in("harness.profiler.formats", Format)}


def process_formats() -> dict[str, Format]:
    """Those of which each process leaves one file."""
    return {name: format for name, format in formats().items() if format.switch}


def profiler_formats() -> dict[str, Format]:
    """Those that rules can name."""
    return {name: format for name, format in formats().items() if format.switch or format.is_report}
