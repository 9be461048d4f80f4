"""Detects typos in names, and finds the name that the user probably meant."""

import re
from collections.abc import Collection, Iterable, Iterator

MIN_WORD_LETTERS = 4
"""The minimum length of a word that is checked for typos.

Shorter words often differ by one letter on purpose, as in `gemm_nt` and `gemm_nn`.
"""

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_WILDCARD = re.compile(r"(?<!operator)(?:\.[*+]|[*%?])")


def meant_name(name: str, present: Collection[str]) -> str | None:
    """Returns the name in `present` that the user probably meant by `name`, or None.

    Only a very close match counts, because a rule may deliberately name something that is absent.
    """
    typos = _typo_pattern(name)
    intended = next((other for other in present if other != name and typos.fullmatch(other)), None)
    return intended or _undecorated(name, present) or _by_wildcard(name, present, whole=True)


def meant_part(part: str, present: Collection[str]) -> str | None:
    """Suggests a correction for `part`, a search string that was meant to occur inside a name in `present`.

    Returns None if no name contains a similar string.
    """
    if len(part) < MIN_WORD_LETTERS:
        return None
    found = (match[0] for match in map(_typo_pattern(part).search, present) if match)
    intended = next((text for text in found if len(text) >= MIN_WORD_LETTERS and text != part), None)
    return intended or _undecorated(part, present) or _by_wildcard(part, present, whole=False)


def _undecorated(name: str, present: Collection[str]) -> str | None:
    """Corrects a name that has extra spaces, quotes or a parameter list, such as `gemm(int)` for `gemm`.

    Returns None if the corrected name is not in `present`. A parameter list is kept if `present` has another overload,
    such as `gemm(float)`, because the user then meant one particular overload.
    """
    bare = name.strip().strip("\"'`^$;")
    plain = re.sub(r"\s*\(.*\)$", "", bare)
    if plain != bare and bare not in present and not any(other.startswith(f"{plain}(") for other in present):
        bare = plain
    return bare if bare != name and bare in present else None


def _by_wildcard(name: str, present: Iterable[str], *, whole: bool) -> str | None:
    """Suggests a name for a user who wrote a wildcard where none is supported, such as `gemm_nt` for `gemm*`.

    Returns None if no name in `present` matches. Parameter lists are ignored, because a `*` there is a pointer.
    """
    first, *rest = _WILDCARD.split(name.strip().lstrip("^").rstrip("$"))
    if not rest:
        return None
    pattern = re.compile(".*".join(map(re.escape, (first, *rest))))
    matches = pattern.fullmatch if whole else pattern.search
    return next((other for other in present if matches(re.split(r"[(<]", other)[0])), None)


def _typo_pattern(name: str) -> re.Pattern[str]:
    other_case_or_separators = "[ _.-]?".join(map(re.escape, re.sub(r"(?<=[^_])[ _.-](?=[^_])", "", name)))
    return re.compile("|".join([f"(?i:{other_case_or_separators})", *_letter_typos(name)]))


def _letter_typos(name: str) -> Iterator[str]:
    """Yields a regex for each possible typo of the name: two letters swapped, or a letter dropped or added.

    A replaced letter counts as a typo only in the name of a HIP call, so that `sgemm` does not match `dgemm`.
    """
    is_hip_call = re.match(r"hip[A-Z]", name)  # no two HIP calls differ in just one lower-case letter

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


def near_miss(word: str, known: Iterable[str]) -> str | None:
    """Returns a known word within two edits of `word`, or None.

    Words with different numbers in them, such as sizes and addresses, never match.
    """
    if "[" in word:
        return None
    numbers, plain = re.findall(r"\d+", word), _plain(word)
    letters = len(plain.replace("*", ""))
    for other in known:
        allowed = 2 if letters >= 8 and plain[0] == _plain(other)[:1] else 1 if letters >= 3 else 0
        if numbers == re.findall(r"\d+", other) and _edits(plain, _plain(other)) <= allowed:
            return other
    return None


def _plain(word: str) -> str:
    return re.sub(r"[\s._-]", "", word.lower())


def _edits(pattern: str, word: str) -> int:
    """Returns the edit distance between a wildcard pattern and a word.

    Adding, dropping or replacing a letter counts as one edit, and so does swapping two adjacent letters.
    """
    rows = [list(range(len(word) + 1))]
    for i, letter in enumerate(pattern):
        above, row = rows[-1], [rows[-1][0] + (letter != "*")]
        for j, other in enumerate(word):
            if letter == "*":
                costs = [above[j + 1], row[j]]
            else:
                costs = [above[j + 1] + 1, row[j] + 1, above[j] + (letter not in (other, "?"))]
            if i and j and (pattern[i - 1], letter) == (other, word[j - 1]):
                costs.append(rows[-2][j - 1] + 1)
            row.append(min(costs))
        rows.append(row)
    return rows[-1][-1]
