"""Upstream's table rules. A rule file lists them under `required_tables`, apart from the other checks."""

import re
from collections.abc import Iterable

from harness.checks.check import Mistakes, RecordingCheck
from harness.checks.kinds.sql import Query, answer_to, judge_answer
from harness.profiler.recording import Recording
from harness.profiler.sql import QueryError, Table, quoted
from harness.result import Finding, Findings, Reason, failed, passed, skipped
from harness.rule_keys import Text
from harness.run.facts import Facts
from harness.text import counted, did_you_mean, listed

_SCHEMA = "SELECT name, type, sql FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY length(name), name"
_PLAIN_VIEW = re.compile(r"""CREATE VIEW [`"]?\w+[`"]?\s+AS\s+SELECT\s+\*\s+FROM\s+[`"]?(\w+)[`"]?\s*""", re.IGNORECASE)
_PER_PROCESS_TABLE = re.compile(r"(rocpd_\w+)_(?:[0-9a-f]_?){32}")
_AS_A_SOURCE = re.compile(r"\b(from|join)\s+\{table_name\}(?![\w.])", re.IGNORECASE)
_NEVER_IN_A_VIEW = re.compile(r"rowid|\boid\b|indexed", re.IGNORECASE)


class TableCheck(RecordingCheck, frozen=True, kw_only=True):
    """Checks that a table or view exists with the required columns and rows, and runs its validation queries."""

    needs_columns = False
    asks_sql = True

    name: Text | None = None
    """The full name of the table or view to check."""
    name_prefix: Text | None = None
    """Checks every table and view whose name starts with this text."""
    required_columns: tuple[Text, ...] = ()
    """The columns that each matched table or view must have."""
    min_rows: int = 1
    """The minimum number of rows in each matched table or view."""
    validation_queries: tuple[Query, ...] = ()
    """The queries to run on each matched table or view."""

    def mistakes(self) -> Mistakes:
        for number, query in enumerate(self.validation_queries):
            yield from query.mistakes("validation_queries", number)

    def statements(self, recording: Recording, facts: Facts) -> Iterable[str]:
        if isinstance(schema := answer_to(recording, _SCHEMA), Table):
            for name, source in _matches(self, schema).items():
                yield from _shape(self, name)
                yield from (_on(query, name, source) for query in self.validation_queries if not _skip(query, facts))

    def of_recording(self, recording: Recording, facts: Facts) -> Findings:
        schema = answer_to(recording, _SCHEMA)
        if isinstance(schema, QueryError):
            yield failed(schema.reason, f"The database's tables cannot be listed: {schema}", "table-readable")
            return
        if not (matches := _matches(self, schema)):
            close = did_you_mean(self.name or self.name_prefix or "", (name for name, _, _ in schema.rows))
            what = f"is named '{self.name}'" if self.name else f"starts with '{self.name_prefix}'"
            yield failed(
                Reason.MISSING, f"Expected a table or view that {what}, found none", "table-present", hint=close
            )
        for name, source in matches.items():
            if failure := _shape_failure(self, name, *(answer_to(recording, asked) for asked in _shape(self, name))):
                yield failure
                continue
            yield passed(f"'{name}' has the required columns and at least {counted(self.min_rows, 'row')}")
            for query in self.validation_queries:
                statement = _on(query, name, source)
                yield _skip(query, facts) or judge_answer(
                    query, answer_to(recording, statement, query.written_at), name
                )


def _matches(rule: TableCheck, schema: Table) -> dict[str, str]:
    """Maps the name of each table or view that the rule matches to the table that holds its rows.

    A view that is just `SELECT *` of a table maps to that table. Every other name maps to itself.
    """
    tables = {name for name, kind, _ in schema.rows if kind == "table"}
    matches = {
        name: view[1] if (view := _PLAIN_VIEW.fullmatch(text or "")) and view[1] in tables else name
        for name, _, text in schema.rows
        if (name == rule.name if rule.name else name.startswith(rule.name_prefix or ""))
    }
    if len(matches) < 2:
        return matches
    # A prefix such as `rocpd_region` must not match a user's own table, such as `rocpd_region_old`.
    own = {name for table in filter(None, map(_PER_PROCESS_TABLE.fullmatch, tables)) for name in (table[0], table[1])}
    return {name: matches[name] for name in matches if name in own or not name.startswith("rocpd_")} or matches


def _on(query: Query, name: str, source: str) -> str:
    """Returns the query's SQL with `{table_name}` filled in.

    If the view `name` is just `SELECT *` of the table `source`, the table's name is used where that is safe. The
    queries for the view and the table are then identical, and run only once.
    """
    if not _NEVER_IN_A_VIEW.search(query.query) and name not in query.query:
        name = name if "{table_name}" in _AS_A_SOURCE.sub("", query.query) else source
    # An unusual name from the database is quoted, unless the rule already quotes it.
    plain = name.isidentifier() or any(f"{mark}{{table_name}}" in query.query for mark in "'\"`[")
    return query.query.replace("{table_name}", name if plain else quoted(name))


def _shape(rule: TableCheck, name: str) -> tuple[str, str]:
    """Returns the queries for a table's columns and row count.

    The count stops at `min_rows`, as some views are slow.
    """
    rows = f"SELECT COUNT(*) FROM (SELECT 1 FROM {quoted(name)} LIMIT {min(int(rule.min_rows), 2**62)})"
    return f"SELECT * FROM {quoted(name)} LIMIT 0", rows


def _shape_failure(rule: TableCheck, name: str, header: Table | QueryError, rows: Table | QueryError) -> Finding | None:
    if isinstance(header, QueryError) or isinstance(rows, QueryError):
        error = next(answer for answer in (header, rows) if isinstance(answer, QueryError))
        return failed(error.reason, f"'{name}' cannot be read: {error}", "table-readable")
    if absent := [column for column in rule.required_columns if column not in header.columns]:
        message = (
            f"Expected '{name}' to have all required columns, but it lacks the column {listed(map(repr, absent), 8)}"
        )
        return failed(Reason.MISSING, message, "table-columns", hint=did_you_mean(absent[0], header.columns))
    if (count := rows.rows[0][0]) < rule.min_rows:
        message = f"Expected at least {counted(rule.min_rows, 'row')} in '{name}', found {count:,}"
        return failed(Reason.OUT_OF_RANGE if count else Reason.MISSING, message, "table-rows")
    return None


def _skip(query: Query, facts: Facts) -> Finding | None:
    what = query.description or query.query
    if cause := facts.why_missing(query.requires):
        return skipped(
            Reason.UNSUPPORTED, f"{what}: the query needs {query.requires}, but {cause}", capability=query.requires
        )
    if categories := set(query.gpu_category_to_skip) & set(facts.options.gpu_category_to_skip):
        return skipped(
            Reason.EXCLUDED, f"{what}: the query is left out by --gpu-category-to-skip {listed(sorted(categories))}"
        )
    return None
