"""Reads the JSON file of experiments that `rocprof-sys-causal` writes."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from harness.profiler.experiments import Experiment, Experiments
from harness.profiler.json_format import JsonFormat
from harness.result import Finding, Reason, failed
from harness.stored import from_json
from harness.text import counted


class _Line(Struct, frozen=True):
    file: str = ""
    line: int = 0


class _Code(_Line, frozen=True):
    dfunc: str = ""
    dwarf_info: list[_Line] = field(default_factory=list)


class _Selection(Struct, frozen=True):
    symbol_address: int
    info: _Code


class _Point(Struct, frozen=True):
    name: str
    delta: int
    arrival: int = 0


class _Experiment(Struct, frozen=True):
    virtual_speedup: int
    duration: int
    selection: _Selection
    progress_points: list[_Point]

    def plain(self) -> Experiment:
        code = self.selection.info
        name = code.dfunc if self.selection.symbol_address else f"{code.file}:{code.line}"
        visits = {point.name: point.delta or point.arrival for point in self.progress_points}
        return Experiment(name, self.virtual_speedup, self.duration, {key: n for key, n in visits.items() if n > 0})


class _Sample(Struct, frozen=True):
    count: int
    info: _Code


class _Record(Struct, frozen=True):
    experiments: list[_Experiment]
    samples: list[_Sample] = field(default_factory=list)


class Causal(JsonFormat):
    name = noun = "causal"
    title = "file of causal experiments"
    file_names = r"(.*[-_])?experiments(-\d+)?\.json"
    opening = r'\{"(rocprofsys|omnitrace)":\{"causal"'

    def parse(self, document: Any) -> tuple[Experiments, Iterator[Finding]]:
        records = from_json(list[_Record], (document.get("omnitrace") or document["rocprofsys"])["causal"]["records"])
        samples: Counter[str] = Counter()
        for sample in (sample for record in records for sample in record.samples):
            for place in (sample.info.dfunc, *(f"{one.file}:{one.line}" for one in sample.info.dwarf_info)):
                samples[place] += sample.count
        experiments = [one.plain() for record in records for one in record.experiments]
        return Experiments(experiments, samples), _faults(experiments)


def _faults(experiments: list[Experiment]) -> Iterator[Finding]:
    if not experiments:
        yield failed(
            Reason.MISSING, "Expected at least one causal experiment, found none", hint="the program may be too short"
        )
    elif not any(one.visits for one in experiments):
        found = f"found none in {counted(len(experiments), 'experiment')}"
        yield failed(Reason.MISSING, f"Expected a visit to a progress point, {found}")
    for number, one in enumerate(experiments, 1):
        if not 0 <= one.virtual_speedup <= 100 or not 0 <= one.duration < 2**62:
            expected = f"experiment {number}, on {one.name}, to have a valid duration and a speed-up of 0 to 100%"
            found = f"{one.duration:,} ns at a virtual speed-up of {one.virtual_speedup}%"
            yield failed(Reason.CORRUPT, f"Expected {expected}, found {found}")
