"""The `validate-timemory-json` command, with upstream's flags, exit codes and closing line."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from harness.checks.kinds.span import OutlineRow, judge_outline
from harness.compat.common import exit_with, print_lines, read_report
from harness.errors import UsageError
from harness.profiler.reports import Profile
from harness.text import suggestion


def main(arguments: Sequence[str] | None = None) -> None:
    exit_with(lambda: _validate(_parser().parse_args(arguments)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="validate-timemory-json",
        description="Check the first rows of a profile's call tree. "
        "This command replaces upstream's validate-timemory-json.py.",
        epilog="Example:\n  validate-timemory-json -i wall_clock.json -m wall_clock -l main solve -c 1 100 -d 0 1\n\n"
        "The exit code is 0 if the rows match, 1 if a row differs or the file cannot be read,\n"
        "and 2 if a flag is invalid.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("-i", "--input", type=Path, required=True, metavar="FILE", help="The timemory JSON file to check.")
    add("-m", "--metric", required=True, help="The timemory component to check, such as wall_clock.")
    add("-l", "--labels", nargs="+", default=[], help="The expected name of each row, in order.")
    add("-c", "--counts", nargs="+", type=int, default=[], help="The expected call count of each row.")
    add("-d", "--depths", nargs="+", type=int, default=[], help="The expected nesting depth of each row.")
    add("-p", "--print", action="store_true", help="Print every row of the call tree.")
    return parser


def _validate(flags: argparse.Namespace) -> int:
    if not len(flags.labels) == len(flags.counts) == len(flags.depths):
        raise UsageError(
            "-l, -c and -d must have the same number of values, because each label needs a count and a depth"
        )
    profile = read_report(flags.input, "timemory", Profile)
    if flags.metric not in profile.trees:
        raise UsageError(f'{flags.input} has no metric "{flags.metric}"; {suggestion(flags.metric, profile.trees)}')
    expected = [OutlineRow(*row) for row in zip(flags.counts, flags.depths, flags.labels, strict=True)]
    trees, failures = profile.trees[flags.metric], []
    for rank, tree in enumerate(trees):
        if flags.print:
            labels = ("  " * (row.depth - 1) + "|_" + row.name if row.depth else row.name for row in tree)
            print_lines(
                f"| {label:40} | {row.count:6} | {row.depth:6} |" for label, row in zip(labels, tree, strict=True)
            )
        for failure in judge_outline(expected, [(row.name, row.count, row.depth) for row in tree]):
            failures.append(f"Mismatch in {flags.input}{f', rank {rank}' if len(trees) > 1 else ''}: {failure.text}")
    print_lines(failures or [f"{flags.input} validated"])
    return 1 if failures else 0
