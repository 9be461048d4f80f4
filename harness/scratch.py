"""Creates temporary folders that are removed even if the process is killed by a signal."""

import atexit
import errno
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.errors import HarnessError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_folders: set[Path] = set()


def no_room(what: str, cause: object, folder: str | None = None) -> HarnessError:
    """Returns the error for a full temporary folder. `what` names the data that could not be written."""
    import tempfile

    place = f"the temporary folder {folder or tempfile.gettempdir()}"
    return HarnessError(f"cannot write {what} in {place}: {cause}; set TMPDIR to a folder with room")


@contextmanager
def scratch_folder(what: str) -> Iterator[Path]:
    """Yields a private temporary folder, and removes it afterwards.

    If the disk fills up, the error names the temporary folder, so that the user does not suspect the input. `what`
    describes the data being written, for that message.
    """
    folder = _new_name()
    with removing_scratch_on_signals():
        try:
            yield _create(folder)
        except OSError as error:
            if error.errno in NO_ROOM:
                raise no_room(what, error.strerror) from error
            raise
        finally:
            _remove(folder)


def lasting_scratch_folder() -> Path:
    """Creates a private temporary folder that is removed when the process ends."""
    return _create(_new_name())


def _new_name() -> Path:
    import tempfile

    return Path(tempfile.gettempdir(), f"rocprof-harness-{os.urandom(8).hex()}")


def _create(folder: Path) -> Path:
    _folders.add(folder)  # register it first, so that a signal right after mkdir still removes it
    folder.mkdir(0o700)
    return folder


@contextmanager
def removing_scratch_on_signals() -> Iterator[None]:
    """Makes SIGINT, SIGTERM and SIGHUP remove all temporary folders before they kill the process."""
    requests = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if _is_main_thread() else ()
    fatal = [number for number in requests if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, _remove_all_and_die)
    try:
        yield
    finally:
        for number in fatal if _is_main_thread() else ():
            signal.signal(number, signal.SIG_DFL)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _remove_all_and_die(number: int, _: object) -> None:
    _remove_all()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _remove_all() -> None:
    for folder in list(_folders):
        _remove(folder)


def _remove(folder: Path) -> None:
    import shutil

    shutil.rmtree(folder, ignore_errors=True)
    if not os.path.lexists(folder):
        _folders.discard(folder)


atexit.register(_remove_all)  # Ctrl-C can interrupt the normal removal
os.register_at_fork(after_in_child=_folders.clear)
