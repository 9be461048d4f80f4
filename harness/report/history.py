"""Reads and writes the history file, a SQLite database of past results."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import datetime, timezone
from functools import lru_cache
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from msgspec import Struct

from harness.errors import HarnessError, UsageError
from harness.grouping import grouped
from harness.measures import KERNEL_TIME, identity
from harness.profiler.names import RUNTIME_KERNEL_PREFIX, plain_kernel_name
from harness.report.summary import by_check, merged, status_of
from harness.result import DataStatus, Finding, Measured, Result, RunInfo, Status
from harness.text import plain

APPLICATION_ID = b"rphh"
LOCK_TIMEOUT = 300
UNAPPLIED = "n/a"
"""The status stored for a check that did not apply to the run."""

# Each script upgrades the previous format, so a new file and a migrated file have the same schema. No script adds a
# column to an existing table, because that could make a column name in a user's SQL join ambiguous.
_MIGRATIONS = (
    f"""
    pragma application_id = {int.from_bytes(APPLICATION_ID, "big")};
    create table results (id integer primary key, recorded text, verdict text, errors text);
    create table runs (
        id integer primary key, result integer, time text, simulated integer,
        path text, host text, profiler_version text, rocm_version text);
    create table checks (run integer, rules text, id text, status text, reason text, message text);
    create index idx_runs_host on runs (host);
    create index idx_checks_run_rules on checks (run, rules)
    """,
    """
    create table figures (
        id integer primary key, rules text, mode text, name text, unit text, labels text,
        unique (rules, mode, name, unit, labels));
    create table measurements (
        run integer, figure integer, value real, gpu integer, peer integer, primary key (run, figure)) without rowid
    """,
    """
    create table invariants (
        run integer, rules text, id text, invariant text, status text, reason text, message text);
    create index idx_invariants_run_rules on invariants (run, rules)
    """,
)
FORMAT = len(_MIGRATIONS)

_RUN_TEXTS = ("path", "host", "profiler_version", "rocm_version")


class Run(NamedTuple):
    id: int
    time: str
    """The run's start time in UTC. If the run records none, it is the time at which the run was checked."""
    host: str | None
    profiler_version: str | None
    rocm_version: str | None
    simulated: bool


class Totals(Struct, frozen=True):
    results: int
    first: str
    last: str
    errors: int
    last_error: tuple[str, str] | None
    """The time and the message of the latest error."""


class History:
    def __init__(self, connection: sqlite3.Connection, format: int) -> None:
        self._connection = connection
        self._format = format

    def add(self, result: Result) -> None:
        from sqlite_utils import Database

        self._migrate()
        database, now = Database(self._connection, execute_plugins=False), datetime.now(timezone.utc)
        summary = {"recorded": _utc(now), "verdict": str(result.verdict), "errors": _text("; ".join(result.errors))}
        added = database.table("results").insert(summary).last_pk
        runs = [database.table("runs").insert({"result": added, **_run(run, now)}).last_pk for run in result.runs]
        rows, invariants = [], []
        for (run, rules, check), findings in by_check(result.checks).items():
            key = {"run": runs[run], "rules": plain(rules), "id": plain(check)}
            rows.append(key | _outcome(findings))
            parts = grouped((one for one in findings if one.status != Status.PASS), lambda one: _text(one.invariant))
            if any(parts):
                invariants += [{**key, "invariant": name, **_outcome(own)} for name, own in parts.items()]
        for run, rules in dict.fromkeys((check.run, check.rules) for check in result.checks):
            facts = result.runs[run]
            reported = {check.id for check in result.checks if (check.run, check.rules) == (run, rules)}
            unapplied = {*facts.unapplied, *([] if facts.started else ["launch"])} - reported
            rows += (
                {"run": runs[run], "rules": plain(rules), "id": plain(id), "status": UNAPPLIED}
                for id in sorted(unapplied)
            )
        database.table("checks").insert_all(rows)
        database.table("invariants").insert_all(invariants)
        by_run = grouped(result.checks, lambda check: check.run)
        for run, own in grouped([*result.measurements, *_kernel_times(result)], lambda one: one.run).items():
            rules = ", ".join(sorted({check.rules for check in by_run.get(run, ())}))
            self._add_measurements(runs[run], plain(rules), plain(result.runs[run].mode or ""), own)

    def _add_measurements(self, run: int | None, rules: str, mode: str, measurements: Iterable[Measured]) -> None:
        """Stores a run's measurements.

        The rule set and the launch mode are part of each measurement's key, because they affect its value.
        """
        execute = self._connection.execute
        for same in grouped(measurements, identity).values():
            one, value = same[0], float(median_low(one.value for one in same))
            key = rules, mode, plain(one.name), plain(one.unit), json.dumps(one.labels, sort_keys=True)
            execute("insert or ignore into figures values (null, ?, ?, ?, ?, ?)", key)
            execute(
                "insert or ignore into measurements select ?, id, ?, ?, ? from figures"
                " where (rules, mode, name, unit, labels) = (?, ?, ?, ?, ?)",
                (run, value, one.gpu, one.peer, *key),
            )

    def _migrate(self) -> None:
        """Upgrades the file to the current format.

        It avoids `executescript`, which would commit the open transaction.
        """
        if self._format < FORMAT:
            for statement in ";".join(_MIGRATIONS[self._format :]).split(";"):
                self._connection.execute(statement)
            self._connection.execute(f"pragma user_version = {FORMAT}")
            self._format = FORMAT

    def totals(self) -> Totals | None:
        """Returns the counts and dates of all stored results, or None if the history is empty."""
        execute = self._connection.execute
        if not self._format or not execute("select 1 from results").fetchone():
            return None
        results, errors = execute("select count(*), count(errors) from results").fetchone()
        [first] = execute("select recorded from results order by id limit 1").fetchone()
        [last] = execute("select recorded from results order by id desc limit 1").fetchone()
        last_error = execute("select recorded, errors from results where errors is not null order by id desc limit 1")
        return Totals(results, first, last, errors, last_error.fetchone())

    def runs(self, hosts: Collection[str | None] = ()) -> list[Run]:
        """Returns the stored runs, oldest first. If hosts are given, it returns only their runs."""
        only = f"where {' or '.join('host is ?' for _ in hosts)}" if hosts else ""
        query = f"select id, time, host, profiler_version, rocm_version, simulated from runs {only} order by time, id"
        return list(map(Run._make, self._connection.execute(query, list(map(_text, hosts))))) if self._format else []

    def statuses(self, run: Run, rules: str | None = None) -> Iterator[tuple[str, Mapping[str, str]]]:
        """Yields the name of each rule set that checked the run, with a mapping from check id to status.

        If `rules` is given, only that rule set is yielded.
        """
        # SQLite joins a run's rows into two strings, many times faster than Python could fetch them.
        query = f"""
            select rules, group_concat(id, '\n'), group_concat(status) from checks
            where run = :run {"" if rules is None else "and rules = :rules"} group by rules"""
        for name, ids, statuses in self._connection.execute(query, {"run": run.id, "rules": rules}):
            yield name, _by_id(ids, statuses)

    def invariants(self, run: Run, rules: str) -> Iterable[tuple[str, str | None, str]]:
        """Returns a (check id, invariant name, status) tuple for each invariant that did not pass in the run.

        The invariant name is None for a finding that concerns the check as a whole.
        """
        query = "select id, invariant, status from invariants where run = ? and rules = ?"
        return self._connection.execute(query, (run.id, rules)) if self._format > 2 else ()

    def finding(self, run: Run, rules: str, check: str, invariant: str | None = None) -> tuple[str | None, str | None]:
        """Returns the reason and the message of a check, or of one of its invariants, that did not pass."""
        source = "invariants where invariant = :invariant and" if invariant else "checks where"
        query = f"select reason, message from {source} run = :run and rules = :rules and id = :id"
        key = {"run": run.id, "rules": rules, "id": check, "invariant": invariant}
        reason, message = self._connection.execute(query, key).fetchone()
        return reason, message

    def measured_under(self, run: Run) -> tuple[str, str] | None:
        """Returns the rule set and the launch mode of a run's measurements, or None if it has no measurements."""
        query = "select rules, mode from measurements join figures on id = figure where run = ? limit 1"
        return self._connection.execute(query, (run.id,)).fetchone() if self._format > 1 else None

    def checked_by(self, run: Run) -> str:
        """Returns the names of the rule sets that checked a run, sorted and joined with commas."""
        query = "select distinct rules from checks where run = ?"
        return ", ".join(sorted(rules for (rules,) in self._connection.execute(query, (run.id,))))

    def measurements(self, run: Run) -> dict[int, Measured]:
        """Returns a run's measurements, keyed by measurement id."""
        query = """
            select figure, name, value, unit, labels, gpu, peer from measurements join figures on id = figure
            where run = ?"""
        return {
            figure: Measured(name, value, unit, _labels(labels), gpu=gpu, peer=peer)
            for figure, name, value, unit, labels, gpu, peer in self._connection.execute(query, (run.id,))
        }

    def values(self, run: Run) -> dict[int, float]:
        """Returns only the values of a run's measurements, keyed by measurement id."""
        return dict(self._connection.execute("select figure, value from measurements where run = ?", (run.id,)))

    def series(self, runs: Iterable[Run], measurement_id: int) -> list[tuple[Run, float]]:
        """Returns one measurement's value in each of the runs that has it."""
        query = "select value from measurements where run = ? and figure = ?"
        return [(run, value) for run in runs for (value,) in self._connection.execute(query, (run.id, measurement_id))]


@lru_cache(maxsize=4096)
def _by_id(ids: str, statuses: str) -> Mapping[str, str]:
    """Maps check ids to statuses. The result is cached, because most runs have the same statuses."""
    return dict(zip(ids.split("\n"), statuses.split(","), strict=True))


_labels = lru_cache(maxsize=4096)(json.loads)


@contextmanager
def opened(path: Path, *, writing: bool = False) -> Iterator[History]:
    """Opens the history file in one transaction. It uses a rollback journal, because WAL does not work on NFS."""
    _refuse_other_files(path, writing)
    # A reader asks for `rw` too, so that it can roll back a killed writer's changes. A read-only file still opens.
    address = f"{path.absolute().as_uri()}?mode={'rwc' if writing else 'rw'}"
    try:
        with closing(sqlite3.connect(address, uri=True, timeout=LOCK_TIMEOUT, isolation_level=None)) as connection:
            if writing:
                connection.execute("pragma journal_mode = delete")
                connection.execute("pragma cache_spill = off")  # so a new file's header is the first thing written
            connection.execute("begin immediate" if writing else "begin")
            # Read under the lock, so that of two writers only the first migrates.
            if (found := connection.execute("pragma user_version").fetchone()[0]) > FORMAT:
                raise UsageError(f"{path}: format {found} is too new for this release; upgrade rocprof-harness")
            yield History(connection, found)
            connection.execute("commit")
    except sqlite3.Error as error:
        raise HarnessError(f"{path}: cannot {'write' if writing else 'read'} the history: {error}") from error


def _refuse_other_files(path: Path, writing: bool) -> None:
    """Raises UsageError unless the path is a history file, or can become one.

    It reads the header directly, since merely opening another program's database with SQLite can change it.
    """
    if not path.exists():
        if not (writing and path.resolve().parent.is_dir()):
            raise UsageError(f"{path}: {'cannot write: no such folder' if writing else 'no such file'}")
        return
    if not path.is_file():
        raise UsageError(f"{path}: this is not a regular file, so it cannot be a history file")
    with path.open("rb") as file:
        header = file.read(72)
    if header and header[68:] != APPLICATION_ID:
        raise UsageError(f"{path}: this is not a history file of rocprof-harness, so it is left unchanged")


def _kernel_times(result: Result) -> Iterator[Measured]:
    """Yields the mean duration of each run's longest kernels, unless a check found the run's kernel records wrong.

    The HIP runtime's internal kernels are left out, because their sizes differ from launch to launch.
    """
    for index, run in enumerate(result.runs):
        if any(one.kind == "kernels" and one.status is DataStatus.WRONG for one in run.data):
            continue
        for kernel in run.kernels:
            if kernel.name and kernel.total > 0 and not kernel.name.startswith(RUNTIME_KERNEL_PREFIX):
                short = plain_kernel_name(kernel.name) or kernel.name
                labels = {"kernel": short} | ({"signature": kernel.name} if kernel.name != short else {})
                yield Measured(KERNEL_TIME, kernel.total / kernel.launches / 1000, "µs", labels, run=index)


def _outcome(findings: Collection[Finding]) -> dict[str, str]:
    status = status_of(findings)
    one = merged(finding for finding in findings if finding.status == status)[0]
    return {"status": str(status)} | ({"reason": str(one.reason), "message": plain(one.message)} if one.reason else {})


def _run(run: RunInfo, now: datetime) -> dict[str, object]:
    try:
        time = _utc(datetime.fromisoformat((run.started or "").replace("Z", "+00:00")))
    except (ValueError, OverflowError):
        time = _utc(now)
    return {"time": time, "simulated": run.simulated, **{name: _text(getattr(run, name)) for name in _RUN_TEXTS}}


def _utc(time: datetime) -> str:
    return time.astimezone(timezone.utc).replace(tzinfo=None).isoformat(" ", "seconds")


def _text(text: str | None) -> str | None:
    """Returns the text in a form that SQLite can store, with invalid UTF-8 escaped, or None if it is empty."""
    return plain(text) if text else None
