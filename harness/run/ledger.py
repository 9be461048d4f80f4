"""`ledger-HOST-PID.json`: what a workload says that it really did."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from harness.result import Measurement

FORMAT = 1
HOST = "host"
FIRST_COLUMNS = ("thread", "start", "end", "result")

Count = Annotated[int, Meta(ge=0)]


def direction(source: str, destination: str) -> str:
    """Such as `host-to-device`."""
    return "-to-".join("host" if place == HOST else "device" for place in (source, destination))


class Copies(Struct, frozen=True):
    """All transfers from one place to another. A place is a PCI address, or `host`."""

    source: str
    destination: str
    by: Literal["runtime", "kernel", "cpu", "nic"]
    """`runtime` is a `hipMemcpy*` call; `kernel` is one of the workload's own."""
    count: int
    bytes: int
    """In all."""


class Region(Struct, frozen=True):
    """All calls of one name at one place in a thread's call tree.

    The profiler reads its clock between the workload's outer and inner readings, so those bound what it may record.
    """

    name: str
    within: tuple[str, ...]
    """The regions around it, the outermost first."""
    depth: int
    count: int
    inner_ns: int
    outer_ns: int
    shortest_ns: int
    """By the inner readings."""
    longest_ns: int
    """By the outer readings. So are the next two, on `CLOCK_BOOTTIME`."""
    first_start: int
    last_end: int
    bytes: int = 0
    domain: str = ""
    """Such as `openmp`, where a library reports the region. The ledger then lists every region of that domain."""
    opaque: bool = False
    """A library may make calls of its own within it, and those are not listed."""


class Thread(Struct, frozen=True):
    tid: int
    regions: list[Region]


class Usage(Struct, frozen=True):
    """The kernel's account of the process at one time, in bytes and nanoseconds."""

    time: int
    memory: int
    page_faults: int
    user_time: int


class EventTable(Struct, frozen=True):
    """Events of one kind and name. The tables' rows follow one another in `ledger-HOST-PID.bin`.

    A row is little-endian 64-bit integers: the thread, the start, the end, the result, and then one for each field.
    """

    kind: str
    """`call`, `rccl`, `kernel`, `copy`, `allocation`, `region` or `stack`. Any other kind is read and not compared."""
    name: str
    rows: Count
    fields: tuple[str, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)
    """Texts that all rows share, such as their GPU."""
    left_out: Count = 0
    """Further events, for which the workload had no room. The totals include them."""

    @property
    def width(self) -> int:
        return len(FIRST_COLUMNS) + len(self.fields)


class Ledger(Struct, frozen=True):
    workload: str
    host: str
    pid: int
    rank: int | None
    verified: bool
    """The workload ran to its end and found its results right."""
    gpus: list[str]
    """The PCI addresses of the GPUs that it gave work to."""
    calls: dict[str, int]
    """HIP runtime calls by name. A kernel launch is one `hipLaunchKernel`."""
    kernels: dict[str, int]
    """Launches by plain name: no namespace, template arguments or parameters."""
    copies: list[Copies]
    libraries: list[str]
    """Libraries that make HIP calls and launch kernels of their own, so that the counts are lower bounds."""
    kernels_by_gpu: dict[str, int] | None = None
    """Launches by PCI address. A workload need not give them."""
    measurements: list[Measurement] | None = None
    """A workload need not give them. The built-in ones that time copies do."""
    parent: int | None = None
    """The process that forked this one, where the workload did."""
    started: int = 0
    ended: int = 0
    threads: list[Thread] = field(default_factory=list)
    """In the order in which they began."""
    cpu_ns: dict[str, int] = field(default_factory=dict)
    """By function."""
    rests: list[tuple[Usage, Usage]] = field(default_factory=list)
    """Before and after each stretch in which the workload did nothing."""
    events: list[EventTable] | None = None
    """A workload need not give them. It is then compared by its totals."""

    def count(self, kind: str) -> int:
        """How many events of this kind a profiler should see, by the totals."""
        counts = {
            "call": self.calls.values(),
            "kernel": self.kernels.values(),
            "copy": (copies.count for copies in self.runtime_copies),
            "region": (region.count for thread in self.threads for region in thread.regions),
        }
        return sum(counts.get(kind, ()))

    @property
    def runtime_copies(self) -> list[Copies]:
        """Those that the profiler should see. The CPU does a `hipMemcpy` within the host."""
        return [one for one in self.copies if one.by == "runtime" and {one.source, one.destination} != {HOST}]
