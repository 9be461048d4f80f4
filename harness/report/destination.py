"""Decides whether a report may be written to a path, and writes it."""

import json
import os
import re
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from harness.errors import HarnessError, UsageError
from harness.files import write_atomically
from harness.profiler.formats.rocpd.file import MAGIC
from harness.run import discovery

STDOUT, STDERR = 1, 2

_ANY_REPORT = re.compile(
    rb'\{\s*"format": \d+,\s*"verdict"|<\?xml[^>]*>\s*<testsuites|<!doctype html>|# HELP rocprof_harness_'
)
_OUR_REPORT = re.compile(
    rb'(?P<json>\{\s*"format": \d+,\s*(?:"verdict"|"exit_code": \d+,\s*"path"))'
    rb'|(?P<junit><\?xml[^>]*>\s*<testsuites name="rocprof-harness")'
    rb"|(?P<html><!doctype html>.*?rocprof-harness</title>)"
    rb"|(?P<prometheus># HELP rocprof_harness_)",
    re.DOTALL,
)
_PART_OF_A_RUN = re.compile(
    r"run\.json|console\.log|ledger-.*\.(json|bin)|metadata(-.*)?\.json|.*\.db-(wal|shm|journal)", re.I
)
_RULE_KEYS = {"checks", "include", "required_tables", "run", "known_failures"}
_MAX_RULE_FILE_BYTES = 16_000_000


def stream_of(path: Path) -> int | None:
    """Returns the file descriptor of stdout or stderr if the path refers to one of them, or else None.

    `-` means stdout.
    """
    if path == Path("-"):
        return STDOUT
    for descriptor in (STDOUT, STDERR):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def write(path: Path, text: str, *, append: bool = False) -> None:
    """Writes a report. A regular file is replaced atomically. A stream, a pipe or a device is written to directly."""
    descriptor = stream_of(path)
    if descriptor:
        own = sys.stdout if descriptor == STDOUT else sys.stderr
        own.flush()
        own.buffer.write(text.encode())
        own.flush()
    elif append or re.fullmatch(r"/(dev|proc/\w+)/fd", str(path.parent)) or _is_special(path):
        with path.open("ab") as stream:
            stream.write(text.encode())
    elif path.exists() and not os.access(path, os.W_OK):
        raise HarnessError(f"{path}: cannot write: the file is read-only")
    else:
        write_atomically(path.resolve() if path.is_symlink() else path, text)


def kind_of_our_report(path: Path) -> str | None:
    """Returns `json`, `junit`, `html` or `prometheus` if the file is a report from the harness, or else None."""
    match = os.access(path, os.R_OK) and path.parent.name != "fd" and _OUR_REPORT.match(_head(path))
    return match.lastgroup if match else None


def refuse_to_overwrite_inputs(path: Path, inputs: Collection[Path]) -> None:
    """Raises an error if a report at this path would overwrite an input, or a run's file in an input folder."""
    real, places = path.resolve(), [place.resolve() for place in inputs]
    named = real.is_file() and any(place.is_file() and real.samefile(place) for place in places)
    within = any(map(real.is_relative_to, places)) and (_PART_OF_A_RUN.fullmatch(real.name) or _is_artifact(real))
    if named or (within and not _ANY_REPORT.match(_head(real))):
        raise HarnessError(f"{path}: cannot write a report there: it is one of the run's inputs")
    unresolved = _absolute(path)
    for folder in filter(Path.is_dir, inputs):
        is_inside = unresolved.is_relative_to(folder.resolve()) or unresolved.is_relative_to(_absolute(folder))
        if is_inside and not stream_of(path) and (_is_special(path) or not real.is_relative_to(folder.resolve())):
            cause = f"it is a folder, pipe or device in the checked folder {folder}, or a link that leads out of it"
            raise HarnessError(f"{path}: cannot write a report there: {cause}")


def refuse_to_overwrite_data(path: Path) -> None:
    """Raises an error if a report at this path would overwrite a database, profiler output or a rule file."""
    head = _head(path)
    if head and not _ANY_REPORT.match(head):
        is_database = head.startswith(MAGIC)
        kind = "a database" if is_database else "profiler output" if _is_artifact(path) else None
        if kind or _is_rule_file(path):
            raise HarnessError(f"{path}: cannot write a report there: it is {kind or 'a rule file or a site profile'}")


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (resolve would follow links)


def _is_special(path: Path) -> bool:
    return path.exists() and not path.is_file()


def _head(path: Path) -> bytes:
    if stream_of(path) or not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(4096)


def _is_artifact(path: Path) -> bool:
    try:
        return bool(discovery.artifacts_among([path], path.parent))
    except UsageError:  # the output of another of AMD's profilers
        return True


def _is_rule_file(path: Path) -> bool:
    """True if the file's content looks like a rule file or a site profile.

    Comparing paths is not enough, because included rule files are not named on the command line.
    """
    try:
        document = json.loads(path.read_bytes()) if path.stat().st_size < _MAX_RULE_FILE_BYTES else None
    except (ValueError, RecursionError):
        return False
    return isinstance(document, dict) and "verdict" not in document and bool(_RULE_KEYS & document.keys())
