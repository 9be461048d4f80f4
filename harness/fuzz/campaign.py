"""Runs a fuzzing campaign: probes the machine, tests programs in parallel, then shrinks and saves the failures."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct
from msgspec.structs import replace

from harness.cores import cores
from harness.fuzz import causes
from harness.fuzz.case_folder import write_case
from harness.fuzz.causes import Case
from harness.fuzz.runner import Outcome, Runner
from harness.fuzz.space import Space, survey
from harness.fuzz.summary import CampaignSummary
from harness.interrupts import interruptible
from harness.launch.folders import cache_folder, check_out
from harness.options import Options
from harness.text import counted
from harness.workers import launch_in_parallel

ShowProgress = Callable[[str], None]

_PROGRAMS_PER_POOL = 10_000


class Request(Struct, frozen=True):
    seed: int
    features: Sequence[str]
    out: Path
    count: int | None = None
    seconds: float | None = None
    """The time limit for starting new programs. Shrinking the failures takes additional time."""
    jobs: int | None = None
    include_known_defects: bool = False


def run_campaign(request: Request, options: Options, show_progress: ShowProgress) -> CampaignSummary:
    """Runs the campaign and returns its summary. After Ctrl-C, the remaining failures are saved without shrinking."""
    check_out(request.out)
    # The folder is not in /tmp, which may be mounted noexec. A simulated machine runs programs from this folder.
    with (
        interruptible(),
        TemporaryDirectory(dir=cache_folder("campaigns"), ignore_cleanup_errors=True) as scratch,
    ):
        runner = Runner(
            replace(options, mode=(), out=None, jobs=1), Path(scratch), show_progress, request.include_known_defects
        )
        found, modes = survey(runner, request.features, options.mode)
        runner.show_progress = lambda _: None
        features = [name for name in request.features if name not in found.left_out]
        summary = CampaignSummary(Space.of(request.seed, runner.target, features, modes), found)
        if not summary.space.families:
            return summary
        # Launches on a real GPU would disturb each other's readings.
        shares_a_gpu = summary.space.families[0].on_gpu and not options.has_simulated_gpus
        jobs = request.jobs or (1 if shares_a_gpu else cores())
        failures: list[Outcome] = []
        try:
            for number, outcome in enumerate(_outcomes(request, summary.space, runner, jobs)):
                summary.add(number, outcome)
                if outcome.faults:
                    failures.append(outcome)
                total = f" of {request.count:,}" if request.count else ""
                show_progress(f"{number + 1:,}{total} tested, {len(failures):,} failed")
        except KeyboardInterrupt:
            summary.is_interrupted = True
        reduce_all = partial(_reduce_all, runner, jobs, summary, show_progress)
        for case in causes.group(failures, reduce_all, causes.MAX_REDUCTIONS):
            summary.add_case(case, write_case(case, request.out, request.seed, runner.options, runner.target))
    return summary


def _outcomes(request: Request, space: Space, runner: Runner, jobs: int) -> Iterator[Outcome]:
    """Tests programs in parallel until the count or time limit, and yields their outcomes in program order."""
    deadline = request.seconds and time.monotonic() + request.seconds

    def test(number: int) -> Outcome | None:
        return None if number and deadline and time.monotonic() > deadline else runner.test(space.program(number))

    numbers = range(request.count or 2**62)
    for first in numbers[::_PROGRAMS_PER_POOL]:
        tests = [partial(test, number) for number in numbers[first : first + _PROGRAMS_PER_POOL]]
        with closing(launch_in_parallel(tests, jobs)) as outcomes:
            for outcome in outcomes:
                if not outcome:
                    return
                yield outcome


def _reduce_all(
    runner: Runner, jobs: int, summary: CampaignSummary, show_progress: ShowProgress, chosen: list[tuple[Outcome, str]]
) -> list[Case]:
    cases: list[Case] = []
    if chosen and not summary.is_interrupted:
        reductions = [
            partial(causes.reduce, failure, symptom, runner.test, runner.target) for failure, symptom in chosen
        ]
        try:
            minutes = causes.MAX_SECONDS // 60
            show_progress(
                f"shrinking {counted(len(chosen), 'failure')}, up to {minutes} minutes each; Ctrl-C stops early"
            )
            for case in launch_in_parallel(reductions, jobs):
                cases.append(case)
                show_progress(f"{len(cases)} of {counted(len(chosen), 'failure')} shrunk")
        except KeyboardInterrupt:
            summary.is_interrupted = True
    return [*cases, *(Case(symptom, failure) for failure, symptom in chosen[len(cases) :])]
