"""What the harness needs of a launch mode or a collector. Each one is a module in `tools/`."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import ClassVar

from msgspec import Struct, field

from harness.profiler import families
from harness.profiler.preset import Preset
from harness.registry import classes_in

DEFAULT_TOOL = "rocprof-sys"

Step = list[str]
"""One command line."""
PID = "\0pid"
"""In a step, it stands for the id of the process that `target` started."""


class Device(Struct, frozen=True):
    """The GPU whose counters are read."""

    root: Path
    arch: str
    number: int = 0
    """Among the GPUs that this job can see."""
    kfd_number: int = 0
    """Among all that the driver has."""
    beside_other_archs: bool = False


class Request(Struct, frozen=True):
    executable: Path
    program: Sequence[str]
    preset: Preset
    folder: Path
    device: Device
    events: Sequence[str]
    rocm: str | None
    launcher: Path
    """`rocprof-sys-run`."""
    version: str
    """The profiler's."""
    flags: Sequence[str] = ()
    settings: Mapping[str, str] = field(default_factory=dict)
    """The variables that the launch sets."""
    python: Path | None = None
    """The interpreter that the profiler's bindings were built for."""


class Target(Struct, frozen=True):
    command: Step
    env: Mapping[str, str]
    outlives: bool
    """It must still run after the steps. Otherwise it is waited for, since it writes the files as it ends."""


class Tool:
    name: ClassVar[str]
    mode: ClassVar[str | None] = None
    """It is set for the ways to launch with rocprof-sys."""
    traces: ClassVar[bool] = False
    """A tool that writes a trace serves every rule set. Any other serves only those about hardware counters."""
    gate: ClassVar[str | None] = None
    instruments: ClassVar[bool] = False
    """Dyninst changes the program, and links it to the profiler's libraries."""
    formats: ClassVar[tuple[str, ...] | None] = None
    """What it leaves, where that is not a trace or a database."""

    def program(self, version: str, preset: Preset) -> str | None:
        """The one of the profiler's programs that a mode runs, besides the launcher."""
        return None

    def preparations(self, request: Request) -> list[Step]:
        """Commands that run first, and once however many ranks there are."""
        return []

    def target(self, request: Request) -> Target | None:
        """A program that runs beside the steps."""
        return None

    def steps(self, request: Request) -> list[Step]:
        """The commands to run in turn. It may write an input file into the run folder."""
        raise NotImplementedError

    def settings(self, events: Sequence[str]) -> dict[str, str]:
        return {}

    def lacks(self, rocm: str | None) -> dict[str, str]:
        """The capabilities of rocprof-sys that this tool does not have, each with the cause."""
        return {}

    def adjusted(self, settings: Mapping[str, str], rocm: str | None) -> dict[str, str]:
        """The settings with those turned off that this tool cannot follow. Checks read them to know what to expect."""
        return dict(settings)

    def events(self, counters: Sequence[str], device: Device) -> tuple[list[str], dict[str, str]]:
        """The counters as this tool spells them, and the cause for each that cannot be had."""
        lacks = {counter: cause for counter in counters if (cause := families.absence(counter, device.arch))}
        return [name for counter in counters for name in families.events(counter, device.arch)], lacks

    def why_unsupported(self, arch: str) -> str | None:
        return None

    def refuse(self, preset: Preset, command: Sequence[str], out: Path) -> None:
        """Raises `UsageError` for a call that this tool cannot serve on any machine."""


class Mode(Tool):
    """A way to launch with rocprof-sys."""

    traces = True

    def settings(self, events: Sequence[str]) -> dict[str, str]:
        return {"ROCPROFSYS_ROCM_EVENTS": ",".join(events)} if events else {}

    def events(self, counters: Sequence[str], device: Device) -> tuple[list[str], dict[str, str]]:
        events, lacks = super().events(counters, device)
        # It aborts when any GPU, even an idle one, lacks a counter that is not meant for one GPU alone.
        if device.beside_other_archs:
            events = [f"{event}:device={device.number}" for event in events]
        return events, lacks


@cache
def tools() -> dict[str, Tool]:
    return {kind.name: kind() for kind in classes_in("harness.profiler.tools", Tool)}


def modes() -> dict[str, Tool]:
    return {tool.mode: tool for tool in tools().values() if tool.mode}


def expected_formats(preset: Preset, mode: str) -> tuple[str, ...] | None:
    """None stands for whichever of a trace and a database the settings ask for."""
    if modes()[mode].formats is not None and preset.modes != (mode,):  # the rule set's are for its other modes
        return modes()[mode].formats
    if preset.formats is not None:
        return preset.formats
    return () if preset.exit else modes()[mode].formats


def collectors() -> list[str]:
    return [name for name, tool in tools().items() if not tool.mode or name == DEFAULT_TOOL]


def counter_list(request: Request) -> Path:
    """Writes the input file that both rocprof and rocprofv3 read."""
    path = request.folder / "counters.txt"
    path.write_text(f"pmc: {' '.join(request.events)}\n")
    return path
