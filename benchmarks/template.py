"""Repeats some packets with new numbers in them, far faster than protobuf could write each."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

Packet = dict[str, Any]
BEGIN, END, COUNTER = 1, 2, 4

_VARINT_BYTES = 7
_blanks = count(0x1A5B6C7D00000)


def blank() -> int:
    """A number to put where a later one belongs: in a varint, a fixed64 or a double."""
    return next(_blanks)


def encode(packets: Sequence[Packet]) -> bytes:
    return bytes(Trace(packet=packets).SerializeToString())


class Template:
    def __init__(self, packets: Sequence[Packet]) -> None:
        self.bytes = encode(packets)

    def filled(self, values: Mapping[int, NDArray[Any]]) -> bytes:
        """One copy for each row of the columns, which are given by their blanks."""
        copies = np.tile(np.frombuffer(self.bytes, np.uint8), (len(next(iter(values.values()))), 1))
        for mark, column in values.items():
            for wanted, written in zip(_forms(np.array([mark])), _forms(column), strict=True):
                for start in self._places(wanted.tobytes()):
                    copies[:, start : start + written.shape[1]] = written
        return copies.tobytes()

    def _places(self, wanted: bytes) -> Iterator[int]:
        start = self.bytes.find(wanted)
        while start >= 0:
            yield start
            start = self.bytes.find(wanted, start + 1)


def _forms(numbers: NDArray[Any]) -> Iterator[NDArray[np.uint8]]:
    """Each number's bytes as a varint of fixed width, a fixed64 and a double."""
    whole = numbers.astype(np.int64)
    varints = (whole[:, None] >> 7 * np.arange(_VARINT_BYTES) & 127 | 128).astype(np.uint8)
    varints[:, -1] &= 127
    yield varints
    for column in (whole, numbers.astype(np.float64)):
        yield column.view(np.uint8).reshape(-1, 8)
