"""Checks that each recorded library call has the arguments that the ledger lists. `diff` compares their values."""

from functools import partial

from harness.grouping import grouped
from harness.profiler import hip
from harness.profiler.names import is_sampled
from harness.profiler.recording import Recording
from harness.profiler.spans import Spans
from harness.result import Findings, Reason, failed, warned
from harness.run.events import Events
from harness.run.ledger import Ledger
from harness.run.ledger_source import arguments_of
from harness.run.run import Run
from harness.text import listed

_TRACE_ONLY_ANNOTATIONS = {"begin_ns", "end_ns", "corr_id", "stack_id"}


def check_arguments(ledger: Ledger, recording: Recording, run: Run) -> Findings:
    """Yields a failure for arguments that are lost, and a warning for those that are recorded under another name.

    The return value is not required, because only a legacy trace records it.
    """
    spans, arguments = recording.spans, recording.spans.details.argument_table()
    if recording.format == "perfetto" and not arguments.annotated:
        return
    without_any: dict[str, list[str]] = {}
    for name, tables in grouped(run.events(ledger, "region").tables, lambda table: table.name).items():
        calls = spans[spans.having("name", name.__eq__) & ~spans.having("category", is_sampled)]
        expected = list(dict.fromkeys(one for table in tables for one in arguments_of(table) if one != "return"))
        if not (expected and len(calls)):
            continue
        found = arguments.names_of(calls.id) - _TRACE_ONLY_ANNOTATIONS if arguments.annotated else frozenset()
        if not found:
            without_any[name] = expected
            continue
        events = run.events(ledger, "region", tables.__contains__)
        for argument in (one for one in expected if one not in found):
            wanted = f"Expected {name} to have the argument `{argument}`"
            if other := _other_name(argument, events, calls, found - set(expected)):
                hint = "a newer profiler may have renamed it"
                yield warned(Reason.MISSING, f"{wanted}, found its values in `{other}`", "arguments-named", hint=hint)
            else:
                yield failed(Reason.MISSING, f"{wanted}, found only {listed(sorted(found))}", "argument-recorded")
    domains = {region.name: region.domain for thread in ledger.threads for region in thread.regions}
    for domain, names in grouped(without_any, domains.get).items():
        calls_and_arguments = listed((f"{name} ({', '.join(without_any[name])})" for name in names), 3)
        message = f"Expected the arguments of {calls_and_arguments}, found none"
        yield failed(Reason.MISSING, message, "arguments-recorded", subject=domain)


def _other_name(argument: str, events: Events, calls: Spans, candidates: frozenset[str]) -> str | None:
    """Returns the recorded argument that has the same values as the ledger's `argument`, if there is one."""
    values = set(events.field(argument).tolist())
    for name in sorted(candidates):
        if set(calls.argument(name, parse=partial(hip.value, name)).tolist()) == values:
            return name
    return None
