"""Launches one fuzzed program, and runs the checks of `validate` on its output."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from harness import pipeline, ruleset
from harness.fuzz.program import Document, Program, Target, rule_file
from harness.fuzz.relations import further_rule_files
from harness.launch.series import Series
from harness.options import Options
from harness.result import Finding, Reason, Result, Status, Verdict, titled
from harness.run.run import Run, open_run

RULE_FILE, RUN_FOLDER = "rules.json", "run"
HARNESS_ERROR = "harness-error"
_TIMING_CHECKS = ("poll-rate", "stack-rate", "profile-totals")
"""The timing checks that the fuzzer ignores, because it keeps every core busy and they would raise false alarms.

Under load, the profiler's sampling timers fire late. A thread can also be preempted between its timestamp for the
profile and its timestamp for the trace, so that the two files disagree. Each file's times are still compared with the
ledger.
"""
_NOT_ABOUT_THE_PROFILER = ("ledger-has-regions", "known-defects")
"""Two more checks that the fuzzer ignores, because they would raise false alarms.

The first requires regions, but a generated program may have none. The second reports that a known defect seems to be
fixed, but a short program may simply not trigger the defect.
"""


class Outcome(Struct, frozen=True):
    program: Program
    faults: tuple[Finding, ...] = ()
    """The failures that no known defect explains. With `--include-known-defects`, it also has the known defects."""
    notes: tuple[Finding, ...] = ()
    """The warnings and known defects that are not in `faults`."""
    skipped: str | None = None
    folder: Path | None = None
    """The folder with the rule file and the run. It is kept only if there is a fault."""
    is_related: bool = False
    """True if the program was launched again with other settings, for a metamorphic test (see `relations.py`)."""
    cpu_seconds: float = 0
    """The CPU time that the profiler and the workload used."""

    @property
    def symptoms(self) -> list[str]:
        return list(dict.fromkeys(map(symptom_of, self.faults)))


def symptom_of(finding: Finding) -> str:
    """Returns a short name for what failed. The fuzzer groups failures by this name.

    For a known defect, the name is the defect's id. Otherwise it consists of the check's id and the invariant. A
    numeric suffix of the id, such as `:3`, is dropped.
    """
    return finding.defect or titled(finding.id.partition(":")[0], finding.invariant)


class Runner:
    """Launches fuzzed programs and checks their output.

    The runner probes the machine once, in the parent process. Each forked worker inherits that information, and then
    creates its own `Series` object to launch programs.
    """

    def __init__(
        self, options: Options, scratch: Path, show_progress: Callable[[str], None], reports_known_defects: bool
    ) -> None:
        self.options, self.scratch, self.show_progress, self.reports_known_defects = (
            options,
            scratch,
            show_progress,
            reports_known_defects,
        )
        self.target = Target(options.collector)
        self._policy = pipeline.policy_of(options)
        self._series: dict[int, Series] = {}
        self._known: dict[object, Any] = {}

    @property
    def series(self) -> Series:
        if os.getpid() not in self._series:
            self._series[os.getpid()] = Series(
                self.options, self.scratch, lambda text: self.show_progress(text), self._known
            )
        return self._series[os.getpid()]

    def launch(self, document: Document) -> tuple[Run, Result]:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        (folder / RULE_FILE).write_text(json.dumps(document))
        rules = ruleset.load([folder / RULE_FILE])[0].in_mode(document["run"]["modes"][0])
        run = open_run(self.series.launch(rules, folder / RUN_FOLDER))
        try:
            return run, pipeline.check([rules], [run], self._policy)
        except Exception as error:  # a check that crashes on odd output must not end the campaign
            return run, Result(
                (Finding(HARNESS_ERROR, Status.FAIL, f"the harness could not check the run: {error!r}"),)
            )

    def test(self, program: Program) -> Outcome:
        before = self.series.cpu_seconds
        run, result = self.launch(rule_file(program, self.target))
        outcome, runs = self._outcome_of(program, run, result), [run]
        for document in () if outcome.faults or outcome.skipped else further_rule_files(program, self.target, run):
            further, result = self.launch(document)
            runs.append(further)
            outcome = replace(self._outcome_of(program, further, result), notes=outcome.notes, is_related=True)
            if outcome.faults:
                break
        for one in runs:
            if one.folder.parent != outcome.folder:
                shutil.rmtree(one.folder.parent, ignore_errors=True)
        return replace(outcome, cpu_seconds=self.series.cpu_seconds - before)

    def _outcome_of(self, program: Program, run: Run, result: Result) -> Outcome:
        if result.verdict is Verdict.SKIP:
            return Outcome(program, skipped=result.checks[0].text)
        if self.options.inject and any("] Cannot inject " in line for line in run.log or ()):
            reason = f"cannot inject the fault {self.options.inject}: the program produces no data that it applies to"
            return Outcome(program, skipped=reason)
        findings = [
            # The path that the run has in a case's folder.
            replace(one, text=one.text.replace(str(run.folder), RUN_FOLDER))
            for one in result.checks
            if one.status in (Status.FAIL, Status.WARN) and _is_relevant(one)
        ]
        if any(one.id == "launch" and one.defect for one in findings):  # the crash explains the missing files
            findings = [one for one in findings if one.defect or one.reason is not Reason.MISSING]
        faults = tuple(
            one for one in findings if (self.reports_known_defects if one.defect else one.status is Status.FAIL)
        )
        notes = tuple(one for one in findings if one not in faults)
        return Outcome(program, faults, notes, folder=run.folder.parent if faults else None)


def _is_relevant(finding: Finding) -> bool:
    return {finding.id, finding.invariant}.isdisjoint((*_TIMING_CHECKS, *_NOT_ABOUT_THE_PROFILER))
