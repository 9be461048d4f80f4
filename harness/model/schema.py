"""Defines the event tables and their fields. A field is compared whenever two sources both have it."""

from typing import Literal, NamedTuple

from harness.profiler.details import Column

FieldName = Column | Literal["grid", "workgroup"]


class Field(NamedTuple):
    """One field of an event table, besides the name, start and end that every event has."""

    name: FieldName
    title: str
    presence: Literal["always", "all-or-none", "some"] = "all-or-none"
    """Whether all of a file's events must have this field (`always`), all or none of them, or only `some`.

    A field that the file's format lists in `Conventions.promises` is always required.
    """
    unless: FieldName | None = None
    """A field that makes this one redundant. For example, a copy's GPU is not compared if its source agent is."""
    possible: tuple[int, int] | None = None
    """The lowest and highest value that this field can have on a real machine, with wide margins."""


_PEBIBYTE = 2**50
# Early profiler versions write a correlation id only for the calls that start a kernel or a copy.
_CORRELATION = Field("correlation", "correlation id", presence="some")
_PARENT = Field("parent", "parent id")
_THREAD = Field("thread", "thread")
_CALLER = Field("thread", "thread", presence="some")  # a trace records the thread only on the HIP call
_GPU = Field("gpu", "GPU", presence="some")  # a stream's track does not name its GPU
_AGENT = Field("agent", "agent")
_STREAM = Field("stream", "stream")
_QUEUE = Field("queue", "queue")
_SIZE = Field("bytes", "size", possible=(0, _PEBIBYTE))
_GPU_WORK_FIELDS = _CORRELATION, _PARENT, _CALLER, _STREAM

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
        *_GPU_WORK_FIELDS,
        _GPU,
        _AGENT,
        _QUEUE,
        Field("dispatch", "dispatch id"),
        Field("position", "graph position", presence="some"),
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
        *_GPU_WORK_FIELDS,
        _SIZE,
        Field("source", "source agent"),
        Field("destination", "destination agent"),
        _GPU._replace(unless="source"),
        Field("source_address", "source address"),
        Field("destination_address", "destination address"),
    ),
    "allocation": (*_GPU_WORK_FIELDS, _SIZE, Field("agent", "agent", presence="some"), Field("address", "address")),
    "scratch": (*_GPU_WORK_FIELDS, _SIZE, _GPU, _QUEUE),
}
ON_THE_HOST = ("api_call", "region")
"""The names of the tables whose events run on a CPU thread and have arguments."""
