"""The `validate-perfetto-proto` command, with upstream's flags, exit codes and closing lines."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness import pipeline
from harness.checks.check import Bounds, Check, RuleSet
from harness.checks.kinds.health import HealthCheck
from harness.checks.kinds.span import OutlineRow, SpanCheck, outline
from harness.checks.kinds.track import TrackCheck, matching
from harness.checks.policy import Policy
from harness.checks.selector import Selector, select
from harness.compat.common import exit_with, is_file, run_of, say, show
from harness.errors import UsageError
from harness.profiler.formats.perfetto.reader import read_trace
from harness.profiler.recording import Recording
from harness.result import Status, Verdict
from harness.text import counted, number

_MARKS = {Status.PASS: "Pass: ", Status.SKIP: "Skipped: ", Status.WARN: "Warning: ", Status.FAIL: "Fail: "}
_WARNINGS = (
    HealthCheck(id="slices-closed", health="closed", severity="warn"),
    HealthCheck(id="ends-after-starts", health="ordered", severity="warn"),
    HealthCheck(id="no-orphans", health="linked", severity="warn"),
)


def main(arguments: Sequence[str] | None = None) -> None:
    exit_with(lambda: _validate(_flags(arguments)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="validate-perfetto-proto",
        description="Check a Perfetto trace. It stands in for upstream's validate-perfetto-proto.py.",
        epilog="Examples:\n"
        '  validate-perfetto-proto -i perfetto-trace.proto --counter-names "XGMI Read Data" -p\n'
        "  validate-perfetto-proto -i perfetto-trace.proto -m host -l main work -c 1 8 -d 0 1\n\n"
        "Exit: 0 passed, 1 failed, 2 bad flag.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )

    def add_list(*names: str, help: str, of: type = str, nargs: str = "+") -> None:
        """Adds a flag that takes a list. If it is given twice, the lists are joined, so that no check is dropped."""
        metavar = "N" if of is int else "NAME"
        parser.add_argument(*names, type=of, nargs=nargs, action="extend", default=[], metavar=metavar, help=help)

    add = parser.add_argument
    add("-i", "--input", required=True, metavar="PATH", help="the trace")
    add("-m", "--categories", nargs="+", default=[], metavar="NAME", help='look for labels in these; "" is no filter')
    add_list("-l", "--labels", help="slice names")
    add_list("-s", "--label-substrings", help="parts of slice names, in place of -l")
    add_list("-c", "--counts", of=int, help="a count for each label; by default, at least 1")
    add_list("-d", "--depths", of=int, help="a depth for each label; the labels must then come first, in this order")
    add_list("--key-names", nargs="*", help="names of debug annotations")
    add_list("--key-counts", of=int, nargs="*", help="how many slices have each")
    add_list("--counter-names", nargs="*", help="parts of counter names: a total must grow, others add up to over 0")
    # 1.4 took these for short forms of --counter-names, which the next flag would make ambiguous.
    add("--counter", "--counter-name", dest="counter_names", nargs="*", action="extend", help=argparse.SUPPRESS)
    add("--counter-names-presence-only", action="store_true", help="a matching track is enough")
    add("--check-counter-pairing", action="store_true", help="each track has an even number of samples and ends at 0")
    add("-p", "--print", action="store_true", help="print the slices, annotations and counters")
    add("-t", "--trace_processor_shell", metavar="PATH", help="accepted, and not needed")
    return parser


def _flags(arguments: Sequence[str] | None) -> argparse.Namespace:
    """Parses the command line, and rejects arguments that would go unchecked or would match anything."""
    parser = _parser()
    flags = parser.parse_args(arguments)
    flags.categories = tuple(filter(None, flags.categories))
    labels = flags.labels + flags.label_substrings
    if "" in labels + flags.key_names or not all(name.strip("% ") for name in flags.counter_names):
        parser.error("an empty label, key or counter name checks nothing; give a name")
    if (flags.counts or flags.depths) and not labels:
        parser.error("-c and -d need labels; add -l or -s")
    if bool(flags.key_names) != bool(flags.key_counts):
        parser.error("--key-names and --key-counts go together")
    if (flags.check_counter_pairing or flags.counter_names_presence_only) and not flags.counter_names:
        parser.error("--check-counter-pairing and --counter-names-presence-only need --counter-names")
    return flags


def _validate(flags: argparse.Namespace) -> int:
    path = Path(flags.input)
    try:
        asked = [*_label_checks(flags), *_key_checks(flags), *_counter_checks(flags)]
        if not is_file(path):
            raise UsageError(f"{flags.input}: no such file")
    except UsageError as error:
        say([f"Fail: {error}", f"Failure validating {flags.input}"])
        return 1
    recording = read_trace(path)
    say(_listing(flags, recording) if flags.print else ())
    rules = RuleSet("the flags", (*asked, *_something_there(flags, recording, bool(asked)), *_WARNINGS))
    result = pipeline.check([rules], [run_of(recording)], Policy())
    show(result, _MARKS)
    passed = result.verdict == Verdict.PASS
    say([f"{flags.input} validated" if passed else f"Failure validating {flags.input}"])
    return 0 if passed else 1


def _label_checks(flags: argparse.Namespace) -> Iterator[Check]:
    if flags.labels and flags.label_substrings:
        raise UsageError("give -l or -s, not both")
    how = "name" if flags.labels else "contains"
    labels, counts, depths = flags.labels or flags.label_substrings, flags.counts, flags.depths
    if (counts or depths) and not len(labels) == len(counts) == len(depths or labels):
        given = f"{counted(len(labels), 'label')}, {counted(len(counts), 'count')} and {counted(len(depths), 'depth')}"
        raise UsageError(f"{given} are given; each label needs one count and, with -d, one depth")
    among = Selector(category=flags.categories, whole_names=True)
    if depths:
        rows = (OutlineRow(*row, **{how: label}) for label, *row in zip(labels, counts, depths, strict=True))
        yield SpanCheck(id="labels", span=among, outline=tuple(rows))
        return
    for place, label in enumerate(labels):
        count = Bounds(counts[place], counts[place]) if counts else Bounds(min=1)
        yield SpanCheck(id=f"label {label}", span=replace(among, **{how: label}), count=count)


def _key_checks(flags: argparse.Namespace) -> Iterator[Check]:
    if len(flags.key_names) != len(flags.key_counts):
        given = f"{counted(len(flags.key_names), 'name')} and {counted(len(flags.key_counts), 'count')}"
        raise UsageError(f"--key-names and --key-counts give {given}; each name needs one count")
    for name, count in zip(flags.key_names, flags.key_counts, strict=True):
        yield SpanCheck(id=f"key {name}", span=Selector(argument=name), count=Bounds(count, count))


def _counter_checks(flags: argparse.Namespace) -> Iterator[Check]:
    for name in flags.counter_names:
        presence = flags.counter_names_presence_only
        yield TrackCheck(id=f"counter {name}", track=name, expect="present" if presence else "active")
        if flags.check_counter_pairing:
            yield TrackCheck(id=f"pairing {name}", track=name, expect="paired")


def _something_there(flags: argparse.Namespace, recording: Recording, asked: bool) -> Iterator[Check]:
    """Yields checks that the named categories, or else the trace, are not empty, if no other flag checks them."""
    expects_slices = any(flags.counts or flags.labels or flags.label_substrings)
    if flags.categories and not expects_slices:
        yield SpanCheck(id="categories", span=Selector(category=flags.categories), severity="warn" if asked else "fail")
    elif not asked:
        sampled = any(len(series.values) for series in recording.series)
        yield HealthCheck(id="something-traced", health="not-empty", severity="warn" if sampled else "fail")


def _listing(flags: argparse.Namespace, recording: Recording) -> Iterator[str]:
    yield f"Printing Perfetto Data {list(flags.categories)}"
    for name, count, depth in outline(select(Selector(category=flags.categories), recording)):
        indent = "  " * (depth - 1) + "|_" if depth else ""
        yield f"| {indent + name:40} | {count:6} | {depth:6} |"
    for key in flags.key_names:
        having = select(Selector(argument=key), recording)
        for row, arguments in enumerate(having.arguments()):
            # Upstream's tests search this output for the two column names of the trace processor, each with its value.
            column = {int: "int_value", float: "real_value"}.get(type(arguments[key]), "string_value")
            slice = f"{having.strings[having.name[row]]} at {having.start[row]} ns"
            yield f"  {slice}: key :: debug.{key}, {column} :: {arguments[key]}"
        yield f"Number of entries with {key} = {len(having)}"
    for name in flags.counter_names:
        matched = matching(name, recording)
        for track in matched:
            ends = f", from {number(track.values[0])} to {number(track.values[-1])}" if len(track.values) else ""
            yield f"  {track.name}: {counted(len(track.values), 'sample')}{ends}"
        yield f"Total value of {name} is {sum(float(track.values.sum()) for track in matched)}"
