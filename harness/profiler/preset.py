"""Defines the `run` object of a rule set, which says what to launch and how."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Struct, field

from harness.profiler.plan_step import PlanStep
from harness.rule_keys import INTERNAL, Capability, Modes, Natural, Positive, Text, Version, about

DEFAULT_MODE, BASELINE = "run", "baseline"
Seconds = Annotated[float, about(exclusiveMinimum=0, exclusiveMaximum=1e9)]
Exit = int | Literal["nonzero"]


class Setting(Struct, frozen=True):
    """One environment variable. It is set only if its conditions are met."""

    name: Annotated[str, INTERNAL]
    value: str | None
    """The variable's value. With `null`, the variable is left unset, even if an included rule set sets it."""
    since: Version | None = None
    """The variable is set only if the profiler has this version or a later one."""
    before: Version | None = None
    """The variable is set only if the profiler is older than this version."""
    requires: Capability | None = None
    """A capability that the variable needs. If the run is known to lack that capability, the variable is not set."""


class Preset(Struct, frozen=True):
    workload: Text | None = None
    """The name of a built-in workload, or a folder with a CMakeLists.txt. It is built and then launched."""
    project: Annotated[str | None, INTERNAL] = None
    """The folder of the user's own CMake project. It is set only if `workload` is a folder, not a built-in name."""
    command: Annotated[tuple[str, ...], about(minItems=1, prefixItems=[{"minLength": 1}])] = ()
    """The program to launch in place of a workload, and its arguments. It runs in the run folder."""
    modes: Modes = (DEFAULT_MODE,)
    """The launch modes. The program is launched once in each."""
    flags: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The flags to pass to the profiler's tool in each mode, such as `{"sample": ["-f", "100"]}`."""
    attachments: Annotated[Positive, about(maximum=100)] = 1
    """How many times `rocprof-sys-attach` attaches to the program. Each attachment writes a folder of its own."""
    ranks: Positive | None = None
    """The number of MPI ranks to start, with `mpiexec` or the command that `--mpi` gives."""
    requires: tuple[Annotated[str, about(ref="gate")], ...] = ()
    """The prerequisites of the launch. The launch is skipped on a machine that lacks one."""
    exit: Annotated[Exit | None, about(ref="exit")] = None
    formats: tuple[str, ...] | None = None
    """The formats that the launch must write, out of `perfetto`, `rocpd`, `timemory`, `causal`, `coverage` and
    `unified-memory`. Give `[]` for a launch that writes none.
    """
    args: tuple[str, ...] = ()
    """The workload's arguments."""
    simulated_args: tuple[str, ...] | None = None
    """These arguments replace `args` under `--simulate`, where a CPU does the GPU's work."""
    emulated_args: tuple[str, ...] | None = None
    """These arguments replace `args` under `--emulator`, which is far slower than a GPU."""
    plan: tuple[PlanStep, ...] | None = None
    """The steps that the workloads `plan` and `cpu/plan` carry out. They are passed as a file, in the last argument."""
    env: Annotated[tuple[Setting, ...], about(ref="env")] = ()
    test_environment: bool = False
    """If true, the program gets `ROCPROFSYS_CI` and the OpenMP settings that AMD's own tests set."""
    labels: Annotated[tuple[Text, ...], about("The labels by which ctest and pytest can select the test.")] = ()
    test_name: Text | None = None
    """The test's name in ctest. By default it is the rule set's name."""
    min_gpus: Natural | None = None
    """The launch is skipped if fewer GPUs are usable. The default is 1 for a `workload`, and 0 for a `command`."""
    all_gpus: bool = False
    """Set this to true if the workload uses every GPU that is visible to it."""
    exclusive: bool = False
    """If true, `--jobs` runs no other launch at the same time as this one."""
    timeout: Annotated[Seconds, about("The time limit of the launch, in seconds. `--timeout` overrides it.")] = 300
    timeouts: Mapping[str, Seconds] = field(default_factory=dict)
    """Time limits in seconds that replace `timeout` in single modes, such as `{"instrument": 900}`."""
    skip_on: tuple[Text, ...] = ()
    """The run is skipped if a line of the log matches one of these regular expressions."""
    fail_on: tuple[Text, ...] = ()
    """The run fails if a line of the log matches one of these regular expressions."""
    must_print: Annotated[tuple[Text, ...], about("Regular expressions that must each match a line of the log.")] = ()
    counters: Annotated[tuple[str, ...], INTERNAL] = ()
    """The hardware counters that the checks need. It is empty if `env` sets ROCPROFSYS_ROCM_EVENTS itself."""
    kernels: Annotated[tuple[str, ...], INTERNAL] = ()
    """The names of the kernels that the counter checks refer to."""

    @property
    def has_program(self) -> bool:
        return bool(self.workload or self.project or self.command)

    def timeout_of(self, mode: str) -> float:
        return self.timeouts.get(mode, self.timeout)

    @property
    def gpus_needed(self) -> int:
        """Returns the number of GPUs that the launch needs.

        This is `min_gpus` if the rule set gives it. Otherwise it is 1 if the launch has a `workload` or collects
        hardware counters, and 0 if not.
        """
        if self.min_gpus is not None:
            return self.min_gpus
        return 1 if self.workload or self.counters else 0
