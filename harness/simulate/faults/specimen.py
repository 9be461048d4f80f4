"""Defines `Fault`, which describes one way to damage a run, and `Specimen`, which holds the files to damage."""

import hashlib
from collections.abc import Callable, Mapping
from enum import Enum
from functools import cached_property
from pathlib import Path

from msgspec import Struct, field

from harness.run.ledger import Ledger
from harness.run.record import Ending
from harness.simulate.faults.database_editor import DatabaseEditor
from harness.simulate.faults.editor import Editor, NotApplicable
from harness.simulate.faults.trace_editor import TraceEditor

TRACE: str = "perfetto"
DATABASE: str = "rocpd"
NOUNS: dict[str, str] = {TRACE: "trace", DATABASE: "database", "launch": "log and run.json"}


class Need(Enum):
    """A requirement that a run must meet before a fault can be tried on it, such as having a ledger."""

    BOTH_FORMATS = "both a trace and a database"
    LEDGER = "the workload's ledger"
    NO_LEDGER = "a run with no ledger, since a ledger would contradict the change"
    LOG = "a console.log"
    RECORD = "a run.json"
    DRIVER_TOTALS = "the driver's XGMI totals in run.json"
    RANKS = "a run.json that has the number of MPI ranks"


class Specimen(Struct, dict=True):
    files: dict[str, Path]
    has: Mapping[Need, object]
    gpu: int | None = None
    """The GPU that the fault was applied to. A check must name this GPU to count as catching the fault."""
    ledger: Ledger | None = None
    profile: Path | None = None
    """The path of the process's `wall_clock.json` profile."""

    # The fields below describe a fault's effects outside the trace and the database. The mock profiler produces these
    # effects, and `mutate` writes them into its copy of the run.
    log_lines: list[str] = field(default_factory=list)
    ending: Ending | None = None
    driver_counts_nothing: bool = False
    driver_counts_more: bool = False

    @cached_property
    def editors(self) -> list[Editor]:
        return [(TraceEditor if kind == TRACE else DatabaseEditor)(path) for kind, path in self.files.items()]


Edit = Callable[[Specimen], object]


class Fault(Struct, frozen=True):
    name: str
    description: str
    reasons: str
    """The reason codes, separated by spaces, that a check may report to count as catching this fault.

    The string is empty if the edit imitates a healthy run. The run must then still pass.
    """
    edit: Edit
    only: str | None = None
    needs: Need | None = None
    warning_is_enough: bool = False
    """True if a warning counts as catching this fault, because a healthy machine can produce the same data."""

    @property
    def summary(self) -> str:
        return self.description + (" (a warning counts as catching it)" if self.warning_is_enough else "")

    def apply(self, specimen: Specimen) -> set[str]:
        """Applies the fault to the files in place, and returns which parts of the run changed.

        The possible parts are `perfetto`, `rocpd` and `launch`, which means the log and the exit status.
        """
        if self.only and self.only not in specimen.files:
            raise NotApplicable(f"the run has no {NOUNS[self.only]}")
        if self.needs and not specimen.has.get(self.needs):
            raise NotApplicable(f"the fault needs {self.needs.value}")
        specimen.files = {kind: path for kind, path in specimen.files.items() if self.only in (None, kind)}
        before = {kind: _digest(path) for kind, path in specimen.files.items()}
        self.edit(specimen)
        for editor in vars(specimen).get("editors", ()):
            editor.save()
        changed: set[str] = {kind for kind, path in specimen.files.items() if _digest(path) != before[kind]}
        if specimen.log_lines or specimen.ending:
            changed.add("launch")
        if not changed:
            raise NotApplicable("the run has no data that the fault would change")
        return changed


def together(*edits: Edit) -> Edit:
    return lambda specimen: [edit(specimen) for edit in edits]


def _digest(path: Path) -> bytes | None:
    return hashlib.sha1(path.read_bytes(), usedforsecurity=False).digest() if path.exists() else None
