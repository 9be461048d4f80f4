"""Two runs side by side, as after a ROCm upgrade."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness import pipeline, ruleset
from harness.artifacts.recording import Format
from harness.artifacts.run import Run
from harness.baseline.differences import Difference, Way, differences
from harness.baseline.inventory import Inventory, take_inventory
from harness.checks.finding import counted, listed
from harness.checks.judging import Judging
from harness.checks.scope import FORMAT_NAMES
from harness.errors import UsageError
from harness.report.summary import SIMULATED_NOTICE, VIRTUAL_NOTICE, status_of, stories
from harness.report.table import Rows, aligned
from harness.report.text import plain
from harness.result import FORMAT, CheckResult, Reason, Result, Status
from harness.ruleset import RuleSet

_TITLES: dict[Way, str] = {"changed": "Changed", "appeared": "Appeared", "lost": "Lost"}
_SIDES: dict[Format, str] = {"perfetto": "trace", "rocpd": "database"}
_NAMES_A_LINE = 70
_NO_DAMAGE = (Reason.MISMATCH, Reason.KNOWN_DEFECT)


@dataclass(frozen=True)
class VerdictChange:
    check: str
    old: Status | None
    new: Status | None
    """None where that side's result does not have the check."""
    message: str


@dataclass(frozen=True)
class Comparison:
    old: Inventory
    new: Inventory
    damage: list[str]
    differences: dict[Difference, str]
    """Each with the file that alone shows it, if only one does."""
    verdicts: list[VerdictChange]
    notes: list[str]

    @property
    def objections(self) -> list[str]:
        """Why NEW cannot be said to be as good as OLD."""
        lost = sum(difference.way == "lost" for difference in self.differences)
        failing = sum(change.new == Status.FAIL for change in self.verdicts)
        return [
            *["a side is damaged"] * bool(self.damage),
            *[f"{lost:,} lost"] * bool(lost),
            *[f"{counted(failing, 'check')} newly failing"] * bool(failing),
        ]

    def lines(self) -> Iterator[str]:
        yield from aligned([("OLD", _described(self.old)), ("NEW", _described(self.new))])
        yield from (f"note {plain(note)}" for note in self.notes)
        verdicts = [(c.check, f"{c.old or 'absent'} to {c.new or 'absent'}", c.message) for c in self.verdicts]
        sections: dict[str, Rows] = {title: list(self._rows(way)) for way, title in _TITLES.items()}
        sections |= {"Verdicts": verdicts, "Damaged": [(line,) for line in self.damage]}
        for title, rows in sections.items():
            if rows:
                yield from ("", title, *(f"  {line}" for line in aligned(rows)))
        yield ""
        if self.old.simulated or self.new.simulated:
            sides = [side.run.record for side in (self.old, self.new) if side.simulated]
            yield VIRTUAL_NOTICE if all(record and record.virtual_gpus for record in sides) else SIMULATED_NOTICE
        others = sum(difference.way != "lost" for difference in self.differences) + len(self.verdicts)
        if self.objections:
            yield f"FAIL: {', '.join(self.objections)}"
        else:
            yield f"PASS: nothing lost, {counted(others, 'other difference')}" if others else "PASS: no difference"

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


def compare(old_run: Run, new_run: Run, rules: Sequence[RuleSet]) -> Comparison:
    old, new = take_inventory(old_run), take_inventory(new_run)
    sides = {"OLD": old_run, "NEW": new_run}
    flaws = [(status, f"{side} {text}") for side, run in sides.items() for status, text in _flaws(run)]
    damage = [text for status, text in flaws if status != Status.WARN]
    notes = [text for status, text in flaws if status == Status.WARN]
    results = [pipeline.check(rules, [run], Judging()) for run in sides.values() if rules]
    for side, run in () if rules else sides.items():
        try:
            if (stored := _stored_result(run)) is not None:
                results.append(stored)
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            damage.append(f"{side} {pipeline.RESULT_FILE} [{Reason.CORRUPT}]: not a result: {error}")
    verdicts = []
    if len(results) == 2:
        verdicts = list(_verdict_changes(results[0], results[1]))
    else:
        notes.append(f"verdicts are not compared: that takes --rules, or a {pipeline.RESULT_FILE} in both folders")
    if old.formats and new.formats and not old.formats.keys() & new.formats.keys():
        notes.append("a trace against a database: units and CPU counters are not compared")
    return Comparison(old, new, damage, _differences(old, new), verdicts, notes)


def _flaws(run: Run) -> Iterator[tuple[Status, str]]:
    """What the integrity checks find, short of witnesses that disagree: that shows among the differences."""
    checks = pipeline.check(ruleset.load(["integrity"]), [run], Judging()).checks
    wanting = (Status.FAIL, Status.WARN) if run.processes else (Status.FAIL, Status.SKIP)
    for story in stories(check for check in checks if check.status in wanting and check.reason not in _NO_DAMAGE):
        yield story.status, f"{listed(story.files) or 'run'} [{story.reason}]: {_first_line(story.message)}"


def _differences(old: Inventory, new: Inventory) -> dict[Difference, str]:
    shared = [format for format in _SIDES if format in old.formats and format in new.formats]
    pairs = [(format, format) for format in shared] or list(zip(old.formats, new.formats, strict=False))
    seen: dict[Difference, list[Format]] = defaultdict(list)
    for before, after in pairs:
        for difference in differences(old.formats[before], new.formats[after], same_format=before == after):
            seen[difference].append(after)
    found = {one: f"(in the {_SIDES[own[0]]})" if len(own) < len(pairs) else "" for one, own in seen.items()}
    if old.run.whole and new.run.whole:
        for format in sorted(old.formats.keys() ^ new.formats.keys()):
            found[Difference("lost" if format in old.formats else "appeared", "file", FORMAT_NAMES[format])] = ""
    return found


def _stored_result(run: Run) -> Result | None:
    path = run.folder / pipeline.RESULT_FILE
    if not (run.whole and path.is_file()):
        return None
    document = json.loads(path.read_bytes())
    if document["format"] > FORMAT:
        raise UsageError(f"{path}: format {document['format']} is newer than this release reads; give --rules")
    return Result.from_json(document)


def _verdict_changes(old: Result, new: Result) -> Iterator[VerdictChange]:
    sides: list[dict[tuple[str, str], list[CheckResult]]] = [defaultdict(list), defaultdict(list)]
    for side, result in zip(sides, (old, new), strict=True):
        for check in result.checks:
            side[check.rules, check.id].append(check)
    several = len({rules for side in sides for rules, _ in side}) > 1
    for key in dict.fromkeys([*sides[0], *sides[1]]):
        before, after = (status_of(side[key]) if key in side else None for side in sides)
        if before != after:
            told = stories(check for check in sides[1].get(key, ()) if check.status == after != Status.PASS)
            name = ": ".join(key) if several else key[1]
            yield VerdictChange(name, before, after, _first_line(told[0].message) if told else "")


def _first_line(message: str) -> str:
    return message.partition("\n")[0].removesuffix("; the log ends:")


def _described(inventory: Inventory) -> str:
    run = inventory.run
    rocm = run.record.versions.get("rocm") if run.record else None
    facts = (run.profiler_version and f"profiler {run.profiler_version}", rocm and f"ROCm {rocm}")
    known = ", ".join(filter(None, (*facts, "simulated" * inventory.simulated)))
    return f"{run.path} ({known})" if known else str(run.path)
