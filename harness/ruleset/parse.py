"""One rule file that fits the schema, as typed checks and a preset."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from harness.ruleset.model import KINDS, Bounds, Check, OutlineRow, Query, Selector, TableCheck
from harness.ruleset.preset import Preset, Setting
from harness.ruleset.source import QUOTED_NUMBER, Place, Source

_REMARKS = ("_comment", "commit")
_GIVES_A_NUMBER = re.compile(r"\s*select\s+(\d|(count|sum|avg|total|round|length|exists)\s*\()", re.IGNORECASE)


def checks_in(source: Source) -> Iterator[tuple[Place, Check]]:
    for index, entry in enumerate(source.document.get("checks", ())):
        yield ("checks", index, "id"), _check(source, ("checks", index), entry)
    names: list[str] = []
    for index, entry in enumerate(source.document.get("required_tables", ())):
        names.append(name := entry.get("name") or entry["name_prefix"] + "*")
        repeat = f":{names.count(name)}" if names.count(name) > 1 else ""
        queries = [
            _query(source, ("required_tables", index, "validation_queries", number), query)
            for number, query in enumerate(entry.get("validation_queries", ()))
        ]
        fields = _fields({**entry, "validation_queries": queries})
        yield ("required_tables", index), TableCheck(id=f"{source.path.stem}:{name}{repeat}", format="rocpd", **fields)


def overlaid(preset: Preset, source: Source) -> Preset:
    """The file's `run` part on top of what came before. Variables go by name; the rest is replaced."""
    fields = _fields(source.document.get("run", {}))
    for key in ("skip_on", "fail_on", "must_print"):
        for index, pattern in enumerate(fields.get(key, ())):
            _vet_pattern(source, ("run", key, index), pattern)
    env = {setting.name: setting for setting in preset.env}
    for name, entry in fields.pop("env", {}).items():
        env[name] = Setting(name, **_fields(entry)) if isinstance(entry, dict) else Setting(name, entry)
    return replace(preset, env=tuple(env.values()), **fields)


def _fields(entry: dict[str, Any]) -> dict[str, Any]:
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in entry.items() if key not in _REMARKS
    }


def _several(value: str | tuple[str, ...]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value


def _check(source: Source, place: Place, entry: dict[str, Any]) -> Check:
    kind = next(key for key in KINDS if key in entry)
    fields = _fields(entry)
    if kind == "metric":
        fields["metric"] = _several(fields["metric"])
        _bounds(source, place, entry)
    elif kind == "span":
        fields |= _span_fields(source, place, fields)
        if "count" in fields:
            fields["count"] = _at_least_one(fields["count"])
    elif kind == "sql":
        _vet_expected(source, place, entry)
        fields["written_at"] = source.where(place)
    elif kind == "track" and not entry["track"].strip("% "):
        raise source.error((*place, "track"), "this matches every track; give a part of a name")
    return KINDS[kind](**fields)


def _span_fields(source: Source, place: Place, fields: dict[str, Any]) -> dict[str, Any]:
    selector = _fields(fields["span"])
    _vet_pattern(source, (*place, "span", "pattern"), selector.get("pattern", ""))
    return {
        "span": Selector(**{**selector, "category": _several(selector.get("category", ()))}),
        "outline": tuple(OutlineRow(**row) for row in fields.get("outline", ())),
        "arguments": {
            name: _bounds(source, (*place, "arguments", name), value) if isinstance(value, dict) else value
            for name, value in fields.get("arguments", {}).items()
        },
        **{key: _bounds(source, (*place, key), fields[key]) for key in ("count", "duration_ns") if key in fields},
    }


def _at_least_one(count: Bounds) -> Bounds:
    """An upper bound alone would pass a misspelt name."""
    return replace(count, min=1) if count.min is None and count.max is not None and count.max >= 1 else count


def _bounds(source: Source, place: Place, value: dict[str, Any] | float) -> Bounds:
    bounds = Bounds(value.get("min"), value.get("max")) if isinstance(value, dict) else Bounds(value, value)
    if bounds.min is not None and bounds.max is not None and bounds.min > bounds.max:
        raise source.error((*place, "min"), '"min" is above "max", so nothing can pass; swap them')
    return bounds


def _query(source: Source, place: Place, entry: dict[str, Any]) -> Query:
    _vet_expected(source, place, entry)
    if entry.get("comparison") == "less_then_or_equal":  # an early upstream spelling
        entry = {**entry, "comparison": "less_than_or_equal"}
    return Query(**_fields(entry), written_at=source.where(place))


def _vet_expected(source: Source, place: Place, entry: dict[str, Any]) -> None:
    expected, statement = entry["expected_result"], entry.get("sql") or entry["query"]
    if "expected_result_max" in entry and isinstance(expected, int | float) and expected > entry["expected_result_max"]:
        raise source.error((*place, "expected_result"), 'it is above "expected_result_max", so nothing can pass')
    # Some columns do hold numbers as text, so only a query that plainly gives a number is caught this early.
    of_numbers = "equals" not in entry.get("comparison", "equals") or _GIVES_A_NUMBER.match(statement)
    if of_numbers and isinstance(expected, str) and QUOTED_NUMBER.fullmatch(expected):
        raise source.error((*place, "expected_result"), f'"{expected}" is text, not a number; remove the quotes')


def _vet_pattern(source: Source, place: Place, pattern: str) -> None:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise source.error(place, f"not a regular expression: {error}; put \\\\ before a literal ( [ * or +") from error
