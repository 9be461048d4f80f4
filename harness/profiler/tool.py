"""What the harness needs of a launch mode or a collector. Each one is a module in `tools/`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar

from harness.profiler.families import absence, spellings
from harness.profiler.preset import Preset
from harness.registry import classes_in

DEFAULT_TOOL = "rocprof-sys"

Step = list[str]
"""One command line."""


@dataclass(frozen=True)
class Device:
    """The GPU whose counters are read."""

    root: Path
    arch: str
    number: int = 0
    """Among the GPUs that this job can see."""
    kfd_number: int = 0
    """Among all that the driver has."""
    beside_other_archs: bool = False


@dataclass(frozen=True)
class Request:
    executable: Path
    program: Sequence[str]
    preset: Preset
    folder: Path
    device: Device
    events: Sequence[str]
    rocm: str | None


class Tool:
    name: ClassVar[str]
    is_profiler: ClassVar[bool] = False
    """A mode of rocprof-sys serves every rule set. Any other tool serves only those about hardware counters."""

    def steps(self, request: Request) -> list[Step]:
        """The commands to run in turn. It may write an input file into the run folder."""
        raise NotImplementedError

    def settings(self, events: Sequence[str]) -> dict[str, str]:
        return {}

    def events(self, counters: Sequence[str], device: Device) -> tuple[list[str], dict[str, str]]:
        """The counters as this tool spells them, and the cause for each that cannot be had."""
        lacks = {counter: cause for counter in counters if (cause := absence(counter, device.arch))}
        return [spellings(counter, device.arch)[0] for counter in counters if counter not in lacks], lacks

    def why_unsupported(self, arch: str) -> str | None:
        return None

    def refuse(self, preset: Preset, command: Sequence[str], out: Path) -> None:
        """Raises `UsageError` for a call that this tool cannot serve on any machine."""


@cache
def tools() -> dict[str, Tool]:
    return {kind.name: kind() for kind in classes_in("harness.profiler.tools", Tool)}


def profiler_modes() -> list[str]:
    return [name for name, tool in tools().items() if tool.is_profiler]


def counter_list(request: Request) -> Path:
    """Writes the input file that both rocprof and rocprofv3 read."""
    path = request.folder / "counters.txt"
    path.write_text(f"pmc: {' '.join(request.events)}\n")
    return path
