"""Defines the options of a validation, which come from the command line, the Python API or the pytest plugin."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import asdict


class Options(Struct, frozen=True):
    command: tuple[str, ...] = ()
    """The user's own program and its arguments, which are launched in place of the rule set's workload."""
    mode: tuple[str, ...] = ()
    """The launch modes to use in place of the rule set's modes."""
    repeat: int = 1
    jobs: int = 1
    out: Path | None = None
    name: str | None = None
    """The prefix for the names of new run folders. By default it is the rule set's name."""
    launcher: Path | None = None
    bin_dir: Path | None = None
    timeout: float | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    gpus: tuple[int, ...] | None = None
    """The GPUs to launch on, as the profiler numbers them.

    When existing output is checked, this names the GPUs that the run used.
    """
    force: bool = False
    simulate: bool = False
    emulator: Path | None = None
    simulate_gpus: int | None = None
    simulate_machine: str | None = None
    inject: str | None = None
    mpi: str | None = None
    collector: str = "rocprof-sys"
    no_skip: bool = False
    strict: bool = False
    allow_known_defects: bool = False
    site: Path | None = None
    gpu_category_to_skip: tuple[str, ...] = ()
    check: tuple[str, ...] = ()
    """Only checks whose ids match one of these patterns are reported. If there is no pattern, all are reported."""
    alone: bool = True
    """True if there is only one launch. The folder `out` can then be its run folder, with no subfolder."""

    @property
    def has_simulated_gpus(self) -> bool:
        return self.simulate or self.emulator is not None

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Options:
        """Builds the options from parsed command-line flags, and ignores flags that are not fields of this struct."""
        return cls(**{name: values[name] for name in cls.__struct_fields__ if values.get(name) is not None})

    def flags(self) -> list[str]:
        """Returns the `validate` arguments, other than `--rules`, that reproduce these options from any folder."""
        words = []
        for name, default in asdict(Options()).items():
            flag, value = f"--{name.replace('_', '-')}", getattr(self, name)
            if value == default or name in ("command", "out", "alone"):
                continue
            if value is True:
                words.append(flag)
            else:
                for argument in _arguments(name, value):
                    words += [flag, argument]
        return [*words, "--", *self.command] if self.command else words


def _arguments(name: str, value: Any) -> list[str]:
    """Converts an option's value to command-line values. The option's flag is repeated for each of them.

    For example, `env={"A": "1", "B": "2"}` gives `["A=1", "B=2"]`.
    """
    if name == "env":
        return [f"{variable}={text}" for variable, text in value.items()]
    if name in ("gpu_category_to_skip", "mode", "check"):
        return list(value)
    if name == "gpus":
        return [",".join(map(str, value))]
    return [str(value.absolute() if isinstance(value, Path) and value.exists() else value)]
