"""Defines the pytest plugin, which adds a test item for each check and provides the `rocprof` fixture.

Every pytest run in the environment loads this file, so the rest of the harness is imported only where it is used.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from harness.pytest_items import Harness
    from harness.run.run import Run


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("rocprof-harness").addoption
    add(
        "--harness-rules",
        action="append",
        default=[],
        metavar="SET",
        help="Add a test for each check of this rule set.",
    )
    add("--harness-path", action="append", default=[], metavar="PATH", help="Check this output instead of launching.")
    add("--harness-mode", action="append", default=[], metavar="MODE", help="The same as `validate --mode`.")
    add(
        "--harness-out", type=Path, metavar="DIR", help="Create run folders in DIR. Default: pytest's temporary folder."
    )
    for flag, metavar, kind in (
        ("launcher", "PATH", Path),
        ("emulator", "PATH", Path),
        ("collector", "TOOL", str),
        ("bin-dir", "DIR", Path),
        ("site", "FILE", Path),
        ("repeat", "N", int),
        ("simulate-gpus", "N", int),
        ("simulate-machine", "NAME", str),
        ("inject", "FAULT", str),
    ):
        add(f"--harness-{flag}", type=kind, metavar=metavar, help=f"The same as `validate --{flag}`.")
    for flag in ("simulate", "force", "no-skip", "strict", "allow-known-defects"):
        add(f"--harness-{flag}", action="store_true", help=f"The same as `validate --{flag}`.")
    add(
        "--harness-validators",
        action="store_true",
        help="Run rocprofiler-systems' tests with the harness's validators in place of upstream's.",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.option.harness_validators:
        config.pluginmanager.import_plugin("harness.compat.switch")


def pytest_sessionstart(session: pytest.Session) -> None:
    """Checks the `--harness-*` options, so that a usage error ends the run before pytest-xdist starts its workers."""
    if session.config.option.harness_rules:
        _harness(session.config).prepare()


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if not (config.option.harness_simulate or config.option.harness_emulator or config.option.harness_rules):
        return
    from harness.pytest_items import SIMULATED_MARK
    from harness.report.summary import EMULATED_NOTICE, SIMULATED_NOTICE, VIRTUAL_NOTICE

    reports = (report for outcome in terminalreporter.stats.values() for report in outcome)
    marks = (tuple(mark) for report in reports for mark in getattr(report, "user_properties", ()))
    if config.option.harness_emulator:
        terminalreporter.write_line(f"rocprof-harness: {EMULATED_NOTICE}")
    elif config.option.harness_simulate or SIMULATED_MARK in marks:
        terminalreporter.write_line(
            f"rocprof-harness: {VIRTUAL_NOTICE if config.option.harness_launcher else SIMULATED_NOTICE}"
        )


@pytest.hookimpl(tryfirst=True)  # add the items before -k and -m filter them
def pytest_collection_modifyitems(session: pytest.Session, config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.option.harness_rules:
        items += _harness(config).items(session)


@pytest.fixture
def rocprof(request: pytest.FixtureRequest, tmp_path: Path) -> Callable[..., Run]:
    """Provides a function that launches a command under the profiler and checks the output.

    Call it as `rocprof("./app", "arg", rules=..., env=..., timeout=...)`. It returns the run, so that the test can
    assert on `recordings()`. If the rule set fails or is skipped, the test fails or is skipped too.
    """
    return partial(_harness(request.config).profile, tmp_path, request.node.name)


def _harness(config: pytest.Config) -> Harness:
    from harness.pytest_items import Harness

    return Harness.of(config)
