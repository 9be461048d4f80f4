"""Chooses the files of a run that go into its bundle."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from harness.files import why_not_to_read
from harness.profiler.format import formats
from harness.run import discovery
from harness.run.archive import RUN_FOLDER
from harness.run.events import rows_file
from harness.run.run import Run, files_beside

_KNOWN_TEXT = re.compile(
    r"(run|result|job)\.json|(ledger-|metadata|functions).*\.json|.*\.(log|out|err|cfg|coz)"
    r"|.*(agent_info|_stats|_trace|counter_collection)\.csv",
    re.I,
)
_LEDGER_ROWS = re.compile(r"ledger-.*\.bin", re.I)
_JOURNAL = re.compile(r".*-(wal|shm|journal)")
_ALWAYS_READ = re.compile(r"console\.log|(run|ledger-.*|metadata(-.*)?)\.json", re.I)


class Kind(Enum):
    DATABASE = auto()
    TRACE = auto()
    RECORDS = auto()
    """A data file other than a trace or a database, such as rocprofv3's JSON or a timemory profile."""
    TEXT = auto()
    UNKNOWN = auto()
    """A file of unknown content, of which the bundle keeps only the name."""
    UNREADABLE = auto()
    """A named pipe or an unsafe symbolic link, whose content the harness never reads."""
    FOLDER = auto()


class Entry(NamedTuple):
    name: Path
    """The file's path inside the bundle."""
    source: Path
    kind: Kind
    run: Path | None = None
    """The run folder that contains this file. It is None if the file belongs to no single run."""


def entries_of(path: Path, runs: Sequence[Run], patterns: Collection[str]) -> list[Entry]:
    """Returns the files and folders that go into the bundle. `patterns` are the globs of files that the rules read."""
    if path.is_dir():
        top, by_run = path, discovery.run_folders(path)
        folders = [Entry(_place(folder, top), folder, Kind.FOLDER) for folder in _folders(top)]
    else:
        artifact = discovery.artifact_at(path)
        top, by_run, folders = path.parent, {path.parent: formats()[artifact.format].files(path)}, []
    asked_for = {file for run in runs if run.is_folder for pattern in patterns for file in run.folder.glob(pattern)}
    entries = {
        entry.name: entry
        for folder, files in by_run.items()
        for entry in _files(files, folder, top, asked_for, named=top != path)
    }
    # If the path is a file or a subfolder of a run folder, add that run's record, ledgers and log.
    beside = [file for file in files_beside(path) if _ALWAYS_READ.fullmatch(file.name)]
    for file in (*beside, *(rows for rows in map(rows_file, beside) if _LEDGER_ROWS.fullmatch(rows.name))):
        if not why_not_to_read(file, top):
            name = Path(RUN_FOLDER, file.name)
            entries.setdefault(name, Entry(name, file, Kind.RECORDS if file.suffix == ".bin" else Kind.TEXT, top))
    for file in (file for run in runs for file in run.damaged if os.path.lexists(file) and why_not_to_read(file, top)):
        entries[_place(file, top)] = Entry(_place(file, top), file, Kind.UNREADABLE)
    return [*(folder for folder in folders if folder.name not in entries), *entries.values()]


def _place(path: Path, top: Path) -> Path:
    return Path(RUN_FOLDER, path.relative_to(top) if path.is_relative_to(top) else path.name)


def _folders(top: Path) -> Iterator[Path]:
    """Yields `top` and every folder below it that is not hidden.

    Empty folders are included, because an empty folder may show that a node produced no run.
    """
    for name, children, _ in os.walk(top):
        children[:] = sorted(child for child in children if not child.startswith("."))
        yield Path(name)


def _files(files: list[Path], run: Path, top: Path, asked_for: Collection[Path], *, named: bool) -> Iterator[Entry]:
    artifacts = list(map(discovery.artifact_at, files)) if named else discovery.artifacts_among(files, top)
    by_format = {"rocpd": Kind.DATABASE, "perfetto": Kind.TRACE}
    kinds = {artifact.path: by_format.get(artifact.format, Kind.RECORDS) for artifact in artifacts}
    text_profiles = {path.with_suffix(".txt") for path in kinds}
    for file in files:
        is_hidden = file.name.startswith(".") and file not in asked_for
        if file in kinds:
            yield Entry(_place(file, top), file, kinds[file], run)
        elif not (is_hidden or _JOURNAL.fullmatch(file.name) or why_not_to_read(file, top)):
            has_a_formats_name = any(re.fullmatch(one.file_names, file.name, re.I) for one in formats().values())
            kind = _kind(file, has_a_formats_name or file in text_profiles or file in asked_for)
            if not (has_a_formats_name and kind is Kind.UNKNOWN):  # a placeholder would look like a damaged file
                yield Entry(_place(file, top), file, kind, run)


def _kind(file: Path, is_wanted: bool) -> Kind:
    if _LEDGER_ROWS.fullmatch(file.name):
        return Kind.RECORDS
    is_known = is_wanted or _KNOWN_TEXT.fullmatch(file.name)
    return Kind.TEXT if _ALWAYS_READ.fullmatch(file.name) or (is_known and _is_text(file)) else Kind.UNKNOWN


def _is_text(file: Path) -> bool:
    """True if the file's first bytes look like text. The name is not enough: `a.out` is a program, not a log."""
    with file.open("rb") as stream:
        return b"\0" not in stream.read(8192)
