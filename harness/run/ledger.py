"""`ledger-HOST-PID.json`: what a workload says that it really did."""

from dataclasses import dataclass, field
from typing import Literal

FORMAT = 1
HOST = "host"


@dataclass(frozen=True)
class Copies:
    """All transfers from one place to another. A place is a PCI address, or `host`."""

    source: str
    destination: str
    by: Literal["runtime", "kernel", "cpu", "nic"]
    """`runtime` is a `hipMemcpy*` call; `kernel` is one of the workload's own."""
    count: int
    bytes: int
    """In all."""


@dataclass(frozen=True)
class Ledger:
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
    kernels_by_gpu: dict[str, int] = field(default_factory=dict)
    """Launches by PCI address. A workload need not give them."""

    @property
    def runtime_copies(self) -> list[Copies]:
        """Those that the profiler should see. The CPU does a `hipMemcpy` within the host."""
        return [one for one in self.copies if one.by == "runtime" and {one.source, one.destination} != {HOST}]
