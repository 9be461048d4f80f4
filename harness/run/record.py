"""Defines `run.json`, which describes a launch and its machine.

The checks read this file instead of probing the machine that they run on, which may be a different one.
"""

import json
from pathlib import Path
from typing import Literal

from msgspec import Struct, field, to_builtins
from msgspec.structs import replace

from harness.files import write_atomically
from harness.profiler.preset import DEFAULT_MODE, Exit
from harness.redaction import Secrets

FORMAT = 1
FILE_NAME = "run.json"


class Gpu(Struct, frozen=True):
    """One KFD GPU node: a card, or one partition of it."""

    pci: str
    """The GPU's PCI address as HIP gives it, in lower case, such as `0000:05:00.1`."""
    arch: str
    card: int
    """The number of the physical card. All partitions of one card share it."""
    index: int | None
    """The profiler's index for this GPU, or None if it is unknown."""
    usable: bool = True
    """True if the workload could open the GPU and no device mask hid it."""
    xgmi_peers: list[int] = field(default_factory=list)
    """The numbers of the other cards that this GPU reaches over XGMI."""
    metrics_revision: str | None = None
    xgmi_ratings: list[int] = field(default_factory=list)
    """The bandwidth that the driver states for the link to each of `xgmi_peers`, in MB/s, or 0 if it is unknown."""


class Ending(Struct, frozen=True):
    """How a launch ended, or why it was skipped."""

    how: Literal["unfinished", "exited", "signalled", "timeout", "interrupted", "skipped"] = "unfinished"
    code: int | None = None
    """The exit status, the signal number or the time limit in seconds, depending on `how`."""
    reason: str | None = None
    """For a skipped launch, the value of the `Reason` for the skip, such as `no-gpu`."""
    message: str | None = None
    """For a skipped or unfinished launch, the message that gives the cause and any fix."""
    capability: str | None = None
    """The missing capability that caused the launch to be skipped, if any."""

    @property
    def is_ordinary(self) -> bool:
        """True if the program exited by itself.

        It is false for a status from 129 to 159, with which a shell or mpirun reports that a signal killed the program.
        """
        return self.how == "exited" and self.code not in range(129, 160)

    @property
    def succeeded(self) -> bool:
        return (self.how, self.code) == ("exited", 0)

    def __str__(self) -> str:
        wording = {"exited": "exited with {}", "signalled": "died of signal {}", "timeout": "did not end within {} s"}
        return wording.get(self.how, "did not finish").format(self.code)


class Child(Struct, frozen=True):
    """A descendant process of the launcher, observed during the run."""

    pid: int
    parent: int
    program: str
    seconds: float
    """How long the process was observed to run, in seconds."""


class RunRecord(Struct, frozen=True):
    rules: str
    host: str
    started: str
    ending: Ending = Ending()
    simulated: bool = False
    workload: str | None = None
    """The name of the built-in workload, which must write a ledger. It is None for a user's own command."""
    command: list[str] = field(default_factory=list)
    repeat: str | None = None
    environment: dict[str, str] = field(default_factory=dict)
    """The environment variables that the launch set."""
    notes: list[str] = field(default_factory=list)
    """Notes for the user about the launch, such as which inherited settings were dropped."""
    versions: dict[str, str] = field(default_factory=dict)
    """The versions of the software that the launch used, where they are known.

    The keys are `harness`, `profiler` (rocprof-sys), `rocm`, `rocprofiler-sdk`, `rocprofv3`, `rocjitsu`, `kernel`,
    `driver`, `firmware` and `profiler_commit`.
    """
    gpus: list[Gpu] = field(default_factory=list)
    lacks: dict[str, str] = field(default_factory=dict)
    """The capabilities that the run is known to lack, each with the reason."""
    ranks: int | None = None
    """The number of MPI ranks, each of which must have written output."""
    collector: str = "rocprof-sys"
    driver_xgmi: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)
    """Each GPU's XGMI traffic counters before and after the launch, in KB, as read by `amd-smi`.

    An example of an entry is `driver_xgmi["before"]["0000:05:00.0"]["read"]`.
    """
    driver_links: dict[str, dict[str, dict[str, dict[str, int]]]] = field(default_factory=dict)
    """`amd-smi`'s XGMI totals for each link, in KB.

    The keys are `before` or `after`, then the GPU's PCI address, then the peer's PCI address, then `read` or `write`.
    """
    virtual_gpus: bool = False
    """True if the real profiler ran on simulated GPUs."""
    emulated: bool = False
    """True if the GPUs came from AMD's emulator, so that the HIP runtime and rocprofiler-sdk were real too."""
    ending_without_profiler: Ending | None = None
    """How the workload ended in a second run without the profiler.

    The harness makes that run after a failure on the emulator, to see whether the emulator is at fault.
    """
    program_kind: Literal["binary", "script", "static"] = "binary"
    children: list[Child] = field(default_factory=list)
    mode: str = DEFAULT_MODE
    steps: list[list[str]] = field(default_factory=list)
    """All commands of the launch, in order. It is empty if `command` was the only one."""
    expected_exit: Exit = 0
    formats: list[str] | None = None
    """The formats that the launch must write, if the rule set or the launch mode specifies them."""
    closed_gates: dict[str, str] = field(default_factory=dict)
    """The prerequisites that the machine did not meet, each with the reason."""

    def without_secrets(self) -> "RunRecord":
        """Returns a copy with secrets redacted. Earlier releases stored the command and the environment unredacted."""
        secrets = Secrets(self.environment, self.command)
        return replace(
            self,
            command=secrets.in_command(self.command),
            repeat=self.repeat_without_secrets(),
            environment=secrets.in_environment(self.environment),
        )

    def repeat_without_secrets(self) -> str | None:
        return self.repeat and Secrets(self.environment, self.command).in_command([self.repeat])[0]

    def save(self, folder: Path) -> None:
        write_atomically(folder / FILE_NAME, json.dumps({"format": FORMAT, **to_builtins(self)}, indent=1) + "\n")
