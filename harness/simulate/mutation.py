"""Tests a rule set by injecting each fault into a copy of a healthy run, and recording which check catches it."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from harness import pipeline
from harness.checks.check import RuleSet
from harness.checks.policy import Policy
from harness.errors import HarnessError, UsageError
from harness.files import why_not_to_read
from harness.journal import pending_changes
from harness.profiler.format import formats, process_formats
from harness.result import Result, Status, Verdict
from harness.run import log
from harness.run.run import Run, open_run
from harness.scratch import scratch_folder
from harness.simulate.faults import CATALOGUE, Need, NotApplicable, Specimen
from harness.simulate.faults.specimen import DATABASE
from harness.simulate.score import SURVIVING, Judge, Outcome, Score, Trial
from harness.workers import in_workers

_MAX_WORKERS = 8
_BYTES_IN_FLIGHT = 100 * 1024**2
"""The limit on the total size of the files that are edited in parallel.

Editing a file takes about 20 times the file's size in memory.
"""


def mutate(
    rules: Sequence[RuleSet],
    path: Path,
    faults: Sequence[str],
    keep: Path | None,
    policy: Policy,
    progress: Callable[[int], None],
) -> Score:
    """Tries each fault on a copy of the run, and returns the score.

    If a fault is missed or causes a false alarm, the edited copy is saved in the folder `keep`.
    """
    run = open_for_mutation(path)
    with copy_of(run) as unchanged:
        healthy = _validate(rules, unchanged, policy)
    _require_a_pass(healthy, path)
    judge = Judge(rules, healthy)
    jobs = [partial(_try, judge, policy, run, keep, name) for name in faults]
    return Score(str(path), healthy, try_all(jobs, run, progress))


def open_for_mutation(path: Path) -> Run:
    run = open_run(path)
    if merged := next((one for process in run.processes for one in process if one.member), None):
        raise UsageError(f"{merged.path} is a merged database; mutate needs the files that it was made from")
    if not run.formats & process_formats().keys():
        raise UsageError(f"{path}: found no trace and no database; mutate needs the output of a healthy run")
    for file, cause in run.damaged.items():  # The copy could omit a damaged file, and would then pass.
        raise UsageError(f"{path}: the unchanged run must pass first, but {file.name} cannot be read: {cause}")
    return run


def try_all(jobs: Sequence[Callable[[], Trial]], run: Run, progress: Callable[[int], None]) -> tuple[Trial, ...]:
    size = sum(artifact.path.stat().st_size for artifact in max(run.processes, key=len))
    workers = max(1, min(len(os.sched_getaffinity(0)), _MAX_WORKERS, _BYTES_IN_FLIGHT // (size + 1)))
    trials: list[Trial] = []
    with closing(in_workers(jobs, min(workers, len(jobs)))) as results:
        for trial in results:
            trials.append(trial)
            progress(len(trials))
    return tuple(trials)


def _validate(rules: Sequence[RuleSet], path: Path, policy: Policy) -> Result:
    try:
        return pipeline.check(rules, [open_run(path)], policy)
    except UsageError as error:  # A fault can make a file unrecognisable as profiler output.
        return Result(errors=(str(error),), error_code=error.exit_code)


def _require_a_pass(result: Result, path: Path) -> None:
    if result.errors:
        raise (UsageError if result.exit_code == UsageError.exit_code else HarnessError)("\n".join(result.errors))
    if result.verdict != Verdict.PASS:
        first = min(result.checks, key=lambda check: check.status != Status.FAIL)
        raise UsageError(
            f"{path}: the unchanged run must pass first, but its verdict is {result.verdict}: "
            f"{first.id}: {first.message}"
        )


def _try(judge: Judge, policy: Policy, original: Run, keep: Path | None, name: str) -> Trial:
    fault = CATALOGUE[name]
    with copy_of(original) as path:
        run = open_run(path)
        # Only one process gets the fault, to test that the healthy processes do not hide it.
        process = max(reversed(run.processes), key=len)
        specimen = Specimen(
            {artifact.format: artifact.path for artifact in process}, _available_needs(run, len(process))
        )
        number = process[0].number
        specimen.ledger = next((one for one in run.ledgers if number in (None, one.pid, one.rank)), None)
        profiles = (one.path for one in run.reports if one.number == number and one.path.name.startswith("wall_clock"))
        specimen.profile = next(profiles, None)
        try:
            changed = fault.apply(specimen)
        except NotApplicable as cause:
            return Trial(name, Outcome.NOT_APPLICABLE, str(cause))
        _record(specimen, run)
        trial = judge.judge(fault, specimen.gpu, changed, _validate(judge.rules, path, policy))
        if keep and trial.outcome in (*SURVIVING, Outcome.FALSE_ALARM):
            keep_folder(run.folder, keep / name)
        return trial


def keep_folder(folder: Path, place: Path) -> None:
    try:
        shutil.copytree(folder, place)
    except OSError as error:
        raise HarnessError(f"{place}: cannot write: {error.strerror or error}") from error


@contextmanager
def copy_of(run: Run, *, with_csv_and_json: bool = False) -> Iterator[Path]:
    """Yields a temporary copy of the run.

    If the run is a single file, the JSON files in its folder are copied too. File permissions are not copied, since the
    original may be read-only.
    """
    with scratch_folder("a copy of the run") as scratch:
        for name, file in _files_of(run, with_csv_and_json).items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, scratch / name)
        yield scratch / run.path.relative_to(run.folder)


def _files_of(run: Run, with_csv_and_json: bool) -> dict[Path, Path]:
    """Returns the files needed for a copy of the run, as a map from the relative path to the original file.

    A symbolic link that leaves the run's folder is followed only if it points to one of the profiler's files.
    """
    if run.is_folder:
        found = [Path(folder, name) for folder, _, names in os.walk(run.folder) for name in names]
    else:
        found = list(run.folder.glob("*.json"))
    artifacts = [one for own in (*run.processes, run.reports, run.other_files, run.merged) for one in own]
    wanted = [*(file for file in found if not why_not_to_read(file, run.folder)), *(one.path for one in artifacts)]
    # The catalogue edits only traces and databases. An unedited CSV or JSON file would contradict even a valid edit.
    further = (one for process in run.processes for one in process if one.format not in process_formats())
    theirs = {file for one in further for file in formats()[one.format].files(one.path)}
    wanted, left_out = [*wanted, *theirs], () if with_csv_and_json else theirs
    files = {file.relative_to(run.folder): file for file in wanted if file not in left_out}
    for database in (one.path for one in artifacts if one.format == DATABASE):
        name = database.relative_to(run.folder)
        files |= {Path(f"{name}{suffix}"): file for suffix, file in pending_changes(database).items()}
    return files


def _available_needs(run: Run, formats: int) -> dict[Need, object]:
    record = run.record if run.is_folder else None
    return {
        Need.BOTH_FORMATS: formats == 2,
        Need.LEDGER: run.ledgers,
        Need.NO_LEDGER: not run.ledgers,
        Need.LOG: run.log is not None,
        Need.RECORD: record,
        Need.DRIVER_TOTALS: record and "after" in record.driver_xgmi,
        Need.RANKS: record and record.ranks,
    }


def _record(specimen: Specimen, run: Run) -> None:
    if specimen.log_lines:
        with (run.folder / log.FILE_NAME).open("a") as console:
            print("", *specimen.log_lines, sep="\n", file=console)
    if run.record and specimen.ending:
        replace(run.record, ending=specimen.ending).save(run.folder)
    if run.record and specimen.driver_counts_nothing:
        before = run.record.driver_xgmi["before"]
        replace(run.record, driver_xgmi={"before": before, "after": before}, driver_links={}).save(run.folder)
    if run.record and specimen.driver_counts_more and "after" in (totals := run.record.driver_xgmi):
        after = {pci: {way: kb + 2**20 for way, kb in own.items()} for pci, own in totals["after"].items()}
        replace(run.record, driver_xgmi={**totals, "after": after}, driver_links={}).save(run.folder)
