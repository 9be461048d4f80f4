"""The `validate-causal-json` command, with upstream's flags, tolerances, exit codes and closing lines."""

import argparse
import math
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from harness.compat.common import exit_with, read_report, say
from harness.errors import UsageError
from harness.grouping import grouped
from harness.profiler.experiments import Experiments, Prediction, predictions
from harness.text import plain

NOT_VALIDATED = 255


class _Expectation(Struct, frozen=True):
    experiment: re.Pattern[str]
    point: re.Pattern[str]
    virtual_speedup: int
    speedup: float
    tolerance: float

    def is_about(self, one: Prediction) -> bool:
        named = self.experiment.search(one.experiment) or self.experiment.search(one.experiment.rpartition("/")[2])
        return bool(named and self.point.search(one.point)) and one.virtual_speedup == self.virtual_speedup


def main(arguments: Sequence[str] | None = None) -> None:
    exit_with(lambda: _validate(_parser().parse_args(arguments)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="validate-causal-json",
        description="Check the speed-ups that causal experiments predict. It stands in for validate-causal-json.py.",
        epilog="Example:\n  validate-causal-json -n 0 -i causal/experiments.json -v slow_func iteration 20 20 5\n\n"
        "Exit: 0 passed, 255 a prediction is off or absent, 1 a file cannot be used, 2 bad flag.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("-i", "--input", type=Path, nargs="*", required=True, metavar="FILE", help="the experiments, which are pooled")
    add("-e", "--experiments", default=".*", metavar="REGEX", help="keep these experiments")
    add("-p", "--progress-points", default=".*", metavar="REGEX", help="keep these progress points")
    add("-s", "--speedups", type=int, nargs="*", default=[], metavar="N", help="keep these virtual speed-ups")
    add("-m", "--min-experiments", type=int, default=2, metavar="N", help="the fewest for a prediction")
    add("-n", "--num-points", type=int, default=5, metavar="N", help="print code with this many virtual speed-ups")
    add("--samples", type=float, default=95, metavar="PERCENT", help="print samples within this of the peak")
    add("-d", "--stddev", type=float, default=1, metavar="N", help="multiplies each deviation")
    add(
        "-v", "--validate", nargs="*", default=[], metavar="WORD", help="EXPERIMENT POINT VIRTUAL EXPECTED TOLERANCE..."
    )
    add("--ci", action="store_true", help="widen each tolerance by the deviation")
    return parser


def _validate(flags: argparse.Namespace) -> int:
    try:
        expectations = list(_expectations(flags.validate))
        experiments, points = re.compile(flags.experiments), re.compile(flags.progress_points)
    except (ValueError, re.error) as error:
        raise UsageError(f"a pattern or a number of -e, -p or -v is wrong: {error}") from error
    if not flags.input:
        raise UsageError("-i names no file")
    reports = [read_report(path, "causal", Experiments) for path in flags.input]
    kept = [
        one
        for one in predictions(one for report in reports for one in report.experiments)
        if experiments.search(one.experiment) and points.search(one.point) and one.count >= flags.min_experiments
    ]
    kept = [one for one in kept if one.virtual_speedup in flags.speedups or not flags.speedups]
    say(_listing(sum((report.samples for report in reports), Counter()), kept, flags))
    if not expectations:
        return 0
    say(["", f"Performing {len(expectations)} validations...", ""])
    misses = [list(_misses(expectation, kept, flags)) for expectation in expectations]
    for miss in (miss for own in misses for miss in own):
        print(plain(f"    {miss}"), file=sys.stderr)
    if any(misses):
        met = f"Expected {len(misses)}, found {misses.count([])}"
        print(f"\nCausal profiling predictions not validated. {met}", file=sys.stderr)
        return NOT_VALIDATED
    say([f"Causal profiling predictions validated: {len(expectations)}"])
    return 0


def _expectations(words: Sequence[str]) -> Iterator[_Expectation]:
    if len(words) % 5:
        raise UsageError(f"-v takes five words for each expected speed-up, but {len(words)} were given")
    for experiment, point, virtual, speedup, tolerance in zip(*[iter(words)] * 5, strict=True):
        yield _Expectation(re.compile(experiment), re.compile(point), int(virtual), float(speedup), float(tolerance))


def _listing(samples: Counter[str], kept: list[Prediction], flags: argparse.Namespace) -> Iterator[str]:
    yield "Samples:"
    least = max(samples.values(), default=0) * (1 - flags.samples / 100)
    yield from (f"    {count:6} :: {place}" for place, count in samples.most_common() if count >= least)
    yield from ("", "Experiments:")
    for own in grouped(kept, lambda one: (one.experiment, one.point)).values():
        if len(own) >= min(flags.num_points, len(flags.speedups) or flags.num_points):
            yield ""
            for one in own:
                yield f"    {_label(one)} speedup: {one.speedup:6.1f} +/- {flags.stddev * one.deviation:6.2f} %"


def _label(one: Prediction) -> str:
    return f"[{one.experiment}][{one.point}][{one.virtual_speedup:3}]"


def _misses(expectation: _Expectation, kept: list[Prediction], flags: argparse.Namespace) -> Iterator[str]:
    """Yields a message if no prediction matches the expectation, and one for each that is outside its tolerance."""
    if not (own := list(filter(expectation.is_about, kept))):
        named = f"/{expectation.experiment.pattern}/ with /{expectation.point.pattern}/"
        yield f"no prediction for {named} at {expectation.virtual_speedup}%, from {flags.min_experiments} experiments"
    for one in own:
        baseline = next(other for other in kept if (other.experiment, other.point) == (one.experiment, one.point))
        deviations = flags.stddev * baseline.deviation, flags.stddev * one.deviation
        tolerance = expectation.tolerance + _widening(*deviations, expectation.tolerance, flags.ci)
        if not abs(one.speedup - expectation.speedup) <= tolerance:
            yield f"{_label(one)} failed validation: {one.speedup:8.3f} != {expectation.speedup} +/- {tolerance:.3f}"


def _widening(of_baseline: float, of_group: float, tolerance: float, ci: bool) -> float:
    if ci:
        return max(of_baseline, of_group)
    if of_baseline > max(tolerance, 0):
        return math.sqrt(of_baseline)
    return math.sqrt(of_group) if of_group > 1 else 0
