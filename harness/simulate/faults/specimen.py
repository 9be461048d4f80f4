"""One process's output, ready to be given a fault, and what a fault is."""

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
    """What a run must have, or no rule could tell the fault from a healthy run."""

    BOTH_FORMATS = "both a trace and a database"
    LEDGER = "the workload's ledger"
    NO_LEDGER = "a run with no ledger, which would contradict it"
    LOG = "a console.log"
    RECORD = "a run.json"
    DRIVER_TOTALS = "the driver's XGMI totals in run.json"
    RANKS = "a run.json that says how many ranks there were"


class Specimen(Struct, dict=True):
    files: dict[str, Path]
    has: Mapping[Need, object]
    gpu: int | None = None
    """The GPU that the fault is on, which a check must name."""
    ledger: Ledger | None = None
    profile: Path | None = None
    """Its `wall_clock.json`."""

    # What a fault does outside the two files. The stand-in acts these out; `mutate` writes them into its copy.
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
    """The reasons that fit it, between spaces. With none it is a healthy oddity, which must pass."""
    edit: Edit
    only: str | None = None
    needs: Need | None = None
    warning_is_enough: bool = False
    """Healthy machines can look like this, or it has not been ruled out that they do."""

    @property
    def summary(self) -> str:
        return self.description + (" (a warning is enough)" if self.warning_is_enough else "")

    def apply(self, specimen: Specimen) -> set[str]:
        """Changes the files in place. Returns the parts of the run that changed, as keys of `NOUNS`."""
        if self.only and self.only not in specimen.files:
            raise NotApplicable(f"the run has no {NOUNS[self.only]}")
        if self.needs and not specimen.has.get(self.needs):
            raise NotApplicable(f"it needs {self.needs.value}")
        specimen.files = {kind: path for kind, path in specimen.files.items() if self.only in (None, kind)}
        before = {kind: _digest(path) for kind, path in specimen.files.items()}
        self.edit(specimen)
        for editor in vars(specimen).get("editors", ()):
            editor.save()
        changed: set[str] = {kind for kind, path in specimen.files.items() if _digest(path) != before[kind]}
        if specimen.log_lines or specimen.ending:
            changed.add("launch")
        if not changed:
            raise NotApplicable("the run holds nothing that it would change")
        return changed


def together(*edits: Edit) -> Edit:
    return lambda specimen: [edit(specimen) for edit in edits]


def _digest(path: Path) -> bytes | None:
    return hashlib.sha1(path.read_bytes(), usedforsecurity=False).digest() if path.exists() else None
