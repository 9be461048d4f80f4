"""Decompresses the copy of a compressed trace, so that it can be searched for secrets."""

import gzip
import re
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from harness.bundle.stored import Content, varint
from harness.errors import UsageError
from harness.profiler.formats.perfetto.stream import GZIP_MAGIC, GZIP_WINDOW
from harness.run.unpacking import max_unpacked_bytes

GzipEnd = Literal["complete", "cut", "damaged"]

_COMPRESSED_PACKET = re.compile(rb"\n[\x80-\xff]{0,4}[\x00-\x7f](\x92\x03)(?=[\x80-\xff]{0,4}[\x00-\x7f]\x78)")
_INVALID_BLOCK = b"\xff" * 8


def copy_inflated(trace: Path, copy: Path) -> GzipEnd | None:
    """Copies a trace, and decompresses it if it is a gzip file.

    It returns whether the gzip data was complete, cut off or damaged. For an uncompressed trace it returns None.
    """
    with trace.open("rb") as file, copy.open("wb") as out:
        if not file.peek(2).startswith(GZIP_MAGIC):
            shutil.copyfileobj(file, out)
            return None
        most = max_unpacked_bytes(trace)
        try:
            with gzip.GzipFile(fileobj=file) as stream:
                while piece := stream.read1():
                    out.write(piece)
                    _check_size(trace, out.tell(), most)
        except EOFError:
            return "cut"
        except (gzip.BadGzipFile, zlib.error):
            return "damaged"
    return "complete"


def deflate(copy: Path, end: GzipEnd) -> None:
    """Compresses the copy of a trace with gzip again, in place.

    If the original's gzip data was truncated or corrupt, the copy is given the same damage, so that the checks still
    report it.
    """
    stream = zlib.compressobj(1, wbits=GZIP_WINDOW)
    with copy.open("rb") as file:
        copy.unlink()
        with copy.open("wb") as out:
            out.writelines(map(stream.compress, iter(lambda: file.read(1 << 20), b"")))
            out.write(stream.flush(zlib.Z_FINISH if end == "complete" else zlib.Z_SYNC_FLUSH))
            out.write(_INVALID_BLOCK if end == "damaged" else b"")


def has_compressed_packets(content: Content) -> bool:
    return any(_compressed_packets(content))


def inflate_packets(copy: Path, trace: Path) -> None:
    """Decompresses the compressed Perfetto packets in the copy of a trace, so that secrets in them can be found.

    A packet that cannot be decompressed is overwritten, because it might hold a secret.
    """
    content, done, most = copy.read_bytes(), 0, max_unpacked_bytes(trace)
    with copy.open("wb") as out:
        for start, data, end in _compressed_packets(content):
            if start < done:
                continue
            out.write(content[done:start])
            stream, done = zlib.decompressobj(), min(end, len(content))
            try:
                inflated = stream.decompress(content[data:end], most + 1)
            except zlib.error:
                inflated = b""
            _check_size(trace, out.tell() + len(inflated), most)
            out.write(inflated if stream.eof else content[start:data] + b"\xff" * (done - data))
        out.write(content[done:])


def _compressed_packets(content: Content) -> Iterator[tuple[int, int, int]]:
    """Yields three offsets for each compressed Perfetto packet: its start, the start of its zlib data, and its end."""
    for found in _COMPRESSED_PACKET.finditer(content):
        size, data = varint(content, found.end())
        if found.start(1) + varint(content, found.start() + 1)[0] == data + size:
            yield found.start(), data, data + size


def _check_size(trace: Path, size: int, most: int) -> None:
    if size > most:
        raise UsageError(
            f"{trace}: the trace decompresses to more than {most:,} bytes, so it cannot be searched for secrets"
        )
