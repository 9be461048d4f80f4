"""Finds rule sets by name, pattern, file or folder, and joins their files and includes."""

import os
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from harness.checks.check import Check, RuleSet
from harness.checks.kinds.counter import CounterCheck
from harness.checks.kinds.table import TableCheck
from harness.errors import UsageError
from harness.files import shipped
from harness.profiler.preset import Preset
from harness.ruleset.parse import checks_in, overlaid, with_thresholds
from harness.ruleset.source import Source
from harness.text import suggestion

MAX_INCLUDE_DEPTH = 32
_BUILT_IN = shipped("rules").resolve()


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
    checks: dict[str, Check] = {}
    preset, description = Preset(), ""
    about: tuple[str, ...] = ()
    for source in _sources(path, (), set()):
        preset = overlaid(preset, source)
        description = source.document.get("description", description)
        about = tuple(source.document.get("about", about))
        for place, check in checks_in(source):
            if isinstance(check, TableCheck) and check.id in checks:  # two files of one name
                check = replace(check, id=f"{check.id}:{len(checks)}")
            if check.id in checks:
                raise source.error(place, f'another check already has the id "{check.id}"; rename one')
            checks[check.id] = check
        checks = with_thresholds(checks, source)
    if not checks and not (preset.command or preset.project):
        raise UsageError(f'{path}: the rule set has no check, so it could never fail; add "checks" or "include"')
    real = path.resolve()
    if real.is_dir() and real.is_relative_to(_BUILT_IN):
        name = origin = real.relative_to(_BUILT_IN).as_posix()
    else:
        name, origin = real.name if real.is_dir() else real.stem, str(real)
    return RuleSet(name, tuple(checks.values()), _with_counters(preset, checks.values()), description, origin, about)


def _with_counters(preset: Preset, checks: Iterable[Check]) -> Preset:
    if any(setting.name == "ROCPROFSYS_ROCM_EVENTS" for setting in preset.env):
        return preset
    own = [check for check in checks if isinstance(check, CounterCheck)]
    counters = dict.fromkeys(name for check in own for name in check.counters)
    kernels = dict.fromkeys(name for check in own for name in check.kernels)
    return replace(preset, counters=tuple(counters), kernels=tuple(kernels))


def _sources(path: Path, chain: tuple[Path, ...], done: set[Path]) -> Iterator[Source]:
    """Every file once, and what it includes before itself."""
    for file in _files(path):
        real = file.resolve()
        if real in done:
            continue
        source = Source.read(file)
        if not real.is_relative_to(_BUILT_IN):  # the tests hold those to the schema, which is slow to load
            source.hold_to(_BUILT_IN / "schema.json")
        if not source.document.keys() & {"checks", "required_tables", "include", "run"}:
            raise source.error((), 'the file has no check, so it could never fail; add "checks" or "required_tables"')
        for index, name in enumerate(source.document.get("include", ())):
            for included in _included(source, index, name, (*chain, real)):
                yield from _sources(included, (*chain, real), done)
        done.add(real)
        yield source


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
