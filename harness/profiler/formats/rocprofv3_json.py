"""Reads the `results.json` that rocprofv3 writes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import count
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec import Raw, Struct, field

from harness.files import as_text
from harness.profiler.batches import Batch, Size, Texts, gpus_among, joined
from harness.profiler.descriptions import Described, flattened
from harness.profiler.details import UNKNOWN, ArgumentTable, Column, Ints, Narrow, Unreadable
from harness.profiler.format import Format, OtherFile, Progress
from harness.profiler.recording import Conventions, Health, Recording
from harness.result import Finding, Reason, failed

T = TypeVar("T")

TOP_KEY = "rocprofiler-sdk-tool"
_GPU = 2
_NOT_A_NUMBER = re.compile(rb'(?<=":) ?-?(NaN|Infinity)(?=\s*[,}])')
_HAS_A_MESSAGE = re.compile(r"roctx(Mark|RangePush|RangeStart|ThreadRange|ProcessRange)A").fullmatch


class _Part(Struct, frozen=True, kw_only=True, gc=False):
    """The base of the structs that mirror rocprofv3's JSON. A field with a default is absent in some versions."""


class _Handle(_Part, frozen=True):
    handle: int = UNKNOWN


class _Correlation(_Part, frozen=True):
    internal: int
    external: int = 0
    ancestor: int = UNKNOWN


class _Record(_Part, frozen=True, kw_only=True):
    kind: int
    operation: int
    thread_id: int
    correlation_id: _Correlation
    start_timestamp: int
    end_timestamp: int
    stream_id: _Handle = _Handle()


class _Call(_Record, frozen=True, kw_only=True):
    args: Raw = Raw(b"[]")


class _Returned(_Part, frozen=True):
    uint64_t_retval: int = UNKNOWN

    @property
    def code(self) -> int:
        """The HIP return code. rocprofiler-sdk stores it in the lower half of a 64-bit union."""
        return UNKNOWN if self.uint64_t_retval == UNKNOWN else self.uint64_t_retval % 2**32


class _HipCall(_Call, frozen=True, kw_only=True):
    retval: _Returned = _Returned()


class _Argument(_Part, frozen=True):
    name: str
    value: str


class _Axes(_Part, frozen=True):
    x: int
    y: int
    z: int


class _Launch(_Part, frozen=True):
    agent_id: _Handle
    queue_id: _Handle
    kernel_id: int
    dispatch_id: int
    private_segment_size: int
    group_segment_size: int
    workgroup_size: _Axes
    grid_size: _Axes


class _Dispatch(_Record, frozen=True, kw_only=True):
    dispatch_info: _Launch


class _Copy(_Record, frozen=True, kw_only=True):
    src_agent_id: _Handle
    dst_agent_id: _Handle
    bytes: int


class _Allocation(_Record, frozen=True, kw_only=True):
    agent_id: _Handle
    address: str | int | _Handle = UNKNOWN
    allocation_size: int = UNKNOWN
    queue_id: _Handle = _Handle()


class _Agent(_Part, frozen=True):
    id: _Handle
    type: int
    logical_node_id: int
    name: str
    product_name: str


class _Symbol(_Part, frozen=True):
    kernel_id: int
    kernel_name: str
    formatted_kernel_name: str = ""
    arch_vgpr_count: int = UNKNOWN
    accum_vgpr_count: int = UNKNOWN
    sgpr_count: int = UNKNOWN


class _Kind(_Part, frozen=True):
    kind: str
    operations: list[str]


class _Message(_Part, frozen=True):
    key: int
    value: str


class _Strings(_Part, frozen=True):
    buffer_records: list[_Kind]
    marker_api: list[_Message]


class _Node(_Part, frozen=True):
    hostname: str | None = None


class _Metadata(_Part, frozen=True):
    pid: int
    node: _Node = _Node()
    command: list[str] = field(default_factory=list)


class _Process(_Part, frozen=True):
    metadata: _Metadata
    agents: list[_Agent]
    strings: _Strings
    kernel_symbols: list[_Symbol]
    buffer_records: dict[str, Raw]
    """The undecoded record lists, keyed by kind. They are decoded one at a time, to save memory."""
    callback_records: dict[str, list[Raw]] = field(default_factory=dict)


class _Document(_Part, frozen=True):
    processes: list[_Process] = field(name=TOP_KEY)


class _Outline(_Part, frozen=True):
    metadata: dict[str, Any]
    agents: Raw
    kernel_symbols: Raw
    code_objects: Raw = Raw(b"[]")


class _Outlines(_Part, frozen=True):
    processes: list[_Outline] = field(name=TOP_KEY)


_KEYS = {
    "agent": ("agents", "logical_node_id"),
    "code object": ("code_objects", "code_object_id"),
    "kernel symbol": ("kernel_symbols", "kernel_id"),
}
"""Maps each kind of object, such as `agent`, to the name of its list in the JSON and the name of its id field."""
_COMMON_FIELDS: dict[Column, str] = {
    "thread": "thread_id",
    "correlation": "correlation_id.internal",
    "parent": "correlation_id.ancestor",
}
_CALL_FIELDS: dict[Column, str] = {**_COMMON_FIELDS, "call_stream": "stream_id.handle"}
_GPU_WORK_FIELDS: dict[Column, str] = {**_COMMON_FIELDS, "stream": "stream_id.handle"}
_MEMORY_FIELDS: dict[Column, str] = {**_GPU_WORK_FIELDS, "agent": "agent_id.handle", "bytes": "allocation_size"}
_KERNEL_FIELDS: dict[Column, str] = {
    **_GPU_WORK_FIELDS,
    "agent": "dispatch_info.agent_id.handle",
    "queue": "dispatch_info.queue_id.handle",
    "kernel": "dispatch_info.kernel_id",
    "dispatch": "dispatch_info.dispatch_id",
    "scratch": "dispatch_info.private_segment_size",
    "lds": "dispatch_info.group_segment_size",
}
_COPY_FIELDS: dict[Column, str] = {
    **_GPU_WORK_FIELDS,
    "source": "src_agent_id.handle",
    "destination": "dst_agent_id.handle",
    "bytes": "bytes",
}
_SYMBOL_FIELDS: dict[Column, str] = {
    "vgprs": "arch_vgpr_count",
    "accum_vgprs": "accum_vgpr_count",
    "sgprs": "sgpr_count",
}
_LISTS: dict[str, tuple[type[_Record], Mapping[Column, str]]] = {
    "hip_api": (_HipCall, {**_CALL_FIELDS, "result": "retval.code"}),
    "kernel_dispatch": (_Dispatch, _KERNEL_FIELDS),
    "memory_copy": (_Copy, _COPY_FIELDS),
    "memory_allocation": (_Allocation, _MEMORY_FIELDS),
    "scratch_memory": (_Allocation, {**_MEMORY_FIELDS, "queue": "queue_id.handle"}),
}
"""Maps each list under `buffer_records` to the struct that decodes its records and to the columns to read.

A list that is not named here is read as API calls if its name ends in `_api`.
"""


class _Dangling(Exception):
    """Raised when a record refers to an agent, kernel or operation that the file does not describe."""


class Rocprofv3Json(Format):
    name = "json"
    title = "JSON file of rocprofv3"
    noun = "JSON"
    file_names = r".*_results\.json"
    has_timeline = True

    def claims(self, path: Path, head: bytes) -> bool:
        return path.suffix.lower() == ".json" and (
            _starts_with_top_key(head) or bool(re.fullmatch(self.file_names, path.name))
        )

    def identify_other(self, path: Path) -> OtherFile | None:
        """Recognises another program's file that has a similar name, such as `test_results.json`."""
        with path.open("rb") as file:
            head = as_text(file.read(8192)).strip()
        is_cut_early = f'{{"{TOP_KEY}"'.startswith(head)
        if is_cut_early or f'"{TOP_KEY}"' in head or '"fini_time"' in head or re.match(r"\d+_results", path.name):
            return None
        return OtherFile(f'a file without the key "{TOP_KEY}", and so not rocprofv3\'s JSON', certain=True)

    def read(self, path: Path, progress: Progress | None, *, columns: bool) -> Recording:
        content = b""
        try:
            content = path.read_bytes()
            processes = _decoded(content, _Document).processes
            if len(processes) != 1:
                raise ValueError(f"expected one process under {TOP_KEY}, found {len(processes)}")
            return _recording(path, processes[0], columns)
        except _Dangling as error:
            damage = failed(Reason.ORPHAN, f"a record in the JSON {error}")
        except (OSError, ValueError, OverflowError, RecursionError, msgspec.DecodeError) as error:
            damage = _damage(content, error)
        return Recording(path, self.name, Health((damage,), readable=False), tool="rocprofv3")


def _starts_with_top_key(head: bytes) -> bool:
    return bool(re.match(rf'\s*\{{\s*"{TOP_KEY}"', as_text(head)))


def _decoded(content: bytes, kind: type[T]) -> T:
    """Decodes the file, and tolerates the invalid JSON that rocprofv3 writes.

    It writes raw bytes in marker messages, and NaN for a derived counter that divides 0 by 0.
    """
    if not content.isascii():
        content = content.decode("utf-8-sig", "replace").encode()
    try:
        return msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError:
        return msgspec.json.decode(_NOT_A_NUMBER.sub(b"null", content), type=kind)


def _damage(content: bytes, error: Exception) -> Finding:
    written = content.rstrip(b"\0")
    if not written.strip():
        return failed(Reason.TRUNCATED, "the JSON is an empty file")
    if "truncated" in str(error) or len(written) < len(content):
        return failed(Reason.TRUNCATED, f"the JSON is cut off at byte {len(written):,}")
    return failed(Reason.CORRUPT, f"the JSON cannot be read: {error!s:.200}")


def _recording(path: Path, process: _Process, columns: bool) -> Recording:
    gpus = gpus_among((one.logical_node_id, one.name, one.product_name) for one in process.agents if one.type == _GPU)
    batches, arguments = [], _Arguments()
    unread = {f"records of {name}": len(own) for name, own in process.callback_records.items() if own}
    for name, raw in process.buffer_records.items() if columns else ():
        kind, fields = _LISTS.get(name) or ((_Call, _CALL_FIELDS) if name.endswith("_api") else (Raw, None))
        try:
            records = msgspec.json.decode(raw, type=list[kind])  # type: ignore[valid-type]
        except msgspec.ValidationError as error:
            raise ValueError(f"in the list {name}: {error}") from error
        if records and fields:
            batches.append(batch := _batch(records, fields, process))
            if not batch.holds_memory_events:
                arguments.add(records)
        elif records:
            unread[f"records of {name}"] = len(records)
    # With counters and no kernel tracing, only the database lists the kernels as such.
    has_counters = bool(process.callback_records.get("counter_collection"))
    return Recording(
        path,
        Rocprofv3Json.name,
        Health(unread=unread),
        joined([one for one in batches if not one.holds_memory_events], gpus, arguments.table()),
        allocations=joined([one for one in batches if one.holds_memory_events], gpus),
        agents=gpus,
        processes={process.metadata.pid: next(iter(process.metadata.command), "")},
        writer="rocprofv3",
        host=process.metadata.node.hostname,
        tool="rocprofv3",
        descriptions={kind: partial(_descriptions, path, kind) for kind in (*_KEYS, "process", "host")},
        conventions=Conventions(
            omits=frozenset({"openmp", "kfd", *["kernel"] * has_counters}),
            lists_agents=True,
            shortens_names=True,
        ),
    )


def _descriptions(path: Path, kind: str) -> Described:
    """Reads the descriptions of one kind of object. The file is parsed again, since most runs never need them."""
    try:
        [process] = _decoded(path.read_bytes(), _Outlines).processes
        if kind == "host":
            return {"": flattened(process.metadata.get("node", {}))}
        if kind == "process":
            command = " ".join(process.metadata.get("command", ()))
            return {"": flattened({**process.metadata, "command": command})}
        name, key = _KEYS[kind]
        return {str(one.get(key)): flattened(one) for one in msgspec.json.decode(getattr(process, name))}
    except (OSError, ValueError, TypeError, AttributeError, RecursionError, msgspec.DecodeError) as error:
        raise Unreadable(f"{path}: the JSON's description of each {kind} cannot be read: {error!s:.200}") from error


def _batch(records: Sequence[Any], fields: Mapping[Column, str], process: _Process) -> Batch:
    def column(attribute: str) -> Ints:
        return _integers(map(attrgetter(attribute), records), len(records))

    columns: dict[Column, Narrow] = {name: column(attribute) for name, attribute in fields.items()}
    columns["process"] = np.full(len(records), process.metadata.pid, np.int64)
    # A record of freed memory has no agent.
    agents = {0: UNKNOWN, **{one.id.handle: one.logical_node_id for one in process.agents}}
    for place in fields.keys() & {"agent", "source", "destination"}:
        found, rows = _described(columns[place], agents, "agent")
        columns[place] = np.array(found)[rows]
    kinds, codes = _described(column("kind"), dict(enumerate(process.strings.buffer_records)), "kind")
    category, sizes = Texts([one.kind for one in kinds], codes), dict[Size, Narrow]()
    if isinstance(records[0], _Dispatch):
        symbols, rows = _described(columns["kernel"], {one.kernel_id: one for one in process.kernel_symbols}, "kernel")
        name = Texts([one.formatted_kernel_name or one.kernel_name for one in symbols], rows)
        columns |= {own: np.array(list(map(attrgetter(key), symbols)))[rows] for own, key in _SYMBOL_FIELDS.items()}
        for size in ("grid", "workgroup"):
            sizes[size] = np.stack([column(f"dispatch_info.{size}_size.{axis}") for axis in "xyz"], axis=1)
    else:
        name = _operations(kinds, codes, column("operation"))
        name = _with_messages(name, columns["correlation"], process.strings.marker_api)
    if isinstance(records[0], _Allocation):
        columns["address"] = _integers((_address(one.address) for one in records), len(records))
    return Batch(category, name, column("start_timestamp"), column("end_timestamp"), columns, sizes)


def _integers(values: Iterable[int], length: int) -> Ints:
    """Converts the values to int64. Values of 2**63 and above become negative, as they do in a database."""
    own = list(values)
    try:
        return np.fromiter(own, np.int64, length)
    except OverflowError:
        return np.array([value % 2**64 for value in own], np.uint64).view(np.int64)


def _address(address: str | int | _Handle) -> int:
    return int(address, 0) if isinstance(address, str) else address if isinstance(address, int) else address.handle


def _described(ids: Narrow, known: Mapping[int, T], what: str) -> tuple[list[T], Narrow]:
    """Looks up ids in `known`. Returns the distinct objects found, and each row's index among them."""
    used, rows = np.unique(ids, return_inverse=True)
    try:
        return [known[one % 2**64] for one in used.tolist()], rows
    except KeyError as error:
        raise _Dangling(f"refers to {what} {error}, which the file does not list") from None


def _operations(kinds: Sequence[_Kind], codes: Narrow, operations: Ints) -> Texts:
    names: list[str] = []
    rows = np.zeros(len(codes), np.int32)
    for code, kind in enumerate(kinds):
        own, places = _described(operations[codes == code], dict(enumerate(kind.operations)), f"{kind.kind} operation")
        rows[codes == code] = len(names) + places
        names += own
    return Texts(names, rows)


def _with_messages(names: Texts, correlation_ids: Narrow, messages: Sequence[_Message]) -> Texts:
    """Names each ROCTx marker after its message, instead of after the ROCTx function that was called."""
    marked = np.array([bool(_HAS_A_MESSAGE(name)) for name in names.distinct])[names.codes]
    if not marked.any():
        return names
    by_id, texts = {one.key: one.value for one in messages}, defaultdict[str, int](count(len(names.distinct)).__next__)
    codes = names.codes.copy()
    codes[marked] = [texts[by_id.get(one, "")] for one in correlation_ids[marked].tolist()]
    return Texts([*names.distinct, *texts], codes)


class _Arguments:
    """Collects the arguments of API calls. Most calls repeat earlier arguments, so each list is decoded only once."""

    def __init__(self) -> None:
        self._sets = defaultdict[bytes, int](count(1).__next__, {b"[]": 0})
        self._of_spans: list[Narrow] = [np.empty(0, np.int32)]

    def add(self, records: Sequence[_Record]) -> None:
        if isinstance(records[0], _Call):
            lists = map(bytes, map(attrgetter("args"), records))
            self._of_spans.append(np.fromiter(map(self._sets.__getitem__, lists), np.int32, len(records)))
        else:
            self._of_spans.append(np.zeros(len(records), np.int32))

    def table(self) -> ArgumentTable:
        decode = msgspec.json.Decoder(list[_Argument]).decode
        pairs = defaultdict[_Argument, int](count().__next__)
        rows = [(number, pairs[one]) for raw, number in self._sets.items() for one in decode(raw)]
        sets, codes = np.array(rows, np.int32).reshape(-1, 2).T
        named = [(one.name, one.value) for one in pairs]
        return ArgumentTable(np.concatenate(self._of_spans), len(self._sets), sets, codes, named, annotated=bool(rows))
