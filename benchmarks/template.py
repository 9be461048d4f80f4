"""Writes many copies of a few Perfetto packets, with different numbers in each copy.

Patching the encoded bytes is much faster than encoding every packet with protobuf.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

Packet = dict[str, Any]
BEGIN, END, COUNTER = 1, 2, 4

_VARINT_BYTES = 7
_placeholders = count(0x1A5B6C7D00000)


def placeholder() -> int:
    """Returns a unique number that marks a varint, fixed64 or double field for `Template.filled` to overwrite."""
    return next(_placeholders)


def encode(packets: Sequence[Packet]) -> bytes:
    return bytes(Trace(packet=packets).SerializeToString())


class Template:
    def __init__(self, packets: Sequence[Packet]) -> None:
        self.bytes = encode(packets)

    def filled(self, values: Mapping[int, NDArray[Any]]) -> bytes:
        """Returns many copies of the packets. `values` maps each placeholder to an array with one value per copy."""
        copies = np.tile(np.frombuffer(self.bytes, np.uint8), (len(next(iter(values.values()))), 1))
        for mark, column in values.items():
            for wanted, written in zip(_encodings(np.array([mark])), _encodings(column), strict=True):
                for start in self._places(wanted.tobytes()):
                    copies[:, start : start + written.shape[1]] = written
        return copies.tobytes()

    def _places(self, wanted: bytes) -> Iterator[int]:
        start = self.bytes.find(wanted)
        while start >= 0:
            yield start
            start = self.bytes.find(wanted, start + 1)


def _encodings(numbers: NDArray[Any]) -> Iterator[NDArray[np.uint8]]:
    """Yields the numbers in three encodings: as fixed-width varints, as fixed64 values and as doubles."""
    integers = numbers.astype(np.int64)
    varints = (integers[:, None] >> 7 * np.arange(_VARINT_BYTES) & 127 | 128).astype(np.uint8)
    varints[:, -1] &= 127
    yield varints
    for column in (integers, numbers.astype(np.float64)):
        yield column.view(np.uint8).reshape(-1, 8)
