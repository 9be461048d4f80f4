"""Converts a schema-valid rule file into typed checks and launch settings."""

import os
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

from msgspec import to_builtins
from msgspec.structs import fields

from harness.checks.check import Check, Entry, check_from, kinds
from harness.checks.kinds.table import TableCheck
from harness.files import shipped
from harness.profiler.format import profiler_formats
from harness.profiler.preset import Preset
from harness.profiler.tool import modes
from harness.rule_keys import as_list, regex_mistake
from harness.ruleset.source import Place, Source
from harness.stored import from_json
from harness.text import did_you_mean, suggestion

_BY_MODE = ("flags", "timeouts")


def checks_in(source: Source) -> Iterator[tuple[Place, Check]]:
    for index, entry in enumerate(source.document.get("checks", ())):
        place: Place = ("checks", index)
        _refuse_unknown_kind(source, place, entry)
        for key, known in (("format", profiler_formats()), ("files", profiler_formats()), ("modes", modes())):
            refuse_unknown(source, (*place, key), as_list(entry.get(key, [])), known)
        yield (*place, "id"), validated(source, place, check_from({**entry, "written_at": source.where(place)}))
    names: list[str] = []
    for index, entry in enumerate(source.document.get("required_tables", ())):
        place = ("required_tables", index)
        names.append(name := entry.get("name") or entry["name_prefix"] + "*")
        repeat = f":{names.count(name)}" if names.count(name) > 1 else ""
        queries = [
            _query(query, source.where((*place, "validation_queries", number)))
            for number, query in enumerate(entry.get("validation_queries", ()))
        ]
        table = {**entry, "id": f"{source.path.stem}:{name}{repeat}", "format": "rocpd", "validation_queries": queries}
        yield place, validated(source, place, from_json(TableCheck, table))


def with_run_settings(preset: Preset, source: Source) -> Preset:
    """Returns the launch settings in `preset`, updated with a rule file's `run` object.

    The entries of `env`, `flags` and `timeouts` are added to the existing ones. Any other key replaces the old value.
    """
    run = source.document.get("run", {})
    for key in ("skip_on", "fail_on", "must_print"):
        for index, pattern in enumerate(run.get(key, ())):
            if mistake := regex_mistake(pattern):
                raise source.error(("run", key, index), mistake)
    env = {setting.name: to_builtins(setting) for setting in preset.env}
    for name, entry in run.get("env", {}).items():
        env[name] = {"name": name, **entry} if isinstance(entry, dict) else {"name": name, "value": entry}
    for key in ("modes", *_BY_MODE):
        refuse_unknown(source, ("run", key), run.get(key, ()), modes())
    refuse_unknown(source, ("run", "formats"), run.get("formats", ()), profiler_formats())
    by_mode = {key: {**getattr(preset, key), **run.get(key, {})} for key in _BY_MODE}
    return from_json(Preset, {**to_builtins(preset), **run, **_program(source), "env": list(env.values()), **by_mode})


def _program(source: Source) -> Entry:
    """Returns the launch settings that select the rule file's workload or command.

    They also clear any workload or command that an included file has set, so that only one program is launched.
    """
    run, folder = source.document.get("run", {}), source.path.absolute().parent
    none: Entry = {"workload": None, "project": None, "command": (), "args": run.get("args", ())}
    none["plan"] = run.get("plan")
    if "command" in run:
        command = [_located(word, folder) for word in run["command"]]
        return none | {"command": command, "simulated_args": None, "emulated_args": None}
    if "workload" not in run:
        return {}
    project = folder / run["workload"]
    if ("/" in run["workload"] or os.path.isdir(project)) and run["workload"] not in _built_in_workloads():  # noqa: PTH112
        return none | {"project": os.path.normpath(project)}
    return {"project": None, "command": ()}


@cache
def _built_in_workloads() -> set[str]:
    return {name for path in shipped("apps").rglob("*") for name in (path.stem, f"{path.parent.name}/{path.stem}")}


def _located(word: str, folder: Path) -> str:
    """Makes an argument absolute if it is a path relative to the rule file. The command runs in another folder."""
    is_path = word.startswith(("./", "../")) or ("/" in word and os.path.lexists(folder / word))
    return os.path.normpath(folder / word) if is_path or os.path.isfile(folder / word) else word  # noqa: PTH113


def _query(entry: Entry, written_at: str) -> Entry:
    comparison = entry.get("comparison", "equals").replace("less_then", "less_than")  # an early upstream spelling
    return {**entry, "id": "", "comparison": comparison, "written_at": written_at}


def _refuse_unknown_kind(source: Source, place: Place, entry: Entry) -> None:
    if entry.keys() & kinds().keys():
        return
    for key in sorted(entry.keys() - {field.name for kind in kinds().values() for field in fields(kind)}):
        if guess := did_you_mean(key, kinds()):
            raise source.error((*place, key), f"unknown key; {guess}")
    raise source.error(place, f"a check needs one of these keys: {', '.join(kinds())}")


def refuse_unknown(source: Source, place: Place, names: Iterable[str], known: Collection[str]) -> None:
    """Raises an error if a rule file names an output format or a launch mode that does not exist.

    The JSON schema does not check these names, so that adding a format or a mode needs no change to the schema.
    """
    for name in names:
        if name not in known:
            raise source.error(place, f'unknown value "{name}"; {suggestion(name, known)}')


def validated(source: Source, place: Place, check: Check) -> Check:
    for keys, mistake in check.mistakes():
        raise source.error((*place, *keys), mistake)
    return check
