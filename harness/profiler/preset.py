"""The `run` part of a rule set: what to launch, and how."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, field

DEFAULT_MODE, BASELINE = "run", "baseline"
Exit = int | Literal["nonzero"]


class Setting(Struct, frozen=True):
    """One environment variable. It is left out where a condition does not hold."""

    name: str
    value: str | None
    """None takes away what the base or an included rule set gave."""
    since: str | None = None
    """The first profiler version that knows it."""
    before: str | None = None
    """The first profiler version that no longer does."""
    requires: str | None = None
    """A capability."""


class Preset(Struct, frozen=True):
    workload: str | None = None
    """A built-in one."""
    project: str | None = None
    """The folder of the user's own CMake project, where `workload` names one."""
    command: tuple[str, ...] = ()
    modes: tuple[str, ...] = (DEFAULT_MODE,)
    flags: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By mode."""
    attachments: int = 1
    ranks: int | None = None
    requires: tuple[str, ...] = ()
    """Gates."""
    exit: Exit | None = None
    formats: tuple[str, ...] | None = None
    args: tuple[str, ...] = ()
    simulated_args: tuple[str, ...] | None = None
    """Stand for `args` under `--simulate`, where a CPU does the GPU's work."""
    emulated_args: tuple[str, ...] | None = None
    """They replace `args` under `--emulator`, which is far slower than a GPU."""
    env: tuple[Setting, ...] = ()
    test_environment: bool = False
    """The program is one of AMD's tests, and gets the OpenMP settings and `ROCPROFSYS_CI` that those expect."""
    labels: tuple[str, ...] = ()
    test_name: str | None = None
    """Its name in ctest, if not the rule set's."""
    min_gpus: int | None = None
    all_gpus: bool = False
    """The workload uses every GPU that it can see."""
    timeout: float = 300
    skip_on: tuple[str, ...] = ()
    """Regular expressions for a line of the log. So are the next two."""
    fail_on: tuple[str, ...] = ()
    must_print: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()
    """What the counter checks need from the chosen collector. Empty where `env` names rocprof-sys's events itself."""
    kernels: tuple[str, ...] = ()
    """The kernels that those checks name."""

    @property
    def has_program(self) -> bool:
        return bool(self.workload or self.project or self.command)

    @property
    def gpus_needed(self) -> int:
        """The built-in workloads all use a GPU. A program of the user's may not."""
        if self.min_gpus is not None:
            return self.min_gpus
        return 1 if self.workload or self.counters else 0
