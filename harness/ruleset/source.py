"""Reads users' JSON files. Every error names the file, the line and column, and the fix."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from harness.errors import UsageError
from harness.text import QUOTED_NUMBER, suggestion

if TYPE_CHECKING:
    from jsonschema import ValidationError

MAX_BYTES = 4_000_000
MAX_DEPTH = 32

Place = tuple[str | int, ...]

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[{}\[\],]|[^\s{}\[\],:"]+')
_TYPE_NAMES = {
    "string": "text in double quotes",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list in [ ]",
    "object": "an object in { }",
}


class Source(Struct, frozen=True):
    """A parsed JSON file that knows the line and column of each key, for error messages."""

    path: Path
    text: str
    document: Any
    offsets: Mapping[Place, int]
    start: Place = ()
    """The keys and indices that lead from the top of the file to `document`."""

    @classmethod
    def read(cls, path: Path) -> Source:
        text = _decoded(path)
        offsets: dict[Place, int] = {}
        for place, offset in _places(text, path):
            if place in offsets:
                raise _error_at(path, text, offset, f'"{place[-1]}" is given twice; keep one, or merge the two')
            offsets[place] = offset
        return cls(path, text, json.loads(text), offsets)

    def inner(self, place: Place) -> Source:
        """Returns the nested JSON object at `place` as its own Source, whose errors still point into this file."""
        return replace(self, document=reduce(getitem, place, self.document), start=(*self.start, *place))

    def where(self, place: Sequence[str | int]) -> str:
        return _where(self.path, self.text, self.offsets.get((*self.start, *place), 0))

    def error(self, place: Sequence[str | int], message: str) -> UsageError:
        steps = (*self.start, *place)
        spelt = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
        return UsageError(": ".join(filter(None, (self.where(place), spelt, message))))

    def validate_against(self, schema: Path) -> None:
        """Validates the document against a JSON schema, and raises the most helpful of its errors."""
        from jsonschema import Draft202012Validator

        errors = Draft202012Validator(json.loads(schema.read_bytes())).iter_errors(self.document)
        # A misspelt key causes both an "unknown key" and a "missing key" error. The first is more helpful.
        if error := min(errors, key=lambda error: error.validator != "additionalProperties", default=None):
            raise self.error(*_explained(error))


def _decoded(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise UsageError(f"{path}: the file is larger than the limit of {MAX_BYTES // 10**6} MB for a JSON file")
        text = raw.decode(json.detect_encoding(raw))
        json.loads(text)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}: line {line}: the file is not UTF-8 or UTF-16 text; save it as UTF-8") from error
    except json.JSONDecodeError as error:
        raise _error_at(path, text, *_syntax_fault(text, error)) from error
    except (RecursionError, ValueError) as error:
        raise UsageError(
            f"{path}: the JSON is nested deeper than {MAX_DEPTH} levels, or contains a number with thousands of digits"
        ) from error
    return text


def _syntax_fault(text: str, error: json.JSONDecodeError) -> tuple[int, str]:
    before, rest = text[: error.pos].rstrip(), text[error.pos :]
    if not text.strip():
        return 0, "the file is empty; it should hold a JSON object"
    if before.endswith(",") and rest.startswith(("}", "]")):
        return len(before) - 1, "JSON allows no trailing comma; remove it"
    if re.match(r",\s*[}\]]", rest):
        return error.pos, "JSON allows no trailing comma; remove it"
    if rest.startswith(("//", "/*", "#")):
        return error.pos, 'JSON has no comments; remove it, or use a "_comment" key'
    if rest.startswith(("'", "\u201c", "\u201d", "\u2018")):
        return error.pos, 'JSON needs plain double quotes (")'
    found = repr(rest[:20].splitlines()[0]) if rest else "the end of the file"
    return error.pos, f"not valid JSON: {error.msg[0].lower()}{error.msg[1:].removesuffix(' at')} at {found}"


def _places(text: str, path: Path) -> Iterator[tuple[Place, int]]:
    """Yields the path and the character offset of each key and list item in well-formed JSON."""
    place: list[str | int] = []
    at_member = False
    for token in _TOKEN.finditer(text):
        word = token[0]
        if word in ("}", "]"):
            place.pop()
        elif at_member:
            place[-1] = place[-1] + 1 if isinstance(place[-1], int) else _key(word)
            yield tuple(place), token.start()
        if word in ("{", "["):
            place.append("" if word == "{" else -1)
        if len(place) > MAX_DEPTH:
            raise _error_at(path, text, token.start(), f"the JSON is nested deeper than {MAX_DEPTH} levels")
        if word in ("NaN", "Infinity", "-Infinity"):
            raise _error_at(path, text, token.start(), f"{word} is not JSON; give a number")
        at_member = word in ("{", "[", ",")


def _key(quoted: str) -> str:
    return str(json.loads(quoted)) if "\\" in quoted else quoted[1:-1]


def _where(path: Path, text: str, offset: int) -> str:
    line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    return f"{path}: line {line}, column {column}"


def _error_at(path: Path, text: str, offset: int, message: str) -> UsageError:
    return UsageError(f"{_where(path, text, offset)}: {message}")


def _explained(error: ValidationError) -> tuple[Place, str]:
    place = tuple(error.absolute_path)
    value: Any = error.instance
    schema: Any = error.schema
    wanted: Any = error.validator_value
    shown = json.dumps(value, ensure_ascii=False)[:60]
    if error.validator == "additionalProperties":
        key = next(key for key in value if key not in schema["properties"])
        return (*place, key), f"unknown key; {suggestion(key, schema['properties'])}"
    if "errorMessage" in schema and error.validator != "type":
        return place, schema["errorMessage"]
    if error.validator == "required":
        return place, f'the key "{next(key for key in wanted if key not in value)}" is missing; add it'
    if error.validator == "enum":
        return place, f"unknown value {shown}; {suggestion(str(value), map(str, wanted))}"
    if error.validator == "type":
        types = [wanted] if isinstance(wanted, str) else wanted
        quoted = isinstance(value, str) and (QUOTED_NUMBER.fullmatch(value) or value in ("true", "false"))
        fix = "; remove the quotes" if quoted and "array" not in types else ""
        return place, f"should be {' or '.join(_TYPE_NAMES[name] for name in types)}, not {shown}{fix}"
    return place, error.message
