"""Opens a SQLite file without changing it or creating any file in its folder."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any

from harness.cores import cores
from harness.journal import forget_super_journal, pending_changes
from harness.profiler.formats.rocpd._pages import Pages
from harness.profiler.sql import could_not_write
from harness.result import Finding, Reason, failed
from harness.scratch import no_room, scratch_folder

MAGIC = b"SQLite format 3\0"
_HEADER = 100
_BASE_STEPS, _STEPS_PER_BYTE, _STEPS_PER_ROUND = 20_000_000, 20, 1_000_000
_MAX_CONNECTIONS_TO_A_COPY = 8


class DatabaseFile:
    """A SQLite file that is opened without changing it or creating files in its folder.

    It is normally opened with `immutable=1`, because `mode=ro` can create `-wal` and `-shm` files. That mode ignores a
    journal or a write-ahead log (WAL), so a database that has one is copied to a temporary folder and opened there.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._idle: list[sqlite3.Connection] = []
        self._turn: AbstractContextManager[object] = nullcontext()
        if not (pending := pending_changes(path)):
            self._open(path.resolve())
            return
        # The copy is deleted once it is open, so that even a killed process leaves nothing behind. All connections must
        # therefore be opened now.
        with _recovered_copy(path, pending) as copy:
            self._open(copy)
            self._idle = [self._connect() for _ in range(min(cores(), _MAX_CONNECTIONS_TO_A_COPY))]
            self._turn = threading.Semaphore(len(self._idle))

    def _open(self, path: Path) -> None:
        self._address = f"{path.as_uri()}?immutable=1"
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self.size = os.fstat(self._descriptor).st_size

    @cached_property
    def pages(self) -> Pages:
        return Pages(self._descriptor, self.size)

    def query(self, statement: str) -> list[Any]:
        try:
            return self._query(statement, str)  # this is much faster, but accepts only valid UTF-8
        except sqlite3.OperationalError as error:
            if not str(error).startswith("Could not decode"):
                raise
        return self._query(statement, partial(bytes.decode, errors="replace"))

    def _query(self, statement: str, text_factory: Callable[[bytes], str]) -> list[Any]:
        """Runs one of the harness's own SQL statements, and aborts it if it takes too many steps for the file's size.

        Without that limit, a malicious database could make a simple query run for ever.
        """
        rounds, most = count(1), (_BASE_STEPS + _STEPS_PER_BYTE * self.size) // _STEPS_PER_ROUND
        with self.lend(statement) as connection:
            connection.text_factory = text_factory
            connection.set_progress_handler(lambda: next(rounds) > most, _STEPS_PER_ROUND)
            try:
                return connection.execute(statement).fetchall()
            except sqlite3.OperationalError as error:
                if str(error) != "interrupted":
                    raise
                if next(rounds) <= most + 1:
                    raise KeyboardInterrupt from None  # SQLite swallows a Ctrl-C that arrives in the progress handler
                raise sqlite3.DatabaseError("a query on one of its tables never finishes") from error

    @contextmanager
    def lend(self, statement: str) -> Iterator[sqlite3.Connection]:
        """Lends a connection from a pool.

        A new connection would spend longer parsing the schema than most statements take to run.
        """
        with self._turn:
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._connect()
            try:
                yield connection
            finally:
                self._idle.append(connection)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._address, uri=True, check_same_thread=False)
        weakref.finalize(self, connection.close)
        return connection

    def truncation(self) -> Finding | None:
        size, header = self.size, os.pread(self._descriptor, _HEADER, 0)
        if not size:
            hint = "the profiler opens the file early and fills it at exit, so it was probably killed"
            return failed(Reason.TRUNCATED, "the database is empty: 0 bytes", hint=hint)
        if not MAGIC.startswith(header[: len(MAGIC)]):
            return None
        if size < _HEADER:
            return failed(Reason.TRUNCATED, f"the database is cut off at byte {size}, inside its header")
        page_size, pages = int.from_bytes(header[16:18], "big"), int.from_bytes(header[28:32], "big")
        if size < (declared := pages * (65536 if page_size == 1 else page_size)):
            return failed(
                Reason.TRUNCATED, f"the database ends at byte {size:,}, but its header declares {declared:,} bytes"
            )
        return None


@contextmanager
def _recovered_copy(path: Path, pending: Mapping[str, Path]) -> Iterator[Path]:
    """Yields a temporary copy of the database, with its journal rolled back or its WAL checkpointed."""
    import shutil

    what = "a copy of a database that has a journal or a WAL"
    with scratch_folder(what) as folder:
        copy = folder / "copy.db"
        for suffix, file in {"": path, **pending}.items():
            shutil.copyfile(file, f"{copy}{suffix}")
        forget_super_journal(copy)
        try:
            with closing(sqlite3.connect(copy)) as connection:
                connection.execute("PRAGMA journal_mode = DELETE")
        except sqlite3.OperationalError as error:
            if could_not_write(error):
                raise no_room(what, error) from error
            raise
        yield copy
