"""Keeps passwords, tokens and keys out of run records, logs and reports.

Each secret is replaced with `${NAME}`. A recorded shell command therefore still works if the user sets the variable
NAME.
"""

import json
import mmap
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from harness.secret_patterns import Place, by_format, in_argument, in_text, is_secret

MIN_SEARCHED_LENGTH = 6
"""The minimum length of a secret that is hidden wherever it occurs.

A shorter secret is hidden only where it follows its name, because the same text may occur elsewhere by chance.
"""


class Secrets:
    """Finds and hides the secrets of one launch, in its variables, its arguments and its inherited environment."""

    def __init__(self, variables: Mapping[str, str], arguments: Sequence[str] = ()) -> None:
        self._names: dict[str, str] = {}
        given = [f"{name}={value}" for name, value in variables.items()]
        for word, places in (*self._in_words(given), *self._in_words(arguments)):
            for place in places:
                self._name_for(word[place.start : place.end], place.name)
        for name, value in os.environ.items():
            # A short, plain word such as "postgres" has other meanings in a log.
            if is_secret(name, value) and not (value.isalpha() and len(value) < 12):
                self._name_for(value, name)
            for place in by_format(value):
                self._name_for(value[place.start : place.end], place.name)

    @property
    def variables(self) -> dict[str, str]:
        """The secrets by variable name. A command from `shell_command` needs these in its environment."""
        return {name: value for value, name in self._names.items()}

    def in_command(self, words: Sequence[str]) -> list[str]:
        return [self._hidden(word, places) for word, places in self._in_words(words)]

    def in_environment(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Returns the variables with their secrets hidden.

        The checks need the values of `ROCPROFSYS_` settings, so a setting is hidden only if its name shows that it is a
        secret.
        """
        shown = {name: self.in_command([f"{name}={value}"])[0].partition("=")[2] for name, value in variables.items()}
        settings = {name: value for name, value in variables.items() if name.startswith("ROCPROFSYS_")}
        return shown | {name: value for name, value in settings.items() if not is_secret(name, value)}

    def shell_command(self, words: Sequence[str]) -> str:
        """Returns a shell command that reads each secret from a variable, and fails if that variable is not set."""
        quoted = []
        for word, places in self._in_words(words):
            parts, done = [], 0
            for start, end, name in places:
                parts += [shlex.quote(word[done:start])] if start > done else []
                parts.append(f'"${{{self._name_for(word[start:end], name)}:?}}"')
                done = end
            quoted.append("".join(parts) + (shlex.quote(word[done:]) if word[done:] or not parts else ""))
        return " ".join(quoted)

    def erase_from(self, log: Path, patterns: Sequence[str]) -> None:
        """Overwrites each secret in the log file with asterisks.

        `patterns` are the regular expressions that the checks will search for in the log. A secret that also occurs in
        a pattern is not erased, because erasing it could turn a failure into a pass.
        """
        printed = {form for value in self._names for form in (value, json.dumps(value)[1:-1], *value.splitlines())}
        erased = [form for form in _long_enough(printed) if not any(form in pattern for pattern in patterns)]
        if not (log.is_file() and log.stat().st_size):
            return
        with log.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
            for secret in map(os.fsencode, erased):
                end = 0
                while (start := content.find(secret, end)) >= 0:
                    end = start + len(secret)
                    content[start:end] = b"*" * len(secret)

    def _name_for(self, value: str, wanted: str) -> str:
        """Returns the NAME to use in the placeholder `${NAME}` for this secret.

        The name is derived from `wanted`. If it is already taken by another value, a number is appended, as in
        `TOKEN_2`.
        """
        if value not in self._names:
            name = stem = _variable_name(wanted)
            number = 1
            while name in self._names.values() or os.environ.get(name, value) != value:
                name = f"{stem}_{(number := number + 1)}"
            self._names[value] = name
        return self._names[value]

    def _hidden(self, word: str, places: Sequence[Place]) -> str:
        for start, end, name in reversed(places):
            word = f"{word[:start]}${{{self._name_for(word[start:end], name)}}}{word[end:]}"
        return word

    def _in_words(self, words: Sequence[str]) -> Iterator[tuple[str, list[Place]]]:
        for previous, word in zip(("", *words), words, strict=False):
            places = list(in_argument(previous, word))
            for value in _long_enough(self._names):
                places += (Place(*found.span(), "") for found in re.finditer(re.escape(value), word))
            yield word, _without_overlaps(places)


def redacted(text: str) -> str:
    """Returns the text with `${NAME}` in place of each secret that can be recognised by its name or format."""
    for start, end, name in reversed(_without_overlaps(list(in_text(text)))):
        text = f"{text[:start]}${{{_variable_name(name)}}}{text[end:]}"
    return text


def _long_enough(values: Iterable[str]) -> list[str]:
    """Returns the secrets that are long enough to search for, longest first, since one may contain another."""
    return sorted((value for value in values if len(value) >= MIN_SEARCHED_LENGTH), key=len, reverse=True)


def _variable_name(name: str) -> str:
    """Turns a flag or a key into the name of an environment variable: `--api-key` becomes `API_KEY`."""
    return re.sub(r"\W+", "_", name, flags=re.ASCII).lstrip("_0123456789").upper() or "SECRET"


def _without_overlaps(places: list[Place]) -> list[Place]:
    """Merges overlapping text ranges, and returns the ranges in order."""
    merged: list[Place] = []
    for place in sorted(places, key=lambda place: place.start):
        if merged and place.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(place.end, merged[-1].end))
        else:
            merged.append(place)
    return merged
