"""Copies a user's rule files, with all that they include, so that they load on another machine."""

import json
import os
from pathlib import Path
from typing import Any

from harness.bundle.privacy import is_public_variable
from harness.ruleset import built_in, load
from harness.ruleset.names import Address, as_path
from harness.ruleset.source import Source

FOLDER = "rules"


class RuleCopies:
    def __init__(self, bundle: Path) -> None:
        self._bundle = bundle
        self._numbers: dict[Path, int] = {}

    def add(self, name: str) -> str:
        """Copies a rule set into the bundle, and returns the `--rules` value that selects the copy.

        A built-in rule set is not copied, and its name or pattern is returned.
        """
        first, *others = load([name])
        if others and (variants := as_path(name)) and variants.variant:
            return self._copy_of(variants, None)
        if others or first.source in built_in():
            return name if others else first.source
        return self._copy_of(as_path(first.source) or Address(Path(first.source)), None)

    def _copy_of(self, address: Address, seen_from: Path | None) -> str:
        copy = self._copy(address.path)
        if not seen_from:
            return str(Address(copy, address.variant))
        return f"./{Address(Path(os.path.relpath(copy, seen_from)), address.variant)}"

    def _copy(self, path: Path) -> Path:
        """Copies a rule file or folder, and returns its path in the bundle.

        The copy has the same file name, because that is the rule set's name.
        """
        real = path.resolve()
        if not real.is_dir():
            return self._copy_file(real)
        for file in real.iterdir():
            if file.suffix.lower() == ".json" and not file.name.startswith("."):
                self._copy_file(file)
        return self._place(real)

    def _place(self, folder: Path) -> Path:
        return Path(FOLDER, str(self._numbers.setdefault(folder, len(self._numbers) + 1)), folder.name)

    def _copy_file(self, file: Path) -> Path:
        name = self._place(file.parent) / file.name
        if not (copy := self._bundle / name).exists():
            document = Source.read(file).document
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.touch()  # ends the recursion if a variant includes another variant of this file
            for part in (document, *document.get("variants", {}).values()):
                if "include" in part:
                    part["include"] = [self._included(one, file.parent, name.parent) for one in part["include"]]
                launch = part.get("run", {})
                # Arguments and variables may be private, so drop them. The checks read them from run.json.
                launch.pop("args", None)
                if "env" in launch:
                    launch["env"] = {name: value for name, value in launch["env"].items() if is_public_variable(name)}
            copy.write_text(json.dumps(document, indent=1) + "\n")
        return name

    def _included(self, entry: Any, beside: Path, place: Path) -> Any:
        if isinstance(entry, dict):
            return entry | {"rules": self._included(entry["rules"], beside, place)}
        if entry.lower() in (*built_in(), "all") or not (address := as_path(entry, beside)):
            return entry
        return self._copy_of(address, place)
