"""Defines the types of a rule file's keys, with their JSON Schema constraints, and expands shorthand values."""

import re
from typing import Annotated, Any

from msgspec import Meta


def about(description: str | None = None, **keywords: Any) -> Meta:
    """Returns a field's schema metadata: the description that editors show, and further JSON Schema keywords."""
    return Meta(description=description, extra_json_schema=keywords)


INTERNAL = about(internal=True)
"""Marks a field that cannot be set in a rule file."""

Text = Annotated[str, about(minLength=1)]
Texts = Annotated[tuple[Text, ...], about(minItems=1)]
OneOrMore = Annotated[Texts, about(type=["string", "array"], minLength=1)]
Natural = Annotated[int, about(minimum=0)]
Positive = Annotated[int, about(minimum=1)]
Share = Annotated[float, about(exclusiveMinimum=0, maximum=1)]
Modes = Annotated[tuple[str, ...], about("Launch modes.", minItems=1, uniqueItems=True)]
Capability = Annotated[str, about(ref="requires")]
Version = Annotated[str, about(pattern=r"^\d+(\.\d+)*$", errorMessage='should be a version such as "1.4"')]
CounterName = Annotated[
    str,
    about(
        pattern="^[A-Za-z][A-Za-z0-9_]*$",
        errorMessage="a counter's name may contain only letters, digits and _, as in SQ_WAVES",
    ),
]
CounterNames = Annotated[tuple[CounterName, ...], about(minItems=1, uniqueItems=True)]
KernelName = Annotated[
    str,
    about(
        "A kernel's name, without namespace, template arguments or parameters.",
        pattern="^[A-Za-z_][A-Za-z0-9_]*$",
        errorMessage="give the kernel's plain name, without namespace, template arguments or parameters",
    ),
]


def with_count(entry: dict[str, Any]) -> dict[str, Any]:
    """Expands a check's `count` to its long form. For example, `3` becomes `{"min": 3, "max": 3}`.

    If only a positive `max` is given, `min` is set to 1. Otherwise a misspelt name would match nothing and still pass.
    """
    if "count" not in entry:
        return entry
    count = entry["count"] if isinstance(entry["count"], dict) else {"min": entry["count"], "max": entry["count"]}
    return {**entry, "count": {"min": 1, **count} if count.get("max", 0) >= 1 else count}


def as_list(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def regex_mistake(pattern: str) -> str | None:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        return (
            f"not a regular expression: {error}; to match one of the characters ( [ * + literally, put \\\\ before it"
        )
    return None
