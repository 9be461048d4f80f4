"""A site profile: what a kind of machine must have, and which failures are known there."""

from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from harness.checks.fleet import expanded
from harness.checks.site import Site
from harness.profiler.tool import modes
from harness.ruleset.source import Source
from harness.stored import from_json
from harness.text import suggestion

SCHEMA = Path(__file__).with_name("site.schema.json")
MOST_NODES = 20_000


def load_site(path: Path) -> Site:
    source = Source.read(path)
    source.hold_to(SCHEMA)
    site = from_json(Site, {**source.document, "name": path.name})
    if site == Site(path.name) and "gpus" not in source.document:
        raise source.error((), "the profile demands nothing; `rocprof-harness doctor --write-site FILE` starts one")
    for index, entry in enumerate(site.nodes):
        if not 0 < len(list(islice(expanded(entry), MOST_NODES + 1))) <= MOST_NODES:
            raise source.error(("nodes", index), f"should stand for 1 to {MOST_NODES:,} nodes")
    for index, floor in enumerate(site.floors):
        _, colon, mode = (floor.rules or "").rpartition(":")
        if colon and not any(fnmatchcase(known, mode.lower()) for known in modes()):
            raise source.error(("floors", index, "rules"), f'no mode is called "{mode}"; {suggestion(mode, modes())}')
    return site
