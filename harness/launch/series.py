"""Runs many short launches on one machine. The machine is probed only once, and each workload is built only once."""

import resource
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from harness.checks.check import RuleSet
from harness.launch import simulation
from harness.launch.machine import Machine
from harness.launch.plan import Profiler
from harness.launch.prerequisites import Host
from harness.launch.run import Launch, Say
from harness.options import Options
from harness.profiler.tool import Request
from harness.run.record import RunRecord

T = TypeVar("T")


class Series:
    """A series of launches that one process makes.

    Any simulated machine is created in the folder `scratch`, which the caller must remove.
    """

    def __init__(self, options: Options, scratch: Path, say: Say, known: dict[object, Any]) -> None:
        """Sets up the machine for the launches.

        `known` is a cache for the results of probes and builds. Series with the same options may share one cache.
        """
        self.options, self.say, self.known = options, say, known
        self._machine = ExitStack()
        self.root = self._machine.enter_context(simulation.machine_root(options, scratch))
        self.cpu_seconds = 0.0
        """The CPU seconds that the profiler and the workloads have used so far."""

    def launch(self, rules: RuleSet, folder: Path) -> Path:
        return _Repeated(self, rules, folder).fill_folder()


class _Repeated(Launch):
    def __init__(self, series: Series, rules: RuleSet, folder: Path) -> None:
        self._series = series
        super().__init__(rules, replace(series.options, out=folder), series.root, series.say, ())
        self._kind = (self.preset.workload, self.preset.gpus_needed, self.mode)

    def fill_folder(self) -> Path:
        """Runs the launch and returns its run folder.

        The prerequisites are not tested again if the series has already launched this workload in this mode.
        """
        profiler = self._series.known.get(self._kind)
        return self._launch(profiler, self._host(profiler)) if profiler else super().fill_folder()

    def _launch(self, profiler: Profiler, host: Host) -> Path:
        self._series.known[self._kind] = profiler
        return super()._launch(profiler, host)

    def _probe(self, root: Path) -> Machine:
        return self._once(("machine", root), partial(super()._probe, root))

    def _tool_version(self, launcher: Path) -> str | None:
        return self._once(("version", launcher), partial(super()._tool_version, launcher))

    def _program(self) -> list[str]:
        return self._once(self.preset.workload, super()._program)

    def _virtual_gpus(self, profiler: Profiler, record: RunRecord) -> dict[str, str]:
        return self._once(("virtual GPUs", self._series.root), partial(super()._virtual_gpus, profiler, record))

    def _note_driver_totals(self, record: RunRecord, when: str) -> None:
        """Does nothing, because reading the XGMI totals from `amd-smi` would take longer than the launch itself."""

    def _run(self, record: RunRecord, folder: Path, request: Request, starter: Sequence[str]) -> None:
        before = _childrens_cpu_seconds()
        super()._run(record, folder, request, starter)
        self._series.cpu_seconds += _childrens_cpu_seconds() - before

    def _once(self, key: object, make: Callable[[], T]) -> T:
        if key not in self._series.known:
            self._series.known[key] = make()
        made: T = self._series.known[key]
        return made


def _childrens_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
