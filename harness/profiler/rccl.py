"""Describes how rocprof-sys counts the bytes that RCCL calls move."""

import numpy as np

from harness.profiler import hip
from harness.profiler.details import UNKNOWN, Ints
from harness.profiler.spans import Spans

COUNTED_CALLS = {
    "RCCL Comm Send": ("ncclBroadcast", "ncclReduceScatter", "ncclSend"),
    "RCCL Comm Recv": ("ncclAllGather", "ncclAllToAll", "ncclAllReduce", "ncclGather", "ncclRecv", "ncclReduce"),
}
"""The RCCL calls that add to each byte counter, keyed by the start of the counter's name.

A call adds the size of its own buffer once, however many ranks there are.
"""

_TYPES = (
    *(("Int8", 1), ("Uint8", 1), ("Int32", 4), ("Uint32", 4), ("Int64", 8), ("Uint64", 8)),
    *(("Float16", 2), ("Float32", 4), ("Float64", 8), ("Bfloat16", 2)),
)
"""The name and the size in bytes of each data type, in the order of `ncclDataType_t`."""
_TYPE_SIZES = {word: size for code, (name, size) in enumerate(_TYPES) for word in (str(code), name, f"nccl{name}")}


COUNTS = ("count", "sendcount", "recvcount")
"""The names of the element count argument. Each RCCL call has one of them."""


def type_sizes(codes: Ints) -> Ints:
    return np.array([_TYPE_SIZES.get(str(code), UNKNOWN) for code in codes.tolist()], np.int64)


def bytes_of(calls: Spans) -> Ints:
    """Returns the bytes that each RCCL call moves, or -1 if its count or data type was not recorded."""
    counts = calls.argument(*COUNTS, parse=hip.number)
    sizes = calls.argument("datatype", parse=lambda text: _TYPE_SIZES.get(text, UNKNOWN))
    return np.where((counts == UNKNOWN) | (sizes == UNKNOWN), UNKNOWN, counts * sizes)
