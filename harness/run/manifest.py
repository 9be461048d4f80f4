"""Reads and writes `bundle.json`, which says where the run is in a bundle and which options it was checked with."""

import json
from pathlib import Path, PurePosixPath

from msgspec import Struct, field, to_builtins

from harness.errors import UsageError
from harness.files import write_atomically
from harness.stored import from_json, read_stored

FORMAT = 1
FILE_NAME = "bundle.json"
SWITCHES = ("strict", "no_skip", "allow_known_defects")


class Manifest(Struct, frozen=True):
    """The contents of `bundle.json`. All paths are relative to the bundle's folder."""

    run: str
    rules: tuple[str, ...] = ()
    """The names or paths of the rule sets to check with.

    If it is empty, each run uses the rule set that launched it.
    """
    site: str | None = None
    switches: tuple[str, ...] = ()
    """The flags that the run was checked with, out of `strict`, `no_skip` and `allow_known_defects`."""
    launch_rules: dict[str, str] = field(default_factory=dict)
    """Maps each rule file's path in `run.json` to its copy in the bundle."""

    def save(self, folder: Path) -> None:
        write_atomically(folder / FILE_NAME, json.dumps({"format": FORMAT, **to_builtins(self)}, indent=1) + "\n")


def read_manifest(folder: Path, shown: Path) -> Manifest:
    """Reads and validates a bundle's manifest. `shown` is the bundle's path for error messages."""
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
