"""Groups the failed programs into cases, one for each cause."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct, field

from harness.fuzz import plans
from harness.fuzz.avoidance import is_allowed
from harness.fuzz.program import Program, Target
from harness.fuzz.runner import Outcome
from harness.fuzz.shrinker import shrink, traits
from harness.profiler.known_defects import DEFECTS

Test = Callable[[Program], Outcome]

MAX_REDUCTIONS = 30
"""A campaign shrinks at most this many failures. Further failures are reported unshrunk, one for each symptom."""
MAX_SECONDS, _MAX_LAUNCHES = 600, 300
"""The limits on time and launches for shrinking one program."""
_LAUNCHES_IF_REPRODUCIBLE, _LAUNCHES_IF_FLAKY, _MAX_TRIES = 3, 10, 6


class Case(Struct):
    symptom: str
    outcome: Outcome
    """The test result of the smallest program that still had the symptom."""
    shown: int = 1
    """The number of launches of the smallest program that had the symptom."""
    launches: int = 1
    """The number of times that the smallest program was launched."""
    is_reduced: bool = False
    cpu_seconds: float = 0
    failures: list[Outcome] = field(default_factory=list)
    """The results of the generated programs whose failure is attributed to this case."""

    @property
    def defect(self) -> str | None:
        return self.symptom if self.symptom in DEFECTS else None

    @property
    def is_flaky(self) -> bool:
        return self.shown < self.launches

    def explains(self, failure: Outcome, symptom: str) -> bool:
        """True if `failure` probably has the same cause as this case, so that it needs no case of its own.

        For a known defect, it is enough that both show that defect. Otherwise, the failed program must fail in the same
        way, and must be able to shrink to this case's program.
        """
        if self.defect or symptom in DEFECTS:
            return symptom == self.symptom
        # Under other settings, a check may report the same fault with another invariant.
        is_alike = failure.program.plan == self.outcome.program.plan and _check_of(symptom) == _check_of(self.symptom)
        if not is_alike and set(self.outcome.symptoms).intersection(failure.symptoms) <= DEFECTS.keys():
            return False
        return self.is_flaky or not self.is_reduced or traits(self.outcome.program) <= traits(failure.program)


def reduce(failure: Outcome, symptom: str, test: Test, target: Target) -> Case:
    """Shrinks a failed program and returns the resulting case.

    If the failure is flaky, each smaller program is launched several times, since one passing launch proves little.
    """
    case, launched = Case(symptom, failure), 0
    deadline = time.monotonic() + MAX_SECONDS

    def shows(program: Program) -> bool:
        nonlocal launched
        outcome, launched = test(program), launched + 1
        case.cpu_seconds += outcome.cpu_seconds
        if symptom in outcome.symptoms:
            case.outcome = outcome
        return symptom in outcome.symptoms

    def measure_rate(program: Program) -> None:
        """Launches the program several more times to measure how often it fails.

        The launch that first revealed the failure is not counted, because it would make the rate look too high.
        """
        case.shown = case.launches = 0
        while case.launches < (_LAUNCHES_IF_FLAKY if case.is_flaky else _LAUNCHES_IF_REPRODUCIBLE):
            case.shown, case.launches = case.shown + shows(program), case.launches + 1

    def fails(program: Program) -> bool:
        if not is_allowed(program, target):
            return False
        if launched >= _MAX_LAUNCHES or time.monotonic() > deadline:
            case.is_reduced = False
            return False
        tries = min(2 * case.launches // case.shown, _MAX_TRIES) if case.is_flaky else 1
        return any(shows(program) for _ in range(tries))

    measure_rate(failure.program)
    if case.shown:
        case.is_reduced = True
        if (smallest := shrink(failure.program, fails)) != failure.program:
            measure_rate(smallest)
    return case


def group(
    failures: Sequence[Outcome], reduce_all: Callable[[list[tuple[Outcome, str]]], Iterable[Case]], most: int
) -> list[Case]:
    """Groups the failed programs into cases, one for each cause.

    Failures are shrunk a few at a time, until every failure belongs to a case. At most `most` failures are shrunk.
    """
    cases: list[Case] = []
    pending = [(failure, symptoms) for failure in failures for symptoms in _by_cause(failure.symptoms)]
    while pending:
        chosen = _representatives(pending)
        reduced = [*reduce_all(chosen[:most]), *(Case(symptom, failure) for failure, symptom in chosen[most:])]
        most = max(most - len(chosen), 0)
        for (failure, symptom), new in zip(chosen, reduced, strict=True):
            if case := _explaining(cases, new.outcome, symptom):
                case.cpu_seconds += new.cpu_seconds
            else:
                case = new
                cases.append(case)
            case.failures.append(failure)
        unexplained = []
        for failure, symptoms in pending:
            if any(failure is one and symptom in symptoms for one, symptom in chosen):
                continue
            if cause := _explaining(cases, failure, symptoms[0]):
                cause.failures.append(failure)
            else:
                unexplained.append((failure, symptoms))
        pending = unexplained
    return cases


def _explaining(cases: Iterable[Case], failure: Outcome, symptom: str) -> Case | None:
    return next((case for case in cases if case.explains(failure, symptom)), None)


def _check_of(symptom: str) -> str:
    return symptom.partition(" (")[0]


def _by_cause(symptoms: Sequence[str]) -> list[list[str]]:
    """Splits a program's symptoms by cause: one group for each known defect, and one for all other symptoms."""
    unknown = [symptom for symptom in symptoms if symptom not in DEFECTS]
    return [*([unknown] if unknown else []), *([symptom] for symptom in symptoms if symptom in DEFECTS)]


def _representatives(pending: list[tuple[Outcome, list[str]]]) -> list[tuple[Outcome, str]]:
    """Chooses which failed programs to shrink, and returns each with its symptom.

    It takes the smallest program with the most common symptom, sets aside all programs with that symptom, and repeats.
    """
    chosen = []
    while pending:
        [(symptom, _)] = Counter(one for _, symptoms in pending for one in symptoms).most_common(1)
        having = (failure for failure, symptoms in pending if symptom in symptoms)
        chosen.append((min(having, key=lambda failure: plans.size(failure.program.plan)), symptom))
        pending = [(failure, symptoms) for failure, symptoms in pending if symptom not in symptoms]
    return chosen
