"""Creates a bundle, and verifies that it gives the same findings as the original run."""

import gzip
import os
import shutil
import tarfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from harness import pipeline, ruleset
from harness.bundle import report
from harness.bundle.contents import Entry, Kind, entries_of
from harness.bundle.eraser import Eraser
from harness.bundle.privacy import Privacy, Private, in_free_text, is_worth_searching
from harness.bundle.rules import RuleCopies
from harness.bundle.staging import Stage
from harness.checks.check import RuleSet
from harness.checks.kinds.output import FileCheck
from harness.checks.policy import Policy
from harness.errors import HarnessError, UsageError
from harness.options import Options
from harness.redaction import MIN_SEARCHED_LENGTH, Secrets
from harness.result import Result
from harness.ruleset.bundled import as_bundled
from harness.ruleset.defaults import is_a_path_here, launch_sources, own_rules
from harness.run.archive import RUN_FOLDER, SUFFIXES, carried_rules, located
from harness.run.manifest import SWITCHES, Manifest
from harness.run.run import Run, open_runs
from harness.scratch import scratch_folder
from harness.text import counted, listed


class Bundled(NamedTuple):
    result: Result
    """The result of validating the bundle."""
    notes: list[str]
    is_faithful: bool
    """True if the bundle gives the same findings as the original run."""


def create_bundle(given: str, archive: Path, names: Sequence[str], options: Options, kept: Sequence[str]) -> Bundled:
    """Packs the run at the path `given` into `archive`, with its secrets erased.

    `names` are the rule sets to check the run with. `kept` lists the variables and arguments that must not be erased.
    """
    path, runs = Path(located(given)), open_runs([given])
    _check_destination(archive, Path(given))
    rule_sets, policy = as_bundled([given], ruleset.load(names), pipeline.policy_of(options))
    original = pipeline.check_paths(rule_sets, [path], policy)
    with scratch_folder("the bundle's files") as scratch:
        settings = _write_check_settings(
            scratch / "settings", path, runs, names or [one.source for one in rule_sets], policy.options
        )
        entries = [*entries_of(path, runs, _file_patterns(rule_sets, runs)), *settings]
        privacy = Privacy(kept)
        stage = Stage(scratch / "bundle", entries, privacy)
        _collect_private_texts(stage, privacy, runs, original)
        search = _Search(stage, privacy, original)
        result, differences = search.erase()
        notes = [*_notes(stage, entries, search.not_erased()), *differences]
        result = _with_archive_paths(result, stage.folder, archive.name)
        text = report.as_report(result, open_runs([stage.folder]), archive.name, list(map(search.erased, notes)))
        (stage.folder / report.FILE_NAME).write_text(text, encoding="utf-8")
        _pack(stage.folder, archive)
    return Bundled(result, notes, not differences)


def _check_destination(archive: Path, given: Path) -> None:
    if not archive.name.lower().endswith(SUFFIXES):
        raise UsageError(f"-o {archive}: the name must end in {' or '.join(SUFFIXES)}")
    if not archive.parent.is_dir() or (archive.exists() and not archive.is_file()):
        raise UsageError(f"-o {archive}: expected the path of a file in an existing folder")
    if (place := archive.parent.resolve() / archive.name).is_relative_to(
        run := given.resolve()
    ) or place in run.parents:
        raise UsageError(f"-o {archive}: writing there would change the run; name a path outside {given}")


def _write_check_settings(
    folder: Path, path: Path, runs: Sequence[Run], names: Sequence[str], options: Options
) -> list[Entry]:
    """Writes the manifest, the user's rule files and the site profile to `folder`, and returns their entries."""
    folder.mkdir()
    copies, launch_rules = RuleCopies(folder), {}
    sources = {source: run for run in runs if run.record and not names for source in launch_sources(run.record)}
    for source, run in sources.items():
        if is_a_path_here(file := carried_rules(run.folder, source)):
            launch_rules[source] = copies.add(file)
    if site := options.site and f"site/{options.site.name}":
        (folder / site).parent.mkdir()
        shutil.copyfile(str(options.site), folder / site)
    Manifest(
        RUN_FOLDER if path.is_dir() else f"{RUN_FOLDER}/{path.name}",
        tuple(map(copies.add, names)),
        site or None,
        tuple(name for name in SWITCHES if getattr(options, name)),
        launch_rules,
    ).save(folder)
    return [Entry(file.relative_to(folder), file, Kind.TEXT) for file in sorted(folder.rglob("*")) if file.is_file()]


def _file_patterns(rule_sets: Sequence[RuleSet], runs: Sequence[Run]) -> set[str]:
    used = rule_sets or [rules for own in own_rules(runs).values() for rules in own.rule_sets]
    checks = (check for rules in used for check in (*rules.checks, *rules.for_other_modes))
    return {check.file for check in checks if isinstance(check, FileCheck) and check.matches}


def _collect_private_texts(stage: Stage, privacy: Privacy, runs: Sequence[Run], original: Result) -> None:
    for record in (run.record for run in runs if run.record):
        privacy.public_texts.update([record.rules, *record.versions.values(), *(gpu.arch for gpu in record.gpus)])
        if record.workload:  # the arguments of a built-in workload are not private
            privacy.allow_words(record.command[record.command.index("--") :] if "--" in record.command else [])
    privacy.public_texts.update(text for run in original.runs for text in (run.host or "", *run.versions.values()))
    stage.find_private_texts()
    for run in runs:
        for recording in run.recordings():
            stage.add_private(in_free_text("\n".join(recording.spans.strings), f"a name in {recording.path.name}"))
    # rocprof-sys does not store the program's environment, so assume that it was the same as the current one.
    stage.add_private(Private(value, f"the variable {name}", True) for name, value in Secrets({}).variables.items())
    inherited = (item for item in os.environ.items() if not (privacy.allows_variable(*item) or item[1].isdecimal()))
    stage.add_private(Private(value, f"the variable {name}") for name, value in inherited)


class _Search:
    """Finds out which private strings can be erased from a bundle without changing the results of the checks.

    Erasing a string can change a result. For example, an environment variable's value may also be the name of a kernel
    that a rule looks for. The search therefore erases the strings and then validates the copy.
    """

    def __init__(self, stage: Stage, privacy: Privacy, original: Result) -> None:
        self._stage, self._privacy, self._original = stage, privacy, original
        public, structure = "\0".join(privacy.public_texts), "\0".join(privacy.format_texts)
        known = [one for one in stage.private.values() if len(one.text) >= MIN_SEARCHED_LENGTH]
        known = [one for one in known if one.text not in structure]
        self._wanted = {one.text for one in known if is_worth_searching(one, public)}
        self._certain = {one.text for one in known if one.is_certain}
        self._erased = self._wanted

    def erase(self) -> tuple[Result, list[str]]:
        """Erases as many private texts as possible.

        It returns the result of validating the bundle, and notes on how that differs from the original run's result.
        """
        expected = self._comparable(self._original, Eraser(self._privacy, self._certain).erased_text)
        found = self._stage.write(self._wanted)
        result = self._check()
        if self._comparable(result) != expected and (uncertain := sorted(found - self._certain)):
            self._erased = self._wanted - set(uncertain)
            self._add_harmless(uncertain, self._trial(self._erased))
            self._stage.write(self._erased)
            result = self._check()
        if result.errors and not self._original.errors:
            raise HarnessError(f"the run cannot be checked once its secrets are erased: {result.errors[0]}")
        return result, _differences(expected, self._comparable(result), self._original, result)

    def not_erased(self) -> list[Private]:
        return [self._stage.private[text] for text in sorted(self._wanted - self._erased)]

    def erased(self, text: str) -> str:
        return Eraser(self._privacy, self._erased).erased_text(text)

    def _add_harmless(self, texts: Sequence[str], expected: Counter[str]) -> None:
        if self._trial(self._erased | set(texts)) == expected:
            self._erased |= set(texts)
        elif half := len(texts) // 2:
            self._add_harmless(texts[:half], expected)
            self._add_harmless(texts[half:], expected)

    def _trial(self, texts: set[str]) -> Counter[str]:
        self._stage.write(texts)
        return self._comparable(self._check())

    def _check(self) -> Result:
        try:
            return pipeline.check_paths([], [self._stage.folder], Policy())
        except UsageError as error:
            return Result(errors=(str(error),))

    @staticmethod
    def _comparable(result: Result, erased: Callable[[str], str] = str) -> Counter[str]:
        return Counter(map(erased, _facts(result)))


def _facts(result: Result) -> Iterator[str]:
    """Yields the parts of a result that must be identical for the original run and its bundle, as strings.

    They include the verdict, each finding's status and reason, and the measurements. The findings' messages are left
    out, because they may quote text that the bundle erases.
    """
    yield f"the verdict: {result.verdict}"
    for one in result.checks:
        place = one.run, one.rules, one.artifact, one.gpu, one.link, one.peer, one.metric, one.window
        yield f"{one.id}: {one.status} {one.reason} {one.invariant} {one.defect} {place}"
    for run in result.runs:
        yield f"the run's description: {run.host} {run.profiler_version} {run.versions} {run.simulated}"
        yield f"the data: {run.data}"
    yield from (f"the measurements: {one}" for one in result.measurements)


def _differences(expected: Counter[str], found: Counter[str], original: Result, result: Result) -> list[str]:
    if not (subjects := dict.fromkeys(fact.partition(": ")[0] for fact in (expected - found) + (found - expected))):
        return []
    verdicts = f"The run's verdict is {original.verdict}, and the bundle's is {result.verdict}"
    return [f"The bundle does not give the same findings as the run; these differ: {listed(subjects, 8)}. {verdicts}"]


def _notes(stage: Stage, entries: Sequence[Entry], not_erased: Sequence[Private]) -> Iterator[str]:
    if unknown := [entry.name.name for entry in entries if entry.kind is Kind.UNKNOWN]:
        files = counted(len(unknown), "file")
        yield f"The bundle leaves out the contents of {files} that no check reads: {listed(unknown)}"
    if names := listed(sorted(one.name for one in entries if one.name in stage.blanked and one.source.stat().st_size)):
        yield (
            f"The bundle keeps only the header and size of {names}, "
            "because a damaged database cannot be searched for secrets"
        )
    for one in not_erased:
        yield (
            f"The value of {one.origin} also occurs in the run's data. "
            "It is not erased there, because that would change the findings"
        )


def _with_archive_paths(result: Result, folder: Path, name: str) -> Result:
    runs = tuple(replace(run, path=run.path.replace(str(folder), name)) for run in result.runs)
    checks = tuple(replace(check, text=check.text.replace(str(folder), name)) for check in result.checks)
    return replace(result, runs=runs, checks=checks)


def _pack(folder: Path, archive: Path) -> None:
    """Writes the folder as a .tar.gz archive, atomically and without user or group names."""

    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        member.mode, member.mtime = 0o755 if member.isdir() else 0o644, int(member.mtime)
        return member

    draft = archive.with_name(f".{os.urandom(8).hex()}.tar.gz")
    try:
        with (
            draft.open("xb") as file,
            gzip.GzipFile("", "wb", 4, file) as stream,
            tarfile.open(fileobj=stream, mode="w") as tar,
        ):
            tar.add(folder, archive.name.rsplit(".t", 1)[0].strip(".") or "bundle", filter=anonymous)
        draft.replace(archive)
    except OSError as error:
        raise HarnessError(f"{archive}: cannot write: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)
