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
from harness.fuzz.account import Account
from harness.fuzz.case_folder import write_case
from harness.fuzz.causes import Case
from harness.fuzz.space import Space, survey
from harness.fuzz.trial import Bench, Outcome
from harness.interrupts import interruptible
from harness.launch.folders import cache_folder, check_out
from harness.options import Options
from harness.text import counted
from harness.workers import launch_in_parallel

Say = Callable[[str], None]

_PROGRAMS_A_POOL = 10_000


class Request(Struct, frozen=True):
    seed: int
    features: Sequence[str]
    out: Path
    count: int | None = None
    seconds: float | None = None
    """The time limit for starting new programs. Shrinking the failures takes additional time."""
    jobs: int | None = None
    include_known_defects: bool = False


def run_campaign(request: Request, options: Options, say: Say) -> Account:
    """Runs the campaign and returns its summary. After Ctrl-C, the remaining failures are saved without shrinking."""
    check_out(request.out)
    # The folder is not in /tmp, which may be mounted noexec. A simulated machine runs programs from this folder.
    with (
        interruptible(),
        TemporaryDirectory(dir=cache_folder("campaigns"), ignore_cleanup_errors=True) as scratch,
    ):
        bench = Bench(replace(options, mode=(), out=None, jobs=1), Path(scratch), say, request.include_known_defects)
        found, modes = survey(bench, request.features, options.mode)
        bench.say = lambda _: None
        features = [name for name in request.features if name not in found.left_out]
        account = Account(Space.of(request.seed, bench.target, features, modes), found)
        if not account.space.families:
            return account
        # Launches on a real GPU would disturb each other's readings.
        shares_a_gpu = account.space.families[0].on_gpu and not options.has_simulated_gpus
        jobs = request.jobs or (1 if shares_a_gpu else cores())
        failures: list[Outcome] = []
        try:
            for number, outcome in enumerate(_outcomes(request, account.space, bench, jobs)):
                account.add(number, outcome)
                if outcome.faults:
                    failures.append(outcome)
                total = f" of {request.count:,}" if request.count else ""
                say(f"{number + 1:,}{total} tested, {len(failures):,} failed")
        except KeyboardInterrupt:
            account.is_interrupted = True
        reduce_all = partial(_reduce_all, bench, jobs, account, say)
        for case in causes.group(failures, reduce_all, causes.MOST_REDUCTIONS):
            account.add_case(case, write_case(case, request.out, request.seed, bench.options, bench.target))
    return account


def _outcomes(request: Request, space: Space, bench: Bench, jobs: int) -> Iterator[Outcome]:
    """Tests programs in parallel until the count or time limit, and yields their outcomes in program order."""
    deadline = request.seconds and time.monotonic() + request.seconds

    def test(number: int) -> Outcome | None:
        return None if number and deadline and time.monotonic() > deadline else bench.test(space.program(number))

    numbers = range(request.count or 2**62)
    for first in numbers[::_PROGRAMS_A_POOL]:
        tests = [partial(test, number) for number in numbers[first : first + _PROGRAMS_A_POOL]]
        with closing(launch_in_parallel(tests, jobs)) as outcomes:
            for outcome in outcomes:
                if not outcome:
                    return
                yield outcome


def _reduce_all(bench: Bench, jobs: int, account: Account, say: Say, chosen: list[tuple[Outcome, str]]) -> list[Case]:
    cases: list[Case] = []
    if chosen and not account.is_interrupted:
        reductions = [partial(causes.reduce, failure, symptom, bench.test, bench.target) for failure, symptom in chosen]
        try:
            say(f"shrinking {counted(len(chosen), 'failure')}")
            for case in launch_in_parallel(reductions, jobs):
                cases.append(case)
                say(f"{len(cases)} of {counted(len(chosen), 'failure')} shrunk")
        except KeyboardInterrupt:
            account.is_interrupted = True
    return [*cases, *(Case(symptom, failure) for failure, symptom in chosen[len(cases) :])]
