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
from harness.compat.common import exit_with, is_file, print_lines, run_of, show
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
        description="Check a Perfetto trace. This command replaces upstream's validate-perfetto-proto.py.",
        epilog="Examples:\n"
        '  validate-perfetto-proto -i perfetto-trace.proto --counter-names "XGMI Read Data" -p\n'
        "  validate-perfetto-proto -i perfetto-trace.proto -m host -l main work -c 1 8 -d 0 1\n\n"
        "The exit code is 0 if the checks pass, 1 if a check fails, and 2 if a flag is invalid.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )

    def add_list(*names: str, help: str, of: type = str, nargs: str = "+") -> None:
        """Adds a flag that takes a list. If it is given twice, the lists are joined, so that no check is dropped."""
        metavar = "N" if of is int else "NAME"
        parser.add_argument(*names, type=of, nargs=nargs, action="extend", default=[], metavar=metavar, help=help)

    add = parser.add_argument
    add("-i", "--input", required=True, metavar="PATH", help="The trace to check.")
    add(
        "-m",
        "--categories",
        nargs="+",
        default=[],
        metavar="NAME",
        help='Look for the labels only in slices of these categories. "" selects every category.',
    )
    add_list("-l", "--labels", help="The slice names that the trace must contain.")
    add_list("-s", "--label-substrings", help="Like -l, but a slice's name only has to contain the label.")
    add_list("-c", "--counts", of=int, help="The number of slices expected for each label. The default is at least 1.")
    add_list(
        "-d",
        "--depths",
        of=int,
        help="The nesting depth of each label. The trace must then begin with these labels, in this order.",
    )
    add_list("--key-names", nargs="*", help="The names of the debug annotations to count.")
    add_list(
        "--key-counts",
        of=int,
        nargs="*",
        help="For each of --key-names, the number of slices that must have that annotation.",
    )
    add_list(
        "--counter-names",
        nargs="*",
        help="Check the counter tracks whose names contain these texts. A running total must grow, "
        "and the values of any other counter must add up to more than 0.",
    )
    # The script of version 1.4 accepted these abbreviations of --counter-names. The next flag makes them ambiguous.
    add("--counter", "--counter-name", dest="counter_names", nargs="*", action="extend", help=argparse.SUPPRESS)
    add(
        "--counter-names-presence-only",
        action="store_true",
        help="Require only that the counter tracks exist, whatever their values are.",
    )
    add(
        "--check-counter-pairing",
        action="store_true",
        help="Require each counter track to have an even number of samples and to end at 0.",
    )
    add("-p", "--print", action="store_true", help="Print the slices, annotations and counters.")
    add(
        "-t",
        "--trace_processor_shell",
        metavar="PATH",
        help="This flag is ignored, because the harness does not use the trace processor.",
    )
    return parser


def _flags(arguments: Sequence[str] | None) -> argparse.Namespace:
    """Parses the command line, and rejects arguments that would go unchecked or would match anything."""
    parser = _parser()
    flags = parser.parse_args(arguments)
    flags.categories = tuple(filter(None, flags.categories))
    labels = flags.labels + flags.label_substrings
    if "" in labels + flags.key_names or not all(name.strip("% ") for name in flags.counter_names):
        parser.error("a label, key name or counter name is empty, so it would check nothing. Give a name.")
    if (flags.counts or flags.depths) and not labels:
        parser.error("-c and -d need labels. Give the labels with -l or -s.")
    if bool(flags.key_names) != bool(flags.key_counts):
        parser.error("--key-names and --key-counts must be given together")
    if (flags.check_counter_pairing or flags.counter_names_presence_only) and not flags.counter_names:
        parser.error("--check-counter-pairing and --counter-names-presence-only need --counter-names")
    return flags


def _validate(flags: argparse.Namespace) -> int:
    path = Path(flags.input)
    try:
        requested = [*_label_checks(flags), *_key_checks(flags), *_counter_checks(flags)]
        if not is_file(path):
            raise UsageError(f"{flags.input}: no such file")
    except UsageError as error:
        print_lines([f"Fail: {error}", f"Failure validating {flags.input}"])
        return 1
    recording = read_trace(path)
    print_lines(_listing(flags, recording) if flags.print else ())
    rules = RuleSet("the flags", (*requested, *_not_empty_checks(flags, recording, bool(requested)), *_WARNINGS))
    result = pipeline.check([rules], [run_of(recording)], Policy())
    show(result, _MARKS)
    passed = result.verdict == Verdict.PASS
    print_lines([f"{flags.input} validated" if passed else f"Failure validating {flags.input}"])
    return 0 if passed else 1


def _label_checks(flags: argparse.Namespace) -> Iterator[Check]:
    if flags.labels and flags.label_substrings:
        raise UsageError("-l and -s cannot be used together")
    how = "name" if flags.labels else "contains"
    labels, counts, depths = flags.labels or flags.label_substrings, flags.counts, flags.depths
    if (counts or depths) and not len(labels) == len(counts) == len(depths or labels):
        given = f"{counted(len(labels), 'label')}, {counted(len(counts), 'count')} and {counted(len(depths), 'depth')}"
        raise UsageError(f"Expected one count for each label, and one depth if -d is used. Found {given}")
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
        raise UsageError(f"Expected one --key-counts value for each of --key-names. Found {given}")
    for name, count in zip(flags.key_names, flags.key_counts, strict=True):
        yield SpanCheck(id=f"key {name}", span=Selector(argument=name), count=Bounds(count, count))


def _counter_checks(flags: argparse.Namespace) -> Iterator[Check]:
    for name in flags.counter_names:
        presence = flags.counter_names_presence_only
        yield TrackCheck(id=f"counter {name}", track=name, expect="present" if presence else "active")
        if flags.check_counter_pairing:
            yield TrackCheck(id=f"pairing {name}", track=name, expect="paired")


def _not_empty_checks(flags: argparse.Namespace, recording: Recording, has_checks: bool) -> Iterator[Check]:
    """Yields a check that keeps an empty trace from passing unnoticed.

    With `-m`, the check requires slices in those categories. Without `-m`, it requires any event in the trace.
    `has_checks` is true if other flags already check the trace. The check then only warns, or is left out.
    """
    expects_slices = any(flags.counts or flags.labels or flags.label_substrings)
    if flags.categories and not expects_slices:
        yield SpanCheck(
            id="categories", span=Selector(category=flags.categories), severity="warn" if has_checks else "fail"
        )
    elif not has_checks:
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
            # Upstream's tests search this output for the trace processor's column names, such as `int_value :: 5`.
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
