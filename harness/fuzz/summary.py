"""Summarises what a fuzzing campaign covered and found, as JSON and as text."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from harness.errors import INTERRUPTED, HarnessError
from harness.fuzz import plans
from harness.fuzz.case_folder import recurrence_text, simulation_note
from harness.fuzz.causes import Case
from harness.fuzz.program import Document
from harness.fuzz.relations import RELATIONS
from harness.fuzz.runner import HARNESS_ERROR, Outcome, symptom_of
from harness.fuzz.settings import Pair, pairs_in
from harness.fuzz.space import Space, Survey
from harness.grouping import grouped
from harness.result import EXIT_CODES, Verdict
from harness.text import counted

FORMAT = 1
_NOT_RECORDED_BY_THE_MOCK = ("regions", "recursion", "names", "overlap", "locks")


class CampaignSummary:
    def __init__(self, space: Space, survey: Survey) -> None:
        self.space, self.survey, self.is_interrupted = space, survey, False
        self.tested, self.failed, self.cpu_seconds = 0, 0, 0.0
        self.features = Counter(dict.fromkeys((name for family in space.families for name in family.features), 0))
        self.relations = Counter(dict.fromkeys(RELATIONS, 0))
        self.settings: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self.known_defects: Counter[str] = Counter()
        self.warnings: Counter[str] = Counter()
        self.pairs: set[tuple[bool, Pair]] = set()
        self.cases: list[tuple[Case, Path]] = []

    def add(self, number: int, outcome: Outcome) -> None:
        """Adds one program's outcome to the totals. A skipped program adds nothing to the coverage."""
        self.cpu_seconds += outcome.cpu_seconds
        if outcome.skipped:
            self.skipped[outcome.skipped] += 1
            return
        program, family = outcome.program, self.space.family_of(number)
        self.tested += 1
        self.failed += any(not fault.defect for fault in outcome.faults)
        self.features.update(plans.features_of(program.plan) & self.features.keys())
        self.settings.update(f"{name}={value}" for name, value in program.settings)
        self.relations.update(program.relation[:1] if program.relation and outcome.is_related else ())
        self.pairs.update((family.on_gpu, pair) for pair in pairs_in(program.settings, family.factors))
        self.known_defects.update({one.defect for one in (*outcome.faults, *outcome.notes) if one.defect})
        self.warnings.update({symptom_of(one) for one in outcome.notes if not one.defect})

    def add_case(self, case: Case, folder: Path) -> None:
        self.cases.append((case, folder))
        self.cpu_seconds += case.cpu_seconds

    @property
    def verdict(self) -> Verdict:
        unexplained = {case.symptom for case, _ in self.cases if not case.defect}
        if self.is_interrupted or unexplained == {HARNESS_ERROR}:
            return Verdict.ERROR
        if unexplained:
            return Verdict.FAIL
        return Verdict.PASS if self.tested else Verdict.SKIP

    @property
    def exit_code(self) -> int:
        return EXIT_CODES.get(self.verdict, INTERRUPTED if self.is_interrupted else HarnessError.exit_code)

    @property
    def possible_pairs(self) -> int:
        families = self.space.families
        return len({(one.on_gpu, pair) for one in families for row in one.rows for pair in pairs_in(row, one.factors)})

    @property
    def unchecked(self) -> list[str]:
        """Returns the features that programs used but that the mock profiler does not record."""
        return [name for name in _NOT_RECORDED_BY_THE_MOCK if self.space.target.is_mock and self.features[name]]

    def to_json(self) -> Document:
        record = self.survey.run and self.survey.run.record
        return {
            "format": FORMAT,
            "verdict": self.verdict,
            "exit_code": self.exit_code,
            "seed": self.space.seed,
            "simulated": bool(record and record.simulated) or self.space.target.is_mock,
            "versions": record.versions if record else {},
            "notes": self._notes(),
            "programs": self.tested,
            "failed": self.failed,
            "skipped": self.skipped,
            "cases": [_described(case, folder) for case, folder in self.cases],
            "coverage": {
                "features": self.features,
                "unchecked": self.unchecked,
                "left_out": self.survey.left_out,
                "settings": dict(sorted(self.settings.items())),
                "pairs": len(self.pairs),
                "possible_pairs": self.possible_pairs,
                "relations": self.relations,
            },
            "avoided": sorted(self.space.target.avoided),
            "known_defects": self.known_defects,
            "warnings": self.warnings,
            "launch_cpu_seconds": round(self.cpu_seconds, 3),
        }

    def lines(self) -> Iterator[str]:
        for case, folder in self.cases:
            label = "KNOWN" if case.defect else "FLAKY" if case.is_flaky else "FAIL"
            size, programs = plans.size(case.outcome.program.plan), counted(len(case.failures), "program")
            yield f"{label} {case.symptom}, in {programs}: {_first_text(case)}"
            yield f"  {folder}: {counted(size, 'step')}; {recurrence_text(case)}"
        if self.cases:
            yield ""
        yield from self._coverage() if self.tested else ()
        for cause, names in grouped(self.survey.left_out, self.survey.left_out.__getitem__).items():
            yield f"Left out: {', '.join(names)}, because {cause}"
        yield from (f"Skipped: {counted(count, 'program')}, because {cause}" for cause, count in self.skipped.items())
        yield from ("", *self._notes(), self._last_line())

    def _coverage(self) -> Iterator[str]:
        names = dict.fromkeys(setting.partition("=")[0] for setting in sorted(self.settings))
        lists = {
            "Features, and how many programs used each": _with_counts(self.features),
            "Not reached": ", ".join(
                name for name, count in (*self.features.items(), *self.relations.items()) if not count
            ),
            "Features used, but not recorded by the mock profiler": ", ".join(self.unchecked),
            "Settings": f"{len(self.pairs):,} of {self.possible_pairs:,} pairs of values, of {', '.join(names)}",
            "Relations": _with_counts({"output-and-status": self.tested, **self.relations}),
            "Known defects avoided": ", ".join(sorted(self.space.target.avoided)),
            "Known defects met": _with_counts(self.known_defects),
            "Warnings": _with_counts(self.warnings),
        }
        return (f"{title}: {text}" for title, text in lists.items() if text)

    def _notes(self) -> list[str]:
        record = self.survey.run.record if self.survey.run else None
        return [note] if record and (note := simulation_note(record, self.space.target)) else []

    def _last_line(self) -> str:
        word = "INTERRUPTED" if self.is_interrupted else self.verdict.upper()
        known = sum(bool(case.defect) for case, _ in self.cases)
        found = (
            f"{self.failed:,} failed, in {counted(len(self.cases) - known, 'case')}" if self.failed else "none failed"
        )
        found += f"; {counted(known, 'known defect')} reported" if known else ""
        return f"{word}: {counted(self.tested, 'program')} from seed {self.space.seed}; {found}"


def _with_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items() if count)


def _first_text(case: Case) -> str:
    return next(fault.sentence for fault in case.outcome.faults if symptom_of(fault) == case.symptom)


def _described(case: Case, folder: Path) -> Document:
    return {
        "folder": str(folder),
        "symptom": case.symptom,
        "message": _first_text(case),
        "defect": case.defect,
        "programs": len(case.failures),
        "steps": plans.size(case.outcome.program.plan),
        "settings": dict(case.outcome.program.settings),
        "reduced": case.is_reduced,
        "flaky": case.is_flaky,
        "shown": case.shown,
        "launches": case.launches,
    }
