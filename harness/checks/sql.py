"""SQL checks, and upstream's table rules."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from harness.artifacts.recording import Recording
from harness.artifacts.sql import QueryError, Refused, Sql, Table, quoted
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
}


def check_sql(rule: SqlCheck, recording: Recording, scope: Scope) -> Findings:
    answer = _ask(rule, recording, [rule.sql])[rule.sql]
    if rule.processes == "total" and isinstance(_value(answer), int | float):
        yield passed("counted")
    else:
        yield _judged(_as_query(rule), answer)


def sql_amount(rule: SqlCheck, recording: Recording) -> float:
    value = _value(_ask(rule, recording, [rule.sql])[rule.sql])
    return value if isinstance(value, int | float) else 0


def judge_sum(rule: SqlCheck, total: float) -> Findings:
    yield _judged(_as_query(rule), Table(["total"], [(total,)]))


def check_table(rule: TableCheck, recording: Recording, scope: Scope) -> Findings:
    try:
        names = [name for (name,) in _sql(recording).query(_TABLES_AND_VIEWS).rows]
    except QueryError as error:
        yield failed(error.reason, f"the tables cannot be listed: {error}")
        return
    matches = [name for name in names if (name == rule.name if rule.name else name.startswith(rule.name_prefix or ""))]
    if not matches:
        close = suggestion(rule.name or rule.name_prefix or "", names)
        what = f"is named '{rule.name}'" if rule.name else f"starts with '{rule.name_prefix}'"
        yield failed(Reason.MISSING, f"no table or view {what}", hint=close if close.endswith("?") else None)
        return
    to_run = [query for query in rule.validation_queries if not _skip(query, scope)]
    statements = [statement for name in matches for statement in _shape_statements(rule, name)]
    answers = _ask(rule, recording, statements + [_on(query, name) for name in matches for query in to_run])
    for name in matches:
        if fault := _misshapen(rule, name, *(answers[statement] for statement in _shape_statements(rule, name))):
            yield fault
            continue
        yield passed(f"'{name}' has its columns and at least {counted(rule.min_rows, 'row')}")
        for query in rule.validation_queries:
            yield _skip(query, scope) or _judged(query, answers[_on(query, name)], name)


_TABLES_AND_VIEWS = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY length(name)"


def _sql(recording: Recording) -> Sql:
    assert recording.sql, "every readable recording answers SQL"
    return recording.sql


def _ask(rule: Check, recording: Recording, statements: list[str]) -> dict[str, Table | QueryError]:
    try:
        return _sql(recording).side_by_side(statements)
    except Refused as error:
        raise UsageError(f'rule "{rule.id}": {error}') from error


def _as_query(rule: SqlCheck) -> Query:
    return Query(rule.sql, rule.expected_result, rule.comparison, rule.description, rule.description)


def _on(query: Query, table: str) -> str:
    """An odd name from the database stays a name, unless the rule already quotes it."""
    plain = table.isidentifier() or any(f"{mark}{{table_name}}" in query.query for mark in "'\"`[")
    return query.query.replace("{table_name}", table if plain else quoted(table))


def _shape_statements(rule: TableCheck, name: str) -> tuple[str, str]:
    """Counting stops at `min_rows`: some views take seconds to count whole."""
    rows = f"SELECT COUNT(*) FROM (SELECT 1 FROM {quoted(name)} LIMIT {int(rule.min_rows)})"
    return f"SELECT * FROM {quoted(name)} LIMIT 0", rows


def _misshapen(rule: TableCheck, name: str, header: Table | QueryError, rows: Table | QueryError) -> CheckResult | None:
    if isinstance(header, QueryError) or isinstance(rows, QueryError):
        error = next(answer for answer in (header, rows) if isinstance(answer, QueryError))
        return failed(error.reason, f"'{name}' cannot be read: {error}")
    if absent := [column for column in rule.required_columns if column not in header.columns]:
        return failed(Reason.MISSING, f"'{name}' lacks the column {listed(absent, 8)}")
    if (count := rows.rows[0][0]) < rule.min_rows:
        message = f"'{name}' has {counted(count, 'row')}; expected at least {rule.min_rows:,}"
        return failed(Reason.OUT_OF_RANGE if count else Reason.MISSING, message)
    return None


def _skip(query: Query, scope: Scope) -> CheckResult | None:
    what = query.description or query.query
    if cause := scope.lacks(query.requires):
        return skipped(Reason.UNSUPPORTED, f"{what}: needs {query.requires}, and {cause}")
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
    expected = query.expected_result

    def fault(reason: Reason, seen: str) -> CheckResult:
        what = query.error_message or query.query
        return failed(reason, f"{what}{where}. Expected: {query.comparison} {expected!r}, Got: {seen}")

    if isinstance(answer, QueryError):
        return fault(answer.reason, f"no answer: {answer}")
    values = _values(answer)
    if not values or None in values:
        return fault(Reason.MISSING, "NULL" if values else "no row")
    if any(isinstance(v, bytes) or isinstance(v, str) != isinstance(expected, str) for v in values):
        return fault(Reason.QUERY_ERROR, f"{values[0]!r:.80}, of another type; a quoted number is text, not a number")
    # Upstream reads the first row alone. Further rows that agree with it change nothing.
    seen = listed((f"{value!r:.80}" for value in values)) + (f" in {len(values):,} rows" if len(values) > 1 else "")
    if not all(_COMPARISONS[query.comparison](value, expected) for value in values):
        return fault(Reason.MISSING if values == [0] else Reason.OUT_OF_RANGE, seen)
    return passed(f"{query.description or query.query}: {seen}")
