"""SQL checks, and upstream's table rules."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from harness.artifacts.recording import Recording
from harness.artifacts.sql import QueryError, Refused, Table, quoted
from harness.checks.finding import Findings, counted, failed, listed, passed, skipped
from harness.checks.scope import Scope
from harness.errors import UsageError
from harness.result import CheckResult, Reason
from harness.ruleset.model import Check, Query, SqlCheck, TableCheck
from harness.ruleset.source import suggestion

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "equals": operator.eq,
    "not_equals": operator.ne,
    "greater_than": operator.gt,
    "greater_than_or_equal": operator.ge,
    "less_than": operator.lt,
    "less_than_or_equal": operator.le,
    "between_inclusive": operator.ge,
}
_SCHEMA = "SELECT name, type, sql FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY length(name), name"
_PLAIN_VIEW = re.compile(r"""CREATE VIEW [`"]?\w+[`"]?\s+AS\s+SELECT\s+\*\s+FROM\s+[`"]?(\w+)[`"]?\s*""", re.IGNORECASE)
_AS_A_SOURCE = re.compile(r"\b(from|join)\s+\{table_name\}(?![\w.])", re.IGNORECASE)
_NEVER_IN_A_VIEW = re.compile(r"rowid|\boid\b|indexed", re.IGNORECASE)


def ask_ahead(rules: Iterable[Check], recording: Recording, scope: Scope) -> None:
    """Runs the queries of all these rules side by side, so that each check finds its answers waiting."""
    if recording.sql:
        queried = (rule for rule in rules if isinstance(rule, SqlCheck | TableCheck))
        due = [rule for rule in queried if rule.format == recording.format and not scope.lacks(rule.requires)]
        recording.sql.side_by_side(statement for rule in due for statement in _statements(rule, recording, scope))


def check_sql(rule: SqlCheck, recording: Recording, scope: Scope) -> Findings:
    answer = _answer(recording, rule.sql, rule.written_at)
    if rule.processes == "total" and isinstance(_value(answer), int | float):
        yield passed("counted")
    else:
        yield _judged(_as_query(rule), answer)


def sql_amount(rule: SqlCheck, recording: Recording) -> float:
    value = _value(_answer(recording, rule.sql, rule.written_at))
    return value if isinstance(value, int | float) else 0


def judge_sum(rule: SqlCheck, total: float) -> Findings:
    yield _judged(_as_query(rule), Table(["total"], [(total,)]))


def check_table(rule: TableCheck, recording: Recording, scope: Scope) -> Findings:
    schema = _answer(recording, _SCHEMA)
    if isinstance(schema, QueryError):
        yield failed(schema.reason, f"the tables cannot be listed: {schema}")
        return
    if not (matches := _matches(rule, schema)):
        close = suggestion(rule.name or rule.name_prefix or "", (name for name, _, _ in schema.rows))
        what = f"is named '{rule.name}'" if rule.name else f"starts with '{rule.name_prefix}'"
        yield failed(Reason.MISSING, f"no table or view {what}", hint=close if close.endswith("?") else None)
    for name, source in matches.items():
        if fault := _misshapen(rule, name, *(_answer(recording, asked) for asked in _shape(rule, name))):
            yield fault
            continue
        yield passed(f"'{name}' has its columns and at least {counted(rule.min_rows, 'row')}")
        for query in rule.validation_queries:
            yield _skip(query, scope) or _judged(
                query, _answer(recording, _on(query, name, source), query.written_at), name
            )


def _statements(rule: SqlCheck | TableCheck, recording: Recording, scope: Scope) -> Iterator[str]:
    if isinstance(rule, SqlCheck):
        yield rule.sql
    elif isinstance(schema := _answer(recording, _SCHEMA), Table):
        for name, source in _matches(rule, schema).items():
            yield from _shape(rule, name)
            yield from (_on(query, name, source) for query in rule.validation_queries if not _skip(query, scope))


def _answer(recording: Recording, statement: str, written_at: str = "") -> Table | QueryError:
    assert recording.sql, "every readable recording answers SQL"
    answer = recording.sql.side_by_side([statement])[statement]
    if isinstance(answer, Refused):
        raise UsageError(f"{written_at}: {answer}")
    return answer


def _as_query(rule: SqlCheck) -> Query:
    return Query(
        rule.sql,
        rule.expected_result,
        rule.comparison,
        rule.description,
        rule.description,
        written_at=rule.written_at,
        expected_result_max=rule.expected_result_max,
    )


def _matches(rule: TableCheck, schema: Table) -> dict[str, str]:
    """Each name that the rule is about, with the table that holds the very same rows: itself, but for a plain view."""
    tables = {name for name, kind, _ in schema.rows if kind == "table"}
    return {
        name: view[1] if (view := _PLAIN_VIEW.fullmatch(text or "")) and view[1] in tables else name
        for name, _, text in schema.rows
        if (name == rule.name if rule.name else name.startswith(rule.name_prefix or ""))
    }


def _on(query: Query, name: str, source: str) -> str:
    """A query that cannot tell a plain view from its table is put to the table, so that it runs once for both."""
    if not _NEVER_IN_A_VIEW.search(query.query) and name not in query.query:
        name = name if "{table_name}" in _AS_A_SOURCE.sub("", query.query) else source
    # An odd name from the database stays a name, unless the rule already quotes it.
    plain = name.isidentifier() or any(f"{mark}{{table_name}}" in query.query for mark in "'\"`[")
    return query.query.replace("{table_name}", name if plain else quoted(name))


def _shape(rule: TableCheck, name: str) -> tuple[str, str]:
    """Counting stops at `min_rows`: some views take seconds to count whole."""
    rows = f"SELECT COUNT(*) FROM (SELECT 1 FROM {quoted(name)} LIMIT {min(int(rule.min_rows), 2**62)})"
    return f"SELECT * FROM {quoted(name)} LIMIT 0", rows


def _misshapen(rule: TableCheck, name: str, header: Table | QueryError, rows: Table | QueryError) -> CheckResult | None:
    if isinstance(header, QueryError) or isinstance(rows, QueryError):
        error = next(answer for answer in (header, rows) if isinstance(answer, QueryError))
        return failed(error.reason, f"'{name}' cannot be read: {error}")
    if absent := [column for column in rule.required_columns if column not in header.columns]:
        return failed(Reason.MISSING, f"'{name}' lacks the column {listed(map(repr, absent), 8)}")
    if (count := rows.rows[0][0]) < rule.min_rows:
        message = f"'{name}' has {counted(count, 'row')}; expected at least {rule.min_rows:,}"
        return failed(Reason.OUT_OF_RANGE if count else Reason.MISSING, message)
    return None


def _skip(query: Query, scope: Scope) -> CheckResult | None:
    what = query.description or query.query
    if cause := scope.lacks(query.requires):
        return skipped(Reason.UNSUPPORTED, f"{what}: needs {query.requires}, and {cause}", capability=query.requires)
    if categories := set(query.gpu_category_to_skip) & set(scope.told.gpu_categories):
        return skipped(Reason.EXCLUDED, f"{what}: left out by --gpu-category-to-skip {listed(sorted(categories))}")
    return None


def _values(table: Table) -> list[Any]:
    column = table.columns.index("count") if "count" in table.columns else 0
    return [row[column] for row in table.rows]


def _value(answer: Table | QueryError) -> Any:
    return _values(answer)[0] if isinstance(answer, Table) and len(answer.rows) == 1 else None


def _judged(query: Query, answer: Table | QueryError, table: str | None = None) -> CheckResult:
    where = f" (Table: '{table}')" if table else ""
    expected, most = query.expected_result, query.expected_result_max
    wanted = f"{query.comparison} {expected!r}" + ("" if most is None else f" and {most!r}")

    def fault(reason: Reason, seen: str) -> CheckResult:
        what = query.error_message or query.query
        hint = f"the rule is in {query.written_at}" if reason in (Reason.QUERY_ERROR, Reason.TIMEOUT) else None
        return failed(reason, f"{what}{where}. Expected: {wanted}, Got: {seen}", hint=hint)

    if isinstance(answer, QueryError):
        return fault(answer.reason, f"no answer: {answer}")
    values = _values(answer)
    if not values or None in values:
        return fault(Reason.MISSING, "NULL" if values else "no row")
    if any(isinstance(v, bytes) or isinstance(v, str) != isinstance(expected, str) for v in values):
        fix = "remove the quotes from" if isinstance(expected, str) else "CAST the query's value, or put quotes around"
        return fault(Reason.QUERY_ERROR, f'{values[0]!r:.80}, of another type; {fix} "expected_result"')
    # Upstream reads the first row alone. Further rows that agree with it change nothing.
    seen = listed(f"{value!r:.80}" for value in values) + (f" in {len(values):,} rows" if len(values) > 1 else "")
    if not all(_COMPARISONS[query.comparison](value, expected) and (most is None or value <= most) for value in values):
        return fault(Reason.MISSING if values == [0] else Reason.OUT_OF_RANGE, seen)
    return passed(f"{query.description or query.query}: {seen}")
