"""The `validate-unified-memory` command, with upstream's flags, exit codes and closing lines."""

import argparse
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.compat.common import exit_with, is_file, read_report, say
from harness.errors import UsageError
from harness.files import as_text
from harness.profiler.formats.perfetto.reader import read_trace
from harness.profiler.reports import DIRECTIONS, UnifiedMemory
from harness.run.discovery import number_in

WRONG_CALL, INVALID, NO_INPUT = 64, 65, 66

_FAULTS, _THROUGHPUT = "Unified Memory Page Faults", "Unified Memory Migration Throughput"


def main(arguments: Sequence[str] | None = None) -> None:
    exit_with(lambda: _validate(_parser().parse_args(arguments)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="validate-unified-memory",
        description="Check unified-memory reports. It stands in for upstream's validate-unified-memory.py.",
        epilog="Example:\n  validate-unified-memory --output-dir rocprofsys-output\n\n"
        "Exit: 0 passed, 65 a report is wrong, 66 a file is absent, 64 wrong call, 2 bad flag.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--output-dir", type=Path, metavar="DIR", help="check every unified_memory*.txt and .json in it")
    add("--txt-file", type=Path, metavar="FILE", help="the text report; goes with --json-file")
    add("--json-file", type=Path, metavar="FILE", help="the JSON report")
    return parser


def _validate(flags: argparse.Namespace) -> int:
    if bool(flags.txt_file and flags.json_file) == bool(flags.output_dir):
        say(["Error: give either --output-dir, or both --txt-file and --json-file"])
        return WRONG_CALL
    pairs = _pairs_in(flags.output_dir) if flags.output_dir else [(flags.txt_file, flags.json_file)]
    if absent := [path for pair in pairs for path in pair if not is_file(path)]:
        say([f"Error: {absent[0]}: no such file"])
        return NO_INPUT
    if faults := [fault for text, data in pairs for fault in _faults(text, data)]:
        say([*(f"Error: {fault}" for fault in faults), "Failure validating unified memory outputs"])
        return INVALID
    say(["All validation checks passed", *(f"{text} and {data} validated" for text, data in pairs)])
    return 0


def _pairs_in(folder: Path) -> list[tuple[Path, Path]]:
    texts, reports = (sorted(folder.glob(f"unified_memory*.{suffix}")) for suffix in ("txt", "json"))
    if len(texts) == len(reports) == 1:
        return [(texts[0], reports[0])]
    stems = sorted({path.stem for path in (*texts, *reports)}) or ["unified_memory"]
    return [(folder / f"{stem}.txt", folder / f"{stem}.json") for stem in stems]


def _faults(text_file: Path, json_file: Path) -> Iterator[str]:
    try:
        counts = read_report(json_file, "unified-memory", UnifiedMemory).counts
    except UsageError as error:
        yield str(error)
        return
    yield from (f"{text_file}: {fault}" for fault in _unlike_the_json(as_text(text_file.read_bytes()), counts))
    if not counts["migrations"]:
        found = (*json_file.parent.glob("perfetto*.proto"), *json_file.parent.glob("perfetto*.pftrace"))
        traces = list(filter(is_file, found))
        for trace in [path for path in traces if number_in(path) == number_in(json_file)] or sorted(traces)[:1]:
            yield from (f"{trace}: {fault}" for fault in _unlike_faults_alone(trace))


def _unlike_the_json(text: str, counts: dict[str, int]) -> Iterator[str]:
    headings = ["Unified Memory profiling result", "Total Page Faults"]
    if counts["migrations"]:
        headings += ['Device "', "Count", "Avg Size", "Total Size", "Migration Throughput"]
    if absent := [heading for heading in headings if heading not in text]:
        yield f"it lacks {', '.join(absent)}"
        return
    lines = {"page_faults": r"Total Page Faults:\s*(\d+)"}
    lines |= {way: rf"^\s*(\d+)\s.*{way.replace('_', ' ').title()}" for way in DIRECTIONS}
    for what, pattern in lines.items():
        if (stated := sum(map(int, re.findall(pattern, text, re.MULTILINE)))) != counts[what]:
            yield f"it has {stated:,} for {what}, and the JSON report {counts[what]:,}"


def _unlike_faults_alone(path: Path) -> Iterator[str]:
    trace = read_trace(path)
    yield from (trouble.message for trouble in trace.health.troubles if not trouble.benign)
    names = [series.name for series in trace.series]
    if not any(_FAULTS in name for name in names):
        yield f'the report has page faults, and the trace no track "{_FAULTS}"'
    if any(_THROUGHPUT in name for name in names):
        yield f'the report has no migration, and the trace a track "{_THROUGHPUT}"'
