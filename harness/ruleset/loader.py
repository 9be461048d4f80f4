"""Finds rule sets by name, pattern, file or folder, and joins their files and includes."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness.checks.check import Check, Included, RuleSet
from harness.checks.kinds.counter import CounterCheck
from harness.errors import UsageError
from harness.files import shipped
from harness.profiler.preset import Preset
from harness.ruleset.joined import Joined
from harness.ruleset.parse import overlaid
from harness.ruleset.source import Source
from harness.text import suggestion

MAX_INCLUDE_DEPTH = 32
_BUILT_IN = shipped("rules").resolve()


class _File(Struct, frozen=True):
    source: Source
    real: Path
    part_of: Path
    """The rule set: this file, or its folder."""
    includes: dict[Path, list[Path]]
    """The rule sets that it names, each with its files."""

    @property
    def is_built_in(self) -> bool:
        return self.real.is_relative_to(_BUILT_IN)


@cache
def built_in() -> Sequence[str]:
    """The names of the rule sets that ship with the harness."""
    return sorted(path.parent.relative_to(_BUILT_IN).as_posix() for path in _BUILT_IN.rglob("rules.json"))


def load(names: Iterable[str | os.PathLike[str]]) -> list[RuleSet]:
    """Each is a built-in name, a pattern of such names, `all`, a file or a folder."""
    found = [_find(os.fspath(name), Path()) for name in names]
    paths = {path.resolve(): path for matches in found for path in matches}
    named = {matches[0].resolve() for matches in found if len(matches) == 1}
    return [replace(_rule_set(path), by_pattern=real not in named) for real, path in paths.items()]


def _find(name: str, beside: Path) -> list[Path]:
    """A built-in name comes first, so that a stray folder of that name cannot stand in for it."""
    wanted = name.lower()
    known = [] if wanted.endswith(".json") else built_in()
    if wanted in known:
        return [_BUILT_IN / wanted]
    if wanted == "all":
        return [_BUILT_IN / match for match in known]
    if name and os.path.exists(beside / name):  # noqa: PTH110 (Path.exists raises on an over-long name)
        return [beside / name]
    if matches := [match for match in known if fnmatch(match, wanted) or match.startswith(f"{wanted}/")]:
        return [_BUILT_IN / match for match in matches]
    if wanted.endswith(".json"):
        raise UsageError(f"{beside / name}: no such rule file")
    raise UsageError(f'no rule set, file or folder is called "{name}"; {suggestion(name, known)}')


def _rule_set(path: Path) -> RuleSet:
    joined = Joined()
    preset, description = Preset(), ""
    about: tuple[str, ...] = ()
    files: dict[Path, _File] = {}
    for file in _read(path, (), files):
        preset = overlaid(preset, file.source)
        description = file.source.document.get("description", description)
        about = tuple(file.source.document.get("about", about))
        joined.add(file.source, file.real, name_of(file.part_of) if file.is_built_in else None)
    checks = tuple(entry.check for entry in joined.entries)
    if not checks and not (preset.command or preset.project):
        raise UsageError(f'{path}: the rule set has no check, so it could never fail; add "checks" or "include"')
    real = path.resolve()
    return RuleSet(
        name_of(real),
        checks,
        _with_counters(_with_log_demands(preset, files), checks),
        description,
        name_of(real) if _is_built_in_folder(real) else str(real),
        about,
        includes=tuple(_includes(files, joined)),
        written_in={one.check.id: str(files[one.file].part_of) for one in joined.entries if not one.built_in},
    )


def name_of(real: Path) -> str:
    """The name of the rule set at this resolved path."""
    if real.name == "rules.json" and _is_built_in_folder(real.parent):
        real = real.parent
    if _is_built_in_folder(real):
        return real.relative_to(_BUILT_IN).as_posix()
    return real.name if real.is_dir() else real.stem


def _is_built_in_folder(real: Path) -> bool:
    return real.is_dir() and real.is_relative_to(_BUILT_IN)


def _below(files: Mapping[Path, _File]) -> dict[Path, set[Path]]:
    """Each file with all that it includes. `files` has each file after those."""
    below: dict[Path, set[Path]] = {}
    for real, file in files.items():
        below[real] = {real}.union(*(below[one] for own in file.includes.values() for one in own))
    return below


def _with_log_demands(preset: Preset, files: Mapping[Path, _File]) -> Preset:
    """A file replaces the patterns of those that it includes. The patterns of files beside each other add up."""
    below = _below(files)
    runs = {real: file.source.document.get("run", {}) for real, file in files.items()}
    replaced_programs = [real for real, run in runs.items() if run.keys() & {"workload", "command"}][:-1]

    def standing(key: str) -> list[Path]:
        setting = [real for real, run in runs.items() if key in run]
        return [real for real in setting if not any(real in below[other] for other in setting if other != real)]

    def patterns(key: str, reals: Iterable[Path]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(pattern for real in reals for pattern in runs[real][key]))

    # A program that is not launched cannot print its lines.
    printing = standing("must_print")
    printing[:-1] = [real for real in printing[:-1] if below[real].isdisjoint(replaced_programs)]
    return replace(
        preset, fail_on=patterns("fail_on", standing("fail_on")), must_print=patterns("must_print", printing)
    )


def _includes(files: Mapping[Path, _File], joined: Joined) -> Iterator[Included]:
    below = _below(files)
    for path, own in {path: own for file in files.values() for path, own in file.includes.items()}.items():
        reached = set().union(*(below[one] for one in own))
        yield Included(
            name_of(path),
            frozenset(entry.check.id for entry in joined.entries if entry.file in reached),
            any(files[one].source.document.get("run", {}).keys() & {"workload", "command"} for one in reached),
            by_user=any(path in file.includes and not file.is_built_in for file in files.values()),
        )


def _with_counters(preset: Preset, checks: Iterable[Check]) -> Preset:
    if any(setting.name == "ROCPROFSYS_ROCM_EVENTS" for setting in preset.env):
        return preset
    own = [check for check in checks if isinstance(check, CounterCheck)]
    counters = dict.fromkeys(name for check in own for name in check.counters)
    kernels = dict.fromkeys(name for check in own for name in check.kernels)
    return replace(preset, counters=tuple(counters), kernels=tuple(kernels))


def _read(path: Path, chain: tuple[Path, ...], done: dict[Path, _File]) -> Iterator[_File]:
    """Every file once, and what it includes before itself."""
    for name in _files(path):
        if (real := name.resolve()) in done:
            continue
        source = Source.read(name)
        file = _File(source, real, path.resolve(), {})
        if not file.is_built_in:  # the tests hold those to the schema, which is slow to load
            source.hold_to(_BUILT_IN / "schema.json")
        if not source.document.keys() & {"checks", "required_tables", "include", "run"}:
            raise source.error((), 'the file has no check, so it could never fail; add "checks" or "required_tables"')
        for index, wanted in enumerate(source.document.get("include", ())):
            for included in _included(source, index, wanted, (*chain, real)):
                yield from _read(included, (*chain, real), done)
                file.includes[included.resolve()] = [one.resolve() for one in _files(included)]
        done[real] = file
        yield file


def _included(source: Source, index: int, name: str, chain: tuple[Path, ...]) -> list[Path]:
    try:
        paths = _find(name, source.path.parent)
    except UsageError as error:
        raise source.error(("include", index), str(error)) from error
    for file in (file.resolve() for path in paths for file in _files(path)):
        if file in chain:
            cycle = " includes ".join(step.name for step in (*chain[chain.index(file) :], file))
            raise source.error(("include", index), f"an include cycle: {cycle}; remove one of these includes")
    if len(chain) > MAX_INCLUDE_DEPTH:
        raise source.error(("include", index), f"includes go deeper than the limit of {MAX_INCLUDE_DEPTH}")
    return paths


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    try:
        files = [file for file in path.iterdir() if file.suffix.lower() == ".json" and not file.name.startswith(".")]
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    if not files:
        raise UsageError(f"{path}: the folder holds no .json rule file")
    return sorted(files, key=lambda file: (file.name != "rules.json", file.name))
