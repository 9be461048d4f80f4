"""Invariants for event names: each is valid text, and plausible for its kind of event."""

import re

from harness.checks.invariants.table import OF_TABLE, Context, Violations, in_table
from harness.model.table import Table
from harness.result import Reason

_NAMED_BY_THE_USER = ("user", "marker", "mark", "python", "kokkos", "unlisted")
_UNDECODED = "\ufffd"
"""The character that the readers substitute for bytes that are not valid UTF-8."""
_NOT_TEXT = re.compile(f"[\x00-\x1f\x7f-\x9f{_UNDECODED}]")
_INVALID_IN_USER_NAMES = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f\x7f]")
"""Control characters that are invalid even in a user-chosen name, which may contain white space and colour codes."""
_PLACEHOLDER = re.compile(r"0x[0-9a-f]+|-?\d+|\W+|[<(\[](null|nil|unknown)[>)\]]|unknown([ _]kernel)?", re.IGNORECASE)
_ROCTX_CALL = re.compile(r"roctx(Range(Push|Pop|Start|Stop)|(Thread|Process)Range|Mark)A?")


@OF_TABLE.add("linked", "name-is-text", Reason.MISMATCH, "Expected each name to be valid text")
def _name_is_text(table: Table, context: Context) -> Violations:
    is_users = table.domain.name in _NAMED_BY_THE_USER or table.conventions.kernel_aliases
    yield in_table(table, table.spans.having("name", _is_garbage if is_users else _NOT_TEXT.search))


def _is_garbage(name: str) -> bool:
    """True if a user-chosen name is corrupt.

    A few bytes of invalid UTF-8 are allowed, as they may be in another encoding.
    """
    return bool(_INVALID_IN_USER_NAMES.search(name)) or name.count(_UNDECODED) > max(len(name) / 4, 1)


@OF_TABLE.add(
    "linked",
    "name-of-its-kind",
    Reason.MISMATCH,
    "Expected each kernel, copy and API call to have a real name, not a placeholder or a name from another API",
)
def _name_of_its_kind(table: Table, context: Context) -> Violations:
    def is_wrong(name: str) -> object:
        is_of_another_api = table.domain.name == "hip" and name and not name.lstrip("_").startswith("hip")
        return is_of_another_api or (_PLACEHOLDER.fullmatch(name) and name not in table.conventions.kernel_aliases)

    if table.domain.table != "region":
        yield in_table(table, table.spans.having("name", is_wrong))


@OF_TABLE.add(
    "linked",
    "range-has-message",
    Reason.MISMATCH,
    "Expected each ROCTx range to be named after its message, not after a ROCTx function",
)
def _range_has_message(table: Table, context: Context) -> Violations:
    if table.domain.name in _NAMED_BY_THE_USER:
        yield in_table(table, table.spans.having("name", _ROCTX_CALL.fullmatch))
