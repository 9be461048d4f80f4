"""Provides helpers for reading and writing files safely."""

import json
import os
from pathlib import Path
from typing import Any

from harness.errors import HarnessError


def shipped(folder: str) -> Path:
    """Returns the path of a data folder that ships in the wheel: `rules`, `apps` or `cmake`."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def shipped_json(name: str) -> Any:
    """Loads one of the JSON files in `rules/` that apply to every rule set."""
    return json.loads((shipped("rules") / name).read_bytes())


def as_text(raw: bytes) -> str:
    """Decodes a program's output, and drops NUL bytes.

    A log begins with NUL bytes if it was truncated while a process had it open.
    """
    return raw.replace(b"\0", b"").decode("utf-8-sig", errors="ignore")


def leads_outside(path: Path, folder: Path) -> bool:
    """True if the path is a symbolic link to a file outside the folder.

    A link such as `trace.proto -> /data/trace.proto`, where both names are the same, is exempt. Users make such links
    when they copy a run with `cp -s`.
    """
    if not path.is_symlink():
        return False
    target = Path(os.path.realpath(path))
    return target.name != path.name and not any(target.is_relative_to(own.resolve()) for own in (folder, path.parent))


def why_not_to_read(path: Path, folder: Path) -> str | None:
    """Returns why the file is unsafe to read, or None if it is safe.

    A run folder from someone else may contain a pipe that blocks forever, or a link to a private file.
    """
    if leads_outside(path, folder):
        return f"expected a file of the run, found a link that leads out of its folder, to {path.readlink()}"
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises where access is denied)
        return "expected a regular file, found a pipe, a device, a folder or a broken link"
    return None


def write_atomically(path: Path, text: str) -> None:
    """Writes the file atomically, so that a failure never leaves it half written."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        draft.replace(path)
    except OSError as error:
        raise HarnessError(f"{path}: cannot write: {error.strerror}") from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()
