"""The `sql` check, and the comparison of a query's result that it shares with upstream's table rules."""

import operator
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal

from harness.checks.check import Check, Entry, Mistakes, Number, RecordingCheck, Value
from harness.errors import UsageError
from harness.profiler.recording import Recording
from harness.profiler.sql import QueryError, Refused, Table
from harness.result import Finding, Findings, Reason, failed, passed
from harness.rule_keys import Text, about
from harness.run.facts import Facts
from harness.text import QUOTED_NUMBER, listed

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "equals": operator.eq,
    "not_equals": operator.ne,
    "greater_than": operator.gt,
    "greater_than_or_equal": operator.ge,
    "less_than": operator.lt,
    "less_than_or_equal": operator.le,
    "between_inclusive": operator.ge,
}
_RUN_ID = re.compile(r"_[0-9a-f_]{32,}")
_GIVES_A_NUMBER = re.compile(r"\s*select\s+(\d|(count|sum|avg|total|round|length|exists)\s*\()", re.IGNORECASE)


class Query(Check, frozen=True, kw_only=True):
    """An SQL statement and its expected result: an `sql` check, or one of a table rule's `validation_queries`."""

    query: Text
    """One SQL statement. In a table rule, `{table_name}` is replaced by the name of each matched table or view."""
    expected_result: Value | bool
    """The value that the query's result is compared with. The result is the column named `count`, or else the first."""
    comparison: Annotated[str, about(enum=[*_COMPARISONS])] = "equals"
    """How the result is compared with `expected_result`. For example, `less_than` passes if result < expected."""
    error_message: str = ""
    """The message to show if the comparison fails."""
    gpu_category_to_skip: tuple[Literal["instinct", "radeon", "apu"], ...] = ()
    """The query is skipped if `--gpu-category-to-skip` names one of these GPU categories."""
    expected_result_max: Number | None = None
    """The inclusive upper limit for the comparison `between_inclusive`. `expected_result` is the lower limit."""

    def mistakes(self, *keys: str | int) -> Mistakes:
        expected, most = self.expected_result, self.expected_result_max
        if most is not None and not isinstance(expected, str) and expected > most:
            yield (*keys, "expected_result"), 'this value is above "expected_result_max", so no result can pass'
        # Some columns store numbers as text, so this error is raised only if the query clearly returns a number.
        of_numbers = "equals" not in self.comparison or _GIVES_A_NUMBER.match(self.query)
        if of_numbers and isinstance(expected, str) and QUOTED_NUMBER.fullmatch(expected):
            yield (*keys, "expected_result"), f'"{expected}" is text, not a number; remove the quotes'


class SqlCheck(Query, RecordingCheck, frozen=True, kw_only=True):
    """Runs an SQL statement on a trace or a database, and compares its result with an expected value."""

    key = "sql"
    needs_columns = False
    asks_sql = True

    @classmethod
    def expanded(cls, entry: Entry) -> Entry:
        return {**entry, "query": entry["sql"], "error_message": entry.get("description", "")}

    def statements(self, recording: Recording, facts: Facts) -> Iterable[str]:
        return [self.query]

    def amount(self, recording: Recording) -> float:
        value = _value(answer_to(recording, self.query, self.written_at))
        return value if isinstance(value, int | float) else 0

    def of_total(self, total: float) -> Findings:
        yield judge_answer(self, Table(["total"], [(total,)]))

    def of_recording(self, recording: Recording, facts: Facts) -> Findings:
        answer = answer_to(recording, self.query, self.written_at)
        if self.processes == "total" and isinstance(_value(answer), int | float):
            yield passed("The value was added to the total of all processes")
        else:
            yield judge_answer(self, answer)


def answer_to(recording: Recording, statement: str, written_at: str = "") -> Table | QueryError:
    assert recording.sql, "the engine does not run SQL checks on a recording that has no tables"
    answer = recording.sql.query_all([statement])[statement]
    if isinstance(answer, Refused):
        raise UsageError(f"{written_at}: {answer}")
    return answer


def _values(table: Table) -> list[Any]:
    column = table.columns.index("count") if "count" in table.columns else 0
    return [row[column] for row in table.rows]


def _value(answer: Table | QueryError) -> Any:
    return _values(answer)[0] if isinstance(answer, Table) and len(answer.rows) == 1 else None


def judge_answer(query: Query, answer: Table | QueryError, table: str | None = None) -> Finding:
    where = f" (Table: '{table}')" if table else ""
    # A table and its view differ by the run's id in the name, and show the same fault.
    subject = f"{query.query} {_RUN_ID.sub('', table or '')}"
    expected, most = query.expected_result, query.expected_result_max
    wanted = f"{query.comparison} {expected!r}" + ("" if most is None else f" and {most!r}")

    def failure(reason: Reason, seen: str) -> Finding:
        what = query.error_message or query.query
        hint = f"the rule is in {query.written_at}" if reason in (Reason.QUERY_ERROR, Reason.TIMEOUT) else None
        invariant = "query-runs" if hint else "query-result"
        return failed(reason, what + where, invariant, hint=hint, subject=subject, expected=wanted, seen=seen)

    if isinstance(answer, QueryError):
        return failure(answer.reason, f"no answer: {answer}")
    values = _values(answer)
    if not values or None in values:
        return failure(Reason.MISSING, "NULL" if values else "no row")
    if any(isinstance(v, bytes) or isinstance(v, str) != isinstance(expected, str) for v in values):
        advice = (
            'remove the quotes from "expected_result"'
            if isinstance(expected, str)
            else """CAST the query's value, or put quotes around "expected_result\""""
        )
        return failure(Reason.QUERY_ERROR, f"{values[0]!r:.80}, which has another type; {advice}")
    # Upstream reads only the first row. Here, every row must pass.
    seen = listed(f"{value!r:.80}" for value in values) + (f" in {len(values):,} rows" if len(values) > 1 else "")
    if not all(_COMPARISONS[query.comparison](value, expected) and (most is None or value <= most) for value in values):
        return failure(Reason.MISSING if values == [0] else Reason.OUT_OF_RANGE, seen)
    return passed(f"{query.description or query.query}: {seen}", subject=subject)
