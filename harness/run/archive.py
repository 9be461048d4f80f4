"""Lets a bundle stand wherever a run can. An archive is unpacked once, into a folder that lasts until exit."""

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
    """The archive or its unpacked folder, as the user named it."""
    folder: Path
    manifest: Manifest


_opened: dict[tuple[Path, int, int], Bundle] = {}


def located(path: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """The run in a bundle, or a place in it such as `bug.tar.gz/run/node01`. Any other path stays as it is."""
    if bundle := bundle_at(path):
        inner = Path(path).relative_to(bundle.given)
        return bundle.folder / (inner if inner.parts else bundle.manifest.run)
    return path


def carried_rules(run: Path, source: str) -> str:
    """The bundle's copy of a rule file that launched the run in this folder, or else the `source` itself."""
    for folder in run.parents:
        if run.is_relative_to(folder / RUN_FOLDER) and (bundle := bundle_at(folder)):
            copy = bundle.manifest.launch_rules.get(source)
            return str((folder / copy).absolute()) if copy else source
    return source


def shown(text: str) -> str:
    """Puts each archive's name in the place of the temporary folder that it was unpacked into."""
    for bundle in _opened.values():
        text = text.replace(str(bundle.folder), str(bundle.given))
    return text


def bundle_at(path: str | os.PathLike[str]) -> Bundle | None:
    """The bundle that the path names, or the archive that it leads into."""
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
