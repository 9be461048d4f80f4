"""File plumbing that every layer needs."""

import json
import os
from pathlib import Path
from typing import Any

from harness.errors import HarnessError


def shipped(folder: str) -> Path:
    """One of the top-level folders that travel in the wheel: `rules`, `apps` or `cmake`."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def shipped_json(name: str) -> Any:
    """One of the files in `rules/` that hold for every rule set."""
    return json.loads((shipped("rules") / name).read_bytes())


def as_text(raw: bytes) -> str:
    """What programs printed. A log that was cut while open begins with NUL bytes, which are no text."""
    return raw.replace(b"\0", b"").decode("utf-8-sig", errors="ignore")


def write_whole(path: Path, text: str) -> None:
    """Writes all of the text or none of it."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        draft.replace(path)
    except OSError as error:
        raise HarnessError(f"{path}: cannot write: {error.strerror}") from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()
