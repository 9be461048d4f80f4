"""The input to a function that recognises a known defect: one finding or violation, with its check and files."""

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
        """The file that the check examined. If the check compared several files, this is the process's last file."""
        return self.file or self.facts.recordings[-1]

    def side(self, source: str) -> tuple[Table, Source] | None:
        """Returns the table and the source for one side of the comparison that gave this violation.

        `source` names the side, such as `trace` or `database`. Returns None if that source was not compared.
        """
        sources = {one.name: one for one in self.facts.sources}
        tables = self.found.tables if isinstance(self.found, Violation) else ()
        return next(((table, sources[source]) for table in tables if table.source == source), None)
