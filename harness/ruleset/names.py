"""Finds rule sets and their variants by name, pattern, file or folder."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from msgspec import Struct

from harness.errors import UsageError
from harness.files import shipped
from harness.ruleset.source import Source
from harness.text import suggestion

BUILT_IN = shipped("rules").resolve()
MAIN_FILE = "rules.json"


class Address(Struct, frozen=True):
    """The location of a rule set: a rule file or a folder of rule files, and optionally the name of a variant."""

    path: Path
    variant: str = ""

    def __str__(self) -> str:
        return f"{self.path}@{self.variant}" if self.variant else str(self.path)

    def resolved(self) -> Address:
        return Address(self.path.resolve(), self.variant)

    @property
    def name(self) -> str:
        """Returns the rule set's name as reports show it. The path must already be resolved."""
        real = self.path.parent if self.path.name == MAIN_FILE and _is_built_in_folder(self.path.parent) else self.path
        name = real.name if real.is_dir() else real.stem
        if _is_built_in_folder(real):
            name = real.relative_to(BUILT_IN).as_posix()
        return f"{name}-{self.variant}" if self.variant else name

    @property
    def source(self) -> str:
        """Returns the `--rules` value that loads this rule set from any folder. The path must already be resolved."""
        return self.name if _is_built_in_folder(self.path) else str(self)

    @property
    def main_file(self) -> Path:
        """Returns the file that defines the rule set's variants."""
        return self.path / MAIN_FILE if self.path.is_dir() else self.path

    def parts(self) -> list[Address]:
        """Returns the rule set's files in the order in which they are read.

        For a variant, it returns only the variant's own address. The loader reads the base rule set as an include.
        """
        if self.variant or not self.path.is_dir():
            return [self]
        try:
            files = [one for one in self.path.iterdir() if one.suffix.lower() == ".json" and one.name[0] != "."]
        except OSError as error:
            raise UsageError(f"{self.path}: {error.strerror}") from error
        if not files:
            raise UsageError(f"{self.path}: the folder holds no .json rule file")
        return [Address(file) for file in sorted(files, key=lambda file: (file.name != MAIN_FILE, file.name))]


@cache
def _built_in() -> Mapping[str, Address]:
    addresses = [
        Address(file.parent, variant)
        for file in BUILT_IN.rglob(MAIN_FILE)
        for variant in ("", *json.loads(file.read_bytes()).get("variants", ()))
    ]
    return {address.name: address for address in addresses}


def built_in() -> Sequence[str]:
    """Returns the names of the rule sets that ship with the harness, and of their variants."""
    return sorted(_built_in())


def as_path(name: str, beside: Path = Path()) -> Address | None:
    """Parses `PATH` or `PATH@VARIANT`. It returns None if there is no such file or folder."""
    path, _, variant = name.rpartition("@")
    for one, own in ((name, ""), (path if variant else "", variant)):
        if one and os.path.exists(beside / one):  # noqa: PTH110 (Path.exists raises on an over-long name)
            return Address(beside / one, own)
    return None


def find(name: str, beside: Path) -> list[Address]:
    """Returns the rule sets that match a name. Built-in names take priority, so a local folder cannot hide one."""
    wanted = name.lower()
    known = [] if wanted.endswith(".json") else built_in()
    if wanted in known:
        return [_built_in()[wanted]]
    if wanted == "all":
        return [_built_in()[match] for match in known]
    if address := as_path(name, beside):
        return _matching_variants(address) if address.variant else [address]
    if matches := [match for match in known if fnmatch(match, wanted) or match.startswith(f"{wanted}/")]:
        return [_built_in()[match] for match in matches]
    for file in (name, name.rpartition("@")[0]):
        if file.lower().endswith(".json"):
            raise UsageError(f"{beside / file}: no such rule file")
    raise UsageError(f'no rule set, file or folder is called "{name}"; {suggestion(name, known)}')


def variants_of(address: Address) -> list[str]:
    if not address.main_file.exists():
        return []
    source = Source.read(address.main_file)
    source.validate_against(BUILT_IN / "schema.json")
    return list(source.document.get("variants", ()))


def _matching_variants(pattern: Address) -> list[Address]:
    """Returns the variants that match `PATH@PATTERN`. The pattern `*` also matches the base rule set."""
    known = variants_of(pattern)
    if matches := [Address(pattern.path, one) for one in ("", *known) if fnmatch(one, pattern.variant.lower())]:
        return matches
    advice = suggestion(pattern.variant, known) if known else f'{pattern.main_file} has no "variants"'
    raise UsageError(f'{pattern.path} has no variant "{pattern.variant}"; {advice}')


def _is_built_in_folder(real: Path) -> bool:
    return real.is_dir() and real.is_relative_to(BUILT_IN)
