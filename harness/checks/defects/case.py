"""The input to a known defect's pattern: one finding or violation, with the check and the files that gave it."""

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
        """Returns the named source and its table if the violation comes from a comparison with that source, or else
        None.
        """
        sources = {one.name: one for one in self.facts.sources}
        tables = self.found.tables if isinstance(self.found, Violation) else ()
        return next(((table, sources[source]) for table in tables if table.source == source), None)
