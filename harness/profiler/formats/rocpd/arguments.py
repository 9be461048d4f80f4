"""Reads `rocpd_arg` into an `ArgumentTable`, in which events with equal arguments share one set."""

import numpy as np

from harness.profiler.columns import look_up, numbered, runs
from harness.profiler.details import ArgumentTable, Codes, Ints, Narrow
from harness.profiler.formats.rocpd.tables import Tables

_MAX_ARGUMENTS_COMPARED = 32
"""The most arguments that an event may have and still share its stored argument list with identical events."""


def read_arguments(tables: Tables, owners: Narrow, events: Narrow) -> ArgumentTable:
    """Reads the arguments of all spans from `rocpd_arg`.

    `owners` has the event id of each argument, and `events` has the event id of each span.
    """
    texts, pairs = tables.texts("arg", "name", "value")
    if (owners[1:] < owners[:-1]).any():
        order = np.argsort(owners, kind="stable")
        owners, pairs = owners[order], pairs[order]
    firsts, counts = runs(owners)
    sets = _sets(pairs, firsts, counts)
    examples = np.zeros(sets.max(initial=0) + 1, np.intp)
    examples[sets] = np.arange(len(sets))
    is_example = examples[sets] == np.arange(len(sets))
    return ArgumentTable(
        set_of_span=look_up(owners[firsts], sets, events, 0).astype(np.int32),
        set_count=len(examples),
        set=np.repeat(sets[is_example], counts[is_example]),
        pair=pairs[np.repeat(is_example, counts)],
        pairs=[(name or "", value) for name, value in texts],
    )


def _sets(pairs: Codes, firsts: Ints, counts: Ints) -> Codes:
    """Assigns each event an argument set number, starting at 1. Events with the same number have the same arguments."""
    sets, events, used = np.zeros(len(firsts), np.int32), np.arange(len(firsts)), 1
    for position in range(min(counts.max(initial=0), _MAX_ARGUMENTS_COMPARED)):
        numbers = numbered(sets[events], pairs[firsts[events] + position])
        sets[events] = used + numbers
        used += int(numbers.max()) + 1
        events = events[counts[events] > position + 1]
    sets[events] = used + np.arange(len(events))
    return sets
