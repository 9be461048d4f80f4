"""Opens the two sides of `compare`, and chooses between comparing runs and comparing fleets."""

from collections.abc import Sequence
from pathlib import Path

from harness import pipeline
from harness.baseline.compare import compare
from harness.baseline.filters import Filter
from harness.checks.check import RuleSet
from harness.checks.policy import Policy
from harness.errors import UsageError
from harness.report.comparison import Report
from harness.report.destination import kind_of_our_report
from harness.result import FORMAT, Result
from harness.run import discovery
from harness.run.archive import located
from harness.run.run import Run, open_runs
from harness.stored import read_stored


def compare_paths(old: str, new: str, rules: Sequence[RuleSet], max_slowdown: float | None, wanted: Filter) -> Report:
    """Compares the paths OLD and NEW. Result files and folders of several runs are compared node by node."""
    old_run, new_run = _single_run(old), _single_run(new)
    if old_run and new_run:
        return compare(old_run, new_run, rules, max_slowdown, wanted).report()
    from harness.baseline.fleets import Fleet, compare_fleets

    if rules and _is_a_result(old) and _is_a_result(new):
        raise UsageError(f"{old}: a result cannot be checked again with --rules; name the folder of its runs")
    before, after = (Fleet(path, _result(path, rules)) for path in (old, new))
    return compare_fleets(before, after, max_slowdown, wanted)


def _single_run(path: str) -> Run | None:
    if _is_a_result(path):
        return None
    first, *others = open_runs([path])
    return None if others and first.path != Path(located(path)) else first


def is_a_result_of_validate(path: str) -> bool:
    return kind_of_our_report(Path(path)) == "json" and b'\n "differences": [' not in Path(path).read_bytes()


def _is_a_result(path: str) -> bool:
    file = Path(path)
    if not file.is_file():
        return False
    if kind_of_our_report(file) == "json":
        return True
    return file.suffix == ".json" and not discovery.artifacts_among([file], file.parent)  # rocprofv3 writes JSON too


def _result(path: str, rules: Sequence[RuleSet]) -> Result:
    if not _is_a_result(path):
        return pipeline.check_paths(rules, [path], Policy())
    try:
        document = read_stored(Path(path), FORMAT)
        if "differences" in document:
            raise ValueError("it is a report of the compare command")
        result = Result.from_json(document)
        if not all(0 <= one.run < len(result.runs) for own in (result.checks, result.measurements) for one in own):
            raise ValueError("one of its findings or measurements refers to a run that is missing from the file")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise UsageError(f"{path}: not a result of validate --json: {cause}") from error
    return result
