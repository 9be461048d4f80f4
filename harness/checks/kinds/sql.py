"""SQL checks."""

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
    """A statement and what it must give: an SQL check, or one of a table rule's `validation_queries`."""

    query: Annotated[Text, about("One statement. {table_name} stands for the matched name.")]
    expected_result: Annotated[Value | bool, about("What the query's one value is compared with.")]
    comparison: Annotated[str, about("Read as: actual, comparison, expected.", enum=[*_COMPARISONS])] = "equals"
    error_message: str = ""
    gpu_category_to_skip: tuple[Literal["instinct", "radeon", "apu"], ...] = ()
    expected_result_max: Number | None = None

    def mistakes(self, *keys: str | int) -> Mistakes:
        expected, most = self.expected_result, self.expected_result_max
        if most is not None and not isinstance(expected, str) and expected > most:
            yield (*keys, "expected_result"), 'it is above "expected_result_max", so nothing can pass'
        # Some columns do hold numbers as text, so only a query that plainly gives a number is caught this early.
        of_numbers = "equals" not in self.comparison or _GIVES_A_NUMBER.match(self.query)
        if of_numbers and isinstance(expected, str) and QUOTED_NUMBER.fullmatch(expected):
            yield (*keys, "expected_result"), f'"{expected}" is text, not a number; remove the quotes'


class SqlCheck(Query, RecordingCheck, frozen=True, kw_only=True):
    """On the one value that a statement gives."""

    key = "sql"
    needs_columns = False
    asks_sql = True

    @classmethod
    def spelt_out(cls, entry: Entry) -> Entry:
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
            yield passed("counted")
        else:
            yield judge_answer(self, answer)


def answer_to(recording: Recording, statement: str, written_at: str = "") -> Table | QueryError:
    assert recording.sql, "the engine passes over a recording that has no tables"
    answer = recording.sql.side_by_side([statement])[statement]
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
        fix = "remove the quotes from" if isinstance(expected, str) else "CAST the query's value, or put quotes around"
        return failure(Reason.QUERY_ERROR, f'{values[0]!r:.80}, of another type; {fix} "expected_result"')
    # Upstream reads the first row alone. Further rows that agree with it change nothing.
    seen = listed(f"{value!r:.80}" for value in values) + (f" in {len(values):,} rows" if len(values) > 1 else "")
    if not all(_COMPARISONS[query.comparison](value, expected) and (most is None or value <= most) for value in values):
        return failure(Reason.MISSING if values == [0] else Reason.OUT_OF_RANGE, seen)
    return passed(f"{query.description or query.query}: {seen}", subject=subject)
