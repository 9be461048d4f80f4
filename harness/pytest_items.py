"""Implements the pytest plugin's test items. There is one item for each check, and the items share launches."""

from __future__ import annotations

import json
import os
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest
from msgspec.structs import replace

from harness import pipeline, ruleset
from harness.checks.check import RuleSet
from harness.checks.policy import Policy
from harness.errors import HarnessError, UsageError
from harness.files import write_atomically
from harness.launch.folders import locked
from harness.options import Options
from harness.pipeline import launch_and_check, policy_of
from harness.result import Finding, Result, Status, Verdict, verdict_of
from harness.ruleset.launches import launches
from harness.run.run import Run, open_run
from harness.text import plain

_LAUNCH = "launch"
"""The name of an extra pytest test that is added for every rule set.

That test reports the outcome of the launch itself, and any finding that belongs to no other test.
"""
_RESERVED_MARKS = ("skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings")
SIMULATED_MARK = ("rocprof-harness", "simulated")


class RuleSetCollector(pytest.Collector):
    def __init__(self, *, rules: RuleSet, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.rules = rules
        for label in rules.preset.labels:
            mark = f"label-{label.lstrip('_')}" if label in _RESERVED_MARKS or label.startswith("_") else label
            self.config.addinivalue_line("markers", f"{mark}: a label of the rule set {rules.name}")
            self.add_marker(mark)

    def collect(self) -> Iterator[CheckItem]:
        for name in dict.fromkeys([_LAUNCH, *(check.id for check in self.rules.checks)]):
            yield CheckItem.from_parent(self, name=plain(name), rules=self.rules, check=name)


class CheckItem(pytest.Item):
    def __init__(self, *, rules: RuleSet, check: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.rules, self.check = rules, check

    def runtest(self) -> None:
        result = Harness.of(self.config).result_of(self.rules)
        if result.simulated:
            self.user_properties.append(SIMULATED_MARK)
        found = [check for check in result.checks if self._is_ours(check.rules)]
        listed = {check.id for check in self.rules.checks}
        own = [check for check in found if self.check == (check.id if check.id in listed else _LAUNCH)]
        if self.check == _LAUNCH:
            skipped = verdict_of(found) is Verdict.SKIP
            _report_outcome(result, found if skipped else own, skip=skipped)
        elif own:
            _report_outcome(result, own, skip=verdict_of(own) is Verdict.SKIP)
        elif any(self.check in run.unapplied for run in result.runs):
            pytest.skip("this check does not apply, because the run lacks the data that it needs, such as a ledger")
        else:
            # This check never ran. Report why, because the user may have selected only this item.
            _report_outcome(result, [check for check in found if check.status is not Status.PASS], skip=True)

    def _is_ours(self, title: str) -> bool:
        """True if a finding from the rule set called `title` should be reported by this test.

        A title may end in a launch mode, as in `cpu/mpi:sample`. A test of existing output accepts any mode.
        """
        return title == self.rules.title or (not self.rules.mode and title.rpartition(":")[0] == self.rules.name)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.rules.title}: {self.name}"


def _report_outcome(result: Result, checks: Sequence[Finding], *, skip: bool) -> None:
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


class Harness:
    """Holds a pytest session's `--harness-*` options and the results of its launches."""

    _KEY: pytest.StashKey[Harness] = pytest.StashKey()

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.results: dict[str, Result] = {}

    @classmethod
    def of(cls, config: pytest.Config) -> Harness:
        return config.stash.setdefault(cls._KEY, cls(config))

    @cached_property
    def planned(self) -> list[list[RuleSet]]:
        """Groups the rule sets of `--harness-rules` by the launch that they check.

        With `--harness-path` nothing is launched, so there is a single group.
        """
        rule_sets = ruleset.load(self.config.option.harness_rules)
        if self.config.option.harness_path:
            return [rule_sets]
        if not any(rules.preset.has_program for rules in rule_sets):
            raise UsageError(
                "no rule set in --harness-rules has a workload to launch; give existing output with --harness-path"
            )
        return launches(rule_sets, self.options(Path()))

    @property
    def rule_sets(self) -> list[RuleSet]:
        return list({(rules.source, rules.mode): rules for together in self.planned for rules in together}.values())

    @cached_property
    def policy(self) -> Policy:
        return policy_of(self.options(Path()))

    @cached_property
    def shared(self) -> Path:
        """Returns a folder that all pytest-xdist workers of this session share."""
        base: Path = self.config._tmp_path_factory.getbasetemp()  # type: ignore[attr-defined]
        return base.parent if hasattr(self.config, "workerinput") else base

    def prepare(self) -> None:
        for path in self.config.option.harness_path:
            if not self._path(path).exists():
                raise pytest.UsageError(f"--harness-path {path}: no such file or folder")
        try:
            _ = self.planned, self.policy
        except UsageError as error:
            raise pytest.UsageError(str(error)) from error

    def items(self, session: pytest.Session) -> Iterator[pytest.Item]:
        for rules in self.rule_sets:
            yield from session.genitems(
                RuleSetCollector.from_parent(session, name=rules.title, nodeid=rules.title, rules=rules)
            )

    def options(self, default_out: Path) -> Options:
        flags = vars(self.config.option).items()
        given = {name.removeprefix("harness_"): value for name, value in flags if name.startswith("harness_")}
        given["out"] = given["out"] or default_out
        paths = {name: self._path(value) for name, value in given.items() if isinstance(value, Path)}
        return Options.of({**given, **paths, "mode": tuple(given["mode"]), "alone": False})

    def launch(self, rule_sets: Sequence[RuleSet], options: Options) -> Result:
        with nullcontext() if options.has_simulated_gpus else locked(self.shared / "harness-gpus.lock"):
            return launch_and_check(rule_sets, options)

    def profile(
        self,
        out: Path,
        test: str,
        *command: str | os.PathLike[str],
        rules: str | os.PathLike[str] = "integrity",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Run:
        """Implements the `rocprof` fixture: launches a command under the profiler, checks it and returns the run."""
        __tracebackhide__ = True
        words = tuple(os.fspath(word) for word in command)
        options = replace(self.options(out), name=test, command=words, env=env or {}, timeout=timeout)
        result = self.launch(ruleset.load([rules]), options)
        if len(result.runs) > 1:
            pytest.fail(f"rocprof() supports one launch, but the rule set {rules} made {len(result.runs)} launches")
        _report_outcome(result, result.checks, skip=result.verdict is Verdict.SKIP)
        return open_run(result.runs[0].path)

    def result_of(self, rules: RuleSet) -> Result:
        """Returns a rule set's result, and launches its workload if that has not been done yet.

        A rule set with no workload is applied to the launches of the other rule sets.
        """
        if paths := [self._path(path) for path in self.config.option.harness_path]:
            return self._once("paths", lambda: pipeline.check_paths(self.rule_sets, paths, self.policy))

        def launched(number: int) -> Result:
            together = self.planned[number]
            options = replace(self.options(self.shared), mode=(str(together[0].mode),))
            return self._once(str(number), lambda: self.launch(together, options))

        return Result.join(launched(number) for number, together in enumerate(self.planned) if rules in together)

    def _once(self, key: str, work: Callable[[], Result]) -> Result:
        """Calls `work` once per pytest session.

        With xdist, the first worker calls it and the others read its result.
        """
        saved = self.shared / f"harness-{key}.json"
        if key not in self.results:
            with locked(saved.with_suffix(".lock")):
                if not saved.exists():
                    try:
                        result = work()
                    except HarnessError as error:
                        result = Result(errors=(str(error),))
                    except Exception:  # cache the error too, because otherwise every item would launch again
                        result = Result(errors=(traceback.format_exc(),))
                    write_atomically(saved, json.dumps(result.to_json()))
            self.results[key] = Result.from_json(json.loads(saved.read_bytes()))
        return self.results[key]

    def _path(self, path: str | Path) -> Path:
        """Resolves a path from the folder where pytest started, since a test may change the working directory."""
        return self.config.invocation_params.dir / path
