"""The `run` part of a rule set: what to launch, and how."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Struct, field

from harness.profiler.plan_step import PlanStep
from harness.rule_keys import INTERNAL, Capability, Modes, Natural, Positive, Text, Version, about

DEFAULT_MODE, BASELINE = "run", "baseline"
Seconds = Annotated[float, about(exclusiveMinimum=0, exclusiveMaximum=1e9)]
Exit = int | Literal["nonzero"]


class Setting(Struct, frozen=True):
    """One environment variable. It is left out where a condition does not hold."""

    name: Annotated[str, INTERNAL]
    value: str | None
    """None takes away what the base or an included rule set gave."""
    since: Version | None = None
    """The first profiler version that knows it."""
    before: Version | None = None
    """The first profiler version that no longer does."""
    requires: Capability | None = None
    """A capability."""


class Preset(Struct, frozen=True):
    workload: Text | None = None
    """A built-in workload. In a rule file, it may also be a folder with a CMakeLists.txt."""
    project: Annotated[str | None, INTERNAL] = None
    """The folder of the user's own CMake project, where `workload` names one."""
    command: Annotated[tuple[str, ...], about(minItems=1, prefixItems=[{"minLength": 1}])] = ()
    """Any program, and its arguments."""
    modes: Modes = (DEFAULT_MODE,)
    flags: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each mode, its tool's flags."""
    attachments: Annotated[Positive, about("How often rocprof-sys-attach attaches.", maximum=100)] = 1
    ranks: Annotated[Positive | None, about("MPI ranks.")] = None
    requires: tuple[Annotated[str, about(ref="gate")], ...] = ()
    """Gates. A closed one skips the launch."""
    exit: Annotated[Exit | None, about(ref="exit")] = None
    formats: Annotated[tuple[str, ...] | None, about("The recordings to expect.")] = None
    args: tuple[str, ...] = ()
    simulated_args: tuple[str, ...] | None = None
    """Stand for `args` under `--simulate`, where a CPU does the GPU's work."""
    emulated_args: tuple[str, ...] | None = None
    """They replace `args` under `--emulator`, which is far slower than a GPU."""
    plan: tuple[PlanStep, ...] | None = None
    """Steps for the workloads `plan` and `cpu/plan`. A file that holds them is the program's last argument."""
    env: Annotated[tuple[Setting, ...], about(ref="env")] = ()
    test_environment: bool = False
    """The program is one of AMD's tests, and gets the OpenMP settings and `ROCPROFSYS_CI` that those expect."""
    labels: Annotated[tuple[Text, ...], about("For ctest and pytest.")] = ()
    test_name: Text | None = None
    """Its name in ctest, if not the rule set's."""
    min_gpus: Natural | None = None
    all_gpus: bool = False
    """The workload uses every GPU that it can see."""
    exclusive: bool = False
    """Under `--jobs`, no other launch runs beside this one."""
    timeout: Annotated[Seconds, about("In seconds.")] = 300
    timeouts: Mapping[str, Seconds] = field(default_factory=dict)
    """For each mode that needs another time limit than `timeout`, its seconds."""
    skip_on: tuple[Text, ...] = ()
    """Regular expressions: a line of the log that matches skips the run."""
    fail_on: tuple[Text, ...] = ()
    """Regular expressions: a line of the log that matches fails the run."""
    must_print: Annotated[tuple[Text, ...], about("Regular expressions that must each match a line of the log.")] = ()
    counters: Annotated[tuple[str, ...], INTERNAL] = ()
    """What the counter checks need from the chosen collector. Empty where `env` names rocprof-sys's events itself."""
    kernels: Annotated[tuple[str, ...], INTERNAL] = ()
    """The kernels that those checks name."""

    @property
    def has_program(self) -> bool:
        return bool(self.workload or self.project or self.command)

    def timeout_of(self, mode: str) -> float:
        return self.timeouts.get(mode, self.timeout)

    @property
    def gpus_needed(self) -> int:
        """The built-in workloads all use a GPU. A program of the user's may not."""
        if self.min_gpus is not None:
            return self.min_gpus
        return 1 if self.workload or self.counters else 0
