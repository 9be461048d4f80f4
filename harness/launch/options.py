"""What a user can say about a launch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class LaunchOptions:
    command: tuple[str, ...] = ()
    """The user's own program, in place of the rule set's workload."""
    out: Path | None = None
    launcher: Path | None = None
    bin_dir: Path | None = None
    timeout: float | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    gpus: tuple[int, ...] | None = None
    """In the profiler's numbering."""
    force: bool = False
    simulate: bool = False
    simulate_gpus: int | None = None
    simulate_machine: str | None = None
    inject: str | None = None
    mpi: str | None = None
    collector: str = "rocprof-sys"
    repeat: str | None = None
    """A shell command that does this run again, for `run.json`."""
    alone: bool = True
    """False when several rule sets share one `out`."""
