"""The pytest plugin: an item for each check, and the `rocprof` fixture.

Every pytest run in the environment loads this file, so the rest of the harness is imported where it is used.
"""

from __future__ import annotations

import json
import os
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from harness.checks.check import RuleSet
    from harness.checks.policy import Policy
    from harness.options import Options
    from harness.result import Finding, Result
    from harness.run.run import Run

_LAUNCH = "launch"
"""Every rule set has this item. It also takes the findings that are no listed check's, such as a site profile's."""
_SIMULATED = ("rocprof-harness", "simulated")
_MARKS_WITH_AN_EFFECT = ("skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings")


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("rocprof-harness").addoption
    add("--harness-rules", action="append", default=[], metavar="SET", help="Add an item for each check of the set.")
    add("--harness-path", action="append", default=[], metavar="PATH", help="Check this output instead of launching.")
    add("--harness-out", type=Path, metavar="DIR", help="Where run folders go. Default: pytest's temporary folder.")
    for flag, metavar, kind in (
        ("launcher", "PATH", Path),
        ("bin-dir", "DIR", Path),
        ("site", "FILE", Path),
        ("simulate-gpus", "N", int),
        ("simulate-machine", "NAME", str),
        ("inject", "FAULT", str),
    ):
        add(f"--harness-{flag}", type=kind, metavar=metavar, help=f"As `validate --{flag}`.")
    for flag in ("simulate", "force", "no-skip", "strict", "allow-known-defects"):
        add(f"--harness-{flag}", action="store_true", help=f"As `validate --{flag}`.")


def pytest_sessionstart(session: pytest.Session) -> None:
    """A wrong call ends the run here, before pytest-xdist starts its workers."""
    if session.config.option.harness_rules:
        from harness.errors import UsageError

        try:
            _Harness.of(session.config).prepare()
        except UsageError as error:
            raise pytest.UsageError(str(error)) from error


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if not (config.option.harness_simulate or config.option.harness_rules):
        return
    from harness.report.summary import SIMULATED_NOTICE, VIRTUAL_NOTICE

    reports = (report for outcome in terminalreporter.stats.values() for report in outcome)
    marks = (tuple(mark) for report in reports for mark in getattr(report, "user_properties", ()))
    if config.option.harness_simulate or _SIMULATED in marks:
        terminalreporter.write_line(
            f"rocprof-harness: {VIRTUAL_NOTICE if config.option.harness_launcher else SIMULATED_NOTICE}"
        )


@pytest.hookimpl(tryfirst=True)  # before -k and -m choose
def pytest_collection_modifyitems(session: pytest.Session, config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.option.harness_rules:
        return
    for rules in _Harness.of(config).rule_sets:
        collector = RuleSetCollector.from_parent(session, name=rules.name, nodeid=rules.name, rules=rules)
        items += session.genitems(collector)


@pytest.fixture
def rocprof(request: pytest.FixtureRequest, tmp_path: Path) -> Callable[..., Run]:
    """`rocprof("./app", "arg", rules=..., env=..., timeout=...)` launches a command under the profiler.

    It returns the run, whose `recordings()` the test can assert on. The test skips or fails with the rule set.
    """

    def profile(
        *command: str | os.PathLike[str],
        rules: str | os.PathLike[str] = "integrity",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Run:
        from harness import ruleset
        from harness.result import Verdict
        from harness.run.run import open_run

        __tracebackhide__ = True
        harness = _Harness.of(request.config)
        options = harness.options(tmp_path)
        options = replace(options, command=tuple(os.fspath(word) for word in command), env=env or {}, timeout=timeout)
        result = harness.launch(ruleset.load([rules]), options)
        if len(result.runs) > 1:
            pytest.fail(f"rocprof() makes one launch, but {rules} names {len(result.runs)}")
        _conclude(result, result.checks, skip=result.verdict is Verdict.SKIP)
        return open_run(result.runs[0].path)

    return profile


class RuleSetCollector(pytest.Collector):
    def __init__(self, *, rules: RuleSet, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.rules = rules
        for label in rules.preset.labels:
            mark = f"label-{label.lstrip('_')}" if label in _MARKS_WITH_AN_EFFECT or label.startswith("_") else label
            self.config.addinivalue_line("markers", f"{mark}: a label of the rule set {rules.name}")
            self.add_marker(mark)

    def collect(self) -> Iterator[CheckItem]:
        from harness.text import plain

        for name in dict.fromkeys([_LAUNCH, *(check.id for check in self.rules.checks)]):
            yield CheckItem.from_parent(self, name=plain(name), rules=self.rules, check=name)


class CheckItem(pytest.Item):
    def __init__(self, *, rules: RuleSet, check: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.rules, self.check = rules, check

    def runtest(self) -> None:
        from harness.result import Status, Verdict, verdict_of

        result = _Harness.of(self.config).result_of(self.rules)
        if result.simulated:
            self.user_properties.append(_SIMULATED)
        found = [check for check in result.checks if check.rules == self.rules.name]
        listed = {check.id for check in self.rules.checks}
        own = [check for check in found if self.check == (check.id if check.id in listed else _LAUNCH)]
        if self.check == _LAUNCH:
            skipped = verdict_of(found) is Verdict.SKIP
            _conclude(result, found if skipped else own, skip=skipped)
        elif own:
            _conclude(result, own, skip=verdict_of(own) is Verdict.SKIP)
        elif any(self.check in run.unapplied for run in result.runs):
            pytest.skip("this output gives it nothing to look at, such as a ledger to compare with")
        else:
            # The run gave nothing to check. However this item was chosen, it must not hide why.
            _conclude(result, [check for check in found if check.status is not Status.PASS], skip=True)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.rules.name}: {self.name}"


def _conclude(result: Result, checks: Sequence[Finding], *, skip: bool) -> None:
    from harness.result import Status
    from harness.text import plain

    def described(check: Finding) -> str:
        run = result.runs[check.run]
        lines = f"{check.id}: {check.reason}: {check.message}".split("\n")
        lines += [f"  hint: {check.hint}"] if check.hint else []
        lines.append(f"  in {Path(run.path, check.artifact or '') if Path(run.path).is_dir() else run.path}")
        return "\n".join(map(plain, lines)) + (" (simulated)" if run.simulated else "")

    __tracebackhide__ = True
    if failures := [*result.errors, *(described(check) for check in checks if check.status is Status.FAIL)]:
        pytest.fail("\n".join(failures), pytrace=False)
    for check in checks:
        if check.status is Status.WARN:
            warnings.warn(pytest.PytestWarning(described(check)), stacklevel=2)
    if skip:
        reasons = dict.fromkeys(plain(check.message) for check in checks if check.status is Status.SKIP)
        raise pytest.skip.Exception("; ".join(reasons) or "nothing was checked", _use_item_location=True)


class _Harness:
    """The command line's wishes, and the launches that they have led to."""

    _KEY: pytest.StashKey[_Harness] = pytest.StashKey()

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.results: dict[str, Result] = {}

    @classmethod
    def of(cls, config: pytest.Config) -> _Harness:
        return config.stash.setdefault(cls._KEY, cls(config))

    @cached_property
    def planned(self) -> list[list[RuleSet]]:
        """The rule sets of each launch. Existing output is checked by all at once."""
        from harness import ruleset
        from harness.errors import UsageError
        from harness.ruleset.launches import launches

        rule_sets = ruleset.load(self.config.option.harness_rules)
        if self.config.option.harness_path:
            return [rule_sets]
        if not any(rules.preset.workload for rules in rule_sets):
            raise UsageError("--harness-rules names nothing to launch; give existing output with --harness-path")
        return launches(rule_sets, ())

    @property
    def rule_sets(self) -> list[RuleSet]:
        return list({rules.source: rules for together in self.planned for rules in together}.values())

    @cached_property
    def policy(self) -> Policy:
        from harness.pipeline import policy_of

        return policy_of(self.options(Path()))

    @cached_property
    def shared(self) -> Path:
        """A folder that all of this session's workers see."""
        base: Path = self.config._tmp_path_factory.getbasetemp()  # type: ignore[attr-defined]
        return base.parent if hasattr(self.config, "workerinput") else base

    def prepare(self) -> None:
        from harness.errors import UsageError

        for path in self.config.option.harness_path:
            if not self._path(path).exists():
                raise UsageError(f"--harness-path {path}: no such file or folder")
        _ = self.planned, self.policy

    def options(self, default_out: Path) -> Options:
        from harness.options import Options

        flags = vars(self.config.option).items()
        given = {name.removeprefix("harness_"): value for name, value in flags if name.startswith("harness_")}
        given["out"] = given["out"] or default_out
        paths = {name: self._path(value) for name, value in given.items() if isinstance(value, Path)}
        return Options.of({**given, **paths, "alone": False})

    def launch(self, rule_sets: Sequence[RuleSet], options: Options) -> Result:
        from harness.launch.folders import locked
        from harness.pipeline import launch_and_check

        with nullcontext() if options.simulate else locked(self.shared / "harness-gpus.lock"):
            return launch_and_check(rule_sets, options)

    def result_of(self, rules: RuleSet) -> Result:
        """A rule set with no workload of its own checks the launches of the others."""
        from harness.pipeline import check
        from harness.result import Result
        from harness.run.run import open_runs

        if paths := [self._path(path) for path in self.config.option.harness_path]:
            return self._once("paths", lambda: check(self.rule_sets, open_runs(paths), self.policy))

        def launched(number: int) -> Result:
            return self._once(str(number), lambda: self.launch(self.planned[number], self.options(self.shared)))

        return Result.join(launched(number) for number, together in enumerate(self.planned) if rules in together)

    def _once(self, key: str, work: Callable[[], Result]) -> Result:
        """The first worker to ask does the work. The others wait, and read its result."""
        from harness.errors import HarnessError
        from harness.files import write_whole
        from harness.launch.folders import locked
        from harness.result import Result

        saved = self.shared / f"harness-{key}.json"
        if key not in self.results:
            with locked(saved.with_suffix(".lock")):
                if not saved.exists():
                    try:
                        result = work()
                    except HarnessError as error:
                        result = Result(errors=(str(error),))
                    except Exception:  # or every item would launch again
                        result = Result(errors=(traceback.format_exc(),))
                    write_whole(saved, json.dumps(result.to_json()))
            self.results[key] = Result.from_json(json.loads(saved.read_bytes()))
        return self.results[key]

    def _path(self, path: str | Path) -> Path:
        """A test may have changed the working directory."""
        return self.config.invocation_params.dir / path
