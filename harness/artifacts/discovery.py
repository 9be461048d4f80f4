"""Finds traces and databases, tells them apart by content, and pairs them by process."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.artifacts import record, rocpd
from harness.artifacts.counters.files import holds_counters
from harness.artifacts.log import FILE_NAME as LOG_NAME
from harness.artifacts.perfetto import looks_like_trace, read_trace
from harness.artifacts.recording import Format, Recording
from harness.errors import UsageError

Progress = Callable[[int, int], None]

_NAMED: dict[Format, re.Pattern[str]] = {
    "perfetto": re.compile(r"(.*perfetto-trace.*\.proto|merged\.proto|.*\.pftrace|.*\.perfetto-trace)(\.gz)?", re.I),
    "rocpd": re.compile(r"(.*rocpd.*|.*_results)\.db", re.I),
}
_ENDINGS: dict[str, Format] = {".proto": "perfetto", ".db": "rocpd"}
_NUMBERED = re.compile(r"(?:perfetto-trace|rocpd|metadata)[-_](\d+)|(\d+)_results|(?:^|[-_]|rank|pid)(\d+)\.", re.I)
_NO_ARTIFACT = re.compile(r"\..*|.*(\.(json|txt|log|csv|xml|html|md|bak|orig|old|bin)|~|-wal|-shm|-journal)", re.I)


@dataclass(frozen=True)
class Artifact:
    path: Path
    format: Format

    @property
    def number(self) -> int | None:
        return number_in(self.path)

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def read(self, progress: Progress | None = None, *, columns: bool = True) -> Recording:
        if self.format == "perfetto":
            return read_trace(self.path, progress)
        return rocpd.read_database(self.path, columns=columns)


Process = tuple[Artifact, ...]
"""One process's files: a trace, a database, or both in that order."""


def number_in(path: Path) -> int | None:
    """The process id or rank in a file's name. A number in the user's prefix, as in `mi300x-rocpd.db`, is neither."""
    numbers = ["".join(groups) for groups in _NUMBERED.findall(path.name)]
    return int(numbers[-1]) if numbers else None


def artifact_at(path: Path) -> Artifact:
    """The file that the user named. One that is something else is a wrong call."""
    found = _sniff(path, named=True)
    if isinstance(found, str):
        raise UsageError(f"{path}: {found}; expected a Perfetto trace, a rocpd database or a folder of them")
    return found


def run_folders(top: Path) -> dict[Path, list[Path]]:
    """The files under `top`, by the run that they belong to: the nearest folder with a record, else with a log."""
    runs: dict[Path, list[Path]] = {}
    owners, launches = {top.parent: top}, set()
    for name, folders, files in os.walk(top, onerror=_unreadable):
        folder = Path(name)
        folders[:] = sorted(child for child in folders if not child.startswith("."))
        names = {file.lower() for file in files}
        if record.FILE_NAME in names:
            launches.add(folder)
        marked = folder in launches or (LOG_NAME in names and owners[folder.parent] not in launches)
        owner = owners[folder] = folder if marked or folder == top else owners[folder.parent]
        runs.setdefault(owner, []).extend(folder / file for file in sorted(files, key=_naturally))
    return runs


def artifacts_among(files: Sequence[Path]) -> list[Artifact]:
    sniffed = {path: _sniff(path, named=False) for path in files if not _NO_ARTIFACT.fullmatch(path.name)}
    artifacts = [found for found in sniffed.values() if isinstance(found, Artifact)]
    # The first rocprof leaves its own kind of database beside its counters.
    if not artifacts and not any(path.name == record.FILE_NAME or holds_counters(path) for path in files):
        for path, found in sniffed.items():
            if "rocprof" in str(found) or "rocmProfileData" in str(found):
                raise UsageError(f"{path}: {found}")
    return artifacts


def by_process(artifacts: Iterable[Artifact]) -> list[Process]:
    folders: dict[Path, list[Artifact]] = defaultdict(list)
    for artifact in artifacts:
        folders[artifact.path.parent].append(artifact)
    return [process for together in folders.values() for process in _paired(together)]


def is_merged(artifact: Artifact) -> bool:
    return artifact.format == "perfetto" and artifact.path.name.lower().startswith("merged.")


def _paired(artifacts: list[Artifact]) -> Iterator[Process]:
    traces = [artifact for artifact in artifacts if artifact.format == "perfetto"]
    databases = [artifact for artifact in artifacts if artifact.format == "rocpd"]
    traces = [trace for trace in traces if not is_merged(trace)] or traces
    if len(databases) > 1 and all(map(is_merged, traces)):  # it holds more than any one of them
        yield from ((artifact,) for artifact in artifacts)
        return
    if len(traces) == len(databases) == 1 and None in (traces[0].number, databases[0].number):
        yield traces[0], databases[0]
        return
    # Names first. A trace named by its rank and a database named by its process id match only by content.
    for keys in (_rest_of_name, _named_process, _recorded_processes):
        unpaired = {database: keys(database) for database in databases} if traces else {}
        for trace in list(traces):
            own = keys(trace) if databases else set()
            if match := next((database for database in databases if unpaired[database] & own), None):
                traces.remove(trace)
                databases.remove(match)
                yield trace, match
    yield from ((artifact,) for artifact in (*traces, *databases))


def _rest_of_name(artifact: Artifact) -> set[object]:
    return {re.sub(r"perfetto-trace|rocpd|\.(proto|pftrace|db|gz)", "", artifact.path.name)}


def _named_process(artifact: Artifact) -> set[object]:
    return set() if artifact.number is None else {artifact.number}


def _recorded_processes(artifact: Artifact) -> set[object]:
    return set(artifact.read(columns=False).processes)


def _sniff(path: Path, *, named: bool) -> Artifact | str:
    """The artifact, or what else the file is. One with an artifact's name and no known content is a damaged one."""
    by_name = next((format for format, pattern in _NAMED.items() if pattern.fullmatch(path.name)), None)
    if not path.is_file():
        return "not a regular file"
    try:
        with path.open("rb") as file:
            head = file.read(4096)
    except OSError as error:
        if named or by_name:
            _unreadable(error)
        return "unreadable"
    if head.startswith(rocpd.MAGIC):
        other = rocpd.what_else(path)
        return other if other and (named or not by_name) else Artifact(path, "rocpd")
    if head and looks_like_trace(head):
        return Artifact(path, "perfetto")
    is_text = head.startswith((b"\xff\xfe", b"\xfe\xff")) or not re.search(rb"[\x00-\x08\x0e-\x1a]", head)
    if named and is_text and not rocpd.MAGIC.startswith(head) and head != b"\n":
        return "a text file"
    if format := by_name or (_ENDINGS.get(path.suffix.lower()) if named else None):
        return Artifact(path, format)
    return "a file of an unknown kind" if head else "an empty file"


def _naturally(name: str) -> list[str]:
    return [part.zfill(20) for part in re.split(r"(\d+)", name)]


def _unreadable(error: OSError) -> None:
    raise UsageError(f"{error.filename}: {error.strerror}") from error
