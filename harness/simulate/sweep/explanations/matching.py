"""Finds the explanation that applies to a generated fault."""

import re
from collections.abc import Sequence

from msgspec import json

from harness.run.run import Run
from harness.run.totals import names_in
from harness.simulate.sweep.explanations import (
    call_stacks,
    calls,
    conditions,
    database,
    definitions,
    kernels,
    ledger,
    metrics,
    openmp,
    rccl,
    regions,
    rocprofv3,
    roctx,
    trace,
)
from harness.simulate.sweep.explanations.explanation import Explanation
from harness.simulate.sweep.faults import Generated
from harness.simulate.sweep.source import Source, counterparts_among, slug

EXPLANATIONS = (
    *definitions.EXPLANATIONS,
    *database.EXPLANATIONS,
    *metrics.EXPLANATIONS,
    *trace.EXPLANATIONS,
    *kernels.EXPLANATIONS,
    *calls.EXPLANATIONS,
    *rocprofv3.EXPLANATIONS,
    *ledger.EXPLANATIONS,
    *roctx.EXPLANATIONS,
    *rccl.EXPLANATIONS,
    *openmp.EXPLANATIONS,
    *regions.EXPLANATIONS,
    *call_stacks.EXPLANATIONS,
)


class Explainer:
    """Looks up why a fault cannot be detected in this run. A fault with no explanation should be detected."""

    def __init__(self, sources: Sequence[Source], run: Run) -> None:
        self._run = run
        self._counterparts = counterparts_among(sources)
        self._listed = names_in(thread for ledger in run.ledgers for thread in ledger.threads)
        self._record = json.encode(run.record).decode()
        self._columns = {
            source: [
                f"{source.name}/{table.name}/{slug(column)}"
                for table in source.tables
                for column in table.columns
                if any(row.values.get(column) not in (None, "") for row in table.rows)
            ]
            for source in sources
        }
        self._values = {
            source: {value for table in source.tables for row in table.rows for value in row.values.values()}
            for source in sources
        }

    def explain(self, fault: Generated) -> str | None:
        return next((explanation.text for explanation in EXPLANATIONS if self._applies(explanation, fault)), None)

    def _applies(self, explanation: Explanation, fault: Generated) -> bool:
        if not any(re.match(f"{pattern}(/|$)", fault.name) for pattern in explanation.faults) or not explanation.when(
            fault
        ):
            return False
        if not explanation.when_in_run(fault, self._run):
            return False
        if explanation.only_unlisted and any(self._is_listed(row.values["name_id"]) for row in fault.edit.changes):
            return False
        # Only another file can reveal an edit of one file. An edit of all files leaves their other tables unchanged.
        columns = (own for source, own in self._columns.items() if [source] != list(fault.changes))
        if explanation.unless and any(re.fullmatch(explanation.unless, column) for own in columns for column in own):
            return False
        if explanation.unless_recorded_elsewhere:
            return not (self._event_has_field_elsewhere(fault) or self._values_are_elsewhere(fault))
        return True

    def _is_listed(self, name: str) -> bool:
        """True if the ledger lists a region with this name.

        A partial match is enough, because the profiler adds text to the names of Kokkos regions. A Kokkos deep copy
        always counts as listed, because the profiler may record it under a wrong name.
        """
        return name.endswith("[deep_copy]") or any(listed in name for listed in self._listed)

    def _event_has_field_elsewhere(self, fault: Generated) -> bool:
        field = next(iter(fault.changes)).field(fault.edit.column)
        found = (pair for row in fault.edit.changes for pair in self._counterparts(row) if pair[0] not in fault.changes)
        return any(source.field(column) == field for source, row in found for column in row.values)

    def _values_are_elsewhere(self, fault: Generated) -> bool:
        """True if another source or `run.json` has all of the edited column's values.

        Values of up to four characters are ignored, since any file may have them by chance.
        """
        values = {
            value for value in conditions.column_of(fault) if len(str(value)) > 4 and isinstance(value, int | str)
        }
        others = (own for source, own in self._values.items() if source not in fault.changes)
        in_record = all(json.encode(str(value)).decode() in self._record for value in values)
        return bool(values) and (in_record or any(values <= own for own in others))
