"""Keeps passwords, tokens and keys out of run records, logs and reports.

A secret is written as `${NAME}`. In a shell command, that reads the secret from the variable NAME.
"""

import mmap
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

MIN_SEARCHED_LENGTH = 6
"""A shorter secret is hidden only next to its name, since the same text may be there by chance."""

_NAME_WORDS = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
_SECRET_WORD = (
    r"\w*(token|secret|passw(or)?d|passphrase|credential|cookie)|secrets|credentials|creds?"
    r"|(api|access|secret|private|license|auth)?key|apikeys|o?auth|authorization|bearer|pass|pwd?|pat|jwt|sig|signature"
)
_ONLY_DESCRIBES_A_SECRET = r"file|path|dir|sock|id|ids|len|length|size|count|type|name|limit|mode|method|index|bits"
_NO_SECRET_VALUE = r"(?i)\d{0,3}|true|false|yes|no|on|off|none|null|bearer|basic|[*'\"]+|.*\$\{\w+(:\?)?\}.*"

_VALUE = r"""(?:"(?P<double>[^"]*)"|'(?P<single>[^']*)'|(?:(?:Bearer|Basic|Token) +)?(?P<bare>[^\s"'&,;}]+\}?))"""
_NAME = r"(?<![\w-])(?<!\$\{)(?P<name>[A-Za-z_-][\w-]{0,63})"
_NAMED_VALUES = (
    rf"{_NAME}(?==\S)(?=={_VALUE})",  # NAME=value, --name=value
    rf"(?=--){_NAME}(?= +(?!-){_VALUE})",  # --name value
    rf"""{_NAME}(?=["'] *: *{_VALUE})""",  # JSON
    rf"(?=(?i:[\w-]{{0,32}}(?:authorization|cookie|-key|-token):)){_NAME}(?=: *{_VALUE})",  # HTTP headers
)
_KNOWN_SHAPES = {
    "PASSWORD": r"://[^/\s:@]*:(?!['\"]*\$\{)([^/\s]+)@",
    "TOKEN": r"(?<![\w-])((?:hf|gh[pousr]|npm)_[A-Za-z0-9]{20,}|(?:github_pat_|glpat-|sk-|xox[a-z]-|pypi-)[\w-]{20,}"
    r"|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|eyJ[\w-]+\.[\w-]+\.[\w-]+|(?<=://)\w{20,}(?=@))",
    "PRIVATE_KEY": r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----.*)",
}
_RANDOM_STRING = r"(?=(?:\D*\d){3})(?=.*[A-Za-z])[A-Za-z0-9+]{24,}={0,2}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


class _Place(NamedTuple):
    """Where a secret is in a piece of text."""

    start: int
    end: int
    name: str


class Secrets:
    """The secrets of one launch: those in its variables, those in its arguments, and those that it inherits."""

    def __init__(self, variables: Mapping[str, str], arguments: Sequence[str] = ()) -> None:
        self._names: dict[str, str] = {}
        given = [f"{name}={value}" for name, value in variables.items()]
        for word, places in (*self._in_words(given), *self._in_words(arguments)):
            for place in places:
                self._name_for(word[place.start : place.end], place.name)
        for name, value in os.environ.items():
            # A short, plain word such as "postgres" has other meanings in a log.
            if _is_secret(name, value) and not (value.isalpha() and len(value) < 12):
                self._name_for(value, name)

    @property
    def variables(self) -> dict[str, str]:
        """The variables that the result of `shell_command` reads."""
        return {name: value for value, name in self._names.items()}

    def in_command(self, words: Sequence[str]) -> list[str]:
        return [self._hidden(word, places) for word, places in self._in_words(words)]

    def in_environment(self, variables: Mapping[str, str]) -> dict[str, str]:
        """The profiler's settings stay as they are, because checks read them."""
        return {
            name: value if name.startswith("ROCPROFSYS_") else self.in_command([f"{name}={value}"])[0].partition("=")[2]
            for name, value in variables.items()
        }

    def shell_command(self, words: Sequence[str]) -> str:
        """The command reads each secret from a variable, and the shell refuses to run it if one is not set."""
        quoted = []
        for word, places in self._in_words(words):
            parts, done = [], 0
            for start, end, name in places:
                parts += [shlex.quote(word[done:start])] if start > done else []
                parts.append(f'"${{{self._name_for(word[start:end], name)}:?}}"')
                done = end
            quoted.append("".join(parts) + (shlex.quote(word[done:]) if word[done:] or not parts else ""))
        return " ".join(quoted)

    def erase_from(self, log: Path) -> None:
        """Overwrites with asterisks each secret that a program printed."""
        if not (log.is_file() and log.stat().st_size):
            return
        with log.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
            for secret in map(os.fsencode, self._searched()):
                end = 0
                while (start := content.find(secret, end)) >= 0:
                    end = start + len(secret)
                    content[start:end] = b"*" * len(secret)

    def _searched(self) -> list[str]:
        """The longest come first, since one secret may contain another."""
        return sorted((value for value in self._names if len(value) >= MIN_SEARCHED_LENGTH), key=len, reverse=True)

    def _name_for(self, value: str, wanted: str) -> str:
        """Each secret has one variable, which has no other value here."""
        if value not in self._names:
            name = stem = _variable_name(wanted)
            number = 1
            while name in self._names.values() or os.environ.get(name, value) != value:
                name = f"{stem}_{(number := number + 1)}"
            self._names[value] = name
        return self._names[value]

    def _hidden(self, word: str, places: Sequence[_Place]) -> str:
        for start, end, name in reversed(places):
            word = f"{word[:start]}${{{self._name_for(word[start:end], name)}}}{word[end:]}"
        return word

    def _in_words(self, words: Sequence[str]) -> Iterator[tuple[str, list[_Place]]]:
        for previous, word in zip(("", *words), words, strict=False):
            places = [*_whole_value(previous, word), *_in_text(word)]
            for value in self._searched():
                places += (_Place(*found.span(), "") for found in re.finditer(re.escape(value), word))
            yield word, _without_overlaps(places)


def redacted(text: str) -> str:
    """For text that is quoted from a run, whose secrets can be recognised only by their names or their shapes."""
    for start, end, name in reversed(_without_overlaps(list(_in_text(text)))):
        text = f"{text[:start]}${{{_variable_name(name)}}}{text[end:]}"
    return text


def _whole_value(previous: str, word: str) -> Iterator[_Place]:
    """An argument needs no quotes, so its value runs to its end."""
    if re.fullmatch(r"--?[A-Za-z][\w.-]+", previous) and not word.startswith("--") and _is_secret(previous, word):
        yield _Place(0, len(word), previous)
    assignment = re.match(r"(?:--env=)?([\w.+-]+)=", word)
    name, start = (assignment[1], assignment.end()) if assignment else ("", 0)
    if _is_secret(name, word[start:]) or (re.fullmatch(_RANDOM_STRING, word[start:]) and not os.path.lexists(word)):
        yield _Place(start, len(word), name or "SECRET")


def _in_text(text: str) -> Iterator[_Place]:
    for pattern in _NAMED_VALUES:
        for found in re.finditer(pattern, text):
            group = next(group for group in ("double", "single", "bare") if found[group] is not None)
            if _is_secret(found["name"], found[group]):
                yield _Place(*found.span(group), found["name"])
    for name, pattern in _KNOWN_SHAPES.items():
        yield from (_Place(*found.span(1), name) for found in re.finditer(pattern, text))


def _is_secret(name: str, value: str) -> bool:
    words = [word.lower() for word in re.findall(_NAME_WORDS, name)]
    if not any(re.fullmatch(_SECRET_WORD, word) for word in words):
        return False
    if words[0] == "no" or re.fullmatch(_ONLY_DESCRIBES_A_SECRET, words[-1]) or re.fullmatch(_NO_SECRET_VALUE, value):
        return False
    return not (os.sep in value and os.path.lexists(value))


def _variable_name(name: str) -> str:
    """`--api-key` becomes `API_KEY`."""
    return re.sub(r"\W+", "_", name, flags=re.ASCII).lstrip("_0123456789").upper() or "SECRET"


def _without_overlaps(places: list[_Place]) -> list[_Place]:
    """Places that overlap become one, in the order of the text."""
    merged: list[_Place] = []
    for place in sorted(places, key=lambda place: place.start):
        if merged and place.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(place.end, merged[-1].end))
        else:
            merged.append(place)
    return merged
