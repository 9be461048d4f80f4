"""Checks that a process's files agree in their metadata: the process, host, agents and kernel symbols."""

import re
from collections.abc import Iterator

from harness.model.source import Source
from harness.profiler.recording import Recording
from harness.result import Finding, Findings, Reason, failed
from harness.run.ledger import Ledger
from harness.text import counted, listed

_ALL_LISTED = ("agent", "code object")
"""The kinds of metadata that every file must list in full. A file may omit the kernel symbols that were not used."""


def differing_metadata(source: Source, reference: Source) -> Findings:
    own, other = source.recording, reference.recording
    if own.processes and other.processes:
        yield from _differing_processes(source, reference)
    for kind in sorted(own.descriptions.keys() & other.descriptions.keys()):
        if found := list(_differences(kind, source, reference)):
            message = (
                f"Expected the {source.name} and the {reference.name} to have the same metadata for each {kind}, "
                f"found {counted(len(found), 'difference')}. The first is that {found[0]}"
            )
            yield _mismatch(f"{kind.replace(' ', '-')}-description-equal", message)


def wrong_process_id(source: Source, ledger: Ledger) -> Findings:
    recording = source.recording
    if recording.processes and ledger.pid not in recording.processes and not _may_name_its_parent(recording):
        message = (
            f"Expected the ledger's process {ledger.pid} in the {source.name}, "
            f"found {listed(sorted(recording.processes))}"
        )
        yield _mismatch("process-id-equal", message)


def _may_name_its_parent(recording: Recording) -> bool:
    """True if the recording may be the trace of a forked child process.

    Such a trace has the parent's process id, and has no region around `main`.
    """
    is_traced_anew = recording.tool == "rocprofv3" or not recording.conventions.has_flows
    return not (is_traced_anew or recording.spans.main_region)


def _differing_processes(source: Source, reference: Source) -> Findings:
    """Compares the process ids and program names of two files.

    One name may be a prefix of the other, because a file may append the program's arguments or lack the name.
    """
    own, other = source.recording.processes, reference.recording.processes
    if own.keys() != other.keys():
        found = f"{listed(sorted(own))} in the {source.name} and {listed(sorted(other))} in the {reference.name}"
        if not _may_name_its_parent(source.recording):
            yield _mismatch("process-id-equal", f"Expected the same process in both files, found {found}")
        return
    for pid, name in own.items():
        shorter, longer = sorted(map(_plain, (name, other[pid])), key=len)
        if not longer.startswith(shorter):
            found = f"{name!r:.200} in the {source.name} and {other[pid]!r:.200} in the {reference.name}"
            yield _mismatch("program-equal", f"Expected process {pid} to have one program, found {found}")


def _mismatch(invariant: str, message: str) -> Finding:
    return failed(Reason.MISMATCH, message, subject=invariant, invariant=invariant)


def _differences(kind: str, source: Source, reference: Source) -> Iterator[str]:
    first, second = (one.recording.descriptions[kind]() for one in (source, reference))
    for key, fields in second.items():
        item = f"{kind} {key}" if key else f"the {kind}"
        if key not in first and kind in _ALL_LISTED:
            yield f"the {source.name} lacks {item}"
        for name, value in first.get(key, {}).items():
            if name in fields and value != fields[name] and _plain(value) != _plain(fields[name]):
                values = f"{value!r:.80} in the {source.name} and {fields[name]!r:.80} in the {reference.name}"
                yield f"{item} has the {name} {values}"


def _plain(value: object) -> str:
    """Normalizes a metadata value, so that it can be compared between a trace and a database.

    Integers are made unsigned, because SQLite stores those of 2**63 or more as negative. Punctuation and spaces are
    removed from text, because the database drops some punctuation.
    """
    return str(value % 2**64) if isinstance(value, int) else re.sub(r"\W", "", str(value), flags=re.ASCII)
