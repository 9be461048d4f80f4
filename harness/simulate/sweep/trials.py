"""Injects generated faults into a copy of a run, one at a time, and records whether the checks detect each fault."""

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
from harness.simulate.mutation import copy_of, keep_folder, open_for_mutation, try_all
from harness.simulate.score import SURVIVING, Outcome, Score, Trial, quoted
from harness.simulate.sweep.explanations.matching import Explainer
from harness.simulate.sweep.faults import Generated, faults_of, sources_of

Choice = Callable[[dict[str, str | None]], Sequence[str]]
"""A function that chooses which faults to try, and returns their names.

It receives a dictionary with every fault's name as a key. The value explains why the fault cannot be detected. The
value is None if the fault should be detected.
"""


def sweep(
    rules: Sequence[RuleSet],
    path: Path,
    choose: Choice,
    keep: Path | None,
    policy: Policy,
    progress: Callable[[int, int], None],
) -> Score:
    """Tries the chosen faults and returns the score.

    The unchanged run may have failures. A fault counts as caught if it causes a new failure.
    """
    original = open_for_mutation(path)
    with copy_of(original, with_csv_and_json=True) as copy, scratch_folder("a copy of the run") as scratch:
        run = open_run(copy)
        sources = sources_of(run)
        injector = _Injector(rules, policy, run, scratch, keep)
        faults, explainer = {fault.name: fault for fault in faults_of(sources)}, Explainer(sources, run)
        explanations = {name: explainer.explain(fault) for name, fault in faults.items()}
        jobs = [partial(injector.trial, faults[name], explanations[name]) for name in choose(explanations)]
        return Score(str(path), injector.healthy, try_all(jobs, run, lambda done: progress(done, len(jobs))))


class _Unchanged(Artifact, frozen=True, kw_only=True):
    """A file that the current fault does not edit. Its parsed content is reused from one fault to the next."""

    parsed: Callable[..., Recording]

    def read(self, progress: Progress | None = None, *, columns: bool = True) -> Recording:
        return self.parsed(Artifact(self.path, self.format), columns=columns)


class _Injector:
    def __init__(self, rules: Sequence[RuleSet], policy: Policy, run: Run, scratch: Path, keep: Path | None) -> None:
        self._rules, self._policy, self._run, self._scratch, self._keep = rules, policy, run, scratch, keep
        self._parsed = cache(Artifact.read)
        self.healthy = pipeline.check(rules, [open_run(run.path)], policy)
        if self.healthy.errors:
            raise HarnessError("\n".join(self.healthy.errors))
        self._known = set(map(_identity, self.healthy.checks))

    def trial(self, fault: Generated, explanation: str | None) -> Trial:
        try:
            with self._edited(fault) as (folder, edited):
                trial = self._judge(fault, explanation, self._check(folder, edited))
                if self._keep and trial.outcome in SURVIVING:
                    keep_folder(folder, self._keep / fault.name)
        except NotApplicable as cause:
            trial = Trial(fault.name, Outcome.NOT_APPLICABLE, str(cause))
        return replace(trial, edit=fault.description)

    @contextmanager
    def _edited(self, fault: Generated) -> Iterator[tuple[Path, list[Path]]]:
        """Applies a fault, yields the run's folder and the edited files, and then restores the files.

        Each worker has its own folder of hard links to the run's files, and replaces only the files that it edits.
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
        except UsageError as error:  # A fault can make a file unrecognisable as profiler output.
            return Result(errors=(str(error),), error_code=error.exit_code)
        except (HarnessError, OSError, MemoryError):
            raise
        except Exception as error:  # Report the crash for this fault, and continue with the other faults.
            return Result(errors=(f"a check crashed: {error!r}",))

    def _judge(self, fault: Generated, explanation: str | None, result: Result) -> Trial:
        added = [c for c in result.checks if c.status in (Status.FAIL, Status.WARN) and _identity(c) not in self._known]
        fired = tuple(dict.fromkeys(check.id for check in added))
        if result.exit_code == UsageError.exit_code:
            return Trial(fault.name, Outcome.CAUGHT, f"The harness rejected the edited run: {result.errors[0]}")
        if result.errors:
            return Trial(fault.name, Outcome.MISJUDGED, f"Expected a failed check, found an error: {result.errors[0]}")
        if failures := tuple(check for check in added if check.status == Status.FAIL):
            return Trial(fault.name, Outcome.CAUGHT, failures[0].message, caught_by=failures, fired=fired)
        if known := next((check.defect for check in added if check.defect), None):
            explanation = explanation or f"The edit looks like the known defect {known}, so it causes only a warning."
        if explanation:
            return Trial(fault.name, Outcome.EXPLAINED, explanation, fired=fired)
        found = f"only a warning from {quoted(added[0])}" if added else "no new failure or warning"
        return Trial(fault.name, Outcome.SURVIVED, f"Expected a failed check, found {found}", fired=fired)


def _identity(check: Finding) -> object:
    where = (check.artifact, check.metric, check.gpu, check.link, check.subject)
    return check.rules, check.id, check.invariant, check.status, check.reason, check.defect, where


def _link(source: str | Path, place: str | Path) -> None:
    try:
        os.link(source, place)
    except OSError:  # Some file systems have no hard links.
        shutil.copyfile(source, place)
