"""Defines the format of `ledger-HOST-PID.json`, the workload's own record of what it did."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from harness.result import Measurement

FORMAT = 1
HOST = "host"
FIRST_COLUMNS = ("thread", "start", "end", "result")

Count = Annotated[int, Meta(ge=0)]


def direction(source: str, destination: str) -> str:
    """Returns the direction of a copy, such as `host-to-device`. Each argument is a PCI address or `host`."""
    return "-to-".join("host" if place == HOST else "device" for place in (source, destination))


class Copies(Struct, frozen=True):
    """The totals of all transfers from one source to one destination. Each is a GPU's PCI address, or `host`."""

    source: str
    destination: str
    by: Literal["runtime", "kernel", "cpu", "nic"]
    """How the transfers were made: `runtime` means a `hipMemcpy*` call, and `kernel` means a workload's kernel."""
    count: int
    bytes: int
    """The total size of the transfers."""


class Region(Struct, frozen=True):
    """The call count and total time of one node in a thread's call tree.

    The workload times each call twice. The inner duration is measured just inside the region's begin and end markers,
    and the outer duration just outside them. The duration that the profiler records must lie between the two.
    """

    name: str
    within: tuple[str, ...]
    """The names of the enclosing regions, the outermost first."""
    depth: int
    count: int
    inner_ns: int
    outer_ns: int
    shortest_ns: int
    """The duration of the shortest call, measured just inside the region's begin and end markers."""
    longest_ns: int
    """The duration of the longest call, measured just outside the region's begin and end markers.

    The timestamps `first_start` and `last_end` are also taken outside the markers, on `CLOCK_BOOTTIME`.
    """
    first_start: int
    last_end: int
    bytes: int = 0
    domain: str = ""
    """The library whose calls the profiler records as this region, such as `openmp`.

    Setting it declares that the ledger lists every region of that library.
    """
    opaque: bool = False
    """True if a library may make internal calls inside this region, which the ledger does not list."""


class Thread(Struct, frozen=True):
    tid: int
    regions: list[Region]


class Usage(Struct, frozen=True):
    """The process's resource usage as Linux reported it at one moment, in bytes and nanoseconds."""

    time: int
    memory: int
    page_faults: int
    user_time: int


class EventTable(Struct, frozen=True):
    """Describes a table of events that have the same kind and name.

    The rows of all tables are stored consecutively in `ledger-HOST-PID.bin`. Each row consists of little-endian 64-bit
    integers: the thread, the start, the end, the result, and then one value for each field.
    """

    kind: str
    """The kind of event: `call`, `rccl`, `kernel`, `copy`, `allocation`, `region` or `stack`.

    Events of any other kind are accepted, but not compared.
    """
    name: str
    rows: Count
    fields: tuple[str, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)
    """Text values that are the same for all rows, such as their GPU."""
    left_out: Count = 0
    """The number of events that did not fit in the workload's buffer. The ledger's totals include them."""

    @property
    def width(self) -> int:
        return len(FIRST_COLUMNS) + len(self.fields)


class Ledger(Struct, frozen=True):
    workload: str
    host: str
    pid: int
    rank: int | None
    verified: bool
    """True if the workload ran to its end and verified its own results."""
    gpus: list[str]
    """The PCI addresses of the GPUs that the workload used."""
    calls: dict[str, int]
    """The number of HIP runtime calls, by name. A kernel launch counts as one `hipLaunchKernel`."""
    kernels: dict[str, int]
    """The number of launches, by kernel name without namespace, template arguments or parameters."""
    copies: list[Copies]
    libraries: list[str]
    """The libraries in use that make their own HIP calls and kernel launches.

    If there are any, the ledger's counts are only lower bounds.
    """
    kernels_by_gpu: dict[str, int] | None = None
    """The number of kernel launches on each GPU, by PCI address. This field is optional."""
    measurements: list[Measurement] | None = None
    """The workload's own measurements. This field is optional; the built-in workloads that time copies fill it."""
    parent: int | None = None
    """The id of the parent process, if the workload forked this process."""
    started: int = 0
    ended: int = 0
    threads: list[Thread] = field(default_factory=list)
    """The workload's threads, in the order in which they started."""
    cpu_ns: dict[str, int] = field(default_factory=dict)
    """The CPU time of each function, in nanoseconds."""
    rests: list[tuple[Usage, Usage]] = field(default_factory=list)
    """The resource usage before and after each period in which the workload was idle."""
    events: list[EventTable] | None = None
    """The tables of individual events. Without them, only the ledger's totals are compared."""

    def count(self, kind: str) -> int:
        """Returns how many events of this kind a profiler should record, according to the ledger's totals."""
        counts = {
            "call": self.calls.values(),
            "kernel": self.kernels.values(),
            "copy": (copies.count for copies in self.runtime_copies),
            "region": (region.count for thread in self.threads for region in thread.regions),
        }
        return sum(counts.get(kind, ()))

    @property
    def runtime_copies(self) -> list[Copies]:
        """The copies that a profiler should record: all `hipMemcpy*` copies except those from host to host."""
        return [one for one in self.copies if one.by == "runtime" and {one.source, one.destination} != {HOST}]
