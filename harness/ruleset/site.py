"""Loads a site profile, which says what a kind of machine must have and which failures are known there."""

import re
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from harness.checks.site import Minimum, Site
from harness.profiler.tool import modes
from harness.ruleset.names import as_path, built_in
from harness.ruleset.source import Source
from harness.run.nodes import expanded
from harness.spelling import near_miss
from harness.stored import from_json
from harness.text import suggestion

SCHEMA = Path(__file__).with_name("site.schema.json")
MAX_NODES = 20_000


def load_site(path: Path) -> Site:
    source = Source.read(path)
    source.validate_against(SCHEMA)
    site = from_json(Site, {**source.document, "name": path.name})
    if site == Site(path.name) and "gpus" not in source.document:
        raise source.error(
            (), "the site profile requires nothing; create a first one with `rocprof-harness doctor --write-site FILE`"
        )
    for index, entry in enumerate(site.nodes):
        if not 0 < len(list(islice(expanded(entry), MAX_NODES + 1))) <= MAX_NODES:
            raise source.error(("nodes", index), f"the host list must expand to between 1 and {MAX_NODES:,} nodes")
    for index, minimum in enumerate(site.floors):
        _, colon, mode = (minimum.rules or "").rpartition(":")
        if colon and not any(fnmatchcase(known, mode.lower()) for known in modes()):
            raise source.error(("floors", index, "rules"), f'no mode is called "{mode}"; {suggestion(mode, modes())}')
    return replace(site, floors=tuple(_by_name(minimum, path.parent) for minimum in site.floors))


def _by_name(minimum: Minimum, beside: Path) -> Minimum:
    """Replaces a rule file's path in the `rules` key of a site profile's minimum with the rule set's name.

    Results identify rule sets by name, so a path such as `checks/gemm.json` would never match.
    """
    rules, colon, mode = (minimum.rules or "").partition(":")
    path, variant = re.fullmatch(r"(.*?)(?:@([\w-]+))?", rules, re.DOTALL).groups()  # type: ignore[union-attr]
    if not (variant or path.lower().endswith(".json")) and ("/" not in rules or _is_in_a_built_in_group(rules)):
        return minimum
    address = as_path(rules, beside) or as_path(rules)
    name = address.resolved().name if address else "-".join(filter(None, (_name_elsewhere(Path(path)), variant)))
    return replace(minimum, rules=f"{name}{colon}{mode}")


def _is_in_a_built_in_group(rules: str) -> bool:
    """True if text with a slash is a built-in rule set's name or pattern, such as `cpu/mpi`, rather than a path.

    A typo such as `cpu/thraeds` also counts as a name, so that messages can quote it unchanged.
    """
    is_path = rules.startswith(("/", ".")) or rules.endswith("/")
    return not is_path and any(
        fnmatchcase(name, rules.lower()) or near_miss(rules, [name]) for name in built_in() if "/" in name
    )


def _name_elsewhere(path: Path) -> str:
    """Guesses a rule set's name from its path, such as `gemm` from `checks/gemm.json`.

    It is used if the file does not exist here, as happens when the site profile was written on another machine.
    """
    if path.name == "rules.json":
        return next((name for name in built_in() if path.parent.match(name)), path.stem)
    return path.stem if path.suffix.lower() == ".json" else path.name
