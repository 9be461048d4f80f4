"""The `validate-unified-memory` command, with upstream's flags, exit codes and closing lines."""

import argparse
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.compat.common import exit_with, is_file, print_lines, read_report
from harness.errors import UsageError
from harness.files import as_text
from harness.profiler.formats.perfetto.reader import read_trace
from harness.profiler.reports import DIRECTIONS, UnifiedMemory
from harness.run.discovery import number_in

USAGE_ERROR, INVALID, NO_INPUT = 64, 65, 66

_FAULTS, _THROUGHPUT = "Unified Memory Page Faults", "Unified Memory Migration Throughput"


def main(arguments: Sequence[str] | None = None) -> None:
    exit_with(lambda: _validate(_parser().parse_args(arguments)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="validate-unified-memory",
        description="Check unified-memory reports. This command replaces upstream's validate-unified-memory.py.",
        epilog="Example:\n  validate-unified-memory --output-dir rocprofsys-output\n\n"
        "The exit code is 0 if the reports are valid, 65 if a report is invalid, and 66 if a file is missing.\n"
        "It is 2 if a flag is unknown, and 64 unless you give either --output-dir or both files.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "--output-dir",
        type=Path,
        metavar="DIR",
        help="Check every unified_memory*.txt and unified_memory*.json file in this folder.",
    )
    add("--txt-file", type=Path, metavar="FILE", help="The text report to check. It needs --json-file.")
    add("--json-file", type=Path, metavar="FILE", help="The JSON report to check. It needs --txt-file.")
    return parser


def _validate(flags: argparse.Namespace) -> int:
    if bool(flags.txt_file and flags.json_file) == bool(flags.output_dir):
        print_lines(["Error: give either --output-dir, or both --txt-file and --json-file"])
        return USAGE_ERROR
    pairs = _pairs_in(flags.output_dir) if flags.output_dir else [(flags.txt_file, flags.json_file)]
    if absent := [path for pair in pairs for path in pair if not is_file(path)]:
        print_lines([f"Error: {absent[0]}: no such file"])
        return NO_INPUT
    if errors := [error for text, data in pairs for error in _errors(text, data)]:
        print_lines([*(f"Error: {error}" for error in errors), "Failure validating unified memory outputs"])
        return INVALID
    print_lines(["All validation checks passed", *(f"{text} and {data} validated" for text, data in pairs)])
    return 0


def _pairs_in(folder: Path) -> list[tuple[Path, Path]]:
    texts, reports = (sorted(folder.glob(f"unified_memory*.{suffix}")) for suffix in ("txt", "json"))
    if len(texts) == len(reports) == 1:
        return [(texts[0], reports[0])]
    stems = sorted({path.stem for path in (*texts, *reports)}) or ["unified_memory"]
    return [(folder / f"{stem}.txt", folder / f"{stem}.json") for stem in stems]


def _errors(text_file: Path, json_file: Path) -> Iterator[str]:
    try:
        counts = read_report(json_file, "unified-memory", UnifiedMemory).counts
    except UsageError as error:
        yield str(error)
        return
    yield from (f"{text_file}: {error}" for error in _text_report_errors(as_text(text_file.read_bytes()), counts))
    if not counts["migrations"]:
        found = (*json_file.parent.glob("perfetto*.proto"), *json_file.parent.glob("perfetto*.pftrace"))
        traces = list(filter(is_file, found))
        for trace in [path for path in traces if number_in(path) == number_in(json_file)] or sorted(traces)[:1]:
            yield from (f"{trace}: {error}" for error in _trace_errors(trace))


def _text_report_errors(text: str, counts: dict[str, int]) -> Iterator[str]:
    """Checks that the text report has its headings, and that its counts equal those of the JSON report."""
    headings = ["Unified Memory profiling result", "Total Page Faults"]
    if counts["migrations"]:
        headings += ['Device "', "Count", "Avg Size", "Total Size", "Migration Throughput"]
    if absent := [heading for heading in headings if heading not in text]:
        yield f"The text report lacks these headings: {', '.join(absent)}"
        return
    lines = {"page_faults": r"Total Page Faults:\s*(\d+)"}
    lines |= {way: rf"^\s*(\d+)\s.*{way.replace('_', ' ').title()}" for way in DIRECTIONS}
    for what, pattern in lines.items():
        if (stated := sum(map(int, re.findall(pattern, text, re.MULTILINE)))) != counts[what]:
            yield f"Expected {what} to be {counts[what]:,} as in the JSON report, found {stated:,}"


def _trace_errors(path: Path) -> Iterator[str]:
    """Yields an error for each way in which the trace contradicts a report that has page faults but no migrations.

    The trace must be undamaged, must have a page fault track, and must have no migration throughput track.
    """
    trace = read_trace(path)
    yield from (trouble.message for trouble in trace.health.troubles if not trouble.benign)
    names = [series.name for series in trace.series]
    if not any(_FAULTS in name for name in names):
        yield f'The report has page faults, but the trace has no track "{_FAULTS}"'
    if any(_THROUGHPUT in name for name in names):
        yield f'The report has no migrations, but the trace has a track "{_THROUGHPUT}"'
