"""Compares the names, the schema's fields and the arguments of paired events, one column at a time."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.checks.violation import Violation
from harness.model.domains import domain_of
from harness.model.schema import ON_THE_HOST, Field
from harness.model.table import Table
from harness.profiler import hip, openmp
from harness.profiler.columns import distinct, minority, narrowed, numbered
from harness.profiler.details import UNKNOWN, Mask, Narrow, in_decimal
from harness.profiler.names import is_same_kernel, without_descriptor_suffix
from harness.result import Reason

_BACKTRACE = re.compile(r"frame#\d+")
_MIN_APIS_TO_INFER_ANNOTATION = 3
_WRAPPED = ("pthread", "numa", "mpi", "ucx", "shmem", "openmp")
"""The domains whose regions are intercepted library calls.

Two files that are written from the same record of such a call must give it the same arguments.
"""


def difference(
    first: Table,
    second: Table,
    title: str,
    wrong: Mask,
    *values: Callable[[int], str],
    severity: NDArray[Any] | None = None,
) -> Violation:
    """Returns a violation for the rows whose field `title` differs between two tables.

    `values` are two functions, which format a row's value in the first table and in the second.
    """
    example = "The first" if severity is None else "The worst"
    return Violation(
        first.spans,
        first.domain.noun,
        wrong,
        detail=lambda row: (
            f"{example} has {values[0](row)} in the {first.source} and {values[1](row)} in the {second.source}"
        ),
        severity=severity,
        invariant=f"{first.domain.name}-{title.lower().replace(' ', '-')}-equal",
        expectation=(
            f"Expected each {first.domain.noun} to have the same {title} in the {first.source} and the {second.source}"
        ),
        tables=(first, second),
    )


def differing_fields(first: Table, second: Table) -> Iterator[Violation]:
    yield _differing_names(first, second)
    compared = set()
    for field in first.fields:
        one = _column(first, field, second) if field.unless not in compared else None
        if one is not None and (other := _column(second, field, first)) is not None:
            compared.add(field.name)
            yield _differing_field(field, first, second, one, other)
    if _have_arguments(first, second):
        yield _differing_arguments(first, second)
    if _have_arguments(second):
        yield from _differing_numbers(first, second)


def uncompared_fields(first: Table, second: Table) -> Iterator[str]:
    """Yields the names of the fields that cannot be compared, such as a field that only one table has.

    Only about 1,000 rows are inspected, because the result is just a note in a message.
    """
    first, second = (table[np.arange(0, len(table), len(table) // 1000 + 1)] for table in (first, second))
    for field in first.fields:
        for table, other in ((first, second), (second, first)):
            if field.unless or field.name in table.conventions.promises:
                continue
            lacking = table.column(field.name) == UNKNOWN
            if lacking.any() and other.column(field.name).max() > (UNKNOWN if field.name == "gpu" else 0):
                yield field.title if lacking.all() else f"the {field.title} of some"
    if first.domain.table not in ON_THE_HOST:
        for table in (first, second):
            yield from (f"`{name}`" for name in sorted(table.spans.details.other_fields(table.spans.id)))


def _column(table: Table, field: Field, other: Table) -> NDArray[Any] | None:
    """Returns a field's values in a form that is comparable with the other table's, or None if the field is absent."""
    values = table.column(field.name)
    if field.presence != "always" and field.name not in table.conventions.promises and (values == UNKNOWN).all():
        return None
    if values.ndim > 1 and (table.conventions.sizes_are_products or other.conventions.sizes_are_products):
        return np.where(values[:, 0] == UNKNOWN, UNKNOWN, values.prod(axis=1) % 2**32)
    return narrowed(values)


def _differing_field(field: Field, first: Table, second: Table, one: NDArray[Any], other: NDArray[Any]) -> Violation:
    wrong = one != other if one.ndim == 1 else (one != other).any(axis=1)
    if wrong.any():
        lacking = [(values if values.ndim == 1 else values[:, 0]) == UNKNOWN for values in (one, other)]
        if field.name in first.conventions.own_numbering | second.conventions.own_numbering:
            known = ~(lacking[0] | lacking[1])
            wrong = minority(one, other, known) | minority(other, one, known) | (lacking[0] != lacking[1])
        for table, lacks in zip((first, second), lacking, strict=True):
            may_lack = field.presence == "some" or table.conventions.is_partial
            if may_lack and field.name not in table.conventions.promises:
                wrong &= ~lacks
    return difference(first, second, field.title, wrong, _value_formatter(field, one), _value_formatter(field, other))


def _value_formatter(field: Field, values: NDArray[Any]) -> Callable[[int], str]:
    def value(row: int) -> str:
        numbers = np.atleast_1d(values[row]).tolist()
        formatted = "x".join(hex(number) if "address" in field.name else str(number) for number in numbers)
        return f"no {field.title}" if numbers[0] == UNKNOWN else f"{field.title} {formatted}"

    return value


def _differing_names(first: Table, second: Table) -> Violation:
    def is_same(row: int) -> bool:
        names = [without_descriptor_suffix(table.spans.label(row)) for table in (first, second)]
        if first.domain.table == "dispatch" and any(table.conventions.shortens_names for table in (first, second)):
            aliases = first.conventions.kernel_aliases | second.conventions.kernel_aliases
            return is_same_kernel(*names) or is_same_kernel(*names[::-1]) or not aliases.isdisjoint(names)
        # The database stores an API call that lasts 0 ns as a mark with no name.
        may_lack_names = (first.domain.name == "mark" and _is_api_call(first, row)) or second.conventions.is_partial
        return names[0] == names[1] or (may_lack_names and not all(names))

    pairs = numbered(first.spans.name, second.spans.name)
    examples = np.zeros(pairs.max() + 1, np.int32)
    examples[pairs] = np.arange(len(pairs), dtype=np.int32)
    wrong = np.array([not is_same(row) for row in examples.tolist()])[pairs]
    return difference(first, second, "name", wrong, *(_name_in(table) for table in (first, second)))


def _is_api_call(table: Table, row: int) -> bool:
    return domain_of(table.spans.strings[table.spans.category[row]]).table == "api_call"


def _name_in(table: Table) -> Callable[[int], str]:
    return lambda row: f'the name "{table.spans.label(row)[:100]}"'


def _have_arguments(*tables: Table) -> bool:
    if tables[0].domain.table not in ON_THE_HOST or tables[0].domain.name.endswith("samples"):
        return False
    return all(table.conventions.has_arguments and table.spans.details.argument_table().annotated for table in tables)


def _differing_arguments(first: Table, second: Table) -> Violation:
    ignored = _writer_annotations(first, second) | _writer_annotations(second, first)
    checksums = []
    for table in (first, second):
        arguments = table.spans.details.argument_table()
        counts = np.array([name not in ignored for name, _ in arguments.pairs], bool)
        checksums.append(arguments.summed(arguments.checksums * counts, table.spans.id))

    def formatter(table: Table, other: Table) -> Callable[[int], str]:
        def value(row: int) -> str:
            own, others = (
                one.spans.details.argument_table().of_spans(one.spans.id[[row]])[0] for one in (table, other)
            )
            names = (
                name
                for name in sorted({*own, *others} - ignored)
                if _normalized_value(own, name) != _normalized_value(others, name)
            )
            if (name := next(names, None)) is None:
                return "an argument that is stored a different number of times"
            return f"{name} {'NULL' if own[name] is None else repr(own[name])[:80]}" if name in own else f"no {name}"

        return value

    wrong = checksums[0] != checksums[1]
    return difference(first, second, "arguments", wrong, formatter(first, second), formatter(second, first))


def _normalized_value(arguments: dict[str, str | None], name: str) -> object:
    return in_decimal(arguments[name]) if name in arguments else ...


def _differing_numbers(first: Table, second: Table) -> Iterator[Violation]:
    """Compares the numeric arguments of the calls in a ledger (`first`) with those in a profiler's file (`second`).

    Not every file stores every argument. If no call of a function has an argument, its values are not compared.
    """
    skipped: dict[str, Narrow] = {}
    is_any_compared = False
    for name, listed in first.spans.details.numeric_arguments(first.spans.id):
        rows = np.flatnonzero(listed != UNKNOWN)
        own, other, expected = first[rows], second[rows], listed[rows]
        found = other.spans.argument(name.partition(".")[0], parse=partial(_as_number, name))
        if (wrong := found != expected).any():
            is_stored = np.isin(own.spans.name, own.spans.name[found != UNKNOWN])
            wrong &= is_stored
            skipped[name.partition(".")[0]] = rows[~is_stored]
        is_any_compared |= bool((found != UNKNOWN).any())
        values = (lambda row, name=name, values=values: f"{name} {values[row]}" for values in (expected, found))
        yield difference(own, other, "arguments", wrong, *values)
    if "arguments" in second.conventions.promises:
        yield from (_missing_argument(name, first, second[rows], is_any_compared) for name, rows in skipped.items())


def _as_number(name: str, text: str) -> int:
    return hip.value(name, text) if (constant := openmp.constant(text)) is None else constant


def _missing_argument(name: str, ledger: Table, calls: Table, is_any_compared: bool) -> Violation:
    """Returns a violation for the calls that lack the argument `name`, in a file that should store all arguments.

    If the file has some of the ledger's other arguments, HIP may just have renamed this one, so the violation is a
    warning. If the file has none of them, it is a failure.
    """
    has_arguments = calls.spans.having("category", lambda category: category.endswith("_EXT"))
    return Violation(
        calls.spans,
        calls.domain.noun,
        has_arguments & (calls.spans.argument(name, parse=len) == UNKNOWN),
        caveat="this version of HIP may use another name for the parameter" if is_any_compared else None,
        invariant=f"{calls.domain.name}-arguments-stored",
        reason=Reason.MISSING,
        expectation=f"Expected the {calls.source} to have the argument `{name}`, which the {ledger.source} lists",
    )


def _writer_annotations(table: Table, other: Table) -> frozenset[str]:
    """Returns the names of the arguments in `table` that must not be compared with `other`.

    Most of them are not real arguments, but annotations that the profiler adds to only one file, such as a backtrace.
    """
    arguments = table.spans.details.argument_table()
    own = arguments.names_of(table.spans.id) - other.spans.details.argument_table().names_of(other.spans.id)
    if table.domain.table == "api_call":
        # A name that is on every call of several different functions is an annotation, not an argument.
        can_infer = len(distinct(table.spans.name)) >= _MIN_APIS_TO_INFER_ANNOTATION and table.conventions.has_flows
        on_every_call = (name for name in own if can_infer and (table.spans.argument(name, parse=len) != UNKNOWN).all())
        own = frozenset({*on_every_call, *filter(_BACKTRACE.fullmatch, own)})
    elif all(one.conventions.shares_timestamps for one in (table, other)) and table.domain.name in _WRAPPED:
        own = frozenset(filter(_BACKTRACE.fullmatch, own))
    elif not table.conventions.shares_timestamps:
        # This writer also formats values in its own way, so only plain numbers can be compared.
        own |= {name for name, value in arguments.pairs if "(*)" in name or hip.number(value or "") == UNKNOWN}
    return own | arguments.left_out
