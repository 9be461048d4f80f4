"""Presents the ledger's JSON file to the sweep as tables.

If no check detects an edit of a ledger field, the checks may not be using that field.
"""

from pathlib import Path
from typing import Any

from harness.run.discovery import Process
from harness.run.ledger import HOST
from harness.run.run import Run
from harness.simulate.sweep.json_source import JsonSource
from harness.simulate.sweep.source import Row, slug


class Ledger(JsonSource):
    name = "ledger"
    by_profiler = False
    times = ("started", "ended", "first_start", "last_end", "start", "end", "time")

    @classmethod
    def files(cls, run: Run, process: Process) -> list[Path]:
        number = process[0].number
        return [path for path, ledger in run.ledger_files.items() if number in (None, ledger.pid, ledger.rank)][:1]

    def table_of(self, row: Row) -> str:
        is_of_events = row.place[:1] == ("events",) and len(row.place) > 1
        return super().table_of(row) + (f":{kind_of(self.document['events'][row.place[1]])}" if is_of_events else "")


def kind_of(events: dict[str, Any]) -> str:
    """Returns the sweep's name for one of the ledger's event tables, such as `kernel` or `copy.within_a_gpu`.

    Copies within one GPU get their own name, because the profiler records them as kernels, with no size or addresses.
    """
    ends = {events.get("labels", {}).get(end) for end in ("source", "destination")}
    return slug(events["kind"]) + (".within_a_gpu" if len(ends) == 1 and ends.isdisjoint({None, HOST}) else "")
