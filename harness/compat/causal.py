"""The `validate-causal-json` command, with upstream's flags, tolerances, exit codes and closing lines."""

import argparse
import math
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from harness.compat.common import exit_with, print_lines, read_report
from harness.errors import UsageError
from harness.grouping import grouped
from harness.profiler.experiments import Experiments, Prediction, predictions
from harness.text import counted, plain

NOT_VALIDATED = 255


class _Expectation(Struct, frozen=True):
    experiment: re.Pattern[str]
    point: re.Pattern[str]
    virtual_speedup: int
    speedup: float
    tolerance: float

    def matches(self, one: Prediction) -> bool:
        named = self.experiment.search(one.experiment) or self.experiment.search(one.experiment.rpartition("/")[2])
        return bool(named and self.point.search(one.point)) and one.virtual_speedup == self.virtual_speedup


def main(arguments: Sequence[str] | None = None) -> None:
    exit_with(lambda: _validate(_parser().parse_args(arguments)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="validate-causal-json",
        description="Check the speed-ups that causal experiments predict. "
        "This command replaces upstream's validate-causal-json.py.",
        epilog="Example:\n  validate-causal-json -n 0 -i causal/experiments.json -v slow_func iteration 20 20 5\n\n"
        "The exit code is 0 if the checks pass, and 255 if a prediction is missing or outside its tolerance.\n"
        "It is 1 if a file cannot be read, and 2 if a flag is invalid.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "-i",
        "--input",
        type=Path,
        nargs="*",
        required=True,
        metavar="FILE",
        help="The files to check. Their experiments are combined.",
    )
    add("-e", "--experiments", default=".*", metavar="REGEX", help="Use only the experiments whose names match.")
    add(
        "-p", "--progress-points", default=".*", metavar="REGEX", help="Use only the progress points whose names match."
    )
    add(
        "-s",
        "--speedups",
        type=int,
        nargs="*",
        default=[],
        metavar="N",
        help="Use only these virtual speed-ups, in percent.",
    )
    add(
        "-m",
        "--min-experiments",
        type=int,
        default=2,
        metavar="N",
        help="Ignore a prediction that is based on fewer than N experiments.",
    )
    add(
        "-n",
        "--num-points",
        type=int,
        default=5,
        metavar="N",
        help="Print a function or line only if it has predictions for at least N virtual speed-ups.",
    )
    add(
        "--samples",
        type=float,
        default=95,
        metavar="PERCENT",
        help="Print the code locations whose sample count is within this percentage of the highest count.",
    )
    add("-d", "--stddev", type=float, default=1, metavar="N", help="Multiply each standard deviation by N.")
    add(
        "-v",
        "--validate",
        nargs="*",
        default=[],
        metavar="WORD",
        help="The predictions to check. Each takes five values: a regular expression for the experiment, one for "
        "the progress point, the virtual speed-up, the expected speed-up and the tolerance.",
    )
    add("--ci", action="store_true", help="Add the standard deviation to each tolerance.")
    return parser


def _validate(flags: argparse.Namespace) -> int:
    try:
        expectations = list(_expectations(flags.validate))
        experiments, points = re.compile(flags.experiments), re.compile(flags.progress_points)
    except (ValueError, re.error) as error:
        raise UsageError(f"-e, -p or -v has an invalid regular expression or number: {error}") from error
    if not flags.input:
        raise UsageError("-i needs at least one file")
    reports = [read_report(path, "causal", Experiments) for path in flags.input]
    kept = [
        one
        for one in predictions(one for report in reports for one in report.experiments)
        if experiments.search(one.experiment) and points.search(one.point) and one.count >= flags.min_experiments
    ]
    kept = [one for one in kept if one.virtual_speedup in flags.speedups or not flags.speedups]
    print_lines(_listing(sum((report.samples for report in reports), Counter()), kept, flags))
    if not expectations:
        return 0
    print_lines(["", f"Performing {len(expectations)} validations...", ""])
    misses = [list(_misses(expectation, kept, flags)) for expectation in expectations]
    for miss in (miss for own in misses for miss in own):
        print(plain(f"    {miss}"), file=sys.stderr)
    if any(misses):
        met = f"Expected {len(misses)}, found {misses.count([])}"
        print(f"\nCausal profiling predictions not validated. {met}", file=sys.stderr)
        return NOT_VALIDATED
    print_lines([f"Causal profiling predictions validated: {len(expectations)}"])
    return 0


def _expectations(words: Sequence[str]) -> Iterator[_Expectation]:
    if len(words) % 5:
        raise UsageError(f"Expected five values after -v for each prediction, found {len(words)} values")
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
    """Checks the causal profile's predictions against one expected speed-up from `-v`, and yields error messages.

    It is an error if a matching prediction is outside the tolerance, or if no prediction matches.
    """
    if not (own := list(filter(expectation.matches, kept))):
        yield (
            f"Found no prediction for the experiment /{expectation.experiment.pattern}/ and the progress point "
            f"/{expectation.point.pattern}/ at a virtual speed-up of {expectation.virtual_speedup}%. "
            f"A prediction needs at least {counted(flags.min_experiments, 'experiment')}"
        )
    for one in own:
        baseline = next(other for other in kept if (other.experiment, other.point) == (one.experiment, one.point))
        deviations = flags.stddev * baseline.deviation, flags.stddev * one.deviation
        tolerance = expectation.tolerance + _widening(*deviations, expectation.tolerance, flags.ci)
        if not abs(one.speedup - expectation.speedup) <= tolerance:
            yield f"{_label(one)} failed validation: {one.speedup:8.3f} != {expectation.speedup} +/- {tolerance:.3f}"


def _widening(baseline_deviation: float, deviation: float, tolerance: float, ci: bool) -> float:
    """Returns the extra tolerance for a noisy prediction, computed as in upstream's script.

    `deviation` is the prediction's standard deviation, and `baseline_deviation` is that of its baseline. `ci` is the
    flag `--ci`.
    """
    if ci:
        return max(baseline_deviation, deviation)
    if baseline_deviation > max(tolerance, 0):
        return math.sqrt(baseline_deviation)
    return math.sqrt(deviation) if deviation > 1 else 0
