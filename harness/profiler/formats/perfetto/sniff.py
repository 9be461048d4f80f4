"""Recognises a Perfetto trace by its first bytes."""

import re
import zlib

from harness.profiler.formats.perfetto._scanner import Scanner
from harness.profiler.formats.perfetto.stream import GZIP_MAGIC, GZIP_WINDOW

_HEAD_BYTES = 1 << 16
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
# Matches a packet's tag and length, followed by the tag of a field that a known writer starts its first packet with.
_FIRST_PACKET = re.compile(
    rb"\n(?:[\x80-\xff]{0,4}\Z|[\x80-\xff]{0,4}[\x00-\x7f](?:\Z|[\x18\x32\x40\x50\x5a\x62\x68\x8a\x92\xa2\xd0\xda\xe2]))"
)


def looks_like_trace(head: bytes) -> bool:
    """True if a file that begins with `head` is a Perfetto trace, even a damaged one."""
    if head.startswith(GZIP_MAGIC):
        try:
            head = zlib.decompressobj(GZIP_WINDOW).decompress(head, _HEAD_BYTES)
        except zlib.error:
            return False
    if not head.startswith(b"\n"):
        return False
    begins_packet = bool(_FIRST_PACKET.match(head))
    # A packet's tag is a newline. Text has no control characters, while a trace has one within its first few bytes.
    if not _CONTROL_CHARACTER.search(head):
        return begins_packet and len(head) <= (6 if head.isascii() else 32) and not head[1:].isspace()
    scanner = Scanner(lambda _: b"")
    scanner.feed(head)
    return begins_packet or scanner.packets > 0
