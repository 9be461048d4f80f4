"""Reads the `ROCPROFSYS_*` settings that the mock profiler supports, with the real profiler's defaults."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from harness.profiler.known_defects import DEFECTS
from harness.profiler.settings import DEFAULT_DOMAINS, is_on, words
from harness.simulate.dialects import NAMES, Dialect
from harness.simulate.machines import Machine

_PREFIX = "ROCPROFSYS_"
_RANKS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")
_NOT_SIMULATED = ("vcn_activity", "jpeg_activity")


class BadSetting(Exception):
    """Raised for a setting that would crash the real profiler."""


class Settings(Struct, frozen=True):
    machine: Machine
    values: Mapping[str, str]
    """The settings from the configuration file, overridden by the environment."""

    @classmethod
    def read(cls, machine: Machine) -> Settings:
        file = os.environ.get(f"{_PREFIX}CONFIG_FILE", os.path.expanduser("~/.rocprof-sys.cfg"))  # noqa: PTH111
        text = Path(file).read_text(errors="replace") if Path(file).is_file() else ""
        return cls(machine, {**dict(re.findall(r"(?m)^\s*(\w+)[ \t]*=[ \t]*(.*?)\s*$", text)), **os.environ})

    def text(self, name: str, default: str = "") -> str:
        return self.values.get(_PREFIX + name) or default

    def is_on(self, name: str, default: bool = False) -> bool:
        return is_on(self.text(name), default)

    def words(self, name: str, default: str = "") -> list[str]:
        return words(self.text(name, default))

    @property
    def dialect(self) -> Dialect:
        """Returns the kind of trace that these settings produce, which decides the names of its tracks."""
        has = self.machine.profiler_has
        if has("legacy_trace") and (self.is_on("TRACE_LEGACY") or not has("cached_trace")):
            return "legacy"
        return "later" if has("later_labels") else "cached"

    def seconds(self, name: str) -> float:
        try:
            return float(self.text(name, "0"))
        except ValueError as error:
            raise BadSetting(f"Bad {name}: {error}") from error

    @property
    def rank(self) -> str | None:
        return next((self.values[name] for name in _RANKS if name in self.values), None)

    @property
    def domains(self) -> set[str]:
        return {
            "hip_runtime_api" if word == "hip_api" else word for word in self.words("ROCM_DOMAINS", DEFAULT_DOMAINS)
        }

    def metrics(self) -> list[str]:
        has = self.machine.profiler_has
        known = [metric for metric, names in NAMES.items() if has(names.group)]
        if not has("busy_by_engine"):
            known = [metric for metric in known if not metric.endswith("_busy")]
        groups = self.words("AMD_SMI_METRICS", "busy,temp,power,mem_usage")
        for group in groups:
            if group not in ("all", "none", *_NOT_SIMULATED, *(NAMES[metric].group for metric in known)):
                raise BadSetting(f"{'Unsupported' if has('cached_trace') else 'unsupported'} amd-smi metric: {group}")
        if not (self.is_on("USE_AMD_SMI", True) and self.is_on("USE_PROCESS_SAMPLING", True)):
            return []
        return [metric for metric in known if "all" in groups or NAMES[metric].group in groups]

    def period(self) -> int:
        """Returns the time between polls of the GPU metrics, in nanoseconds."""
        try:
            hertz = min(float(self.text("PROCESS_SAMPLING_FREQ", "0")), 1000)
            return round(1e9 / (hertz if hertz > 0 else min(abs(float(self.text("SAMPLING_FREQ", "300"))), 100)))
        except (ValueError, ZeroDivisionError) as error:
            raise BadSetting(f"Bad sampling frequency: {error}") from error

    def sampled_gpus(self) -> list[int]:
        visible_only = self.machine.profiler_has("samples_visible_gpus_only")
        seen = self._visible() if visible_only else set(range(len(self.machine.gpus)))
        chosen: set[int] = set()
        for word in self.words("SAMPLING_GPUS", "all"):
            if word.lower() in ("all", "on"):
                chosen |= seen
            elif span := re.fullmatch(r"(\d+)(?:-(\d+))?", word):
                excludes_end = bool(span[2]) and DEFECTS["gpu-range-excludes-end"].affects(self.machine.profiler)
                stop = int(span[2] or span[1]) + (not excludes_end)
                chosen |= {gpu for gpu in seen if int(span[1]) <= gpu < stop}
            elif word.lower() not in ("none", "off"):
                raise BadSetting(f"Invalid GPU specification: {word}")
        return sorted(chosen)

    def _visible(self) -> set[int]:
        gpus = [gpu for gpu in self.machine.nodes if gpu.accessible]
        for mask in ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
            if mask in self.values:
                numbered = {str(index): gpu for index, gpu in enumerate(gpus)}
                gpus = [numbered[word] for word in self.values[mask].split(",") if word in numbered]
        return set(map(self.machine.gpus.index, gpus))

    def outputs(self, program: str, pid: int, *, child: bool = False) -> dict[str, Path]:
        """Returns the path of each enabled output file, by format.

        The name of a child process's trace always includes the process id.
        """
        has = self.machine.profiler_has
        path = self.text("OUTPUT_PATH", f"rocprofsys-{program}-output").replace("%p", str(pid))
        folder = Path(path.encode("ascii", "ignore").decode()).absolute()
        if self.is_on("TIME_OUTPUT", True):
            folder /= time.strftime("%Y-%m-%d_%H.%M")
        number = f"-{pid if child else self.rank or pid}"
        suffix = number if self.is_on("USE_PID", True) else ""
        stem = f"{folder}/{self.text('OUTPUT_PREFIX')}"
        files: dict[str, Path] = {}
        if self.is_on("TRACE", not has("rocpd_by_default") and not self.is_on("PROFILE")):
            extension = "pftrace" if has("pftrace_extension") else "proto"
            files["perfetto"] = Path(f"{stem}perfetto-trace{number if child else suffix}.{extension}")
        if has("rocpd") and self.is_on("USE_ROCPD", has("rocpd_by_default")):
            files["rocpd"] = Path(f"{stem}rocpd{suffix}.db")
        return files
