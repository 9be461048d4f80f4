"""The history file: every result that was added to it, in SQLite."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.errors import HarnessError, UsageError
from harness.report.summary import by_check, merged, status_of
from harness.result import Result, RunInfo
from harness.text import plain

if TYPE_CHECKING:
    from sqlite_utils import Database

FORMAT = 1
APPLICATION_ID = b"rphh"
LOCK_TIMEOUT = 300
UNAPPLIED = "n/a"
"""The status of a check that had nothing to look at."""

_RUN_TEXTS = ("path", "host", "profiler_version", "rocm_version")
_TABLES: dict[str, dict[str, Any]] = {
    "results": {"id": int, "recorded": str, "verdict": str, "errors": str},
    "runs": {"id": int, "result": int, "time": str, "simulated": int, **dict.fromkeys(_RUN_TEXTS, str)},
    "checks": {"run": int, **dict.fromkeys(("rules", "id", "status", "reason", "message"), str)},
}
_ENTRIES = """
    select runs.id, time, host, profiler_version, rocm_version, simulated, rules, checks.id, status, reason, message
    from runs join checks on checks.run = runs.id {} order by time, runs.id
"""


@dataclass(frozen=True, slots=True)
class Entry:
    """One check on one run."""

    run: int
    time: str
    """When the run started or, where it does not say, when it was checked. UTC."""
    host: str | None
    profiler_version: str | None
    rocm_version: str | None
    simulated: bool
    rules: str
    id: str
    status: str
    reason: str | None
    message: str | None


class History:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._empty = not database.table_names()

    def add(self, result: Result) -> None:
        database, now = self._database, datetime.now(timezone.utc)
        if self._empty:
            self._create()
        summary = {"recorded": _utc(now), "verdict": str(result.verdict), "errors": _text("; ".join(result.errors))}
        added = database.table("results").insert(summary).last_pk
        runs = [database.table("runs").insert({"result": added, **_run(run, now)}).last_pk for run in result.runs]
        rows = []
        for (run, rules, check), findings in by_check(result.checks).items():
            status = status_of(findings)
            one = merged(finding for finding in findings if finding.status == status)[0]
            alike = {"reason": str(one.reason), "message": plain(one.message)} if one.reason else {}
            rows.append({"run": runs[run], "rules": plain(rules), "id": plain(check), "status": str(status), **alike})
        for run, rules in dict.fromkeys((check.run, check.rules) for check in result.checks):
            facts = result.runs[run]
            spoken = {check.id for check in result.checks if (check.run, check.rules) == (run, rules)}
            unapplied = {*facts.unapplied, *([] if facts.started else ["launch"])} - spoken
            rows += (
                {"run": runs[run], "rules": plain(rules), "id": plain(id), "status": UNAPPLIED}
                for id in sorted(unapplied)
            )
        database.table("checks").insert_all(rows)

    def entries(self, rules: str | None = None, host: str | None = None) -> list[Entry]:
        """Oldest first. Given a rule set, only its entries on that host."""
        only: tuple[str, Sequence[str | None]] = ("", ())
        if rules is not None:
            only = "where rules = ? and host is ?", (plain(rules), _text(host))
        return [] if self._empty else [Entry(*row) for row in self._database.execute(_ENTRIES.format(only[0]), only[1])]

    def results(self) -> list[dict[str, Any]]:
        return [] if self._empty else list(self._database.table("results").rows_where(order_by="id"))

    def _create(self) -> None:
        self._database.execute(f"pragma application_id = {int.from_bytes(APPLICATION_ID, 'big')}")
        self._database.execute(f"pragma user_version = {FORMAT}")
        for name, columns in _TABLES.items():
            self._database.table(name).create(columns, pk="id" if columns["id"] is int else None)
        self._database.table("runs").create_index(["host"])
        self._database.table("checks").create_index(["run", "rules"])
        self._empty = False


@contextmanager
def opened(path: Path, *, writing: bool = False) -> Iterator[History]:
    """One transaction with a rollback journal: WAL needs shared memory, which NFS does not give."""
    from sqlite_utils import Database

    _refuse_other_files(path, writing)
    # A reader needs `rw` too, to roll back what a killed writer left. It still opens a read-only file.
    address = f"{path.absolute().as_uri()}?mode={'rwc' if writing else 'rw'}"
    try:
        with closing(sqlite3.connect(address, uri=True, timeout=LOCK_TIMEOUT, isolation_level=None)) as connection:
            database = Database(connection, execute_plugins=False)
            if writing:
                connection.execute("pragma journal_mode = delete")
                connection.execute("pragma cache_spill = off")  # so a new file's header is the first thing written
            connection.execute("begin immediate" if writing else "begin")
            if (found := connection.execute("pragma user_version").fetchone()[0]) > FORMAT:
                raise UsageError(f"{path}: format {found} is newer than this release reads; upgrade rocprof-harness")
            yield History(database)
            connection.execute("commit")
    except sqlite3.Error as error:
        raise HarnessError(f"{path}: cannot {'write' if writing else 'read'} the history: {error}") from error


def _refuse_other_files(path: Path, writing: bool) -> None:
    """By the header's bytes, since merely opening someone else's database can change it."""
    if not path.exists():
        if not (writing and path.resolve().parent.is_dir()):
            raise UsageError(f"{path}: {'cannot write: no such folder' if writing else 'no such file'}")
        return
    if not path.is_file():
        raise UsageError(f"{path}: not a regular file, so it cannot hold a history")
    with path.open("rb") as file:
        header = file.read(72)
    if header and header[68:] != APPLICATION_ID:
        raise UsageError(f"{path}: not a history file of rocprof-harness, so it is left as it is")


def _run(run: RunInfo, now: datetime) -> dict[str, object]:
    try:
        time = _utc(datetime.fromisoformat((run.started or "").replace("Z", "+00:00")))
    except (ValueError, OverflowError):
        time = _utc(now)
    return {"time": time, "simulated": run.simulated, **{name: _text(getattr(run, name)) for name in _RUN_TEXTS}}


def _utc(time: datetime) -> str:
    return time.astimezone(timezone.utc).strftime("%Y-%m-%d %H:%M:%S")


def _text(text: str | None) -> str | None:
    """SQLite takes no invalid UTF-8."""
    return plain(text) if text else None
