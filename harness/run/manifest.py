"""`bundle.json`: where the run lies in a bundle, and how it was checked."""

import json
from pathlib import Path, PurePosixPath

from msgspec import Struct, field, to_builtins

from harness.errors import UsageError
from harness.files import write_whole
from harness.stored import from_json, read_stored

FORMAT = 1
FILE_NAME = "bundle.json"
SWITCHES = ("strict", "no_skip", "allow_known_defects")


class Manifest(Struct, frozen=True):
    """Its paths start at the bundle's folder."""

    run: str
    rules: tuple[str, ...] = ()
    """Built-in names and paths. With none, each run is checked by the rule set that launched it."""
    site: str | None = None
    switches: tuple[str, ...] = ()
    """Those of `SWITCHES` that were on."""
    launch_rules: dict[str, str] = field(default_factory=dict)
    """The copy of each rule file that launched a run, by the path that the run's record gives."""

    def save(self, folder: Path) -> None:
        write_whole(folder / FILE_NAME, json.dumps({"format": FORMAT, **to_builtins(self)}, indent=1) + "\n")


def read_manifest(folder: Path, shown: Path) -> Manifest:
    """`shown` is what the user calls the bundle."""
    try:
        manifest = from_json(Manifest, read_stored(folder / FILE_NAME, FORMAT))
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{shown}: its {FILE_NAME} cannot be read: {error}") from error
    for path in (manifest.run, *manifest.rules, *manifest.launch_rules.values(), manifest.site or "."):
        if not is_inside(path):
            raise UsageError(f"{shown}: its {FILE_NAME} names {path}, which lies outside the bundle")
    return manifest


def is_inside(name: str) -> bool:
    path = PurePosixPath(name)
    return not (path.is_absolute() or ".." in path.parts or "\0" in name)
