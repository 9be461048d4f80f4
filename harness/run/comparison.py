"""Prepares the comparison of a profiler's file with the ledger.

Events are compared one by one if both sides have enough detail. Otherwise only their totals are compared.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from harness.model.domains import domain_of
from harness.model.source import Source, Totals
from harness.profiler.names import is_compiler_call
from harness.profiler.settings import DEFAULT_DOMAINS
from harness.run.facts import Facts
from harness.run.ledger import Ledger
from harness.run.ledger_source import CATEGORIES, is_seen_by_a_profiler, ledger_source
from harness.run.program_view import program_view
from harness.run.totals import totals
from harness.text import counted

_SETTINGS = {**CATEGORIES, "call": "hip_runtime_api|hip_api"}


class Comparison(Struct, frozen=True, eq=False):
    """The ledger's events and the profiler's events of one kind, ready to be compared."""

    kind: str
    ledger: Ledger
    rows: Source | None
    """The ledger's individual events, for comparing one by one.

    It is None if only totals can be compared. That happens if the ledger lists no events, or if the profiler's file
    lacks the threads and call times that are needed to match them.
    """
    recorded: Source

    def totals(self) -> Iterator[Totals]:
        return totals(self.ledger, self.kind, self.recorded.recording.spans)

    @property
    def scope(self) -> str:
        """A phrase that says which events were compared and how, for the message of a passing check."""
        listed = len(self.rows.recording.spans) if self.rows else 0
        count = max(self.ledger.count(self.kind), listed)
        text = f"all {counted(count, domain_of(CATEGORIES[self.kind]).noun)} of the ledger"
        if listed == count:
            return f"{text}, one by one" if count else ""
        return f"{text}: {listed:,} one by one, and the rest only by totals" if listed else f"{text}, only by totals"


def comparisons(kinds: Sequence[str], source: Source, facts: Facts) -> list[Comparison]:
    """Prepares one comparison between the ledger and a profiler's file for each kind of event, such as kernels.

    A kind is left out if the file is not expected to contain every event of that kind.
    """
    if not (ledger := facts.ledger):
        return []
    found = []
    for kind in kinds:
        if _should_have_all(source, kind, facts):
            recorded, can_be_paired = program_view(source, kind, ledger.pid)
            rows = ledger_source(facts.run, ledger, kind, recorded) if can_be_paired else None
            found.append(Comparison(kind, ledger, rows, recorded))
    return found


def is_compared(kind: str, facts: Facts) -> bool:
    """True if any of the process's files is checked against the ledger for this kind of event, such as kernels.

    It is false if the ledger has no such events.
    """
    if not (ledger := facts.ledger) or not (
        ledger.count(kind) or facts.run.events(ledger, kind, is_seen_by_a_profiler)
    ):
        return False
    return any(_should_have_all(source, kind, facts) for source in facts.sources)


def _should_have_all(source: Source, kind: str, facts: Facts) -> bool:
    is_omitted = kind == "allocation" and kind in source.recording.conventions.omits
    return source.coverage == "exact" and is_traced(kind, facts) and not is_omitted


def is_traced(kind: str, facts: Facts) -> bool:
    if not facts.run.record and any(one.tool == "rocprofv3" for one in facts.recordings):
        # The tracing options are unknown, so infer them from the files' contents.
        tables = (source.table(domain_of(CATEGORIES[kind])) for source in facts.sources)
        return not all(table.spans.having("name", is_compiler_call).all() for table in tables)
    domains = facts.setting("ROCM_DOMAINS") or facts.preset_setting("ROCM_DOMAINS") or DEFAULT_DOMAINS
    return bool(re.search(_SETTINGS[kind], domains.lower()))
