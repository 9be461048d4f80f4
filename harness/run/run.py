"""Opens a run: the profiler's output files, together with the `run.json`, ledgers and log beside them."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from harness.errors import UsageError
from harness.files import why_not_to_read
from harness.profiler.format import formats, profiler_formats
from harness.profiler.recording import Recording
from harness.profiler.tool import DEFAULT_TOOL
from harness.result import RunInfo
from harness.run import discovery, ledger, log, record
from harness.run.archive import located, shown
from harness.run.discovery import Artifact, Process
from harness.run.events import Events, rows_file, why_unreadable
from harness.run.ledger import EventTable, Ledger
from harness.run.nodes import copies_of_other_nodes, nodes_without_a_run, why_no_run
from harness.run.record import RunRecord
from harness.run.versions import versions_of
from harness.stored import from_json, read_stored

T = TypeVar("T")

_MAX_DEPTH_WITHOUT_LOG = 3


class Run(Struct, frozen=True, eq=False, dict=True):
    path: Path
    """The folder, or the one file, that was opened."""
    folder: Path
    processes: tuple[Process, ...]
    is_folder: bool
    """True if the user gave a folder, and false if they gave individual files.

    A missing output file is a failure only if the user gave a folder.
    """
    record: RunRecord | None = None
    ledgers: tuple[Ledger, ...] = ()
    log: list[str] | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    """The run's environment, from `run.json` or else from the profiler's own metadata."""
    profiler_version: str | None = None
    damaged: Mapping[Path, str] = field(default_factory=dict)
    """The `run.json`, ledger and log files that cannot be read, each with the reason."""
    other_files: tuple[Artifact, ...] = ()
    """The hardware counter files from rocprofv3, rocprof or perf."""
    reports: tuple[Artifact, ...] = ()
    """The report files, such as timemory profiles, causal experiments and coverage."""
    merged: tuple[Artifact, ...] = ()
    """The `merged.proto` files, each of which combines the traces of all MPI ranks.

    If the ranks' own traces are absent, the merged trace takes their place in `processes`.
    """
    metadata_files: tuple[Path, ...] = ()
    """The `metadata*.json` files, of which the profiler writes one for each process."""
    ledger_files: Mapping[Path, Ledger] = field(default_factory=dict)
    metadata_commit: str | None = None
    """The profiler's git commit, according to its metadata file."""

    def recordings(self) -> Iterator[Recording]:
        """Yields a recording for each process and format, reading each file only when it is reached."""
        return (artifact.read() for process in self.processes for artifact in process)

    @property
    def by_profiler(self) -> bool:
        """True if the run used rocprof-sys. It is false if `run.json` names another collector."""
        return not self.record or self.record.collector == DEFAULT_TOOL

    @property
    def main_ledgers(self) -> list[Ledger]:
        """The ledgers of the launched processes. Child processes are left out, because the profiler may miss them."""
        return [ledger for ledger in self.ledgers if not ledger.parent]

    @property
    def uses_merged_trace(self) -> bool:
        """True if the MPI ranks' own traces are absent, so that their merged trace is checked instead."""
        return any(process[0] in self.merged for process in self.processes)

    @property
    def process_count(self) -> int:
        """The number of processes in the run. A merged trace is counted as a process only if it is the only output."""
        return len(self.processes) - (len(self.processes) > 1 and self.uses_merged_trace)

    @property
    def formats(self) -> set[str]:
        """The names of the profiler formats that the run has files of."""
        return {artifact.format for artifacts in (*self.processes, self.reports) for artifact in artifacts}

    @cached_property
    def logged_lifetimes(self) -> list[tuple[int, float]]:
        return log.lifetimes(self.log or ())

    @cached_property
    def logged_seconds(self) -> float:
        return log.seconds_spanned(self.log or ())

    def info(self) -> RunInfo:
        versions = versions_of(self.record, self.log or (), self.metadata_commit)
        info = RunInfo(shown(str(self.path)), profiler_version=self.profiler_version, versions=versions)
        if not (record := self.record):
            return info
        collector = " ".join(filter(None, (record.collector, record.versions.get(record.collector))))
        return replace(
            info,
            host=record.host,
            started=record.started,
            rocm_version=record.versions.get("rocm"),
            simulated=record.simulated,
            virtual_gpus=record.virtual_gpus,
            emulated=record.emulated,
            collector=None if self.by_profiler else collector,
            repeat=record.repeat_without_secrets(),
            notes=tuple(record.notes),
            mode=record.mode,
        )

    def events(self, own: Ledger, kind: str, is_wanted: Callable[[EventTable], bool] = bool) -> Events:
        """Returns a ledger's individual events of one kind. There are none if the ledger has only totals."""
        file = next((rows_file(file) for file, other in self.ledger_files.items() if other is own), self.folder)
        return Events(file, own.events or (), lambda table: table.kind == kind and is_wanted(table))

    def once(self, search: Callable[..., T], *arguments: str) -> T:
        """Returns `search(self, *arguments)`, and caches the result. It is meant for searches of a large log."""
        results: dict[object, T] = vars(self).setdefault("results", {})
        if (key := (search, *arguments)) not in results:
            results[key] = search(self, *arguments)
        return results[key]

    def without(self, format: str) -> "Run":
        kept = (tuple(artifact for artifact in process if artifact.format != format) for process in self.processes)
        return replace(self, processes=tuple(filter(None, kept)))

    def name_of(self, file: Path | Artifact | Recording) -> str:
        """Returns a file's name relative to the run folder.

        For one process of a merged file, the name has the form `merged.db (process 7)`.
        """
        path, name = (file, file.name) if isinstance(file, Path) else (file.path, file.label or file.path.name)
        return name if path.parent == self.folder else os.path.relpath(path.parent / name, self.folder)


def open_run(path: str | os.PathLike[str]) -> Run:
    """Opens a run folder, a bundle, a trace or a rocpd database as one run. The input is never modified."""
    runs = open_runs([path])
    run, *others = list(filter(_has_files, runs)) or runs
    if others and run.path != Path(located(path)):
        raise UsageError(f"{path}: this folder holds {len(others) + 1} runs; name one, such as {shown(str(run.path))}")
    return run


def open_runs(paths: Iterable[str | os.PathLike[str]]) -> list[Run]:
    """Opens every run in these folders and files. Single files that are in the same folder form one run."""
    runs: list[Run] = []
    loose: dict[Path, list[Path]] = {}
    for given in dict.fromkeys(map(located, paths)):
        if not os.path.exists(given):  # noqa: PTH110 (Path would take "" for ".")
            raise UsageError(f"{given}: no such file or folder")
        if (path := Path(given)).is_dir():
            runs += _runs_in_folder(path)
        else:
            loose.setdefault(path.parent, []).append(path)
    for folder, files in loose.items():
        artifacts = [discovery.artifact_at(file) for file in files]
        path = files[0] if len(files) == 1 else folder
        runs.append(_run(path, folder, artifacts, files_beside(files[0]), top=None))
    return runs


def _runs_in_folder(top: Path) -> list[Run]:
    folders = discovery.run_folders(top)
    folders[top] += files_beside(top)
    runs = [
        _run(folder, folder, discovery.artifacts_among(files, top), files, top) for folder, files in folders.items()
    ]
    outer, *inner = runs
    launches = {run.folder for run in runs if run.record or run.log is not None}
    artifacts = (one for own in (*outer.processes, outer.reports, outer.other_files) for one in own)
    occupied = {*(run.folder for run in inner), *(one.path.parent for one in artifacts)}
    copies = dict(copies_of_other_nodes(top, {run.folder: run.record.host for run in inner if run.record}))
    inner = [_as_a_copy(run, copies[run.folder]) if run.folder in copies else run for run in inner]
    inner += (_absent_run(node, top) for node in nodes_without_a_run(top, occupied, launches))
    return [outer, *inner] if _has_files(outer) or not inner else inner


def _has_files(run: Run) -> bool:
    return bool(run.formats or run.record or run.damaged or run.log is not None)


def _absent_run(node: Path, top: Path) -> Run:
    return Run(node, node, (), is_folder=True, damaged={node: why_no_run(node, top)} if node.is_symlink() else {})


def _as_a_copy(run: Run, cause: str) -> Run:
    return replace(run, damaged={**run.damaged, run.folder / record.FILE_NAME: cause})


def files_beside(path: Path) -> list[Path]:
    """Returns the JSON files and the log that describe a profiler's file or output folder.

    They are looked for beside the file, and in the run folder that contains it.
    """
    if path.is_dir():
        return [] if (launch_folder := _launch_folder(path)) == path else _records_in(launch_folder)
    launch_folder = _launch_folder(path.parent)
    if path.is_symlink() and not _has(launch_folder, record.FILE_NAME):
        launch_folder = _launch_folder(path.resolve().parent)
    return sorted({*path.parent.glob("*.json"), *_records_in(launch_folder)})


def _launch_folder(folder: Path) -> Path:
    """Returns the nearest folder at or above `folder` that has a `run.json`. If there is none, it returns `folder`.

    A `run.json` that is three or more levels up may be an unrelated file of the same name. It is accepted only if
    `console.log` is beside it.
    """
    if _has(folder, record.FILE_NAME):
        return folder
    for distance, above in enumerate(folder.resolve().parents, start=1):
        if _has(above, record.FILE_NAME) and (distance < _MAX_DEPTH_WITHOUT_LOG or _has(above, log.FILE_NAME)):
            return above
    return folder


def _has(folder: Path, name: str) -> bool:
    return os.path.isfile(folder / name)  # noqa: PTH113 (Path.is_file raises where access is denied)


def _records_in(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*.json"), *folder.glob(log.FILE_NAME)])


def _run(path: Path, folder: Path, artifacts: list[Artifact], files: list[Path], top: Path | None) -> Run:
    """Builds a run from its files. `top` is the folder that the user named, or None if the user named single files."""
    damaged: dict[Path, str] = {}

    def named(pattern: str) -> list[Path]:
        found = [file for file in files if re.fullmatch(pattern, file.name, re.IGNORECASE)]
        damaged.update((file, cause) for file in found if (cause := why_not_to_read(file, top or folder)))
        return [file for file in found if file not in damaged]

    def stored(pattern: str, version: int, kind: type[T]) -> Iterator[tuple[Path, T]]:
        for file in named(pattern):
            try:
                yield file, from_json(kind, read_stored(file, version))
            except (OSError, ValueError, RecursionError) as error:
                damaged[file] = str(error)

    _, facts = next(stored(r"run\.json", record.FORMAT, RunRecord), (None, None))
    ledgers = dict(stored(r"ledger-.*\.json", ledger.FORMAT, Ledger))
    for file, own in ledgers.items():
        if own.events and (cause := why_unreadable(rows_file(file), own.events, top or folder)):
            damaged[rows_file(file)] = cause
            ledgers[file] = replace(own, events=None)
    logs = named(r"console\.log")
    metadata_files = tuple(named(r"metadata(-.*)?\.json"))
    settings, version, commit = _metadata(metadata_files)
    return Run(
        path,
        folder,
        tuple(discovery.by_process(artifacts)),
        top is not None,
        facts,
        tuple(ledgers.values()),
        log.read_log(logs[0]) if logs else None,
        {**settings, **facts.environment} if facts else settings,
        facts.versions.get("profiler", version) if facts else version,
        damaged,
        tuple(artifact for artifact in artifacts if artifact.format not in profiler_formats()),
        tuple(artifact for artifact in artifacts if formats()[artifact.format].is_report),
        tuple(filter(discovery.is_merged, artifacts)),
        metadata_files,
        ledgers,
        commit,
    )


def _metadata(files: tuple[Path, ...]) -> tuple[dict[str, str], str | None, str | None]:
    """Returns the settings, version and commit from the profiler's metadata file.

    A file of unknown layout is ignored.
    """
    try:
        [document] = json.loads(files[0].read_bytes()).values()
        document = document.get("metadata", document)
        settings = {entry["key"]: str(entry["value"]) for entry in document["environment"]}
        settings |= {name: str(entry["value"]) for name, entry in document["settings"].items() if name.isupper()}
        info = document["info"]
        return settings, info.get("ROCPROFSYS_VERSION"), str(info.get("ROCPROFSYS_GIT_REVISION") or "") or None
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}, None, None
