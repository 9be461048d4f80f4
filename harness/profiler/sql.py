"""Runs a user's SQL on a recording, read-only and with limits on time and result size."""

import os
import re
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from msgspec import Struct, field

from harness.cores import LARGE_BYTES, cores
from harness.errors import UsageError
from harness.result import Reason
from harness.scratch import no_room

BASE_SECONDS = 20
BYTES_PER_EXTRA_SECOND = 5_000_000
MAX_ROWS = 1_000_000
MAX_BYTES = 256_000_000
MAX_VALUE_BYTES = 16_000_000

_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE}
_PRAGMAS_ON_A_NAME = re.compile(
    r"table_(x?info|list)|index_(x?info|list)|foreign_key_(list|check)|(integrity|quick)_check"
)
_PRAGMAS_TO_READ = re.compile(
    r"(user|schema|data)_version|application_id|(page|freelist)_count|page_size|encoding|journal_mode|foreign_keys"
    r"|(database|collation|function)_list"
)
_WRITING = re.compile(
    r"(^|;)\s*(insert|replace|update|delete|create|drop|alter|attach|detach|vacuum|reindex|analyze)\b", re.IGNORECASE
)
_REFUSALS = re.compile("not authorized|authorization denied|is a view|may not be modified|readonly database")
_QUOTED_OR_COMMENT = re.compile(
    r"""'[^']*'|`[^`]*`|\[[^\]]*\]|(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))|"(?P<name>(?:[^"]|"")*)" """,
    re.DOTALL | re.VERBOSE,
)


class Table(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]


class QueryError(UsageError):
    """Raised when a SQL statement fails or exceeds a limit."""

    def __init__(self, message: str, reason: Reason = Reason.QUERY_ERROR, hint: str | None = None) -> None:
        super().__init__(message)
        self.reason, self.hint = reason, hint


class Refused(UsageError):
    """Raised when a SQL statement would do anything other than read."""


Answer = Table | QueryError | Refused


class Sql(Struct, frozen=True):
    connect: Callable[[str], AbstractContextManager[sqlite3.Connection]]
    """A function that takes a SQL statement, and lends a read-only connection with the tables that it needs."""
    size: int = 0
    """The file's size in bytes. Queries on a larger file get a longer time limit."""
    _answers: dict[str, Answer] = field(default_factory=dict)

    def query(self, statement: str, cancel: threading.Event | None = None) -> Table:
        if re.search("[\ud800-\udfff]", statement):
            raise QueryError("the statement is not valid UTF-8")
        refusal = Refused(f"SQL may only read, so this is refused: {statement.strip()}")
        # SQLite rejects some writes before it calls the authorizer.
        if _WRITING.search(_QUOTED_OR_COMMENT.sub(" ", statement)):
            raise refusal
        strict = _QUOTED_OR_COMMENT.sub(_strictly_quoted, statement)
        try:
            with self.connect(strict) as connection:
                return self._bounded(connection, strict, cancel)
        except (sqlite3.Error, sqlite3.Warning, ValueError) as error:
            if _REFUSALS.search(str(error)):
                raise refusal from error
            if could_not_write(error):
                raise no_room("the rows that a query sorts", error, _sqlite_temporary_folder()) from error
            raise _explained(str(error), statement) from error

    def query_all(self, statements: Iterable[str], meanwhile: Callable[[], object] = tuple) -> Mapping[str, Answer]:
        """Runs the statements, in parallel on a large file, and returns each one's result or error.

        Results are cached. If the statements run in other threads, this thread calls `meanwhile` before it waits.
        """
        cancel = threading.Event()

        def answer(statement: str) -> Answer:
            try:
                return self.query(statement, cancel)
            except (QueryError, Refused) as error:
                return error

        new = [statement for statement in dict.fromkeys(statements) if statement not in self._answers]
        if len(new) < 2 or cores() == 1 or self.size < LARGE_BYTES:
            self._answers.update(zip(new, map(answer, new), strict=True))
            return self._answers
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(cores()) as pool:
            try:
                answers = pool.map(answer, new)
                meanwhile()
                self._answers.update(zip(new, answers, strict=True))
            finally:
                cancel.set()
        return self._answers

    def _bounded(self, connection: sqlite3.Connection, statement: str, cancel: threading.Event | None) -> Table:
        seconds = BASE_SECONDS + self.size // BYTES_PER_EXTRA_SECOND
        deadline = time.monotonic() + seconds
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        connection.set_authorizer(_allow_only_reading)
        connection.set_progress_handler(
            lambda: time.monotonic() > deadline or bool(cancel and cancel.is_set()), 100_000
        )
        if sys.version_info >= (3, 11):
            usual = connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        try:
            return _fetch(connection.execute(statement))
        except sqlite3.OperationalError as error:
            if str(error) != "interrupted":
                raise
            if time.monotonic() <= deadline:
                raise KeyboardInterrupt from None  # SQLite swallows a Ctrl-C that arrives in the progress handler
            raise QueryError(f"the query was stopped at its time limit of {seconds} s", Reason.TIMEOUT) from error
        finally:  # the file's reader uses this connection too
            connection.set_progress_handler(None, 0)
            if sys.version_info >= (3, 11):
                connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, usual)


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def could_not_write(error: Exception) -> bool:
    """True if this SQLite error is a failure to write to the temporary folder, as when its disk is full.

    The harness never writes to an input file, so a write error always concerns a temporary file.
    """
    is_of_reading = "READ" in getattr(error, "sqlite_errorname", "")  # from Python 3.11
    return not is_of_reading and str(error) in ("database or disk is full", "disk I/O error")


def _sqlite_temporary_folder() -> str:
    """Returns the folder that SQLite uses for temporary files. Its search order differs from Python's."""
    places = (os.environ.get("SQLITE_TMPDIR"), os.environ.get("TMPDIR"), "/var/tmp", "/usr/tmp", "/tmp")
    return next((place for place in places if place and os.access(place, os.W_OK | os.X_OK)), ".")


def _explained(cause: str, statement: str) -> QueryError:
    if re.search("disk image is malformed|not a database", cause):
        return QueryError(cause, Reason.CORRUPT)
    if "string or blob too big" in cause:
        return QueryError(f"a value is over the limit of {MAX_VALUE_BYTES // 10**6} MB")
    if f'"{cause.removeprefix("no such column: ")}"' in statement:
        cause += " (double quotes mark a column name; put text in single quotes)"
    if cause.startswith(("no such table", "no such column")):
        hint = "To list the tables and their columns: SELECT sql FROM sqlite_master WHERE type != 'index'"
        return QueryError(cause, hint=hint)
    return QueryError(cause)


def _strictly_quoted(token: re.Match[str]) -> str:
    """Replaces the double quotes around a name with backticks.

    SQLite would otherwise silently treat a misspelt column name in double quotes as a string.
    """
    if token["comment"]:
        return " "
    return token[0] if token["name"] is None else quoted(token["name"].replace('""', '"'))


def _allow_only_reading(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    if action == sqlite3.SQLITE_PRAGMA:
        name = str(first).lower()
        allowed = bool(_PRAGMAS_ON_A_NAME.fullmatch(name) or (second is None and _PRAGMAS_TO_READ.fullmatch(name)))
    elif action == sqlite3.SQLITE_FUNCTION:
        allowed = second not in ("load_extension", "fts3_tokenizer")
    else:
        # A table-valued function such as json_each() asks to update the schema, and then writes nothing.
        allowed = action in _READING or (action == sqlite3.SQLITE_UPDATE and first == "sqlite_master")
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _fetch(cursor: sqlite3.Cursor) -> Table:
    rows, size = [], 0
    for row in cursor:
        rows.append(row)
        size += sum(len(value) if isinstance(value, str | bytes) else 8 for value in row)
        if len(rows) > MAX_ROWS or size > MAX_BYTES:
            raise QueryError(f"the result is over the limit of {MAX_ROWS:,} rows or {MAX_BYTES // 10**6} MB")
    return Table([column[0] for column in cursor.description or ()], rows)
