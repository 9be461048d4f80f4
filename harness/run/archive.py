"""Lets every command accept a bundle in place of a run folder.

Each archive is unpacked once, into a temporary folder that is removed when the process exits.
"""

import os
from pathlib import Path
from typing import NamedTuple

from harness.run import manifest
from harness.run.manifest import Manifest, read_manifest
from harness.scratch import lasting_scratch_folder

SUFFIXES = (".tar.gz", ".tgz")
RUN_FOLDER = "run"


class Bundle(NamedTuple):
    given: Path
    """The path of the archive or of its unpacked folder, as the user gave it."""
    folder: Path
    manifest: Manifest


_opened: dict[tuple[Path, int, int], Bundle] = {}


def located(path: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """Converts the path of a bundle, or a path inside one, to the path of the unpacked run.

    For example, `bug.tar.gz/run/node01` becomes `run/node01` in the temporary folder. Any other path is returned
    unchanged.
    """
    if bundle := bundle_at(path):
        inner = Path(path).relative_to(bundle.given)
        return bundle.folder / (inner if inner.parts else bundle.manifest.run)
    return path


def carried_rules(run: Path, source: str) -> str:
    """Returns the path of a bundle's copy of the rule file `source`.

    It returns `source` unchanged if the run is not in a bundle, or if the bundle has no copy.
    """
    for folder in run.parents:
        if run.is_relative_to(folder / RUN_FOLDER) and (bundle := bundle_at(folder)):
            copy = bundle.manifest.launch_rules.get(source)
            return str((folder / copy).absolute()) if copy else source
    return source


def shown(text: str) -> str:
    """Replaces the temporary folders of unpacked archives in `text` with the archives' names."""
    for bundle in _opened.values():
        text = text.replace(str(bundle.folder), str(bundle.given))
    return text


def bundle_at(path: str | os.PathLike[str]) -> Bundle | None:
    """Returns the bundle that is at this path or that contains it, or None."""
    given = Path(path)
    if os.fspath(path) and os.path.isfile(given / manifest.FILE_NAME) and (given / RUN_FOLDER).is_dir():  # noqa: PTH113
        return Bundle(given, given, read_manifest(given, given))
    for archive in (given, *given.parents):
        if archive.name.lower().endswith(SUFFIXES) and os.path.isfile(archive):  # noqa: PTH113 (it never raises)
            return _unpacked(archive)
    return None


def _unpacked(archive: Path) -> Bundle:
    status = archive.stat()
    if (key := (archive, status.st_ino, status.st_mtime_ns)) not in _opened:
        from harness.run.unpacking import unpack

        folder = unpack(archive, lasting_scratch_folder())
        _opened[key] = Bundle(archive, folder, read_manifest(folder, archive))
    return _opened[key]
