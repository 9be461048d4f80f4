"""`run.json`: what a launch knew about itself. Checks ask this, never the machine that they run on."""

import json
from pathlib import Path
from typing import Literal

from msgspec import Struct, field, to_builtins
from msgspec.structs import replace

from harness.files import write_whole
from harness.profiler.preset import DEFAULT_MODE, Exit
from harness.redaction import Secrets

FORMAT = 1
FILE_NAME = "run.json"


class Gpu(Struct, frozen=True):
    """One KFD GPU node: a card, or one partition of it."""

    pci: str
    """As HIP gives it, in lower case: `0000:05:00.1`."""
    arch: str
    card: int
    """The same for the partitions of one card."""
    index: int | None
    """The profiler's number for it, where that is known."""
    usable: bool = True
    """The workload could open it, and no mask hid it."""
    xgmi_peers: list[int] = field(default_factory=list)
    """The other cards that it reaches over XGMI."""
    metrics_revision: str | None = None
    xgmi_ratings: list[int] = field(default_factory=list)
    """For each of its peers, the MB/s that the driver gives for the connection, or 0."""


class Ending(Struct, frozen=True):
    how: Literal["unfinished", "exited", "signalled", "timeout", "interrupted", "skipped"] = "unfinished"
    code: int | None = None
    """The exit status, the signal's number or the time limit in seconds."""
    reason: str | None = None
    """For a skip before the launch: a `Reason`."""
    message: str | None = None
    """For a skip before the launch: why, and what to do about it."""
    capability: str | None = None
    """For a skip before the launch: what was lacking."""

    @property
    def is_ordinary(self) -> bool:
        """A shell or an MPI launcher passes a signal on as 128 plus its number."""
        return self.how == "exited" and self.code not in range(129, 160)

    @property
    def succeeded(self) -> bool:
        return (self.how, self.code) == ("exited", 0)

    def __str__(self) -> str:
        wording = {"exited": "exited with {}", "signalled": "died of signal {}", "timeout": "did not end within {} s"}
        return wording.get(self.how, "did not finish").format(self.code)


class Child(Struct, frozen=True):
    """A process that was seen below the launcher."""

    pid: int
    parent: int
    program: str
    seconds: float
    """How long it was seen to live."""


class RunRecord(Struct, frozen=True):
    rules: str
    host: str
    started: str
    ending: Ending = Ending()
    simulated: bool = False
    workload: str | None = None
    """The built-in workload, which must leave a ledger. None for a user's own command."""
    command: list[str] = field(default_factory=list)
    repeat: str | None = None
    environment: dict[str, str] = field(default_factory=dict)
    """What the launch set."""
    notes: list[str] = field(default_factory=list)
    """What the user should know, such as inherited settings that were left out."""
    versions: dict[str, str] = field(default_factory=dict)
    """Of `harness`, `profiler` (rocprof-sys), `rocm`, `rocprofiler-sdk`, `rocprofv3` and `rocjitsu`, and of the
    `kernel`, `driver`, `firmware` and `profiler_commit`, where known."""
    gpus: list[Gpu] = field(default_factory=list)
    lacks: dict[str, str] = field(default_factory=dict)
    """Capabilities that the run is known not to have had, each with the cause."""
    ranks: int | None = None
    """How many processes must have left output."""
    collector: str = "rocprof-sys"
    driver_xgmi: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)
    """`amd-smi`'s totals in KB: `before` or `after`, then the PCI address, then `read` or `write`."""
    driver_links: dict[str, dict[str, dict[str, dict[str, int]]]] = field(default_factory=dict)
    """The same totals for single links: the peer's PCI address comes before `read` or `write`."""
    virtual_gpus: bool = False
    """The machine was simulated, and the profiler was real."""
    emulated: bool = False
    """The GPUs were AMD's emulator's, so the HIP runtime and rocprofiler-sdk were real too."""
    ending_without_profiler: Ending | None = None
    """After a workload has failed on the emulator, it runs there again by itself."""
    program_kind: Literal["binary", "script", "static"] = "binary"
    children: list[Child] = field(default_factory=list)
    mode: str = DEFAULT_MODE
    steps: list[list[str]] = field(default_factory=list)
    """Every command, where `command` is one of several."""
    expected_exit: Exit = 0
    formats: list[str] | None = None
    """The recordings to expect, where the rule set or the mode says."""
    closed_gates: dict[str, str] = field(default_factory=dict)
    """Each with its cause."""

    def without_secrets(self) -> "RunRecord":
        """Records that earlier releases wrote hold the command and the variables as they were given."""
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
        write_whole(folder / FILE_NAME, json.dumps({"format": FORMAT, **to_builtins(self)}, indent=1) + "\n")
