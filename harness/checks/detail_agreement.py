"""A call, kernel or copy has the same ids, sizes, GPU and arguments in the trace and in the database."""

import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np

from harness.profiler.columns import distinct, find, runs
from harness.profiler.details import UNKNOWN, Ints, Mask
from harness.profiler.names import STREAM_WORK, without_descriptor_suffix
from harness.profiler.spans import Spans
from harness.result import Finding, Reason, failed
from harness.text import counted, listed

_BACKTRACE = re.compile(r"frame#\d+")
_FEWEST_NAMES_FOR_A_HABIT = 3


def span_counts(spans: Spans) -> Counter[str]:
    counts: Counter[str] = Counter()
    for name, count in spans.count_by("name").items():
        counts[without_descriptor_suffix(name)] += count
    return counts


def differing_counts(noun: str, traced: Counter[str], stored: Counter[str]) -> Finding | None:
    lacking = {"database": traced - stored, "trace": stored - traced}
    parts = [
        f"the {side} lacks {listed((f'{count:,} of {name}' for name, count in lack.most_common()), 3)}"
        for side, lack in lacking.items()
        if lack
    ]
    totals = f"the trace has {counted(traced.total(), noun)} and the database {stored.total():,}"
    return failed(Reason.MISMATCH, f"{totals}: {'; '.join(parts)}") if parts else None


def differing_details(
    noun: str, traced: Spans, stored: Spans, *, threads_too: bool = False, unnamed_threads: Collection[int] = ()
) -> Finding | None:
    """The trace may give no thread for the calls of `unnamed_threads`."""
    traced, stored = _paired(traced, stored)
    if not len(traced):
        return None
    for what, first, second in _columns(noun, traced, stored, threads_too):
        if what == "thread":
            first = np.where((first == UNKNOWN) & np.isin(second, list(unnamed_threads)), second, first)
        # Some writers annotate none of them with it.
        if (first != UNKNOWN).any() and (wrong := first != second).any():
            row = int(wrong.argmax())
            values = (f"no {what}" if side[row] == UNKNOWN else f"{what} {side[row]}" for side in (first, second))
            return differing_rows(noun, traced, wrong, *values)
    if noun == "kernel":
        return _differing_agents(traced, stored)
    return _differing_arguments(traced, stored) if noun == "HIP call" else _differing_ends(traced, stored)


def _paired(traced: Spans, stored: Spans) -> tuple[Spans, Spans]:
    """By their starts or, where the two files took those one after the other, by their ids."""
    pairs = _rows_with_equal(traced.start, stored.start)
    if len(pairs[0]) < len(traced) / 2:
        pairs = max(
            pairs, _rows_with_equal(traced.correlation_id, stored.correlation_id), key=lambda rows: len(rows[0])
        )
    return traced[pairs[0]], stored[pairs[1]]


def _rows_with_equal(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """Of the keys that each side has once."""
    sides = [_rows_alone(keys) for keys in (first, second)]
    if np.array_equal(first[sides[0]], second[sides[1]]):
        return sides[0], sides[1]
    rows, found = find(second[sides[1]], first[sides[0]])
    return sides[0][found], sides[1][rows[found]]


def _rows_alone(keys: Ints) -> Ints:
    order = np.argsort(keys, kind="stable")
    firsts, counts = runs(keys[order])
    rows = order[firsts[counts == 1]]
    return np.asarray(rows[keys[rows] > 0])


def _columns(noun: str, traced: Spans, stored: Spans, threads_too: bool) -> Iterator[tuple[str, Ints, Ints]]:
    # An early trace has ids only on the calls that have work.
    ids = traced.correlation_id, stored.correlation_id
    yield "correlation id", np.where(ids[0] == UNKNOWN, ids[1], ids[0]), ids[1]
    if noun == "HIP call":
        if threads_too:
            yield "thread", traced.thread, stored.thread
        return
    yield "stream", traced.stream, stored.stream
    if noun == "copy":
        yield "size", traced.bytes, stored.bytes
        return
    gpus = traced.gpu, stored.gpu
    if not (unknown := gpus[0] == UNKNOWN).all():
        yield "GPU", np.where(unknown & traced.having("category", STREAM_WORK.__eq__), gpus[1], gpus[0]), gpus[1]
    yield "dispatch id", traced.column("dispatch"), stored.column("dispatch")
    yield "grid size", _threads(traced.grid), _threads(stored.grid)
    yield "workgroup size", _threads(traced.workgroup), _threads(stored.workgroup)


def _threads(sizes: Ints) -> Ints:
    return np.where((sizes == UNKNOWN).any(axis=1), UNKNOWN, sizes.prod(axis=1))


def _differing_agents(traced: Spans, stored: Spans) -> Finding | None:
    """Writers number agents in their own ways, but kernels that share one in one file must do so in the other."""
    agents, gpus = traced.column("agent"), stored.gpu
    if (agents == UNKNOWN).any():
        return None
    for groups, values in ((agents, gpus), (gpus, agents)):
        _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
        if (wrong := values != values[firsts][group]).any():
            row = int(wrong.argmax())
            other = firsts[group[row]]
            first = f"GPU {gpus[row]}", f"an earlier kernel of agent {agents[other]} has GPU {gpus[other]}"
            return differing_rows("kernel", traced, wrong, f"agent {agents[row]}", ", though ".join(first))
    return None


def _differing_ends(traced: Spans, stored: Spans) -> Finding | None:
    """The same for the agents at the two ends of copies. The reader reports a database that has one at both."""
    ends = [np.stack([side.column("source"), side.column("destination")], axis=1) for side in (traced, stored)]
    if (ends[0] == UNKNOWN).any() or (ends[1][:, 0] == ends[1][:, 1]).all():
        return None
    for groups, values in ((side.ravel() for side in sides) for sides in (ends, ends[::-1])):
        _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
        if (wrong := (values != values[firsts][group]).reshape(-1, 2).any(axis=1)).any():
            seen = ("the agents {} and {}".format(*side[wrong.argmax()]) for side in ends)
            return differing_rows("copy", traced, wrong, *seen)
    return None


def _differing_arguments(traced: Spans, stored: Spans) -> Finding | None:
    tables = traced.details.argument_table(), stored.details.argument_table()
    if not tables[0].annotated:
        return None
    names = {name for table in tables for name, _ in table.pairs}
    ignored = tables[0].left_out | set(filter(_BACKTRACE.fullmatch, names)) | _on_every_call(traced, stored)
    if not (wrong := _checksums(traced, ignored) != _checksums(stored, ignored)).any():
        return None
    row = int(wrong.argmax())
    first, second = (side.details.argument_table().of_spans(side.id[[row]])[0] for side in (traced, stored))
    differing = (name for name in {**first, **second} if first.get(name, ...) != second.get(name, ...))
    name = next((name for name in differing if name not in ignored), None)
    if name is None:
        return differing_rows("HIP call", traced, wrong, "its arguments", "one of them another number of times")
    return differing_rows("HIP call", traced, wrong, _told(name, first), _told(name, second))


def _on_every_call(traced: Spans, stored: Spans) -> set[str]:
    """The names that a trace puts on calls of all functions are the writer's own notes, and no arguments."""
    if len(distinct(traced.name)) < _FEWEST_NAMES_FOR_A_HABIT:
        return set()
    table = traced.details.argument_table()
    stored_names = {name for name, _ in stored.details.argument_table().pairs}
    candidates = table.of_spans(traced.id[:1])[0].keys() - stored_names
    return {name for name in candidates if (traced.argument(name, parse=len) != UNKNOWN).all()}


def _checksums(spans: Spans, ignored: frozenset[str]) -> np.ndarray:
    """Equal for spans with the same arguments, in whatever order."""
    table = spans.details.argument_table()
    return table.summed(
        [0 if pair[0] in ignored else zlib.crc32(ascii(pair).encode()) for pair in table.pairs], spans.id
    )


def _told(name: str, arguments: dict[str, str | None]) -> str:
    if name not in arguments:
        return f"no argument {name}"
    return f"{name} {'NULL' if arguments[name] is None else repr(arguments[name])[:80]}"


def differing_rows(noun: str, traced: Spans, wrong: Mask, in_trace: str, in_database: str) -> Finding:
    row = int(wrong.argmax())
    first = f"{traced.label(row)} {traced.at(traced.start[row])} has {in_trace} in the trace"
    count = f"{wrong.sum():,} of {counted(len(traced), noun)} differ"
    return failed(Reason.MISMATCH, f"{count}: {first}, and in the database {in_database}")
