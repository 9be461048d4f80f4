"""Loads a rule set by merging its files, the rule sets that it includes, and the chosen variant."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from harness.checks.check import Check, Included, RuleSet
from harness.checks.kinds.counter import CounterCheck
from harness.errors import UsageError
from harness.profiler.preset import Preset
from harness.profiler.tool import modes as known_modes
from harness.ruleset.joined import Joined
from harness.ruleset.names import BUILT_IN, MAIN_FILE, Address, find
from harness.ruleset.parse import refuse_unknown, with_run_settings
from harness.ruleset.source import Source

MAX_INCLUDE_DEPTH = 32


class _Include(Struct, frozen=True):
    rule_set: Address
    files: list[Address]
    modes: tuple[str, ...] = ()
    """The launch modes that the include applies to. If empty, it applies to every mode."""


class _File(Struct, frozen=True):
    source: Source
    real: Address
    part_of: Address
    """The location of the file's rule set: the folder if the rule set is a folder, and otherwise this file."""
    includes: list[_Include]

    @property
    def is_built_in(self) -> bool:
        return self.real.path.is_relative_to(BUILT_IN)


_Files = Mapping[Address, _File]
"""The files of a rule set, ordered so that each comes after the files that it includes."""


def load(names: Iterable[str | os.PathLike[str]]) -> list[RuleSet]:
    """Loads rule sets. A name is a built-in name, a pattern, `all`, a file, a folder, or `PATH@VARIANT`."""
    found = [find(os.fspath(name), Path()) for name in names]
    addresses = {address.resolved(): address for matches in found for address in matches}
    named = {matches[0].resolved() for matches in found if len(matches) == 1}
    return [replace(_rule_set(address), by_pattern=real not in named) for real, address in addresses.items()]


def _rule_set(address: Address) -> RuleSet:
    files: dict[Address, _File] = {}
    _read(address, (), files)
    real, joined = address.resolved(), Joined()
    modes = _modes_of(files, [part.resolved() for part in address.parts()])
    for file in files.values():
        joined.add(file.source, file.real, file.part_of.name if file.is_built_in else None, modes[file.real])
    checks = tuple(entry.check for entry in joined.entries)
    preset, description, about = _merged_settings(files)
    if not checks and not (preset.command or preset.project):
        raise UsageError(f'{address}: the rule set has no check, so it could never fail; add "checks" or "include"')
    return RuleSet(
        real.name,
        checks,
        _with_counters(_with_log_patterns(preset, files), checks),
        description,
        real.source,
        about,
        includes=tuple(_includes(files, joined)),
        written_in={one.check.id: str(files[one.file].part_of) for one in joined.entries if not one.built_in},
        included_by_mode=frozenset(str(file.part_of) for file in files.values() if modes[file.real]),
    )


def _merged_settings(files: _Files) -> tuple[Preset, str, tuple[str, ...]]:
    """Merges the top-level keys `run`, `description` and `about` of a rule set's files.

    A later file overrides an earlier one. `about` lists the capabilities that the rule set tests.
    """
    preset, description = Preset(), ""
    about: tuple[str, ...] = ()
    about_after: dict[Address, tuple[str, ...]] = {}
    for file in files.values():
        if variant := file.real.variant:
            base = file.includes[0]
            description = f"{base.rule_set.name}, in its {variant} variant"
            preset = replace(preset, test_name=preset.test_name and f"{preset.test_name}-{variant}")
        preset = with_run_settings(preset, file.source)
        description = file.source.document.get("description", description)
        about = tuple(file.source.document.get("about", about))
        if variant:  # a variant needs everything that its base rule set needs
            about = tuple(dict.fromkeys((*about_after[base.files[-1]], *about)))
        about_after[file.real] = about
    return preset, description, about


def _modes_of(files: _Files, own: Iterable[Address]) -> dict[Address, tuple[str, ...]]:
    """Returns the launch modes that each file is included for. An empty tuple means every mode."""
    every = set(known_modes())
    allowed = dict.fromkeys(own, every)
    for real, file in reversed(list(files.items())):
        if not allowed[real]:
            raise file.source.error(
                (), 'this file would never apply, because the nested includes that lead to it have no "modes" in common'
            )
        if allowed[real] != every:
            for key in sorted(file.source.document.keys() & {"run", "about", "thresholds"}):
                raise file.source.error(
                    (key,),
                    'this key is not allowed here: the file is included with a "modes" restriction, '
                    "so it can only add checks",
                )
        for include in file.includes:
            for one in include.files:
                allowed[one] = allowed.get(one, set()) | (allowed[real] & set(include.modes or every))
    return {real: () if modes == every else tuple(sorted(modes)) for real, modes in allowed.items()}


def _transitive_includes(files: _Files) -> dict[Address, set[Address]]:
    """Maps each file to itself and every file that it includes, directly or indirectly."""
    below: dict[Address, set[Address]] = {}
    for real, file in files.items():
        below[real] = {real}.union(*(below[one] for include in file.includes for one in include.files))
    return below


def _with_log_patterns(preset: Preset, files: _Files) -> Preset:
    """Adds the log patterns `fail_on` and `must_print` from a rule set's files to its launch settings.

    If file A includes B and C, the patterns of B and C are combined. If A has patterns of its own, they replace both.
    """
    below = _transitive_includes(files)
    runs = {real: file.source.document.get("run", {}) for real, file in files.items()}
    replaced_programs = [real for real, run in runs.items() if run.keys() & {"workload", "command"}][:-1]

    def not_overridden(key: str) -> list[Address]:
        setting = [real for real, run in runs.items() if key in run]
        return [real for real in setting if not any(real in below[other] for other in setting if other != real)]

    def patterns(key: str, reals: Iterable[Address]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(pattern for real in reals for pattern in runs[real][key]))

    # Ignore `must_print` for an included workload that another file has replaced, because it is not launched.
    printing = not_overridden("must_print")
    printing[:-1] = [real for real in printing[:-1] if below[real].isdisjoint(replaced_programs)]
    return replace(
        preset, fail_on=patterns("fail_on", not_overridden("fail_on")), must_print=patterns("must_print", printing)
    )


def _includes(files: _Files, joined: Joined) -> Iterator[Included]:
    below = _transitive_includes(files)
    by_user = {include.rule_set for file in files.values() for include in file.includes if not file.is_built_in}
    for address, own in {one.rule_set: one.files for file in files.values() for one in file.includes}.items():
        reached = set().union(*(below[one] for one in own))
        yield Included(
            address.name,
            frozenset(entry.check.id for entry in joined.entries if entry.file in reached),
            any(files[one].source.document.get("run", {}).keys() & {"workload", "command"} for one in reached),
            by_user=address in by_user,
        )


def _with_counters(preset: Preset, checks: Iterable[Check]) -> Preset:
    if any(setting.name == "ROCPROFSYS_ROCM_EVENTS" for setting in preset.env):
        return preset
    own = [check for check in checks if isinstance(check, CounterCheck)]
    counters = dict.fromkeys(name for check in own for name in check.counters)
    kernels = dict.fromkeys(name for check in own for name in check.kernels)
    return replace(preset, counters=tuple(counters), kernels=tuple(kernels))


def _read(address: Address, chain: tuple[Address, ...], done: dict[Address, _File]) -> None:
    """Reads a rule set's files into `done`. Each file is added once, after the files that it includes."""
    for part in address.parts():
        if (real := part.resolved()) in done:
            continue
        file = _File(_source(part, address), real, address.resolved(), [])
        wanted: list[tuple[Address, tuple[str, ...]]] = [(Address(part.path), ())] if part.variant else []
        for index, entry in enumerate(file.source.document.get("include", ())):
            wanted += _included(file.source, index, entry, (*chain, real))
        for included, modes in wanted:
            _read(included, (*chain, real), done)
            file.includes.append(_Include(included.resolved(), [one.resolved() for one in included.parts()], modes))
        done[real] = file


def _source(part: Address, rule_set: Address) -> Source:
    source = Source.read(part.main_file if part.variant else part.path)
    if not part.path.resolve().is_relative_to(BUILT_IN):  # validating is slow, and tests cover the built-in files
        source.validate_against(BUILT_IN / "schema.json")
    if part.variant:
        return source.inner(("variants", part.variant))
    if not source.document.keys() & {"checks", "required_tables", "include", "run"}:
        raise source.error((), 'the file has no check, so it could never fail; add "checks" or "required_tables"')
    if "variants" in source.document and part.path != rule_set.main_file:
        raise source.error(("variants",), f"in a folder, only {MAIN_FILE} can have variants; move them there")
    return source


def _included(
    source: Source, index: int, entry: str | dict[str, Any], chain: tuple[Address, ...]
) -> list[tuple[Address, tuple[str, ...]]]:
    """Returns the rule sets that one entry of `include` names, each with the launch modes that it applies to."""
    name, modes = (entry, ()) if isinstance(entry, str) else (entry["rules"], tuple(entry["modes"]))
    refuse_unknown(source, ("include", index, "modes"), modes, known_modes())
    try:
        addresses = find(name, source.path.parent)
    except UsageError as error:
        raise source.error(("include", index), str(error)) from error
    for file in (part.resolved() for address in addresses for part in address.parts()):
        if file in chain:
            cycle = " includes ".join(Path(str(step)).name for step in (*chain[chain.index(file) :], file))
            raise source.error(("include", index), f"the includes form a cycle: {cycle}; remove one of these includes")
    if len(chain) > MAX_INCLUDE_DEPTH:
        raise source.error(("include", index), f"the includes are nested deeper than the limit of {MAX_INCLUDE_DEPTH}")
    return [(address, modes) for address in addresses]
