"""The workload's ledger. A field that can be changed unnoticed is one that nothing is compared with."""

from pathlib import Path

from harness.run.discovery import Process
from harness.run.run import Run
from harness.simulate.sweep.json_source import JsonSource


class Ledger(JsonSource):
    name = "ledger"
    by_profiler = False
    times = ("started", "ended", "first_start", "last_end", "start", "end", "time")

    @classmethod
    def files(cls, run: Run, process: Process) -> list[Path]:
        number = process[0].number
        return [path for path, ledger in run.ledger_files.items() if number in (None, ledger.pid, ledger.rank)][:1]
