"""Overwrites old reports with an error when the command line is wrong, even if it cannot be parsed."""

import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path

from harness.report.outputs import invalidate_report
from harness.result import Result

_DASHES = "-\N{EN DASH}\N{EM DASH}\N{MINUS SIGN}"
_INPUT_FLAG = re.compile(r"base|old|prev|last|ref|compare|diff|against|since|from|input|read|load|expect", re.I)


def invalidate_named_reports(
    arguments: Sequence[str],
    report_flags: Collection[str],
    other_flags: Collection[str] | None,
    error: Result,
    written: Collection[Path],
) -> None:
    """Overwrites the old report files named in `arguments` with `error`, so that CI cannot publish an old pass.

    The arguments could not be parsed, so the report files are guessed. A path counts as a report if it follows a report
    flag, such as `--junit`, or an unknown flag. Any other path may be an input, and is left alone.

    `other_flags` lists the command's flags that take no report, and is None if the command is unknown. The files in
    `written` are skipped.
    """

    def takes_a_report(flag: str) -> bool:
        if not flag.startswith(tuple(_DASHES)) or flag in (other_flags or ()) or _INPUT_FLAG.search(flag):
            return False
        return other_flags is not None or _resembles(flag, report_flags)

    words = list(_split(_without_the_program(arguments)))
    places = [n + 1 for n, word in enumerate(words[:-1]) if takes_a_report(word)]
    inputs = tuple(Path(word) for n, word in enumerate(words) if n not in places and Path(word).parts)
    for path in {Path(words[place]) for place in places}.difference(written):
        invalidate_report(path, error, inputs)


def _without_the_program(arguments: Sequence[str]) -> Sequence[str]:
    """Removes the user's own command, which follows `--`, from the arguments.

    A user may also type `-- strict` by mistake for `--strict`. So if the word after `--` is not a program, only the
    `--` is removed.
    """
    if "--" not in arguments[:-1]:
        return arguments
    end = arguments.index("--")
    is_a_program = "/" in arguments[end + 1] or shutil.which(arguments[end + 1])
    return arguments[:end] if is_a_program else [*arguments[:end], *arguments[end + 1 :]]


def _split(arguments: Sequence[str]) -> Iterator[str]:
    for word in arguments:
        yield from word.split("=", 1) if word.startswith(tuple(_DASHES)) else [word]


def _resembles(word: str, flags: Collection[str]) -> bool:
    """True if the word is one of the flags or a misspelling of one, such as `--junti` or `--junit-xml`."""
    name, names = word.lstrip(_DASHES).lower(), [flag.lstrip("-") for flag in flags]
    return any(one in name for one in names) or bool(get_close_matches(name, names, 1, 0.7))
