"""Checks that all processes of a launch wrote the same kinds of files, and that no file names are mixed up."""

import re
from collections import Counter
from pathlib import Path

from harness.grouping import grouped
from harness.profiler.reports import Profile
from harness.result import Findings, Reason, failed
from harness.run import log
from harness.run.discovery import RANK_FOLDER, Artifact, is_merged, rank_of
from harness.run.facts import Facts
from harness.run.run import Run
from harness.text import counted, listed

_PER_PROCESS_PROFILE = re.compile(
    r"(?<!sampling_)(wall_clock|trip_count|(thread_|process_)?cpu_(clock|util)|(user|system)_clock|(peak|page)_rss)"
    r"(?=(-\d+)?\.json$)"
)
"""Matches the names of the timemory profiles that every process writes.

These profiles measure the whole program. A profile of samples is not matched, because a process may have no samples.
"""


def lost_ledgers(facts: Facts) -> Findings:
    """Yields a failure if a process has no ledger although it should.

    Every process needs a ledger if the workload is built in, or if any other rank wrote a ledger.
    """
    run = facts.run
    ledgers = {(ledger.host, ledger.pid): ledger for ledger in run.main_ledgers}.values()
    ours = run.record and run.record.workload
    if not (ledgers or ours) or (run.record and run.record.ending.code != 0):
        return
    ranks = {ledger.rank for ledger in ledgers if ledger.rank is not None}
    numbers = {rank_of(artifact) for process in run.processes for artifact in process}
    named = next(rank for rank in range(len(numbers) + 1) if rank not in numbers)
    expected = (run.record and run.record.ranks) or (max(named, max(ranks) + 1) if ranks else 0)
    if ledgers and len(ledgers) < expected:
        absent = [rank for rank in range(min(expected, len(ranks) + 9)) if rank not in ranks]
        which = f". There is none from rank {listed(absent, 8)}" if ranks else ""
        message = f"Expected a ledger from each of {expected:,} ranks, found {len(ledgers)}{which}"
        yield failed(Reason.MISSING, message, "ledger-per-rank")
    elif ours and len(run.ledgers) < (found := run.process_count):
        message = (
            f"Expected a ledger from each of {counted(found, 'process')} of {ours}, found {len(run.main_ledgers):,}"
        )
        yield failed(Reason.MISSING, message, "ledger-per-process")
    elif lacking := _without_a_ledger(facts):
        message = f"Expected a ledger from each process of the same program, found none for {listed(lacking)}"
        yield failed(Reason.MISSING, message, "ledger-per-process")


def _without_a_ledger(facts: Facts) -> list[str]:
    """Returns the files of the processes that should have a ledger but have none.

    A process should have a ledger if it made HIP calls and another process of the same program wrote a ledger.
    """
    pids = {ledger.pid for ledger in facts.run.ledgers}
    programs = {name for outline in facts.outlines for pid, name in outline.programs.items() if pid in pids and name}
    return [
        outline.file
        for outline in facts.outlines
        if outline.hip_calls and not pids & outline.programs.keys() and programs & set(outline.programs.values())
    ]


def lost_profiles(run: Run) -> Findings:
    """Yields a failure if there are fewer timemory profiles than processes.

    The files are only counted, since a database may be named by process id and the profile by rank.
    """
    processes = Counter(process[0].path.parent for process in run.processes if not is_merged(process[0]))
    is_one_launch = run.record or all(RANK_FOLDER.fullmatch(folder.name) for folder in processes)
    kinds = {one: _PER_PROCESS_PROFILE.search(one.path.name) for one in run.reports if one.format == "timemory"}
    for kind, files in grouped(kinds, lambda one: (match := kinds[one]) and match[0]).items():
        by_folder = grouped(files, lambda one: one.path.parent)
        for folder, expected in processes.items() if kind and by_folder.keys() & processes.keys() else ():
            own = by_folder.get(folder, [])
            # Processes overwrite a file that has no number, and a profiler built with MPI gathers all ranks in one.
            if len(own) >= expected or any(one.number is None for one in own) or not (own or is_one_launch):
                continue
            if sum(map(_call_trees, files)) < processes.total():
                where = "" if folder == run.folder else f" in {run.name_of(folder)}"
                found = f"only {listed(one.path.name for one in own)}" if own else "none"
                message = (
                    f"Expected a {kind} profile from each of {counted(processes.total(), 'process')}, "
                    f"found {found}{where}"
                )
                yield failed(Reason.MISSING, message, "profile-per-process")


def _call_trees(profile: Artifact) -> int:
    report = profile.read().report
    return max(map(len, report.trees.values()), default=1) if isinstance(report, Profile) else 1


def swapped_names(facts: Facts) -> Findings:
    """Yields a failure if the output files of two processes seem to have each other's names.

    A file is reported only if it has the wrong process id, and the right id is found in another file. A wrong id alone
    is allowed, because the trace of a forked child has its parent's id.
    """
    run = facts.run
    yield from _swapped_ledgers(run)
    if len(run.processes) < 2:
        return
    recorded = {path: pids for outline in facts.outlines for path, pids in outline.pids.items()}
    artifacts = [one for process in run.processes for one in process if recorded.get(one.path) and not is_merged(one)]
    holders: dict[tuple[str, int], list[Path]] = {}
    for artifact in artifacts:
        for pid in recorded[artifact.path]:
            holders.setdefault((artifact.format, pid), []).append(artifact.path)
    writers, by_rank = log.writers(run.log or ()), grouped(run.main_ledgers, lambda ledger: ledger.rank)
    partners = {one: [other for other in process if other != one] for process in run.processes for one in process}

    def expected_pids(file: Artifact, has_ranks: bool) -> set[int]:
        """Returns the process ids that a file should contain.

        They come from the file's name if possible, and otherwise from the ledgers, the log or another file of the same
        process.
        """
        rank = rank_of(file) if has_ranks else None
        if file.number is not None and file.number != rank:
            return {file.number}
        if rank is not None and rank in by_rank:
            return {ledger.pid for ledger in by_rank[rank]}
        claims = ((other, pid) for other in partners[file] for pid in recorded.get(other.path, ()))
        unique = {pid for other, pid in claims if holders.get((other.format, pid)) == [other.path]}
        return writers.get(file.path.name, unique)

    for format, files in grouped(artifacts, lambda one: one.format).items():
        has_ranks = 0 in map(rank_of, files)
        for file in files:
            expected, found = expected_pids(file, has_ranks), recorded[file.path]
            elsewhere = (path for pid in expected for path in holders.get((format, pid), ()))
            if not expected & found and (other := next(elsewhere, None)):
                message = (
                    f"Expected process {listed(sorted(expected))}, found process {listed(sorted(found))}. "
                    f"The expected process is in {run.name_of(other)}, so the file names are mixed up"
                )
                yield failed(Reason.MISMATCH, message, "file-name", artifact=run.name_of(file.path))
                return


def _swapped_ledgers(run: Run) -> Findings:
    names = {path: f"ledger-{ledger.host}-{ledger.pid}.json" for path, ledger in run.ledger_files.items()}
    proper = set(names.values())
    for path, name in names.items():
        if path.name != name and path.name in proper:
            message = f"Expected the ledger file to be named after its own process, but its content belongs in {name}"
            yield failed(Reason.MISMATCH, message, "ledger-name", artifact=run.name_of(path))
            return
