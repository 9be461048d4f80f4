"""Injects generated faults into a copy of a run, one at a time, and sees whether the checks detect each."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

from msgspec.structs import asdict, replace

from harness import pipeline
from harness.checks.check import RuleSet
from harness.checks.policy import Policy
from harness.errors import HarnessError, UsageError
from harness.profiler.format import Progress
from harness.profiler.recording import Recording
from harness.result import Finding, Result, Status
from harness.run.discovery import Artifact
from harness.run.run import Run, open_run
from harness.scratch import scratch_folder
from harness.simulate.faults import NotApplicable
from harness.simulate.mutation import copy_of, keep_folder, opened, try_all
from harness.simulate.score import SURVIVING, Outcome, Score, Trial, quoted
from harness.simulate.sweep.faults import Generated, faults_of, sources_of
from harness.simulate.sweep.reasons.matching import Reasons

Choice = Callable[[dict[str, str | None]], Sequence[str]]
"""A function that chooses which faults to try. It gets each fault's name, with the reason why it may go undetected."""


def sweep(
    rules: Sequence[RuleSet],
    path: Path,
    choose: Choice,
    keep: Path | None,
    policy: Policy,
    progress: Callable[[int, int], None],
) -> Score:
    """Tries the chosen faults and returns the score. The run need not pass: a fault counts as detected if it causes a
    failure that the unchanged run lacks.
    """
    with copy_of(opened(path), with_further_formats=True) as copy, scratch_folder("a copy of the run") as scratch:
        run = open_run(copy)
        sources = sources_of(run)
        workbench = _Workbench(rules, policy, run, scratch, keep)
        faults, reasons = {fault.name: fault for fault in faults_of(sources)}, Reasons(sources, run)
        excuses = {name: reasons.of(fault) for name, fault in faults.items()}
        jobs = [partial(workbench.trial, faults[name], excuses[name]) for name in choose(excuses)]
        return Score(str(path), workbench.healthy, try_all(jobs, run, lambda done: progress(done, len(jobs))))


class _Unchanged(Artifact, frozen=True, kw_only=True):
    """A file that is parsed once for all the faults that are in other files."""

    parsed: Callable[..., Recording]

    def read(self, progress: Progress | None = None, *, columns: bool = True) -> Recording:
        return self.parsed(Artifact(self.path, self.format), columns=columns)


class _Workbench:
    def __init__(self, rules: Sequence[RuleSet], policy: Policy, run: Run, scratch: Path, keep: Path | None) -> None:
        self._rules, self._policy, self._run, self._scratch, self._keep = rules, policy, run, scratch, keep
        self._parsed = cache(Artifact.read)
        self.healthy = pipeline.check(rules, [open_run(run.path)], policy)
        if self.healthy.errors:
            raise HarnessError("\n".join(self.healthy.errors))
        self._known = set(map(_identity, self.healthy.checks))

    def trial(self, fault: Generated, excuse: str | None) -> Trial:
        try:
            with self._edited(fault) as (folder, edited):
                trial = self._judge(fault, excuse, self._check(folder, edited))
                if self._keep and trial.outcome in SURVIVING:
                    keep_folder(folder, self._keep / fault.name)
        except NotApplicable as cause:
            trial = Trial(fault.name, Outcome.NOT_APPLICABLE, str(cause))
        return replace(trial, edit=fault.description)

    @contextmanager
    def _edited(self, fault: Generated) -> Iterator[tuple[Path, list[Path]]]:
        """Applies a fault temporarily. Each worker has a folder of links to the run's copy, and replaces only the links
        to the files that the fault changes.
        """
        folder = self._scratch / str(os.getpid())
        if not folder.exists():
            shutil.copytree(self._run.folder, folder, copy_function=_link)
        files = (path for source in fault.changes for path in source.paths)
        places = {path: folder / path.relative_to(self._run.folder) for path in files}
        try:
            for place in places.values():
                place.unlink()
            for source, changes in fault.changes.items():
                source.write(changes, places[source.path])
            yield folder, list(places.values())
        finally:
            for path, place in places.items():
                place.unlink(missing_ok=True)
                _link(path, place)

    def _check(self, folder: Path, edited: list[Path]) -> Result:
        def reused(artifact: Artifact) -> Artifact:
            return artifact if artifact.path in edited else _Unchanged(**asdict(artifact), parsed=self._parsed)

        try:
            run = open_run(folder / self._run.path.relative_to(self._run.folder))
            processes = tuple(tuple(map(reused, process)) for process in run.processes)
            run = replace(run, processes=processes, reports=tuple(map(reused, run.reports)))
            return pipeline.check(self._rules, [run], self._policy)
        except UsageError as error:  # a fault can leave a file that is no longer taken for the profiler's
            return Result(errors=(str(error),), error_code=error.exit_code)
        except (HarnessError, OSError, MemoryError):
            raise
        except Exception as error:  # a check that crashes is a finding of the sweep, and the other faults go on
            return Result(errors=(f"a check crashed: {error!r}",))

    def _judge(self, fault: Generated, excuse: str | None, result: Result) -> Trial:
        news = [c for c in result.checks if c.status in (Status.FAIL, Status.WARN) and _identity(c) not in self._known]
        fired = tuple(dict.fromkeys(check.id for check in news))
        if result.exit_code == UsageError.exit_code:
            return Trial(fault.name, Outcome.CAUGHT, f"the run is refused: {result.errors[0]}")
        if result.errors:
            return Trial(fault.name, Outcome.MISJUDGED, f"expected a failure; got the error {result.errors[0]}")
        if failures := tuple(check for check in news if check.status == Status.FAIL):
            return Trial(fault.name, Outcome.CAUGHT, failures[0].message, caught_by=failures, fired=fired)
        if known := next((check.defect for check in news if check.defect), None):
            excuse = excuse or f"It is reported as a warning, since it looks like the known defect {known}."
        if excuse:
            return Trial(fault.name, Outcome.EXPLAINED, excuse, fired=fired)
        seen = f"only a warning from {quoted(news[0])}" if news else "no check noticed"
        return Trial(fault.name, Outcome.SURVIVED, seen, fired=fired)


def _identity(check: Finding) -> object:
    where = (check.artifact, check.metric, check.gpu, check.link, check.subject)
    return check.rules, check.id, check.invariant, check.status, check.reason, check.defect, where


def _link(source: str | Path, place: str | Path) -> None:
    try:
        os.link(source, place)
    except OSError:  # not every file system has hard links
        shutil.copyfile(source, place)
