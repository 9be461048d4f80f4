"""Classifies HIP calls by name, and parses their arguments as the profiler prints them."""

import re
from collections.abc import Callable
from functools import partial

from harness.profiler.details import UNKNOWN

LAST_IMPLICIT_STREAM = 2
"""The stream handles 0 to 2 are the null, legacy and per-thread streams. Each device has its own set of them."""
MAX_BLOCK_THREADS = 1024
MAX_THREADS_PER_AXIS = 2**32 - 1
SIGNAL_MEMORY = 2
"""With this flag, `hipExtMallocWithFlags` creates a signal and allocates nothing."""

HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE = 1, 2, 3
"""The directions of a copy, with their values in `hipMemcpyKind`."""
DIRECTIONS = {HOST_TO_DEVICE: "host-to-device", DEVICE_TO_HOST: "device-to-host", DEVICE_TO_DEVICE: "device-to-device"}
_COPY_KINDS = {"HostToHost": 0, "HostToDevice": 1, "DeviceToHost": 2, "DeviceToDevice": 3, "Default": 4}


def _calls(pattern: str) -> Callable[[str], object]:
    """Returns a function that tests whether a HIP call's name is `hip` followed by `pattern`.

    It also accepts the `_spt` (per-thread stream) variant of the name. The pattern is compiled on first use.
    """
    return partial(re.fullmatch, f"hip({pattern})(_spt)?")


is_per_thread = partial(re.search, "_spt$")
launches = _calls("(Ext|Hcc)?(Module)?Launch(Cooperative)?Kernel|(Drv)?LaunchKernelExC?|LaunchByPtr|ExtLaunchKernel")
may_run_kernels = _calls(r".*Launch.*")
starts_no_work = _calls(r"(Get|PeekAt)LastError|GetError\w+|EventElapsedTime")
finishes_its_work = _calls(r"(Host)?(Malloc|Free)|[GS]etDevice\w*|(Event|Stream)Create\w*")
"""Matches the calls, such as `hipMalloc`, during which the runtime may use the GPU to load code or clear memory.

That GPU work has always finished when the call returns.
"""
fills = _calls(r"Memset\w*")
launches_graph = _calls("GraphLaunch")
changes_graph = _calls(r"GraphExecUpdate|GraphNodeSetEnabled")
edits_graph = _calls(
    r"Graph(Add(Kernel|ChildGraph)?Node|(Exec)?(Kernel|ChildGraph)?Node(SetParams|SetEnabled)|ExecUpdate|DestroyNode"
    r"|\w+Dependencies)|Stream(BeginCaptureToGraph|UpdateCaptureDependencies)\w*"
)
"""Matches the calls after which a graph's kernels, or their order, may differ from what was captured."""
instantiates_graph = _calls(r"GraphInstantiate\w*")
launches_host_function = _calls("LaunchHostFunc")
allocates_on_device = _calls("Malloc|ExtMallocWithFlags")
allocates_on_host = _calls("Host(Malloc|Alloc)")
copies = _calls(r"(Drv)?Memcpy.*")
copies_contiguous = _calls("Memcpy(Peer|[HD]to[HD]|(To|From)Symbol)?(Async)?|MemcpyWithStream")
"""Matches the copy calls whose `sizeBytes` argument is the total number of bytes moved."""
copies_a_rectangle = _calls("Memcpy2D(Async)?")
copies_to_a_peer = _calls("MemcpyPeer(Async)?")
waits_for_its_copy = _calls("Memcpy(DtoH|WithStream)?")
"""Matches the copy calls that block until the copy has finished, if its destination is host memory."""
waits_for_stream = _calls("StreamSynchronize")
waits_for_device = _calls("DeviceSynchronize")
waits_for_event = _calls("EventSynchronize")
makes_stream_wait = _calls("StreamWaitEvent")
records_event = _calls("EventRecord(WithFlags)?")
may_record_event = _calls(r"GraphLaunch|(Ext|Hcc)\w*Launch\w*")
"""Matches the launches that can record an event without a call of `hipEventRecord`."""
destroys_event = _calls("EventDestroy")
drains_device = _calls("Free|DeviceReset")
"""Matches the calls that wait for a device to be idle, though not necessarily the thread's current device."""
blocks = _calls(r"\w*Synchronize|Memcpy")
creates_stream = _calls(r"StreamCreate\w*|ExtStreamCreateWithCUMask")
destroys_stream = _calls("StreamDestroy")
begins_capture = _calls(r"StreamBeginCapture\w*")
ends_capture = _calls("StreamEndCapture")
sets_device = _calls("SetDevice")
sets_device_unseen = _calls("SetValidDevices|Ctx(Create|SetCurrent|PushCurrent|PopCurrent)")
counts_devices = _calls("GetDeviceCount")
names_an_error = _calls("(Drv)?GetError(String|Name)")
takes_memory = _calls(r"(Ext)?Malloc\w*|MemAlloc\w*|MemCreate|GetSymbolAddress|ModuleGetGlobal|Memcpy\w+Symbol\w*")
frees_on_host = _calls("HostFree")
frees_memory = _calls("Free(Async)?")
pins_host_memory = _calls(r"Host(Malloc|Alloc|Register)|(Malloc|MemAlloc)Host|ExtHostAlloc")
shares_memory = _calls(r"MallocManaged|HostGetDevicePointer|Ipc\w+|Mem(Map|PoolImport\w+)")
"""Matches the calls that map or share memory, after which a copy's `kind` argument may not give its real direction."""


def number(text: str) -> int:
    """Parses a decimal count, or a handle or address in hex. Returns UNKNOWN for any other text."""
    if text in ("(null)", "(nil)", "nullptr"):
        return 0
    return int(text, 0) if re.fullmatch(r"0x[0-7]?[0-9a-f]{1,15}|0|[1-9]\d{0,17}", text) else UNKNOWN


def value(argument: str, text: str) -> int:
    """Parses the text of a HIP call's argument as an integer.

    The text may be a number, an address or a `hipMemcpyKind`. If `argument` names an axis, as in `numBlocks.x`, the
    text is a `dim3` and that axis is returned.
    """
    if axis := argument.partition(".")[2]:
        return extent(axis, text)
    return (
        int(text) if re.fullmatch(r"-\d{1,18}", text) else _COPY_KINDS.get(text.removeprefix("hipMemcpy"), number(text))
    )


def error(text: str) -> int:
    """Parses a printed `hipError_t`. Returns 0 for success and 1 for any error."""
    return int(text not in ("0", "Success", "hipSuccess"))


def extent(axis: str, text: str) -> int:
    """Returns the size along one axis of a `dim3` that is printed as `{z=1, y=32, x=32}`."""
    found = re.search(rf"{axis}=(\d{{1,10}})", text)
    return int(found[1]) if found else UNKNOWN


def direction_code(words: str) -> int:
    return next((code for code, own in DIRECTIONS.items() if own == words), UNKNOWN)


def direction(text: str) -> int:
    """Returns the copy direction in a `kind` argument or a call's name. It is UNKNOWN for `hipMemcpyDefault`."""
    for code, spellings in enumerate(
        ("HostToDevice|HtoD|^1$", "DeviceToHost|DtoH|^2$", "DeviceToDevice|DtoD|Peer|^3$"), 1
    ):
        if re.search(spellings, text):
            return code
    return UNKNOWN
