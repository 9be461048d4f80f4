"""Creates run folders and cache folders."""

from __future__ import annotations

import fcntl
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from harness.errors import HarnessError, UsageError
from harness.run.log import FILE_NAME as LOG

DEFAULT_OUT = Path("harness-runs")

_REWRITTEN = re.compile(r"[^\x20-\x7e]|[%{$]")


def check_out(out: Path | None) -> None:
    """Raises UsageError if `--out` cannot be a folder, so that the user learns this before any long work."""
    if not out:
        return
    for path in (out, *out.parents):
        if os.path.lexists(path) and not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where access is denied)
            raise UsageError(f"--out {out}: {path} is not a folder")


def new_run_folder(name: str, out: Path | None, alone: bool) -> Path:
    """Creates and returns a run folder that no other launch has used or will use."""
    parent = (out or DEFAULT_OUT).absolute()
    try:
        parent.mkdir(parents=True, exist_ok=True)
        if out and alone and not any(parent.iterdir()):
            with suppress(FileExistsError):  # another launch claimed the folder first
                (parent / LOG).touch(exist_ok=False)
                return parent
        folder = parent / f"{plain_name(name)}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
        folder.mkdir()
    except OSError as error:
        raise HarnessError(f"{parent}: cannot make a run folder: {error.strerror}; choose another --out") from error
    return folder


@contextmanager
def plain_path(folder: Path) -> Iterator[Path]:
    """Yields a path to the folder that is safe to use as the profiler's output path.

    The profiler drops non-ASCII characters from its output path, and expands patterns such as `%p`. If the folder's own
    path has either, a temporary symbolic link to the folder is yielded instead.
    """
    if not _REWRITTEN.search(str(folder)):
        yield folder
        return
    # Prefer the cache folder, because it is more likely than /tmp to be shared with other nodes.
    places = (str(cache_folder("links")), tempfile.gettempdir(), "/tmp")
    place = next(place for place in places if not _REWRITTEN.search(place))
    with tempfile.TemporaryDirectory(dir=place, prefix="rocprof-harness-") as scratch:
        link = Path(scratch, "run")
        link.symlink_to(folder)
        yield link


def plain_name(name: str) -> str:
    return re.sub(r"[^\w.]+", "-", name, flags=re.ASCII).strip("-.")[-80:] or "run"


def cache_folder(purpose: str) -> Path:
    """Returns a cache folder. If the home folder is not writable, as in many containers, it returns a temporary one."""
    chosen = os.environ.get("XDG_CACHE_HOME")
    try:
        folder = Path(chosen or Path.home() / ".cache", "rocprof-harness", purpose).absolute()
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError) as error:
        if chosen:
            raise HarnessError(
                f"{chosen}: cannot write the cache there; set XDG_CACHE_HOME to a writable folder"
            ) from error
        (folder := Path(_temporary_cache().name, purpose)).mkdir(exist_ok=True)
    return folder


@cache
def _temporary_cache() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="rocprof-harness-")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Holds an exclusive lock on the file, if the file system supports locks."""
    with path.open("a") as lock:
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
