"""The tables of events, and their fields. Each field that two sources have is compared."""

from typing import Literal, NamedTuple

from harness.profiler.details import Column

FieldName = Column | Literal["grid", "workgroup"]


class Field(NamedTuple):
    """Every event also has a name, a start and an end."""

    name: FieldName
    title: str
    presence: Literal["always", "all-or-none", "some"] = "all-or-none"
    """On which of its events a source must have the field, unless it promises to have it on all."""
    unless: FieldName | None = None
    """It follows from this other field, and is compared only if that one is not."""
    possible: tuple[int, int] | None = None
    """The lowest and the highest value that a real machine could give, with wide margins."""


_PEBIBYTE = 2**50
_CORRELATION = Field("correlation", "correlation id", presence="some")  # an early trace has it only beside work
_PARENT = Field("parent", "parent id")
_THREAD = Field("thread", "thread")
_CALLER = Field("thread", "thread", presence="some")  # a trace has it only through the call
_GPU = Field("gpu", "GPU", presence="some")  # a stream's track names none
_AGENT = Field("agent", "agent")
_STREAM = Field("stream", "stream")
_QUEUE = Field("queue", "queue")
_SIZE = Field("bytes", "size", possible=(0, _PEBIBYTE))
_OF_WORK = _CORRELATION, _PARENT, _CALLER, _STREAM

TABLES: dict[str, tuple[Field, ...]] = {
    "api_call": (
        _CORRELATION,
        _PARENT,
        _THREAD._replace(presence="always"),
        Field("call_stream", "stream"),
        Field("result", "result", presence="some"),
    ),
    "region": (_CORRELATION, _PARENT, _THREAD),
    "dispatch": (
        *_OF_WORK,
        _GPU,
        _AGENT,
        _QUEUE,
        Field("dispatch", "dispatch id"),
        Field("kernel", "kernel id"),
        Field("grid", "grid size"),
        Field("workgroup", "workgroup size"),
        Field("lds", "LDS size", possible=(0, 2**19)),
        Field("scratch", "scratch size", possible=(0, 2**24)),
        Field("vgprs", "VGPR count", possible=(0, 2048)),
        Field("accum_vgprs", "accumulation VGPR count", possible=(0, 2048)),
        Field("sgprs", "SGPR count", possible=(0, 2048)),
    ),
    "copy": (
        *_OF_WORK,
        _SIZE,
        Field("source", "source agent"),
        Field("destination", "destination agent"),
        _GPU._replace(unless="source"),
        Field("source_address", "source address"),
        Field("destination_address", "destination address"),
    ),
    "allocation": (*_OF_WORK, _SIZE, Field("agent", "agent", presence="some"), Field("address", "address")),
    "scratch": (*_OF_WORK, _SIZE, _GPU, _QUEUE),
}
ON_THE_HOST = ("api_call", "region")
"""The tables whose events run on a thread, and have arguments."""
