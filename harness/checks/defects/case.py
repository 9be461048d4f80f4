"""What the pattern of a known defect is matched with."""

from typing import NamedTuple

from harness.checks.check import Check
from harness.checks.violation import Outcome, Violation
from harness.model.source import Source
from harness.model.table import Table
from harness.profiler.recording import Recording
from harness.result import Finding
from harness.run.facts import Facts


class Case(NamedTuple):
    found: Outcome
    check: Check
    facts: Facts
    file: Recording | None

    @property
    def violation(self) -> Violation:
        assert isinstance(self.found, Violation)
        return self.found

    @property
    def finding(self) -> Finding:
        assert isinstance(self.found, Finding)
        return self.found

    @property
    def recording(self) -> Recording:
        """The file that was checked, or the last of those that were compared."""
        return self.file or self.facts.recordings[-1]

    def side(self, source: str) -> tuple[Table, Source] | None:
        """One side of a comparison of tables."""
        sources = {one.name: one for one in self.facts.sources}
        tables = self.found.tables if isinstance(self.found, Violation) else ()
        return next(((table, sources[source]) for table in tables if table.source == source), None)
