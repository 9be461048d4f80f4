"""Opens a SQLite file so that it, and its folder, stay byte for byte as they were."""

import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from harness.cached import cached_property
from harness.profiler.formats.rocpd._pages import Pages
from harness.result import Finding, Reason, failed

MAGIC = b"SQLite format 3\0"
_HEADER = 100


class DatabaseFile:
    """`mode=ro` would leave files beside a WAL database, and `immutable` alone would miss its newest rows."""

    def __init__(self, path: Path) -> None:
        self.path, self._path = path, path.resolve()
        sidecars = [Path(f"{self._path}{suffix}") for suffix in ("-wal", "-journal")]
        if sidecars := [file for file in sidecars if file.exists() and file.stat().st_size]:
            self._path = self._settled_copy(sidecars)
        self.size = self._path.stat().st_size
        self._idle: list[sqlite3.Connection] = []

    @cached_property
    def pages(self) -> Pages:
        with self._path.open("rb") as file:
            return Pages(file.fileno(), self.size)

    def ask(self, statement: str) -> list[Any]:
        with self.lend(statement) as connection:
            return connection.execute(statement).fetchall()

    @contextmanager
    def lend(self, statement: str) -> Iterator[sqlite3.Connection]:
        """Connections are used again, since a new one takes longer to parse the schema than most statements take."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._connect()
        yield connection
        self._idle.append(connection)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(f"{self._path.as_uri()}?immutable=1", uri=True, check_same_thread=False)
        connection.text_factory = partial(bytes.decode, errors="replace")
        weakref.finalize(self, connection.close)
        return connection

    def cut_short(self) -> Finding | None:
        size = self.size
        with self._path.open("rb") as file:
            header = file.read(_HEADER)
        if not size:
            hint = "the profiler opens the file early and fills it at exit, so it was probably killed"
            return failed(Reason.TRUNCATED, "the database is empty: 0 bytes", hint=hint)
        if not MAGIC.startswith(header[: len(MAGIC)]):
            return None
        if size < _HEADER:
            return failed(Reason.TRUNCATED, f"the database ends at byte {size}, inside its header")
        page_size, pages = int.from_bytes(header[16:18], "big"), int.from_bytes(header[28:32], "big")
        if size < (whole := pages * (65536 if page_size == 1 else page_size)):
            return failed(
                Reason.TRUNCATED, f"the database ends at byte {size:,}; its header says that it has {whole:,}"
            )
        return None

    def _settled_copy(self, sidecars: list[Path]) -> Path:
        import shutil
        import tempfile

        folder = Path(tempfile.mkdtemp(prefix="rocprof-harness-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        for file in (self._path, *sidecars):
            shutil.copyfile(file, folder / file.name)
        copy = folder / self._path.name
        with closing(sqlite3.connect(copy)) as connection:
            connection.execute("PRAGMA journal_mode = DELETE")  # rolls a journal back, or folds a WAL in
        return copy
