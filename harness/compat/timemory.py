"""The `validate-timemory-json` command, with upstream's flags, exit codes and closing line."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from harness.checks.kinds.span import OutlineRow, judge_outline
from harness.compat.common import exit_with, read_report, say
from harness.errors import UsageError
from harness.profiler.reports import Profile
from harness.text import suggestion


def main(arguments: Sequence[str] | None = None) -> None:
    exit_with(lambda: _validate(_parser().parse_args(arguments)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="validate-timemory-json",
        description="Check the first rows of a profile's call tree. It stands in for validate-timemory-json.py.",
        epilog="Example:\n  validate-timemory-json -i wall_clock.json -m wall_clock -l main solve -c 1 100 -d 0 1\n\n"
        "Exit: 0 passed, 1 a row differs or the file cannot be used, 2 bad flag.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("-i", "--input", type=Path, required=True, metavar="FILE", help="the profile")
    add("-m", "--metric", required=True, help="its component, such as wall_clock")
    add("-l", "--labels", nargs="+", default=[], help="the rows' names, in order")
    add("-c", "--counts", nargs="+", type=int, default=[], help="their counts")
    add("-d", "--depths", nargs="+", type=int, default=[], help="their depths")
    add("-p", "--print", action="store_true", help="print every row")
    return parser


def _validate(flags: argparse.Namespace) -> int:
    if not len(flags.labels) == len(flags.counts) == len(flags.depths):
        raise UsageError("give as many labels as counts and depths: each label needs one of each")
    profile = read_report(flags.input, "timemory", Profile)
    if flags.metric not in profile.trees:
        raise UsageError(f'{flags.input}: it has no metric "{flags.metric}"; {suggestion(flags.metric, profile.trees)}')
    expected = [OutlineRow(*row) for row in zip(flags.counts, flags.depths, flags.labels, strict=True)]
    trees, failures = profile.trees[flags.metric], []
    for rank, tree in enumerate(trees):
        if flags.print:
            labels = ("  " * (row.depth - 1) + "|_" + row.name if row.depth else row.name for row in tree)
            say(f"| {label:40} | {row.count:6} | {row.depth:6} |" for label, row in zip(labels, tree, strict=True))
        for failure in judge_outline(expected, [(row.name, row.count, row.depth) for row in tree]):
            failures.append(f"Mismatch in {flags.input}{f', rank {rank}' if len(trees) > 1 else ''}: {failure.text}")
    say(failures or [f"{flags.input} validated"])
    return 1 if failures else 0
