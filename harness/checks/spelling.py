"""Tells a misspelt category, metric or span name from a correct one that a run happens to lack."""

import re
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase

from harness.profiler.categories import are_of_one_writer
from harness.profiler.metrics import BY_NAME

MIN_WORD_LETTERS = 4
"""Shorter words, such as the `nt` of `gemm_nt`, differ from each other by one letter on purpose."""

_NAMESPACES = {name.partition(".")[0] for name in BY_NAME}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_FILLERS = {"rocm", "api", "ext", "runtime", "core"}
"""The words that one writer adds to a category and another does not."""
_WILDCARD = re.compile(r"(?<!operator)(?:\.[*+]|[*%?])")


def meant_category(
    category: str, known: Collection[str], present: Collection[str], beside: Collection[str] = ()
) -> str | None:
    """`known` are the profiler's own. A category that is like none of those may be the user's.

    `beside` are the selector's categories. It may list each writer's name for the same spans.
    """
    if category in present:
        return None
    if category in known:
        in_file = _fuller_categories(category, [other for other in present if other in known])
        return None if set(in_file) & set(beside) else next(iter(in_file), None)
    close = _closest(category, known, 0.6 if category.startswith("rocm") else 0.8)
    if close and close in present:
        return close
    in_file = _fuller_categories(category, present) or _fuller_categories(close or "", present)
    return next(iter(in_file), None) or close or meant_name(category, present)


def _fuller_categories(category: str, present: Iterable[str]) -> list[str]:
    """Those that have all of its words, the nearest first."""

    def words(name: str) -> set[str]:
        return set(re.findall(r"[a-z\d]+", name.lower())) - _FILLERS

    own = words(category)
    fuller = (other for other in present if own and own <= words(other) and not are_of_one_writer(category, other))
    return sorted(fuller, key=lambda other: (len(words(other)), other))


def meant_metric(pattern: str, present: Collection[str]) -> str | None:
    """For a name or pattern that matches nothing in a file."""
    known = [*BY_NAME, *present]
    if any(fnmatchcase(name, pattern) for name in known):
        return None
    head, dot, tail = pattern.partition(".")
    if dot and (namespace := _closest(head, _NAMESPACES, 0.6)):
        corrected = f"{namespace}.{tail}"
        return corrected if any(fnmatchcase(name, corrected) for name in known) else _closest(corrected, BY_NAME, 0)
    for part in filter(None, pattern.split("*")):
        if not any(part in name for name in known) and (meant := meant_part(part, known)):
            return pattern.replace(part, meant)
    return _closest(pattern, BY_NAME, 0.8)


def meant_name(name: str, present: Collection[str]) -> str | None:
    """Any name can be right, so only a slip of the fingers away from a present one counts."""
    slips = _slips(name)
    slipped = next((other for other in present if other != name and slips.fullmatch(other)), None)
    return slipped or _undecorated(name, present) or _by_wildcard(name, present, whole=True)


def meant_part(part: str, present: Collection[str]) -> str | None:
    """The same for a part of a name."""
    if len(part) < MIN_WORD_LETTERS:
        return None
    found = (match[0] for match in map(_slips(part).search, present) if match)
    slipped = next((text for text in found if len(text) >= MIN_WORD_LETTERS and text != part), None)
    return slipped or _undecorated(part, present) or _by_wildcard(part, present, whole=False)


def _undecorated(name: str, present: Collection[str]) -> str | None:
    """The name without spaces, quotes or parentheses around it. Another overload's parameters are no slip."""
    bare = name.strip().strip("\"'`^$;")
    plain = re.sub(r"\s*\(.*\)$", "", bare)
    if plain != bare and bare not in present and not any(other.startswith(f"{plain}(") for other in present):
        bare = plain
    return bare if bare != name and bare in present else None


def _by_wildcard(name: str, present: Iterable[str], *, whole: bool) -> str | None:
    """A name that it would match as a pattern. Among parameters a `*` is a pointer, so those are not searched."""
    first, *rest = _WILDCARD.split(name.strip().lstrip("^").rstrip("$"))
    if not rest:
        return None
    pattern = re.compile(".*".join(map(re.escape, (first, *rest))))
    matches = pattern.fullmatch if whole else pattern.search
    return next((other for other in present if matches(re.split(r"[(<]", other)[0])), None)


def _closest(word: str, known: Iterable[str], cutoff: float) -> str | None:
    from difflib import get_close_matches

    by_lower = {name.lower(): name for name in sorted(known)}
    return next((by_lower[close] for close in get_close_matches(word.lower(), by_lower, 1, cutoff)), None)


def _slips(name: str) -> re.Pattern[str]:
    other_case_or_separators = "[ _.-]?".join(map(re.escape, re.sub(r"(?<=[^_])[ _.-](?=[^_])", "", name)))
    return re.compile("|".join([f"(?i:{other_case_or_separators})", *_letter_slips(name)]))


def _letter_slips(name: str) -> Iterator[str]:
    """Two letters swapped, or one dropped or added inside a word. So `sgemm` is no slip for `dgemm`."""
    is_hip_call = re.match(r"hip[A-Z]", name)  # no two of those differ in one small letter

    def edited(start: int, end: int, replacement: str) -> str:
        return re.escape(name[:start]) + replacement + re.escape(name[end:])

    for word in _WORD.finditer(name):
        if len(word[0]) < MIN_WORD_LETTERS - bool(is_hip_call):
            continue
        letter = "[A-Z]" if word[0].isupper() else "[a-z]"
        for at in range(word.start() + 1, word.end()):
            yield edited(at - 1, at + 1, name[at] + name[at - 1])
            yield edited(at, at, letter)
            if at < word.end() - 1 or name[at] == name[at - 1]:
                yield edited(at, at + 1, "")
            if is_hip_call:
                yield edited(at, at + 1, "[a-z]")
        if is_hip_call:
            yield edited(word.end(), word.end(), "[a-rt-z]")
