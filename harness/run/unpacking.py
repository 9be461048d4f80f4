"""Unpacks an untrusted bundle safely. It accepts only plain files and folders, and limits their number and size."""

import gzip
import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO, cast

from harness.errors import UsageError
from harness.run import manifest
from harness.run.manifest import is_inside
from harness.scratch import NO_ROOM, no_room

NOWHERE = ".left-out"
"""A file name that never exists in an unpacked bundle, because an archive member with this name is refused.

When a run is bundled, each pipe or unsafe link in it is replaced with a broken link to this name.
"""
MAX_MEMBERS = 200_000
_BASE_ALLOWANCE_BYTES = 1 << 30
_MAX_INFLATION = 200
_MAX_HEADER_BYTES = 1 << 20
_EXTENDED_HEADERS = (b"x", b"X", b"g", b"L", b"K")


class _Member(tarfile.TarInfo):
    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> "_Member":
        """Parses a tar header.

        It rejects a huge extended header, because `tarfile` would read all of it into memory.
        """
        member = super().frombuf(buf, encoding, errors)
        if member.type in _EXTENDED_HEADERS and member.size > _MAX_HEADER_BYTES:
            raise tarfile.ReadError(f"a header has {member.size:,} bytes")
        return member


def max_unpacked_bytes(archive: Path) -> int:
    return _BASE_ALLOWANCE_BYTES + _MAX_INFLATION * archive.stat().st_size


def unpack(archive: Path, into: Path) -> Path:
    """Unpacks a bundle into `into`, and returns the folder that contains its manifest."""
    try:
        with gzip.open(archive) as stream, tarfile.open(fileobj=stream, mode="r:", tarinfo=_Member) as tar:
            _extract(tar, archive, into)
            stream.read(_MAX_HEADER_BYTES)  # gzip compares its checksum at the end
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RecursionError) as error:
        raise UsageError(f"{archive}: not a complete .tar.gz archive: {error}") from error
    except OSError as error:
        if error.errno in NO_ROOM:
            raise no_room(f"the files of {archive}", error.strerror) from error
        raise UsageError(f"{archive}: cannot be unpacked: {error.strerror}") from error
    if len(found := list(into.glob(f"*/{manifest.FILE_NAME}"))) != 1:
        advice = "unpack it and give its folder, or create a bundle with `rocprof-harness bundle`"
        raise UsageError(f"{archive}: not a bundle: expected one {manifest.FILE_NAME}, found {len(found)}; {advice}")
    return found[0].parent


def _extract(tar: tarfile.TarFile, archive: Path, into: Path) -> None:
    """Extracts the archive's members, refusing unsafe ones. Owners, modes and times are not restored."""
    room = max_unpacked_bytes(archive)
    for count, member in enumerate(tar, start=1):
        if cause := _why_unsafe(member):
            raise UsageError(f"{archive}: refused, because its member {member.name:.200} {cause}")
        if (room := room - member.size) < 0 or count > MAX_MEMBERS:
            limit = (
                f"1 GiB plus {_MAX_INFLATION} times the size of the archive" if room < 0 else f"{MAX_MEMBERS:,} files"
            )
            advice = "if you trust the archive, unpack it yourself and give its folder"
            raise UsageError(f"{archive}: refused, because it unpacks to more than {limit}; {advice}")
        path = into / member.name
        (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
        if member.issym():
            path.symlink_to(NOWHERE)
        elif member.isfile():
            with path.open("xb") as file:
                shutil.copyfileobj(cast(IO[bytes], tar.extractfile(member)), file)


def _why_unsafe(member: tarfile.TarInfo) -> str | None:
    if not is_inside(member.name) or NOWHERE in PurePosixPath(member.name).parts:
        return "has a path that could lead out of the archive"
    if member.size < 0:
        return "has a negative size"
    if not (member.isfile() or member.isdir() or (member.issym() and member.linkname == NOWHERE)):
        return "is a link, a pipe or a device"
    return None
