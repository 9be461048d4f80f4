"""Undoes timemory's demangling of region names, which turns a region named `w` into `wchar_t`, for example."""

import re
from collections.abc import Collection

_TYPES = {
    "a": "signed char",
    "b": "bool",
    "c": "char",
    "d": "double",
    "e": "long double",
    "f": "float",
    "g": "__float128",
    "h": "unsigned char",
    "i": "int",
    "j": "unsigned int",
    "l": "long",
    "m": "unsigned long",
    "n": "__int128",
    "o": "unsigned __int128",
    "s": "short",
    "t": "unsigned short",
    "v": "void",
    "w": "wchar_t",
    "x": "long long",
    "y": "unsigned long long",
    "z": "...",
    "Sa": "std::allocator",
    "Sb": "std::basic_string",
    "Sd": "std::iostream",
    "Si": "std::istream",
    "So": "std::ostream",
    "Ss": "std::string",
}
_QUALIFIERS = {"P": "*", "R": "&", "O": "&&", "K": " const", "V": " volatile", "C": " _Complex", "G": " _Imaginary"}
_TYPE_CODE = re.compile(rf"([{''.join(_QUALIFIERS)}]*)({'|'.join(_TYPES)})")


def original_names(profiled: Collection[str], traced: Collection[str]) -> dict[str, str]:
    """Maps each region name that timemory demangled in the profile back to its original name in the trace."""
    unmatched = [label for label in profiled if label not in traced]
    if not unmatched:
        return {}
    coded = (name for name in traced if name not in profiled and any(map(_TYPE_CODE.fullmatch, _words(name))))
    patterns = {name: "".join(map(_either_form, _words(name))) for name in coded}
    return {label: name for name, pattern in patterns.items() for label in unmatched if re.fullmatch(pattern, label)}


def _words(name: str) -> list[str]:
    """Splits a name into words and separators. timemory demangles each word separately."""
    return re.split(r"([][() ])", name)


def _either_form(word: str) -> str:
    if not (code := _TYPE_CODE.fullmatch(word)):
        return re.escape(word)
    demangled = _TYPES[code[2]] + "".join(_QUALIFIERS[letter] for letter in reversed(code[1]))
    return f"({word}|{re.escape(demangled)})"
