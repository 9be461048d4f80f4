"""Two runs side by side, as after a ROCm upgrade."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from harness import pipeline, ruleset
from harness.baseline.differences import Difference, Way, differences
from harness.baseline.gate import Gate
from harness.baseline.speed import speeds
from harness.checks.check import RuleSet
from harness.checks.policy import Policy
from harness.files import why_not_to_read
from harness.grouping import grouped
from harness.profiler.format import formats, timeline_formats
from harness.report.summary import SIMULATED_NOTICE, merged, simulation_notice, status_of
from harness.report.table import Rows, aligned
from harness.result import FORMAT, Reason, Result, Status
from harness.run.discovery import AlreadyRead
from harness.run.reading import each_process, each_run
from harness.run.run import Run
from harness.run.summary import Summary, summarize
from harness.stored import read_stored
from harness.text import counted, listed, plain

_TITLES: dict[Way, str] = {"changed": "Changed", "appeared": "Appeared", "lost": "Lost"}
_NAMES_A_LINE = 70
_NO_DAMAGE = (Reason.MISMATCH, Reason.KNOWN_DEFECT)


class VerdictChange(Struct, frozen=True):
    check: str
    old: Status | None
    new: Status | None
    """None where that side's result does not have the check."""
    message: str


class Comparison(Struct, frozen=True):
    old: Summary
    new: Summary
    damage: list[str]
    differences: dict[Difference, str]
    """Each with the file that alone shows it, if only one does."""
    verdicts: list[VerdictChange]
    notes: list[str]
    gate: Gate

    @property
    def objections(self) -> list[str]:
        """Why NEW cannot be said to be as good as OLD."""
        lost = sum(difference.way == "lost" for difference in self.differences)
        failing = sum(change.new == Status.FAIL for change in self.verdicts)
        objections = ["a side is damaged"] if self.damage else []
        if lost:
            objections.append(f"{lost:,} lost")
        if failing:
            objections.append(f"{counted(failing, 'check')} newly failing")
        return [*objections, *self.gate.objections()]

    def lines(self) -> Iterator[str]:
        yield from aligned([("OLD", _described(self.old)), ("NEW", _described(self.new))])
        yield from (f"note {plain(note)}" for note in (*self.notes, *self.gate.notes()))
        verdicts = [(c.check, f"{c.old or 'absent'} to {c.new or 'absent'}", c.message) for c in self.verdicts]
        sections: dict[str, Rows] = {title: list(self._rows(way)) for way, title in _TITLES.items()}
        sections |= {"Slower": self.gate.rows(slower=True), "Faster": self.gate.rows(slower=False)}
        sections |= {"Verdicts": verdicts, "Damaged": [(line,) for line in self.damage]}
        for title, rows in sections.items():
            if rows:
                yield from ("", title, *aligned(rows, indent="  "))
        yield ""
        if self.old.simulated or self.new.simulated:
            sides = [side.run.record for side in (self.old, self.new) if side.simulated]
            yield simulation_notice(list(filter(None, sides))) if all(sides) else SIMULATED_NOTICE
        others = sum(difference.way != "lost" for difference in self.differences) + len(self.verdicts)
        others += len(self.gate.changed)
        if self.objections:
            yield f"FAIL: {', '.join(self.objections)}"
        else:
            found = f"nothing lost, {counted(others, 'other difference')}" if others else "no difference"
            yield f"PASS: {found}{self.gate.assurance}"

    def _rows(self, way: Way) -> Iterator[tuple[str, ...]]:
        """Things of one kind that differ alike share a line."""
        alike: dict[tuple[str, str], list[str]] = defaultdict(list)
        for difference, only in self.differences.items():
            if difference.way == way:
                alike[difference.what, f"{difference.detail} {only}".strip()].append(difference.name)
        for (what, detail), names in alike.items():
            line: list[str] = []
            for name in names:
                if line and len(", ".join([*line, name])) > _NAMES_A_LINE:
                    yield what, ", ".join(line), detail
                    line = []
                line.append(name)
            yield what, ", ".join(line), detail


class _Side(Struct, frozen=True):
    """All that is needed of one run's files."""

    summary: Summary
    flaws: list[tuple[Status, str]]
    result: Result | None
    """That of `--rules`, if any were given."""


def compare(old_run: Run, new_run: Run, rules: Sequence[RuleSet], max_slowdown: float | None = None) -> Comparison:
    examined = each_run([old_run, new_run], lambda run, _: _examine(run, rules), _no_progress)
    sides = dict(zip(("OLD", "NEW"), examined, strict=True))
    old, new = (side.summary for side in sides.values())
    flaws = [(status, f"{name} {text}") for name, side in sides.items() for status, text in side.flaws]
    damage = [text for status, text in flaws if status != Status.WARN]
    notes = [text for status, text in flaws if status == Status.WARN]
    results = []
    for name, side in sides.items():
        try:
            result = side.result if rules else _stored_result(side.summary.run)
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            damage.append(f"{name} {pipeline.RESULT_FILE} [{Reason.CORRUPT}]: not a result: {error}")
        else:
            if result is not None:
                results.append(result)
    verdicts = []
    if len(results) == 2:
        verdicts = list(_verdict_changes(results[0], results[1]))
    else:
        notes.append(f"verdicts are not compared: that takes --rules, or a {pipeline.RESULT_FILE} in both folders")
    if old.formats and new.formats and not old.formats.keys() & new.formats.keys():
        notes.append("a trace against a database: units and CPU counters are not compared")
    gate = Gate(speeds(old, new, _format_pairs(old, new)), max_slowdown)
    return Comparison(old, new, damage, _differences(old, new), verdicts, notes, gate)


def _no_progress(_: float) -> None:
    pass


def _examine(run: Run, rules: Sequence[RuleSet]) -> _Side:
    loaded = _loaded(run)
    summary = replace(summarize(loaded, timings=True), run=run, reports={})
    return _Side(summary, list(_flaws(loaded)), pipeline.check(rules, [loaded], Policy()) if rules else None)


def _loaded(run: Run) -> Run:
    """A single process's files are read once, for the summary and the checks. Several might not fit in memory."""
    if len(run.processes) != 1 or run.merged:
        return run
    [recordings] = each_process(run.processes, lambda recordings, _: recordings, _no_progress, columns=True)
    files = zip(run.processes[0], recordings, strict=True)
    return replace(run, processes=(tuple(AlreadyRead(**asdict(file), recording=read) for file, read in files),))


def _flaws(run: Run) -> Iterator[tuple[Status, str]]:
    """What the integrity checks find, short of witnesses that disagree: that shows among the differences."""
    checks = pipeline.check(ruleset.load(["integrity"]), [run], Policy()).checks
    wanting = (Status.FAIL, Status.WARN) if run.processes else (Status.FAIL, Status.SKIP)
    for one in merged(check for check in checks if check.status in wanting and check.reason not in _NO_DAMAGE):
        yield one.status, f"{listed(one.files) or 'run'} [{one.reason}]: {one.sentence}"


def _format_pairs(old: Summary, new: Summary) -> list[tuple[str, str]]:
    shared = [format for format in timeline_formats() if format in old.formats and format in new.formats]
    return [(format, format) for format in shared] or list(zip(old.formats, new.formats, strict=False))


def _differences(old: Summary, new: Summary) -> dict[Difference, str]:
    pairs = _format_pairs(old, new)
    seen: dict[Difference, list[str]] = defaultdict(list)
    for before, after in pairs:
        for difference in differences(old.formats[before], new.formats[after], same_format=before == after):
            seen[difference].append(after)
    found = {one: f"(in the {formats()[own[0]].noun})" if len(own) < len(pairs) else "" for one, own in seen.items()}
    if old.run.whole and new.run.whole:
        for format in sorted(old.formats.keys() ^ new.formats.keys()):
            found[Difference("lost" if format in old.formats else "appeared", "file", formats()[format].title)] = ""
    return found


def _stored_result(run: Run) -> Result | None:
    path = run.folder / pipeline.RESULT_FILE
    if not (run.whole and path.is_file()):
        return None
    if cause := why_not_to_read(path, run.folder):
        raise ValueError(cause)
    return Result.from_json(read_stored(path, FORMAT))


def _verdict_changes(old: Result, new: Result) -> Iterator[VerdictChange]:
    sides = [grouped(result.checks, lambda check: (check.rules, check.id)) for result in (old, new)]
    several = len({rules for side in sides for rules, _ in side}) > 1
    for key in dict.fromkeys([*sides[0], *sides[1]]):
        before, after = (status_of(side[key]) if key in side else None for side in sides)
        if before != after:
            told = merged(check for check in sides[1].get(key, ()) if check.status == after != Status.PASS)
            name = ": ".join(key) if several else key[1]
            yield VerdictChange(name, before, after, told[0].sentence if told else "")


def _described(summary: Summary) -> str:
    run = summary.run
    rocm = run.record.versions.get("rocm") if run.record else None
    facts = (run.profiler_version and f"profiler {run.profiler_version}", rocm and f"ROCm {rocm}")
    known = ", ".join(filter(None, (*facts, "simulated" if summary.simulated else None)))
    return f"{run.path} ({known})" if known else str(run.path)
