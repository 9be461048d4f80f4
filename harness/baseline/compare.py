"""Compares two runs, for example from before and after a ROCm upgrade."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from harness import pipeline, ruleset
from harness.baseline.differences import Difference, Way, differences, is_comparable
from harness.baseline.filters import EVERYTHING, Filter, filtered, names_in, names_of_measurement
from harness.baseline.slowdown import NOTHING_TO_COMPARE, SlowdownCheck
from harness.baseline.speed import add_measurements, speeds
from harness.checks.check import RuleSet
from harness.checks.policy import Policy
from harness.files import why_not_to_read
from harness.grouping import grouped
from harness.profiler.format import formats, timeline_formats
from harness.report.comparison import Item, Report, Section, check
from harness.report.summary import merged, simulation_notice, status_of
from harness.result import FORMAT, Finding, Measured, Reason, Result, RunInfo, Status
from harness.run.discovery import AlreadyRead
from harness.run.measurements import measurements_of
from harness.run.reading import each_process, each_run
from harness.run.run import Run
from harness.run.summary import Summary, summarize
from harness.stored import read_stored
from harness.text import counted, listed

_TITLES: dict[Way, str] = {"changed": "Changed", "appeared": "Appeared", "lost": "Lost"}
_MAX_LINE_WIDTH = 70
_NO_DAMAGE = (Reason.MISMATCH, Reason.KNOWN_DEFECT)


class VerdictChange(Struct, frozen=True):
    check: str
    old: Status | None
    new: Status | None
    """The check's status in NEW, or None if NEW does not have the check. `old` is the same for OLD."""
    message: str


class Comparison(Struct, frozen=True):
    old: RunInfo
    new: RunInfo
    damage: list[str]
    differences: dict[Difference, str]
    """The differences between the runs, each with a note for the report.

    The note names the file format, as in `(in the trace)`, if only one format shows the difference. Otherwise it is
    empty.
    """
    verdicts: list[VerdictChange] | None
    """The checks whose status changed, or None if the verdicts were not compared."""
    notes: list[str]
    slowdown: SlowdownCheck
    wanted: Filter

    @property
    def failure_reasons(self) -> list[str]:
        """The reasons why the comparison fails, as short phrases. It passes if there are none."""
        lost = sum(difference.way == "lost" for difference in self.differences)
        failing = sum(change.new == Status.FAIL for change in self.verdicts or ())
        failure_reasons = ["OLD or NEW is damaged"] if self.damage else []
        if lost:
            failure_reasons.append(f"{counted(lost, 'item')} lost")
        if failing:
            failure_reasons.append(f"{counted(failing, 'check')} newly failing")
        return [*failure_reasons, *self.slowdown.failure_reasons()]

    def report(self) -> Report:
        items = list(self._items())
        failing = {item.change for item in items if item.fails}
        verdicts = [(c.check, f"{c.old or 'absent'} to {c.new or 'absent'}", c.message) for c in self.verdicts or ()]
        sections = [
            *(Section(title, list(self._rows(way)), way in failing) for way, title in _TITLES.items()),
            Section("Slower", self.slowdown.rows(slower=True), "slower" in failing),
            Section("Faster", self.slowdown.rows(slower=False)),
            Section("Verdicts", verdicts, "worse" in failing),
            Section("Damaged", [(line,) for line in self.damage], fails=True),
        ]
        others = sum(item.change not in ("lost", "unmatched") for item in items)
        found = f"nothing lost, {counted(others, 'other difference')}" if others else "no difference"
        summary = ", ".join(self.failure_reasons) or found + self.slowdown.pass_summary
        return Report(
            self.old,
            self.new,
            {"OLD": _described(self.old), "NEW": _described(self.new)},
            [*self.notes, *self.slowdown.notes()],
            sections,
            items,
            list(self._checks(items)),
            f"{summary} (with {self.wanted})" if self.wanted else summary,
            simulation_notice([self.old, self.new]) if self.old.simulated or self.new.simulated else None,
        )

    def _items(self) -> Iterator[Item]:
        for one, only in self.differences.items():
            yield Item(one.way, one.what, one.name, f"{one.detail} {only}".strip(), one.way == "lost")
        yield from self.slowdown.items()
        for change in self.verdicts or ():
            fails, is_fixed = change.new == Status.FAIL, change.old == Status.FAIL and change.new == Status.PASS
            way: Literal["worse", "better", "changed"] = "worse" if fails else "better" if is_fixed else "changed"
            yield Item(way, "check", change.check, change.message, fails, change.old, change.new)
        yield from (Item("damaged", "file", "", line, fails=True) for line in self.damage)

    def _checks(self, items: Sequence[Item]) -> Iterator[Finding]:
        def failures(change: str, reason: Reason) -> Iterator[tuple[Reason, str]]:
            return ((reason, item.sentence) for item in items if item.change == change)

        yield from check("undamaged", failures("damaged", Reason.CORRUPT), "neither OLD nor NEW is damaged")
        yield from check(
            "nothing-lost", failures("lost", Reason.MISSING), "all of the compared data in OLD is also present in NEW"
        )
        if self.verdicts is not None:
            yield from check("no-new-failure", failures("worse", Reason.MISMATCH), "no check newly fails")
        if self.slowdown.max_slowdown is not None:
            uncompared = [(Reason.MISSING, NOTHING_TO_COMPARE)] if self.slowdown.has_nothing_to_compare else []
            yield from check(
                "no-slowdown", [*self.slowdown.failures(), *uncompared], self.slowdown.pass_summary.removeprefix("; ")
            )

    def _rows(self, way: Way) -> Iterator[tuple[str, ...]]:
        """Yields the table rows for one kind of change. Names with the same difference share a row."""
        alike: dict[tuple[str, str], list[str]] = defaultdict(list)
        for difference, only in self.differences.items():
            if difference.way == way:
                alike[difference.what, f"{difference.detail} {only}".strip()].append(difference.name)
        for (what, detail), names in alike.items():
            line: list[str] = []
            for name in names:
                if line and len(", ".join([*line, name])) > _MAX_LINE_WIDTH:
                    yield what, ", ".join(line), detail
                    line = []
                line.append(name)
            yield what, ", ".join(line), detail


class _Side(Struct, frozen=True):
    """Everything that the comparison needs from one run's files."""

    summary: Summary
    info: RunInfo
    faults: list[tuple[Status, str]]
    result: Result | None
    """The result of checking the run with `--rules`, or None if no rules were given."""


def compare(
    old_run: Run, new_run: Run, rules: Sequence[RuleSet], max_slowdown: float | None = None, wanted: Filter = EVERYTHING
) -> Comparison:
    examined = each_run([old_run, new_run], lambda run, _: _examine(run, rules), _no_progress)
    sides = dict(zip(("OLD", "NEW"), examined, strict=True))
    faults = [(status, f"{name} {text}") for name, side in sides.items() for status, text in side.faults]
    damage = [text for status, text in faults if status != Status.WARN]
    notes = [text for status, text in faults if status == Status.WARN]
    findings = []
    for name, side in sides.items():
        try:
            result = side.result if rules else _stored_result(side.summary.run)
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            damage.append(f"{name} {pipeline.RESULT_FILE} [{Reason.CORRUPT}]: not a valid result file: {error}")
        else:
            if result is not None:
                findings.append(result.checks)
    old, new = (side.summary for side in sides.values())
    measurements = [measurements_of(summary.run) for summary in (old, new)]
    if wanted:
        notes += wanted.unused(_names([old, new], findings, measurements))
        old, new = filtered(old, wanted), filtered(new, wanted)
        findings = [tuple(one for one in own if wanted.keeps(one.id)) for own in findings]
        measurements = [tuple(one for one in own if wanted.keeps(*names_of_measurement(one))) for own in measurements]
    verdicts = list(_verdict_changes(*findings)) if len(findings) == 2 else None
    if verdicts is None:
        notes.append(f"verdicts are not compared: that needs --rules, or a {pipeline.RESULT_FILE} in both folders")
    if old.formats and new.formats and not old.formats.keys() & new.formats.keys():
        notes.append("one run is a trace and the other a database, so units and CPU counters are not compared")
    pairs = _format_pairs(old, new)
    found = speeds(old, new, pairs)
    add_measurements(found, *measurements, simulated=old.simulated or new.simulated)
    infos = [side.info for side in sides.values()]
    slowdown = SlowdownCheck(found, max_slowdown)
    comparison = Comparison(
        infos[0], infos[1], damage, _differences(old, new, wanted), verdicts, notes, slowdown, wanted
    )
    comparable = (is_comparable(old.formats[one], new.formats[other], same_format=one == other) for one, other in pairs)
    if wanted and not (comparison.failure_reasons or found.matched or _share_a_check(findings) or any(comparable)):
        raise wanted.nothing_left()
    return comparison


def _names(
    summaries: Sequence[Summary], findings: Sequence[Sequence[Finding]], measurements: Sequence[Sequence[Measured]]
) -> set[str]:
    """Returns every name that `--only` or `--ignore` can match, such as the names of spans, metrics and checks."""
    return {
        *(name for summary in summaries for name in (*names_in(summary), *summary.formats)),
        *(f"GPU {gpu}" for summary in summaries for gpu in summary.gpus),
        *(finding.id for own in findings for finding in own),
        *(name for own in measurements for one in own for name in names_of_measurement(one)),
    }


def _share_a_check(findings: Sequence[Sequence[Finding]]) -> bool:
    ids = [{finding.id for finding in own} for own in findings]
    return len(ids) == 2 and bool(ids[0] & ids[1])


def _no_progress(_: float) -> None:
    pass


def _examine(run: Run, rules: Sequence[RuleSet]) -> _Side:
    loaded = _loaded(run)
    summary = replace(summarize(loaded, timings=True), run=run, reports={})
    integrity = pipeline.check(ruleset.load(["integrity"]), [loaded], Policy())
    result = pipeline.check(rules, [loaded], Policy()) if rules else None
    return _Side(summary, integrity.runs[0], list(_integrity_faults(run, integrity.checks)), result)


def _loaded(run: Run) -> Run:
    """Reads the files of a single-process run into memory once, for both the summary and the checks.

    A run of several processes is returned unchanged, since its files might not fit in memory.
    """
    if len(run.processes) != 1 or run.merged:
        return run
    [recordings] = each_process(run.processes, lambda recordings, _: recordings, _no_progress, columns=True)
    files = zip(run.processes[0], recordings, strict=True)
    return replace(run, processes=(tuple(AlreadyRead(**asdict(file), recording=read) for file, read in files),))


def _integrity_faults(run: Run, checks: Sequence[Finding]) -> Iterator[tuple[Status, str]]:
    """Yields the status and the message of each `integrity` finding that shows damage to the run's files.

    A mismatch within a run, such as between its trace and its database, does not count as damage. The comparison
    reports it as a difference between the two runs instead.
    """
    reported_statuses = (Status.FAIL, Status.WARN) if run.processes else (Status.FAIL, Status.SKIP)
    for one in merged(
        found for found in checks if found.status in reported_statuses and found.reason not in _NO_DAMAGE
    ):
        yield one.status, f"{listed(one.files) or 'run'} [{one.reason}]: {one.sentence}"


def _format_pairs(old: Summary, new: Summary) -> list[tuple[str, str]]:
    shared = [format for format in timeline_formats() if format in old.formats and format in new.formats]
    return [(format, format) for format in shared] or list(zip(old.formats, new.formats, strict=False))


def _differences(old: Summary, new: Summary, wanted: Filter) -> dict[Difference, str]:
    pairs = _format_pairs(old, new)
    seen: dict[Difference, list[str]] = defaultdict(list)
    for before, after in pairs:
        for difference in differences(old.formats[before], new.formats[after], same_format=before == after):
            if difference.what != "GPU" or wanted.keeps(f"GPU {difference.name}"):
                seen[difference].append(after)
    found = {one: f"(in the {formats()[own[0]].noun})" if len(own) < len(pairs) else "" for one, own in seen.items()}
    if old.run.is_folder and new.run.is_folder:
        for format in sorted(filter(wanted.keeps, old.formats.keys() ^ new.formats.keys())):
            found[Difference("lost" if format in old.formats else "appeared", "file", formats()[format].title)] = ""
    return found


def _stored_result(run: Run) -> Result | None:
    path = run.folder / pipeline.RESULT_FILE
    if not (run.is_folder and path.is_file()):
        return None
    if cause := why_not_to_read(path, run.folder):
        raise ValueError(cause)
    return Result.from_json(read_stored(path, FORMAT))


def _verdict_changes(old: Sequence[Finding], new: Sequence[Finding]) -> Iterator[VerdictChange]:
    sides = [grouped(findings, lambda one: (one.rules, one.id)) for findings in (old, new)]
    several = len({rules for side in sides for rules, _ in side}) > 1
    for key in dict.fromkeys([*sides[0], *sides[1]]):
        before, after = (status_of(side[key]) if key in side else None for side in sides)
        if before != after:
            found_in_new = merged(one for one in sides[1].get(key, ()) if one.status == after != Status.PASS)
            name = ": ".join(key) if several else key[1]
            yield VerdictChange(name, before, after, found_in_new[0].sentence if found_in_new else "")


def _described(run: RunInfo) -> str:
    facts = (
        run.profiler_version and f"profiler {run.profiler_version}",
        run.rocm_version and f"ROCm {run.rocm_version}",
    )
    known = ", ".join(filter(None, (*facts, "simulated" if run.simulated else None)))
    return f"{run.path} ({known})" if known else run.path
