"""Checks on causal experiments, code coverage and unified memory."""

import re
from typing import Annotated, Literal

from msgspec import Struct
from msgspec.structs import asdict

from harness.checks.check import Bounds, Counting, Mistakes, RecordingCheck, RunCheck, regex_mistakes
from harness.profiler.experiments import Experiment, Experiments, predictions
from harness.profiler.recording import Recording
from harness.profiler.reports import COUNTED, Coverage, UnifiedMemory
from harness.result import Findings, Reason, failed, or_pass, passed
from harness.rule_keys import Natural, Positive, Texts, about
from harness.run.facts import Facts
from harness.text import counted, listed


class Choice(Struct, frozen=True):
    """Selects causal experiments by two regular expressions. An empty one matches everything."""

    experiment: str = ""
    """A regular expression for the name of the code that the experiment sped up."""
    point: str = ""
    """A regular expression for the name of the progress point."""


class CausalCheck(RunCheck, frozen=True, kw_only=True):
    """Checks the causal profiling experiments from all of a run's files together."""

    key = "causal"
    needs_columns = False

    format: str | None = "causal"
    causal: Choice
    """Selects the experiments, by regular expressions for the code that was sped up and for the progress point."""
    virtual_speedup: Annotated[Natural | None, about(maximum=100)] = None
    """Limits the check to experiments with this virtual speed-up, in percent."""
    speedup: Annotated[Bounds | None, about(type="object")] = None
    """The `min` and `max` of the predicted speed-up of the program, in percent."""
    min_experiments: Positive = 1
    """The minimum number of experiments that must be selected. A speed-up is predicted only from at least this many."""

    @property
    def judges_timing(self) -> bool:
        return True

    def mistakes(self) -> Mistakes:
        for key, pattern in asdict(self.causal).items():
            yield from regex_mistakes(pattern, "causal", key)
        if self.speedup:
            yield from self.speedup.mistakes("speedup")

    def of_run(self, facts: Facts) -> Findings:
        reports = [artifact.read().report for artifact in facts.run.reports if artifact.format == self.format]
        if not (readable := [report for report in reports if isinstance(report, Experiments)]):
            return
        everything = [one for report in readable for one in report.experiments]
        chosen = [one for one in everything if self._takes(one)]
        at = "" if self.virtual_speedup is None else f" at a virtual speed-up of {self.virtual_speedup}%"
        selection = f"on /{self.causal.experiment}/ with /{self.causal.point}/{at}"
        if len(chosen) < self.min_experiments:
            names = dict.fromkeys(f"{one.name} at {one.virtual_speedup}%" for one in everything)
            message = (
                f"Expected at least {counted(self.min_experiments, 'experiment')} {selection}, found {len(chosen):,}"
            )
            yield failed(
                Reason.MISSING, message, "experiment-count", hint=f"the run's experiments are {listed(names, 6)}"
            )
        elif self.speedup:
            yield from self._check_speedups(everything, self.speedup, selection)
        else:
            yield passed(f"The run has {counted(len(chosen), 'experiment')} {selection}")

    def _takes(self, experiment: Experiment) -> bool:
        return any(self._is_about(experiment.name, point, experiment.virtual_speedup) for point in experiment.visits)

    def _is_about(self, experiment: str, point: str, virtual_speedup: int) -> bool:
        named = re.search(self.causal.experiment, experiment) and re.search(self.causal.point, point)
        return bool(named) and self.virtual_speedup in (None, virtual_speedup)

    def _check_speedups(self, experiments: list[Experiment], bounds: Bounds, selection: str) -> Findings:
        own = [
            one for one in predictions(experiments) if self._is_about(one.experiment, one.point, one.virtual_speedup)
        ]
        if not (own := [one for one in own if one.count >= self.min_experiments]):
            message = (
                f"Expected a predicted speed-up from the experiments {selection}, found none. A prediction needs "
                f"{counted(self.min_experiments, 'experiment')} on the same code, "
                f"and some at a virtual speed-up of 0% to compare with"
            )
            yield failed(Reason.MISSING, message, "speedup-known")
            return
        wrong = [
            failed(Reason.OUT_OF_RANGE, f"Expected a speed-up of {bounds}%, but {one}", "speedup")
            for one in own
            if one.speedup not in bounds
        ]
        yield from or_pass(wrong, str(own[0]))


class CoverageCheck(RecordingCheck, frozen=True, kw_only=True):
    """Checks the profiler's code coverage report."""

    key = "coverage"
    needs_columns = False

    format: str | None = "coverage"
    coverage: Literal["total", "addresses", "modules", "functions"]
    """Which of the report's coverage percentages `percent` applies to."""
    percent: Annotated[Bounds | None, about(type="object")] = None
    """The `min` and `max` of the coverage, in percent."""
    covered: Texts = ()
    """Regular expressions for functions that must have run. Each must match a function that was called."""
    uncovered: Texts = ()
    """Regular expressions for functions that must be in the report, and must not have been called."""

    def mistakes(self) -> Mistakes:
        for key in ("covered", "uncovered"):
            for index, pattern in enumerate(getattr(self, key)):
                yield from regex_mistakes(pattern, key, index)
        if self.percent:
            yield from self.percent.mistakes("percent")

    def reads(self, report: Recording, facts: Facts) -> bool:
        return True

    def of_recording(self, recording: Recording, facts: Facts) -> Findings:
        report = recording.report
        assert isinstance(report, Coverage)
        percent = round(report.percent[self.coverage], 2)
        failures = []
        if self.percent and percent not in self.percent:
            message = f"Expected the coverage of {self.coverage} to be {self.percent}%, found {percent}%"
            failures.append(failed(Reason.OUT_OF_RANGE, message, "coverage"))
        for pattern in (*self.covered, *self.uncovered):
            counts = [block.count for block in report.blocks if re.search(pattern, block.function)]
            if not counts:
                message = f"Expected a function that matches /{pattern}/ in the coverage report, found none"
                failures.append(failed(Reason.MISSING, message, "function-listed"))
            elif any(counts) != (pattern in self.covered):
                expected = "no call" if any(counts) else "at least 1 call"
                message = f"Expected {expected} of a function that matches /{pattern}/, found {max(counts):,}"
                failures.append(failed(Reason.MISMATCH, message, "function-covered"))
        yield from or_pass(failures, f"The coverage of {self.coverage} is {percent}%")


class UnifiedMemoryCheck(Counting, RecordingCheck, frozen=True, kw_only=True):
    """Checks one count in the profiler's unified memory report."""

    key = "unified_memory"
    needs_columns = False

    format: str | None = "unified-memory"
    unified_memory: Annotated[str, about(enum=COUNTED)]
    """Which of the report's counts is compared with `count`."""

    def reads(self, report: Recording, facts: Facts) -> bool:
        return True

    def of_recording(self, recording: Recording, facts: Facts) -> Findings:
        report = recording.report
        assert isinstance(report, UnifiedMemory)
        count = report.counts[self.unified_memory]
        if count in self.count:
            yield passed(f"The report has {count:,} for {self.unified_memory}")
        else:
            message = f"Expected {self.unified_memory} to be {self.count} in the report, found {count:,}"
            yield failed(Reason.OUT_OF_RANGE if count else Reason.MISSING, message, "count")
