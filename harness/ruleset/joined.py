"""Joins the checks of a rule set's files into one list, in which every id is unique."""

from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from harness.checks.check import Check
from harness.checks.kinds.table import TableCheck
from harness.ruleset.names import Address
from harness.ruleset.parse import checks_in, validated
from harness.ruleset.source import Source
from harness.text import listed, suggestion


class Written(Struct):
    """A check, together with the file that defines it and the id that it has there."""

    check: Check
    written_id: str
    file: Address
    built_in: str | None
    """The name of the built-in rule set that the check comes from, or None for a user's check."""


class Joined(Struct):
    """The checks of a rule set. A built-in check that has the same id as a user's check is renamed to `SET:ID`."""

    entries: list[Written] = field(default_factory=list)
    _by_id: dict[str, Written] = field(default_factory=dict)

    def add(self, source: Source, file: Address, built_in: str | None, modes: tuple[str, ...]) -> None:
        """Adds a file's checks, and applies its `thresholds`.

        If `modes` is not empty, the checks apply only in those launch modes.
        """
        for place, check in checks_in(source):
            if modes:
                if not (shared := tuple(mode for mode in modes if mode in (check.modes or modes))):
                    raise source.error(
                        place,
                        "this check would never apply, "
                        f"because its file is included only for other modes ({listed(modes)})",
                    )
                check = replace(check, modes=shared)
            if isinstance(check, TableCheck) and check.id in self._by_id:  # two files of one name
                check = replace(check, id=f"{check.id}:{len(self.entries)}")
            new = Written(check, check.id, file, built_in)
            if old := self._by_id.get(check.id):
                self._rename_built_in(old, new)
            if self._by_id.setdefault(new.check.id, new) is not new:
                raise source.error(place, f'another check already has the id "{check.id}"; rename one')
            self.entries.append(new)
        for id, limits in source.document.get("thresholds", {}).items():
            self._set_limits(source, file, id, limits)

    def _rename_built_in(self, old: Written, new: Written) -> None:
        renamed = new if new.built_in else old
        if renamed.built_in and (id := f"{renamed.built_in}:{renamed.check.id}") not in self._by_id:
            if renamed is old:
                self._by_id[id] = self._by_id.pop(old.check.id)
            renamed.check = replace(renamed.check, id=id)

    def _set_limits(self, source: Source, file: Address, id: str, limits: dict[str, Any]) -> None:
        """Overrides the limits of the check `id` with the values from a rule file's `thresholds` object.

        If the file defines a check with that id and also includes one, the included check is the one that changes.
        """
        named = [entry for entry in self.entries if id in (entry.check.id, entry.written_id)]
        if not named:
            raise source.error(("thresholds", id), f"no check has this id; {suggestion(id, self._by_id)}")
        named.sort(
            key=lambda entry: (len(_unknown_keys(entry.check, limits)), entry.file == file, entry.check.id != id)
        )
        for key in _unknown_keys(named[0].check, limits):
            raise source.error(("thresholds", id, key), "the check has no threshold of this name to override")
        named[0].check = validated(source, ("thresholds", id), named[0].check.with_limits(limits))


def _unknown_keys(check: Check, limits: dict[str, Any]) -> list[str]:
    return [key for key in limits if getattr(check, key, None) is None]
