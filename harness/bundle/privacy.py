"""Decides which variables and arguments may go into a bundle. Anything that is not listed here is private."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple

from harness.profiler import wrappers
from harness.redaction import MIN_SEARCHED_LENGTH
from harness.run.ledger import Ledger
from harness.run.record import RunRecord
from harness.secret_patterns import Place, in_argument, in_text, is_secret

_PUBLIC_VARIABLE = re.compile(
    r"(?!.*(COMMAND|ARGV|(?<!ANNOTATE_)ARGS))"
    r"((ROCP|OMNITRACE_|TIMEMORY_|ROC[MR]_|HIP_|HSA_|AMD_|GPU_|OMP_|KOKKOS_|HARNESS_HOST_|LC_)[A-Z0-9_]*"
    r"|PATH|LD_LIBRARY_PATH|LD_PRELOAD|LANG|CUDA_VISIBLE_DEVICES|(OMPI_COMM_WORLD|PMIX?)_(RANK|SIZE)|SLURM_PROCID)"
)
_PUBLIC_ARGUMENT = re.compile(r"--|-[A-Za-z]{1,3}|--[a-z]{1,16}([-_][a-z]{1,16})*|\d{1,5}[KMG]?|")
_FLAG_OR_VARIABLE = re.compile(r"'?(--[a-z]{1,16}([-_][a-z]{1,16})*|[A-Z_][A-Z0-9_]*)=(?!=*$)")
_ASSIGNMENT = re.compile(r"(?:^|(?<=[='\",\s]))(\w[\w.+-]*)=")
_LAUNCHER = re.compile(r"rocprofv3|rocprof-sys-\w+|omnitrace-\w+|perf")
_IGNORED_PUNCTUATION = str.maketrans("", "", ";'\"\\")
"""The punctuation that is ignored when deciding whether a command-line argument is private.

rocprofv3 drops some of these characters when it stores the command in its database. Without this rule, the same
argument could count as private in one file and as public in another.
"""


class Private(NamedTuple):
    """A private text, which is searched for and erased in every file."""

    text: str
    origin: str
    """Describes where the text was found, without revealing the text."""
    is_certain: bool = False
    """True if the text has the name or the format of a secret. It is then erased even if that changes the findings."""


def is_public_variable(name: str) -> bool:
    return bool(_PUBLIC_VARIABLE.fullmatch(name))


class Privacy:
    """Decides what is private in one bundle. `kept` lists the variables and arguments that the user wants to keep."""

    def __init__(self, kept: Collection[str]) -> None:
        self._kept = set(kept)
        self._public_words = {word for text in kept for word in text.split()}
        self.public_texts = set(kept)
        """The strings that may stay in the bundle, such as the program's name.

        A private value that is a substring of one of these is erased only from environments and command lines.
        """
        self.format_texts = {*Ledger.__struct_fields__, *RunRecord.__struct_fields__}
        """The JSON keys and SQL schemas of the file formats.

        They are never erased, because that would corrupt the files.
        """

    def allow_words(self, words: Sequence[str]) -> None:
        self._public_words.update(part for word in words for part in word.split())
        self.public_texts.update(words)

    def allows_variable(self, name: str, value: str) -> bool:
        return name in self._kept or (is_public_variable(name) and not is_secret(name, value))

    def in_variable(self, name: str, value: str) -> Iterator[Private]:
        if name in self._kept:
            self.public_texts.add(value)
            return
        origin = f"the variable {name}"
        if self.allows_variable(name, value):
            self.public_texts.add(value)
        else:
            yield Private(value, origin, is_secret(name, value))
        yield from _recognised(value, in_text(value), origin)

    def in_command(self, words: Sequence[str]) -> Iterator[Private]:
        """Yields the parts of a command line that must be erased, such as the program's arguments.

        As a side effect, it adds the program's name to the strings that may stay in the bundle.
        """
        own = _launcher_word_count(words)
        self.allow_words([*words[own : own + 1], *filter(None, [_wrapped_program(words[own:])])])
        for number, (previous, word) in enumerate(pairwise(["", *words])):
            origin = f"word {number + 1} of a command"
            if word not in self._kept:
                yield from _recognised(word, in_argument(previous, word), origin)
            if (start := self._private_from(previous, word, number, own)) is None:
                self.public_texts.add(word)
            else:
                yield from (Private(text.strip("'\""), origin) for text in (word[start:], *word[start:].split()))

    def private_parts(self, words: Sequence[str]) -> Iterator[int | None]:
        """Yields, for each word of a command, the offset at which its private part begins, or None if it is public."""
        own = _launcher_word_count(words)
        for number, (previous, word) in enumerate(pairwise(["", *words])):
            yield self._private_from(previous, word, number, own)

    def _private_from(self, previous: str, word: str, number: int, own: int) -> int | None:
        prefix = _FLAG_OR_VARIABLE.match(word)
        start = prefix.end() if prefix else 0
        if word in self._kept or (prefix and prefix[1] in self._kept):
            return None
        if any(_is_certain(word, place) for place in in_argument(previous, word)):
            return start
        if number < own:
            found = (one for one in _ASSIGNMENT.finditer(word) if not self.allows_variable(one[1], ""))
            return next((one.end() for one in found), None)
        value = word[start:].translate(_IGNORED_PUNCTUATION)
        is_public = number == own or word in self._public_words or _PUBLIC_ARGUMENT.fullmatch(value)
        return None if is_public or (prefix and is_public_variable(prefix[1])) else start


def in_free_text(text: str, origin: str, *, with_short_ones: bool = False) -> Iterator[Private]:
    """Yields the likely secrets in a log or a span name, recognised by name or format. The guess can be wrong."""
    for place in in_text(text):
        if text[max(place.start - 12, 0) : place.start].replace(" ", "").endswith('"key":"'):
            continue  # the profiler writes its maps as lists of keys and values
        start = place.start
        if with_short_ones and place.end - start < MIN_SEARCHED_LENGTH:  # search for it with the text before it
            start = max(place.end - 2 * MIN_SEARCHED_LENGTH, text.rfind("\n", 0, start) + 1)
        yield Private(text[start : place.end].rstrip("\\"), origin)


def is_worth_searching(private: Private, public_text: str) -> bool:
    """True if a private value should be erased from all files, and not only from its environment or command line.

    It is false for a short number, which could match unrelated data by chance. It is also false for a path that exists
    on this machine, which is not a secret.
    """
    text = private.text
    is_ordinary = re.fullmatch(r"\d{1,7}|[\d.,:+-]*[.,:][\d.,:+-]*", text) or text in public_text
    return private.is_certain or not (is_ordinary or (text.startswith("/") and os.path.lexists(text)))


def _recognised(text: str, places: Iterator[Place], origin: str) -> Iterator[Private]:
    return (Private(text[place.start : place.end], origin, _is_certain(text, place)) for place in places)


def _is_certain(text: str, place: Place) -> bool:
    """True if the text is certainly a secret. Text that only looks random may be a commit hash or a kernel's name."""
    return place.name != "SECRET" and is_secret(place.name, text[place.start : place.end])


def _launcher_word_count(words: Sequence[str]) -> int:
    """Returns the number of words in the command that come before the user's program.

    These are the launcher and its flags. They are not erased, because the checks read them.
    """
    end = words.index("--") if "--" in words else len(words)
    launchers = words[:end] if "--" in words else []
    is_our_call = list(words[:2]) == ["validate", "--rules"]
    return end + 1 if is_our_call or any(_LAUNCHER.fullmatch(PurePath(word).name) for word in launchers) else 0


def _wrapped_program(command: Sequence[str]) -> str | None:
    return wrappers.started_program(command) if command and wrappers.is_wrapper(command[0]) else None
