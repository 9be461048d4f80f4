"""Finds the reports that a command line names, even one that cannot be parsed, and withdraws the earlier ones."""

from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path

from harness.report.outputs import withdraw_report
from harness.result import Result


def withdraw_named_reports(
    arguments: Sequence[str], report_flags: Collection[str], other_flags: Collection[str], message: str, exit_code: int
) -> None:
    """Any other word may be an input, so no file that one names is replaced."""
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    words = list(_split(own))
    places = [n + 1 for n, word in enumerate(words[:-1]) if word not in other_flags and _means(word, report_flags)]
    inputs = tuple(Path(word) for n, word in enumerate(words) if n not in places and Path(word).parts)
    error = Result(errors=(message,), error_code=exit_code)
    for place in places:
        withdraw_report(Path(words[place]), error, inputs)


def _split(arguments: Sequence[str]) -> Iterator[str]:
    for word in arguments:
        yield from word.split("=", 1) if word.startswith("-") else [word]


def _means(word: str, flags: Collection[str]) -> bool:
    """The mistyped flag can be the report's own, as in `--junti` or `--junit-xml`."""
    name, names = word.lstrip("-").lower(), [flag.lstrip("-") for flag in flags]
    return word.startswith("-") and (any(one in name for one in names) or bool(get_close_matches(name, names, 1, 0.7)))
