"""Finds the environments and command lines in a file's bytes, even if the file is cut short or damaged."""

import json
import re
import shlex
from collections.abc import Iterator
from mmap import mmap
from typing import NamedTuple

Content = bytes | bytearray | mmap

_STRING = rb'"(?P<text>[^"\\]*(?:\\.[^"\\]*)*)(?:"(?P<colon>\s*:)?|\\?\Z)'
_TOKEN = re.compile(_STRING + rb"|[\[\]{}]", re.DOTALL)
_KEY = re.compile(rb'"(environment|command|command_line|steps|repeat)"\s*:\s*(?=["\[{])')
_SHELL_WORD = re.compile(rb"""(?:'[^']*'|\\".*?\\"|\S)+""")
"""Matches one shell word inside a JSON string, where each double quote is escaped with a backslash."""
_WORD = re.compile(rb"\S+")
_LINE = re.compile(rb"^[ \t]*(?:export |declare -x |\$)?([A-Z_][A-Z0-9_]+) *= *\"?([^\r\n]*?)\"?\r?$", re.MULTILINE)
_TRACK_DESCRIPTOR = re.compile(rb"\xe2\x03")
_PROCESS, _PID, _COMMAND_LINE, _PROCESS_NAME = 3, 1, 2, 6
"""Field numbers in Perfetto's TrackDescriptor and ProcessDescriptor."""


class Text(NamedTuple):
    start: int
    end: int
    value: str
    """The text's value, with the file's escape sequences decoded."""


class Variable(NamedTuple):
    name: str
    text: Text


class Command(NamedTuple):
    arguments: list[str]
    """The command's arguments. If the file stores the command as one string, the split may differ from the original."""
    words: list[Text]
    """The command split at every space, even inside quotes, and with escape sequences left as they are.

    File formats quote arguments in different ways. This simple split gives the same words for all of them.
    """


Stored = Variable | Command


def in_json(content: Content) -> Iterator[Stored]:
    for key in _KEY.finditer(content):
        groups = list(_strings(content, key.end()))
        if key[1] == b"environment":
            yield from (variable for strings in groups for variable in _variables(strings))
        elif content[key.end() : key.end() + 1] == b'"':
            for ((_, line),) in groups:
                yield Command(_shell_arguments(line.value), _words(content, line, _SHELL_WORD))
        else:
            yield from (_command(content, [text for _, text in strings]) for strings in groups)


def in_environment(content: bytes) -> list[Variable]:
    """Returns the variables in a JSON object that holds an environment."""
    return [variable for strings in _strings(content, 0) for variable in _variables(strings)]


def in_lines(content: Content) -> Iterator[Variable]:
    """Yields the variables in `NAME=value` lines, as in the output of `env` or in a configuration file."""
    return (Variable(line[1].decode(), _text(content, *line.span(2))) for line in _LINE.finditer(content))


def command_line(content: Content, start: int, end: int) -> Command:
    words = _words(content, _text(content, start, end), _WORD)
    return Command([word.value for word in words], words)


def in_trace(content: Content) -> Iterator[Command]:
    """Yields the command lines in a Perfetto trace's process descriptors.

    It searches the bytes instead of walking the packets, so that a corrupt packet cannot hide later descriptors.
    """
    for tag in _TRACK_DESCRIPTOR.finditer(content):
        size, start = varint(content, tag.end())
        for number, first, last in _fields(content, start, start + size):
            fields = list(_fields(content, first, last)) if number == _PROCESS else []
            if any(field == _PID for field, _, _ in fields):
                yield _command(content, [_text(content, *span) for field, *span in fields if field == _COMMAND_LINE])
                yield from (command_line(content, *span) for field, *span in fields if field == _PROCESS_NAME)


def varint(content: Content, start: int) -> tuple[int, int]:
    """Decodes the protobuf varint at `start`, and returns its value and the offset after it."""
    value = 0
    for count, byte in enumerate(content[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    return 0, len(content)


def _fields(content: Content, start: int, end: int) -> list[tuple[int, int, int]]:
    """Returns the number, start and end of each field of a protobuf message, or an empty list if it does not parse."""
    fields = []
    while start < min(end, len(content)):
        tag, start = varint(content, start)
        value, start = varint(content, start)
        size = value if tag & 7 == 2 else 0
        if tag & 7 not in (0, 2) or not 0 < tag >> 3 < 32 or start + size > end < len(content):
            return []
        fields.append((tag >> 3, start, min(start + size, len(content))))
        start += size
    return fields


def _strings(content: Content, start: int) -> Iterator[list[tuple[str | None, Text]]]:
    """Yields the string values in the JSON that begins at the offset `start`, even if that JSON is truncated.

    It yields one list of (key, string) pairs for each array or object.
    """
    strings: list[tuple[str | None, Text]] = []
    depth, key = 0, None
    for token in _TOKEN.finditer(content, start):
        if token["text"] is None:
            depth += (token[0] in b"[{") - (token[0] in b"]}")
            if token[0] in b"]}" and strings:
                yield strings
                strings = []
        elif token["colon"]:
            key = _unescaped(token["text"])
        else:
            strings.append((key, Text(*token.span("text"), _unescaped(token["text"]))))
        if depth <= 0:
            break
    if strings:
        yield strings


def _variables(strings: list[tuple[str | None, Text]]) -> list[Variable]:
    """Returns the environment variables in one JSON object.

    The object either maps names to values, or has the form `{"key": NAME, "value": VALUE}` that rocprof-sys writes.
    """
    if [key for key, _ in strings] == ["key", "value"]:
        return [Variable(strings[0][1].value, strings[1][1])]
    return [Variable(key or "with no name", text) for key, text in strings]


def _command(content: Content, arguments: list[Text]) -> Command:
    words = [word for argument in arguments for word in _words(content, argument, _WORD)]
    return Command([argument.value for argument in arguments], words)


def _shell_arguments(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError:
        return line.split()


def _words(content: Content, text: Text, pattern: re.Pattern[bytes]) -> list[Text]:
    return [_text(content, *word.span()) for word in pattern.finditer(content, text.start, text.end)]


def _text(content: Content, start: int, end: int) -> Text:
    return Text(start, end, decoded(content[start:end]))


def _unescaped(raw: bytes | bytearray) -> str:
    try:
        return str(json.loads(f'"{decoded(raw)}"', strict=False))
    except ValueError:
        return decoded(raw)


def decoded(raw: bytes | bytearray) -> str:
    return raw.decode(errors="surrogateescape")


def encoded(text: str) -> bytes:
    """Encodes text as UTF-8. This is the inverse of `decoded`.

    UTF-8 cannot encode an unpaired surrogate such as U+D800, so it is written as a backslash escape, as in JSON.
    """
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="backslashreplace")
