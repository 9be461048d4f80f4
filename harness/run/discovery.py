"""Finds traces and databases, tells them apart by content, and pairs them by process."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from harness.errors import UsageError
from harness.files import leads_outside
from harness.grouping import grouped
from harness.profiler.format import Lookalike, Progress, formats, process_formats
from harness.profiler.recording import Recording
from harness.run import record
from harness.run.log import FILE_NAME as LOG_NAME

_NUMBERED = re.compile(
    r"rocpd-(\d+)-\d+\.db$"  # profiler 1.8 adds the number of the session
    r"|(?:perfetto-trace|rocpd|metadata)[-_](\d+)|(\d+)_results|(?:^|[-_]|rank|pid)(\d+)\.",
    re.I,
)
_NO_ARTIFACT = re.compile(r"\..*|.*(\.(log|xml|html|md|bak|orig|old|bin)|~|-wal|-shm|-journal)", re.I)


class Artifact(Struct, frozen=True):
    path: Path
    format: str

    @property
    def number(self) -> int | None:
        return number_in(self.path)

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def read(self, progress: Progress | None = None, *, columns: bool = True) -> Recording:
        return formats()[self.format].read(self.path, progress, columns=columns)


class AlreadyRead(Artifact, frozen=True):
    recording: Recording

    def read(self, progress: Progress | None = None, *, columns: bool = True) -> Recording:
        return self.recording


Process = tuple[Artifact, ...]
"""One process's files, at most one of each format."""


def number_in(path: Path) -> int | None:
    """The process id or rank in a file's name. A number in the user's prefix, as in `mi300x-rocpd.db`, is neither."""
    numbers = ["".join(groups) for groups in _NUMBERED.findall(path.name)]
    return int(numbers[-1]) if numbers else None


def artifact_at(path: Path) -> Artifact:
    """The file that the user named. One that is something else is a wrong call."""
    found = _sniff(path, named=True)
    if isinstance(found, Lookalike):
        raise UsageError(f"{path}: {found.what}; expected a Perfetto trace, a rocpd database or a folder of them")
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


def artifacts_among(files: Sequence[Path], top: Path) -> list[Artifact]:
    """`top` is the folder that the user named."""
    candidates = (path for path in files if not _NO_ARTIFACT.fullmatch(path.name))
    sniffed = {path: _sniff(path, named=False) for path in candidates if _may_be_read(path, top)}
    artifacts = [found for found in sniffed.values() if isinstance(found, Artifact)]
    # The first rocprof leaves its own kind of database beside its counters.
    if not artifacts and not any(path.name == record.FILE_NAME for path in files):
        for path, found in sniffed.items():
            if isinstance(found, Lookalike) and found.of_a_profiler:
                raise UsageError(f"{path}: {found.what}")
    return artifacts


def by_process(artifacts: Iterable[Artifact]) -> list[Process]:
    folders = grouped((one for one in artifacts if one.format in process_formats()), lambda one: one.path.parent)
    return [process for together in folders.values() for process in _paired(together)]


def is_merged(artifact: Artifact) -> bool:
    return artifact.format == "perfetto" and artifact.path.name.lower().startswith("merged.")


def _paired(artifacts: list[Artifact]) -> list[Process]:
    """The files of one folder. Each format's files join the processes that the formats before it gave."""
    processes: list[list[Artifact]] = []
    for format in process_formats():
        files = [artifact for artifact in artifacts if artifact.format == format]
        files = [file for file in files if not is_merged(file)] or files
        # A merged trace holds more than any one of several files.
        open_ = [process for process in processes if len(files) == 1 or not is_merged(process[0])]
        processes += ([file] for file in _join(open_, files))
    return [tuple(process) for process in processes]


def _join(processes: list[list[Artifact]], files: list[Artifact]) -> list[Artifact]:
    """Adds each file to its process, and gives those that are left."""
    if len(processes) == len(files) == 1 and None in (processes[0][0].number, files[0].number):
        processes[0].append(files.pop())
    # Names first. A trace named by its rank and a database named by its process id match only by content.
    for keys in (_rest_of_name, _named_process, _recorded_processes):
        if not (processes and files):
            break
        keys_of = {file: keys(file) for file in files}
        for process in list(processes):
            own = keys(process[0])
            if match := next((file for file in files if keys_of[file] & own), None):
                process.append(match)
                processes.remove(process)
                files.remove(match)
    return files


def _rest_of_name(artifact: Artifact) -> set[object]:
    return {re.sub(r"perfetto-trace|rocpd|\.(proto|pftrace|db|gz)", "", artifact.path.name)}


def _named_process(artifact: Artifact) -> set[object]:
    return set() if artifact.number is None else {artifact.number}


def _recorded_processes(artifact: Artifact) -> set[object]:
    return set(artifact.read(columns=False).processes)


def _may_be_read(path: Path, top: Path) -> bool:
    """A link out of the folder is followed only to what is a profiler's file in its own right."""
    return not leads_outside(path, top) or isinstance(_sniff(Path(os.path.realpath(path)), named=False), Artifact)


def _sniff(path: Path, *, named: bool) -> Artifact | Lookalike:
    """The artifact, or what else the file is. One with an artifact's name and no known content is a damaged one."""
    by_name = next((name for name, one in formats().items() if re.fullmatch(one.file_names, path.name, re.I)), None)
    if not path.is_file():
        return Lookalike("not a regular file")
    try:
        with path.open("rb") as file:
            head = file.read(8192)
    except OSError as error:
        if named or by_name:
            _unreadable(error)
        return Lookalike("unreadable")
    for format in formats().values():
        if format.claims(path, head):
            other = format.lookalike(path)
            return other if other and (named or other.certain or not by_name) else Artifact(path, format.name)
    is_text = head.startswith((b"\xff\xfe", b"\xfe\xff")) or not re.search(rb"[\x00-\x08\x0e-\x1a]", head)
    cut_off = any(format.signature.startswith(head) for format in formats().values())
    if named and is_text and not cut_off and not (by_name and formats()[by_name].is_report):
        return Lookalike("a text file")
    by_suffix = next((name for name, one in formats().items() if named and one.suffix == path.suffix.lower()), None)
    if name := by_name or by_suffix:
        return Artifact(path, name)
    return Lookalike("a file of an unknown kind" if head else "an empty file")


def _naturally(name: str) -> list[str]:
    return [part.zfill(20) for part in re.split(r"(\d+)", name)]


def _unreadable(error: OSError) -> None:
    raise UsageError(f"{error.filename}: {error.strerror}") from error
