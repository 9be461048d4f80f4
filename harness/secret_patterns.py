"""Finds passwords, tokens and keys in text, by the names in front of them and by their formats."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

_NAME_WORDS = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
_SECRET_WORD = (
    r"\w*(token|secret|passw(or)?d|passphrase|credential|cookie)|secret\w+|credentials|creds?|webhook"
    r"|(api|access|secret|private|license|auth)?key|apikeys|o?auth|authorization|bearer|pass|pwd?|pat|jwt|sig|signature"
)
_AMBIGUOUS_WORD = r"\w*(keys?|tokens|pass|pwd)"
"""Words in a name that indicate a secret only if the value also looks like a secret.

For example, `--max-tokens 100` and `--bypass on` are not secrets.
"""
_LOOKS_SECRET = r"(?=.*\d)(?=.*[A-Za-z])\S{6,}|\S{16,}"
_NOT_A_SECRET_NAME = (
    r"no .*|.*\b(sort|cache|primary|foreign|partition|group|label|metric|public) keys?"
    r"|.* (file|path|dir|sock|ids?|len|length|size|count|type|name|limit|mode|method|index|bits)"
)
_NOT_A_SECRET_VALUE = (
    r"""(?i:\d{0,3}|true|false|yes|no|on|off|none|null|bearer|basic|[*'"=]+)|.*\$\{[A-Z]\w*(:\?)?\}.*"""
)

_VALUE = (
    r"""(?:(?P<escapes>\\*)"(?P<double>(?:[^"]|(?<=\\)")*?)(?<!\\)(?P=escapes)"|'(?P<single>[^']*)'"""
    r"""|(?!\\+")(?:(?:Bearer|Basic|Token) +)?(?P<bare>[^\s"'&,;{}]+"""
    r"(?:\{\w+(?::\?)?\}[^\s\"'&,;{}]*)?))"
)
_NAME = r"(?<![\w-])(?<!\$\{)(?P<name>[A-Za-z_-][\w-]{0,63})"
_NAMED_VALUES = (
    ("=", rf"{_NAME}(?=(?:=| = ){_VALUE})"),  # NAME=value, --name=value
    ("--", rf"(?=--){_NAME}(?= +(?!-){_VALUE})"),  # --name value
    (" -", rf"(?=-\w\w){_NAME}(?= +(?!-){_VALUE})"),  # -name value
    ("://", rf"""(?<=[?&]){_NAME}(?==(?P<bare>[^\s"'&#]+))"""),  # in a URL's query, a value may have commas
    (":", rf"""{_NAME}(?=\\*["'] *: *(?!\[){_VALUE})"""),  # JSON, also inside a string of JSON
    (":", rf"""{_NAME}(?=\\*["'] *: *[\[{{](?P<bare>[^\[\]{{}}]+)[\]}}])"""),  # a list or an object of secrets
    (
        ":",
        rf"(?=(?i:[\w-]{{0,32}}(?:auth|authorization|cookie|[-_]key|token|password|secret):)){_NAME}(?=: *{_VALUE})",
    ),
)
"""The patterns that match a name with its value, such as `TOKEN=abc`, as (substring, regex) pairs.

The regexes are slow to compile, so each is tried only on text that contains its substring.
"""
_KNOWN_FORMATS = (
    ("PASSWORD", r"://[^/\s:@]*:(?!\d+/|['\"]*\$\{)(\S+)@"),
    ("PASSWORD", r"(?:curl|wget)\b.* (?:-u|--user) +[^\s:/]+:(?!\$\{)([^\s'\"]+)"),
    ("PASSWORD", r"(?i)<(?:passw(?:or)?d|secret|token|api_?key)>(?!\$\{)([^<\s]+)</"),
    ("TOKEN", r"\bBearer +(?![$'\"*])([\w.~+/=-]{6,})"),
    (
        "TOKEN",
        r"(?<![\w-])((?:hf|gh[pousr]|npm)_[A-Za-z0-9]{20,}|(?:github_pat_|glpat-|sk-|xox[a-z]-|pypi-)[\w-]{20,}"
        r"|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|eyJ[\w-]+\.[\w-]+\.[\w-]+|(?<=://)\w{20,}(?=@))",
    ),
    ("PRIVATE_KEY", r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z))"),
)
_PLAIN_FLAG = r"(?s)--[a-z]+([-_.][a-z0-9]+)*(=.*)?"
_TAKES_ANY_VALUE = r"--?(passw(or)?d|passphrase|secret)"
"""Matches flags such as `--password`, whose next argument is always a secret, even if it starts with `--`.

Other flags may take no value. In `--use-token --verbose`, for example, `--verbose` is not a secret.
"""
_RANDOM_STRING = (
    r"(?=(?:\D*\d){3})(?=.*[A-Za-z])([A-Za-z0-9+]{24,}|[A-Za-z0-9+/]{24,}==?)|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)


class Place(NamedTuple):
    """The position of a secret in a piece of text, and the name under which it was given."""

    start: int
    end: int
    name: str


def in_argument(previous: str, word: str) -> Iterator[Place]:
    """Yields the secrets in one command-line argument, given the argument before it.

    An argument is already unquoted, so a secret value extends to its end.
    """
    is_flag = re.fullmatch(r"--?[A-Za-z][\w.-]+|token|password|secret", previous)
    is_another_flag = re.fullmatch(_PLAIN_FLAG, word) and not re.fullmatch(_TAKES_ANY_VALUE, previous)
    if is_flag and word != "--" and not is_another_flag and is_secret(previous, word):
        yield Place(0, len(word), previous)
    if previous in ("-u", "--user") and (login := re.fullmatch(r"[^:/]+:(?!\d+$|\$\{)(.+)", word)):
        yield Place(*login.span(1), "PASSWORD")
    assignment = re.match(r"(?:--env=)?([\w.+-]+)=(?!=*$)", word)
    name, start = (assignment[1], assignment.end()) if assignment else ("", 0)
    if is_secret(name, word[start:]) or (re.fullmatch(_RANDOM_STRING, word[start:]) and not os.path.lexists(word)):
        yield Place(start, len(word), name or "SECRET")
    yield from in_text(word)


def in_text(text: str) -> Iterator[Place]:
    for pattern in (pattern for needed, pattern in _NAMED_VALUES if needed in f" {text}"):
        for found in re.finditer(pattern, text):
            group = next(group for group in ("double", "single", "bare") if found.groupdict().get(group) is not None)
            if is_secret(found["name"], found[group]):
                yield Place(*found.span(group), found["name"])
    yield from by_format(text)


def by_format(text: str) -> Iterator[Place]:
    for name, pattern in _KNOWN_FORMATS:
        yield from (Place(*found.span(1), name) for found in re.finditer(pattern, text))


def is_secret(name: str, value: str) -> bool:
    words = [word.lower() for word in re.findall(_NAME_WORDS, name)]
    is_ambiguous = any(re.fullmatch(_AMBIGUOUS_WORD, word) for word in words)
    if not (
        any(re.fullmatch(_SECRET_WORD, word) for word in words) or (is_ambiguous and re.fullmatch(_LOOKS_SECRET, value))
    ):
        return False
    if re.fullmatch(_NOT_A_SECRET_NAME, " ".join(words)) or re.fullmatch(_NOT_A_SECRET_VALUE, value):
        return False
    return not (os.sep in value and os.path.lexists(value))
