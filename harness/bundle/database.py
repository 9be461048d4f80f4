"""Erases private text from a copy of a rocpd database: from its rows, its free pages and its journal."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from harness.bundle.eraser import MASK, Eraser
from harness.bundle.stored import Stored, command_line, decoded, in_environment
from harness.journal import forget_super_journal
from harness.profiler.sql import could_not_write, quoted
from harness.scratch import no_room

_HEADER_BYTES = 100
_PROCESS_COLUMNS = ("command", "environment", "extdata")


def apply_journal(copy: Path) -> bool:
    """Applies the journal or WAL to a copy of a database, and then deletes those files.

    It returns False if the database's process table cannot be read.
    """
    forget_super_journal(copy)
    try:
        with closing(_connect(copy)) as connection:
            connection.execute("PRAGMA journal_mode = DELETE")
            list(_process_cells(connection))
            return bool(_tables(connection, "rocpd%"))
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        _raise_if_full(error)
        return False
    finally:
        for suffix in ("-wal", "-shm", "-journal"):
            Path(f"{copy}{suffix}").unlink(missing_ok=True)


def blank(copy: Path) -> None:
    """Overwrites a damaged database with zeros, except for its header.

    The header and the size still show the damage.
    """
    size = copy.stat().st_size
    os.truncate(copy, min(size, _HEADER_BYTES))
    os.truncate(copy, size)


def stored_in(copy: Path) -> list[Stored]:
    with closing(_connect(copy)) as connection:
        return [one for _, column, _, raw in _process_cells(connection) for one in _stored_in_cell(column, raw) or ()]


def schema_of(copy: Path) -> str:
    with closing(_connect(copy)) as connection:
        return "\n".join(decoded(sql) for (sql,) in connection.execute("SELECT sql FROM sqlite_master") if sql)


def erase_rows(copy: Path, eraser: Eraser) -> bool:
    """Erases private text from the rows of a database's copy, and returns False if that is not possible.

    Each row keeps its size, so that SQLite overwrites it in place.
    """
    with closing(_connect(copy)) as connection:
        try:
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute("PRAGMA journal_mode = OFF")
            for table, column, row, raw in list(_process_cells(connection)):
                stored = _stored_in_cell(column, raw)
                _update(
                    connection,
                    table,
                    column,
                    row,
                    raw,
                    MASK * len(raw) if stored is None else eraser.erased(raw, stored),
                )
        except sqlite3.DatabaseError as error:
            _raise_if_full(error)
            return False
        for table in _tables(connection, "%"):
            with suppress(sqlite3.DatabaseError):  # the damaged part is searched as plain bytes
                _erase_long_rows(connection, table, eraser)
        is_rebuilt = _rebuild(connection)
    if not is_rebuilt:
        _clear_free_pages(copy)
    return True


def _connect(copy: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(copy, isolation_level=None)
    connection.text_factory = bytes
    connection.execute("PRAGMA synchronous = OFF")
    return connection


def _tables(connection: sqlite3.Connection, pattern: str) -> list[str]:
    statement = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage AND name LIKE ?"
    return [name.decode() for (name,) in connection.execute(statement, [pattern])]


def _columns(connection: sqlite3.Connection, table: str) -> dict[str, bytes]:
    return {
        name.decode(): kind.upper() for _, name, kind, *_ in connection.execute(f"PRAGMA table_info({quoted(table)})")
    }


def _process_cells(connection: sqlite3.Connection) -> Iterator[tuple[str, str, int, bytes]]:
    for table in _tables(connection, "rocpd_info_process%"):
        for column in filter(_columns(connection, table).__contains__, _PROCESS_COLUMNS):
            rows = connection.execute(f"SELECT rowid, CAST({column} AS TEXT) FROM {quoted(table)}")
            yield from ((table, column, row, raw) for row, raw in rows if raw)


def _stored_in_cell(column: str, raw: bytes) -> list[Stored] | None:
    """Parses one value of rocpd's process table, and returns the command line or the environment variables in it.

    It returns None if `column` is `environment` and the value is not a JSON object. The column `extdata` is also
    searched for variables, because rocprof-sys 1.8 stores its settings there.
    """
    if column == "command":
        return [command_line(raw, 0, len(raw))]
    try:
        is_object = isinstance(json.loads(decoded(raw), strict=False), dict)
    except (ValueError, RecursionError):
        is_object = False
    if column == "environment":
        return list(in_environment(raw)) if is_object else None
    return [variable for variable in in_environment(raw) if variable.name.isupper()]


def _erase_long_rows(connection: sqlite3.Connection, table: str, eraser: Eraser) -> None:
    """Erases private text with SQL from the rows that cannot be edited directly in the file's bytes.

    There are two kinds of such rows. SQLite splits a long row across pages, so a search of the bytes could miss a
    secret in it. Rows of the string table are indexed, so SQLite must update the index too.
    """
    texts = [name for name, kind in _columns(connection, table).items() if not kind.endswith((b"INT", b"INTEGER"))]
    if not texts:
        return
    [(page_size,)] = connection.execute("PRAGMA page_size")
    size = " + ".join(f"ifnull(length(CAST({quoted(name)} AS BLOB)), 0)" for name in texts)
    least = 0 if table.startswith("rocpd_string") else page_size // 5
    statement = f"SELECT rowid, {', '.join(map(quoted, texts))} FROM {quoted(table)} WHERE {size} > {least}"
    for row, *values in connection.execute(statement).fetchall():
        for column, raw in zip(texts, values, strict=True):
            if isinstance(raw, bytes):
                with suppress(sqlite3.IntegrityError):
                    _update(connection, table, column, row, raw, eraser.erased(raw))


def _update(connection: sqlite3.Connection, table: str, column: str, row: int, old: bytes, new: bytes) -> None:
    if new != old:
        value = f"CASE typeof({quoted(column)}) WHEN 'blob' THEN :new ELSE CAST(:new AS TEXT) END"
        statement = f"UPDATE {quoted(table)} SET {quoted(column)} = {value} WHERE rowid = :row"
        connection.execute(statement, {"new": new, "row": row})


def _rebuild(connection: sqlite3.Connection) -> bool:
    """Runs VACUUM to remove deleted rows, and returns True if it did.

    A damaged database is skipped, because VACUUM could repair the damage that the bundle must show.
    """
    try:
        if connection.execute("PRAGMA quick_check(1)").fetchall() != [(b"ok",)]:
            return False
        connection.execute("VACUUM")
    except sqlite3.DatabaseError as error:
        _raise_if_full(error)
        return False
    return True


def _clear_free_pages(copy: Path) -> None:
    """Overwrites the pages on SQLite's freelist with zeros.

    Each trunk page of the list holds the next trunk's number, a count, and that many leaf page numbers.
    """
    with copy.open("r+b") as file:

        def number_at(offset: int) -> int:
            return int.from_bytes(os.pread(file.fileno(), 4, offset), "big")

        size = number_at(16) >> 16
        size = 65536 if size == 1 else size
        unseen = set(range(2, copy.stat().st_size // size + 1))
        trunk = number_at(32)
        while trunk in unseen:
            unseen.remove(trunk)
            start = (trunk - 1) * size
            used = min(8 + 4 * number_at(start + 4), size)
            for leaf in unseen.intersection(map(number_at, range(start + 8, start + used, 4))):
                os.pwrite(file.fileno(), bytes(size), (leaf - 1) * size)
            os.pwrite(file.fileno(), bytes(size - used), start + used)
            trunk = number_at(start)


def _raise_if_full(error: Exception) -> None:
    if could_not_write(error):
        raise no_room("a copy of a database", error) from error
