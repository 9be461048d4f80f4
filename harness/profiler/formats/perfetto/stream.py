"""Feeds a trace file to the C++ scanner in pieces, decompressing gzip data and compressed packets."""

import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from harness.profiler.format import Progress
from harness.profiler.formats.perfetto._scanner import MAX_PACKET_BYTES, Scanner

GZIP_MAGIC = b"\x1f\x8b"
GZIP_WINDOW = zlib.MAX_WBITS | 16
_PIECE_BYTES = 1 << 18
_FREE_INFLATED_BYTES = 256 << 20
_MAX_INFLATION = 100
_TOO_INFLATED = f"decompresses to more than the limit of 256 MiB plus {_MAX_INFLATION} times the compressed size"


class Scan(Struct):
    scanner: Scanner
    size: int
    """The size of the file, in bytes."""
    gzipped: bool = False
    gzip_cut: bool = False
    gzip_damage: str = ""


class _Inflater:
    """Decompresses a trace's data. To stop zip bombs, it limits the output to a multiple of the bytes read."""

    def __init__(self) -> None:
        self.allowance = _FREE_INFLATED_BYTES

    def spend(self, inflated: bytes) -> bytes:
        self.allowance -= len(inflated)
        if self.allowance < 0:
            raise ValueError(_TOO_INFLATED)
        return inflated

    def packet(self, deflated: bytes) -> bytes:
        stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
        try:
            inflated = stream.decompress(deflated, MAX_PACKET_BYTES)
        except zlib.error as error:
            raise ValueError("holds bad zlib data") from error
        if not stream.eof:
            too_big = len(inflated) == MAX_PACKET_BYTES
            raise ValueError(
                "decompresses to more than the limit of 256 MiB" if too_big else "holds incomplete zlib data"
            )
        return self.spend(inflated)

    def gzip_members(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        stream = zlib.decompressobj(GZIP_WINDOW)
        for piece in pieces:
            while piece:
                if stream.eof:
                    if not (piece := piece.lstrip(b"\0")):  # padding, which gzip allows
                        break
                    stream = zlib.decompressobj(GZIP_WINDOW)
                yield self.spend(stream.decompress(piece, _PIECE_BYTES))
                piece = stream.unused_data if stream.eof else stream.unconsumed_tail
        yield stream.flush()
        if not stream.eof:
            raise EOFError


def scan_file(path: Path, progress: Progress | None) -> Scan:
    inflater = _Inflater()
    with path.open("rb") as file:
        scan = Scan(Scanner(inflater.packet), os.fstat(file.fileno()).st_size, file.peek(2).startswith(GZIP_MAGIC))
        if not scan.gzipped:
            scan.scanner.leave_annotations_in(file.fileno(), os.fsencode(path).decode(errors="replace"))

        def pieces() -> Iterator[bytes]:
            done = 0
            while piece := file.read(_PIECE_BYTES):
                inflater.allowance += _MAX_INFLATION * len(piece)
                yield piece
                done += len(piece)
                if progress:
                    progress(done, scan.size)

        try:
            all(map(scan.scanner.feed, inflater.gzip_members(pieces()) if scan.gzipped else pieces()))
        except EOFError:
            scan.gzip_cut = True
        except zlib.error as error:
            scan.gzip_damage = f"is damaged ({str(error).rpartition(': ')[2]})"
        except ValueError as error:
            scan.gzip_damage = str(error)
    scan.scanner.finish()
    return scan
