"""Finds the profiler's output files, identifies their formats by content, and groups them by process."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness.errors import UsageError
from harness.files import leads_outside
from harness.grouping import grouped
from harness.profiler.format import Member, OtherFile, Progress, formats, timeline_formats
from harness.profiler.recording import Recording
from harness.run import record
from harness.run.log import FILE_NAME as LOG_NAME

RANK_FOLDER = re.compile(r"rank[-_.]?(\d+)", re.IGNORECASE)
_NUMBERED = re.compile(
    r"rocpd-(\d+)-\d+\.db$"  # profiler 1.8 adds the number of the session
    r"|(?:perfetto-trace|rocpd|metadata)[-_](\d+)|(\d+)_(?:results|[a-z_]+_trace\.csv)|(?:^|[-_]|rank|pid)(\d+)\.",
    re.I,
)
_FORMAT_PART_OF_NAME = re.compile(r"perfetto-trace|rocpd|_?results|_?\*\.csv|\.(proto|pftrace|db|gz|json)")
_NO_ARTIFACT = re.compile(r"\..*|.*(\.(log|xml|html|md|bak|orig|old|bin)|~|-wal|-shm|-journal)", re.I)


class Artifact(Struct, frozen=True):
    """One output file of a profiler, or one process in a merged file."""

    path: Path
    format: str
    member: Member | None = None
    """For a file that merges the data of several processes, the process that this artifact represents."""
    members: int = 1
    """The number of processes in the file."""
    runs_sql: bool = True
    """True if SQL checks run on this artifact.

    A merged database has one artifact for each process, but a query always reads the whole file. Only one of those
    artifacts runs the SQL checks, so that they run once.
    """
    contents: tuple[Member, ...] = ()
    """All processes that were found in the file."""

    @property
    def label(self) -> str:
        """The name that findings use for this artifact, relative to its folder."""
        return f"{self.path.name} ({self.member.title})" if self.member else formats()[self.format].label(self.path)

    @property
    def number(self) -> int | None:
        return self.member.pid if self.member else number_in(self.path)

    @property
    def size(self) -> int:
        return formats()[self.format].size(self.path) // self.members

    def read(self, progress: Progress | None = None, *, columns: bool = True) -> Recording:
        format = formats()[self.format]
        if self.member:
            recording = format.read_member(self.path, self.member, columns=columns)
        else:
            recording = format.read(self.path, progress, columns=columns)
        if self.label == self.path.name:
            return recording
        return replace(recording, label=self.label, sql=recording.sql if self.runs_sql else None)


class AlreadyRead(Artifact, frozen=True, kw_only=True):
    recording: Recording

    def read(self, progress: Progress | None = None, *, columns: bool = True) -> Recording:
        return self.recording


Process = tuple[Artifact, ...]
"""The files of one process, with at most one of each format."""


def number_in(path: Path) -> int | None:
    """Returns the process id or rank in a file's name, or None.

    A number in a prefix, as in `mi300x-rocpd.db`, is ignored.
    """
    numbers = ["".join(groups) for groups in _NUMBERED.findall(path.name)]
    return int(numbers[-1]) if numbers else None


def artifact_at(path: Path) -> Artifact:
    """Returns the artifact for a file that the user named. Raises `UsageError` if it is in no supported format."""
    found = _sniff(path, named=True)
    if isinstance(found, OtherFile):
        raise UsageError(f"{path} is {found.what}; expected a Perfetto trace, a rocpd database or a folder of them")
    return found


def run_folders(top: Path) -> dict[Path, list[Path]]:
    """Groups the files under `top` by run folder.

    A file belongs to the nearest folder above it that has a `run.json`. If there is none, it belongs to the nearest
    folder that has a log.
    """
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
        runs.setdefault(owner, []).extend(folder / file for file in sorted(files, key=_natural_sort_key))
    return runs


def artifacts_among(files: Sequence[Path], top: Path) -> list[Artifact]:
    """Returns the profiler output files among `files`. `top` is the folder that the user named."""
    candidates = (path for path in files if not _NO_ARTIFACT.fullmatch(path.name))
    sniffed = {path: _sniff(path, named=False) for path in candidates if _may_be_read(path, top)}
    artifacts = [found for found in sniffed.values() if isinstance(found, Artifact)]
    # A launch with rocprof v1 leaves a database in an unsupported format, so that is not an error in a run folder.
    if not artifacts and not any(path.name == record.FILE_NAME for path in files):
        for path, found in sniffed.items():
            if isinstance(found, OtherFile) and found.is_profiler_output:
                raise UsageError(f"{path} is {found.what}")
    return artifacts


def by_process(artifacts: Iterable[Artifact]) -> list[Process]:
    timelines = timeline_formats()
    firsts = (
        replace(one, path=timelines[one.format].files(one.path)[0]) for one in artifacts if one.format in timelines
    )
    own_files, members = _split(list(dict.fromkeys(firsts)))
    folders = grouped(own_files, lambda one: one.path.parent)
    processes = [process for together in folders.values() for process in _paired(together)]
    processes += ([member] for member in _join_members(processes, members))
    return [tuple(sorted(process, key=lambda one: list(timelines).index(one.format))) for process in processes]


def is_merged(artifact: Artifact) -> bool:
    return artifact.format == "perfetto" and artifact.path.name.lower().startswith("merged.")


def _split(artifacts: list[Artifact]) -> tuple[list[Artifact], list[Artifact]]:
    """Returns two lists: the single-process files, and one artifact for each process inside a merged file.

    A process that appears in several files of the list is not taken from a merged file a second time.
    """
    own_files = [one for one in artifacts if len(one.contents) < 2]
    seen = {member.key for one in own_files for member in one.contents}
    members: list[Artifact] = []
    for file in artifacts:
        new = [member for member in file.contents if member.key not in seen]
        seen.update(member.key for member in new)
        members += (Artifact(file.path, file.format, one, len(file.contents), one is new[0]) for one in new)
    return own_files, members


def _join_members(processes: list[list[Artifact]], members: list[Artifact]) -> list[Artifact]:
    """Matches the processes inside merged files with their own files, such as a process's trace.

    Each match is appended to that process's list in `processes`. The `members` that match nothing are returned. All
    folders are searched, because a merged file is often in a different folder from the other files.
    """
    for keys in (_named_process, _recorded_processes):
        if not members:
            break
        by_pid: dict[object, list[Artifact]] = {**grouped(members, lambda member: member.number)}
        open_ = {own[0]: own for own in processes if all(one.format != members[0].format for one in own)}
        pairs = [
            (file, one) for file in open_ if not is_merged(file) for pid in keys(file) for one in by_pid.get(pid, ())
        ]
        for file, member in _likeliest_first(pairs):
            if file in open_ and member in members:
                open_.pop(file).append(member)
                members.remove(member)
    return members


def _likeliest_first(pairs: list[tuple[Artifact, Artifact]]) -> list[tuple[Artifact, Artifact]]:
    """Sorts candidate pairs of (a process's own file, a process inside a merged file), best match first.

    There can be several candidates, because two nodes may use the same process id. A pair wins if the file's path
    contains the process's host name. Otherwise, the pair with the closest start times wins.
    """
    named = {pair for pair in pairs if _path_names_host_of(*pair)}
    placed = {one for pair in named for one in pair}
    pairs = [pair for pair in pairs if pair in named or placed.isdisjoint(pair)]
    claims = Counter(one for pair in pairs for one in pair)
    contested = {one for pair in pairs if claims[pair[0]] + claims[pair[1]] > 2 for one in pair}
    starts = {one: one.read().spans.origin or 0 for one in contested}
    return sorted(pairs, key=lambda pair: abs(starts.get(pair[0], 0) - starts.get(pair[1], 0)))


def _path_names_host_of(file: Artifact, merged: Artifact) -> bool:
    host = merged.member.host if merged.member else None
    path = os.path.relpath(file.path, merged.path.parent)
    return bool(host and re.search(rf"(^|[-_./]){re.escape(host)}[-_./]", path))


def _paired(artifacts: list[Artifact]) -> list[list[Artifact]]:
    """Groups the files of one folder by process. Each process gets at most one file of each format."""
    processes: list[list[Artifact]] = []
    for format in timeline_formats():
        files = [artifact for artifact in artifacts if artifact.format == format]
        files = [file for file in files if not is_merged(file)] or files
        # A merged trace covers several processes, so it cannot be paired with one of several files.
        open_ = [process for process in processes if len(files) == 1 or not is_merged(process[0])]
        processes += ([file] for file in _join(open_, files))
    return processes


def _join(processes: list[list[Artifact]], files: list[Artifact]) -> list[Artifact]:
    """Adds each file to the process that it belongs to, and returns the files that match none."""
    if len(processes) == len(files) == 1 and None in (processes[0][0].number, files[0].number):
        processes[0].append(files.pop())
    # Match by name first. A trace named by rank and a database named by process id can be matched only by content.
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
    return {_FORMAT_PART_OF_NAME.sub("", artifact.label)}


def _named_process(artifact: Artifact) -> set[object]:
    return set() if artifact.number is None else {artifact.number}


def _recorded_processes(artifact: Artifact) -> set[object]:
    return set(artifact.read(columns=False).processes)


def _may_be_read(path: Path, top: Path) -> bool:
    """True if the file is safe to open. A symbolic link out of `top` is safe only if it points to profiler output."""
    return not leads_outside(path, top) or isinstance(_sniff(Path(os.path.realpath(path)), named=False), Artifact)


def _sniff(path: Path, *, named: bool) -> Artifact | OtherFile:
    """Identifies a file's format by its content.

    If the content is not recognised but the name is that of a profiler's file, the file is treated as damaged output.
    """
    by_name = next((name for name, one in formats().items() if re.fullmatch(one.file_names, path.name, re.I)), None)
    if not path.is_file():
        return OtherFile("not a regular file")
    try:
        with path.open("rb") as file:
            head = file.read(8192)
    except OSError as error:
        if named or by_name:
            _unreadable(error)
        return OtherFile("unreadable")
    for format in formats().values():
        if format.claims(path, head):
            artifact = _with_contents(path, format.name)
            other = None if any(member.key for member in artifact.contents) else format.identify_other(path)
            return other if other and (named or other.certain or not by_name) else artifact
    is_text = head.startswith((b"\xff\xfe", b"\xfe\xff")) or not re.search(rb"[\x00-\x08\x0e-\x1a]", head)
    cut_off = any(format.signature.startswith(head) for format in formats().values())
    if named and is_text and not cut_off and not (by_name and formats()[by_name].is_report):
        return OtherFile("a text file")
    by_suffix = next((name for name, one in formats().items() if named and one.suffix == path.suffix.lower()), None)
    if name := by_name or by_suffix:
        return _with_contents(path, name)
    return OtherFile("a file of an unknown kind" if head else "an empty file")


def _with_contents(path: Path, format: str) -> Artifact:
    return Artifact(path, format, contents=tuple(formats()[format].members(path)))


def _natural_sort_key(name: str) -> list[str]:
    return [part.zfill(20) for part in re.split(r"(\d+)", name)]


def _unreadable(error: OSError) -> None:
    raise UsageError(f"{error.filename}: {error.strerror}") from error


def rank_of(artifact: Artifact) -> int | None:
    """Returns a file's MPI rank, from its folder's name (as in `rank2/`) or else from its own name."""
    folder = RANK_FOLDER.fullmatch(artifact.path.parent.name)
    return int(folder[1]) if folder else artifact.number
