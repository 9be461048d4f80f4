"""Defines the interface of a launch mode or a counter collector. Each one is a class in `tools/`."""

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
"""One command line, as a list of arguments."""
PID = "\0pid"
"""A placeholder in a command line. It is replaced with the process id of the program to attach to."""


class Device(Struct, frozen=True):
    """The GPU whose counters are read."""

    root: Path
    arch: str
    number: int = 0
    """The GPU's index among the GPUs that this job can see."""
    kfd_number: int = 0
    """The GPU's index among all GPUs that the KFD driver lists."""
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
    """The path of `rocprof-sys-run`."""
    version: str
    """The profiler's version."""
    flags: Sequence[str] = ()
    settings: Mapping[str, str] = field(default_factory=dict)
    """The environment variables that the launch sets."""
    python: Path | None = None
    """The interpreter that the profiler's bindings were built for."""


class Target(Struct, frozen=True):
    command: Step
    env: Mapping[str, str]
    outlives: bool
    """True if the background program must still be running after the steps have finished.

    Otherwise the harness waits for it to exit and write its files.
    """


class Tool:
    name: ClassVar[str]
    mode: ClassVar[str | None] = None
    """The value of `--mode` that selects this tool. It is None for tools other than rocprof-sys, such as perf."""
    traces: ClassVar[bool] = False
    """True if the tool writes a trace, and so can run any rule set. Other tools run only hardware counter rule sets."""
    prerequisite: ClassVar[str | None] = None
    instruments: ClassVar[bool] = False
    """True if the tool uses Dyninst to modify the program and link it to the profiler's libraries."""
    formats: ClassVar[tuple[str, ...] | None] = None
    """The formats that the tool writes, or None if it writes the usual trace or database."""

    def program(self, version: str, preset: Preset) -> str | None:
        """Returns the name of the profiler executable that this mode needs besides `rocprof-sys-run`, if any."""
        return None

    def preparations(self, request: Request) -> list[Step]:
        """Returns the commands to run before the steps. They run once, however many ranks there are."""
        return []

    def target(self, request: Request) -> Target | None:
        """Returns the program to run in the background during the steps, if the tool attaches to one."""
        return None

    def steps(self, request: Request) -> list[Step]:
        """Returns the commands to run, in order. This method may write an input file into the run folder."""
        raise NotImplementedError

    def settings(self, events: Sequence[str]) -> dict[str, str]:
        return {}

    def lacks(self, rocm: str | None) -> dict[str, str]:
        """Returns the rocprof-sys capabilities that this tool does not have, each with the reason."""
        return {}

    def adjusted(self, settings: Mapping[str, str], rocm: str | None) -> dict[str, str]:
        """Returns the settings with every feature that this tool lacks turned off, so that no check expects it."""
        return dict(settings)

    def events(self, counters: Sequence[str], device: Device) -> tuple[list[str], dict[str, str]]:
        """Returns this tool's event names for the counters, and the reason for each counter that is unavailable."""
        lacks = {counter: cause for counter in counters if (cause := families.absence(counter, device.arch))}
        return [name for counter in counters for name in families.events(counter, device.arch)], lacks

    def why_unsupported(self, arch: str) -> str | None:
        return None

    def refuse(self, preset: Preset, command: Sequence[str], out: Path) -> None:
        """Raises `UsageError` for a request that this tool cannot run on any machine."""


class Mode(Tool):
    """The base class of the ways to launch a program with rocprof-sys."""

    traces = True

    def settings(self, events: Sequence[str]) -> dict[str, str]:
        return {"ROCPROFSYS_ROCM_EVENTS": ",".join(events)} if events else {}

    def events(self, counters: Sequence[str], device: Device) -> tuple[list[str], dict[str, str]]:
        events, lacks = super().events(counters, device)
        # rocprof-sys aborts if any GPU, even an idle one, lacks a counter, unless the counter is limited to one device.
        if device.beside_other_archs:
            events = [f"{event}:device={device.number}" for event in events]
        return events, lacks


@cache
def tools() -> dict[str, Tool]:
    return {kind.name: kind() for kind in classes_in("harness.profiler.tools", Tool)}


def modes() -> dict[str, Tool]:
    return {tool.mode: tool for tool in tools().values() if tool.mode}


def expected_formats(preset: Preset, mode: str) -> tuple[str, ...] | None:
    """Returns the formats that a launch in this mode must write.

    Returns None if neither the mode nor the rule set lists them. The profiler's settings then decide whether a trace, a
    database or both are expected.
    """
    if modes()[mode].formats is not None and preset.modes != (mode,):  # the rule set's formats apply to its other modes
        return modes()[mode].formats
    if preset.formats is not None:
        return preset.formats
    return () if preset.exit else modes()[mode].formats


def collectors() -> list[str]:
    return [name for name, tool in tools().items() if not tool.mode or name == DEFAULT_TOOL]


def counter_list(request: Request) -> Path:
    """Writes the counter input file for rocprof or rocprofv3, and returns its path."""
    path = request.folder / "counters.txt"
    path.write_text(f"pmc: {' '.join(request.events)}\n")
    return path
