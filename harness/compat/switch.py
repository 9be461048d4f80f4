"""A pytest plugin that makes upstream's pytest layer start our validators. `--harness-validators` loads it.

That layer starts every validator through one function, as `PYTHON FOLDER/SCRIPT ARGUMENTS`. Our installed commands
are Python scripts too, so it is enough to give the function another folder and name.
"""

import sys
from importlib.metadata import files
from pathlib import Path
from typing import Any

import pytest

_MODULE, _FUNCTION = "rocprofsys.validators", "_run_validation_script"
_TESTS_OF_A_SCRIPT = "validation_usm"
"""The pytest marker of upstream's tests of its own validator script, which depend on its exact messages."""

_COMMANDS = {
    f"{file.name}.py": Path(file.locate()).resolve()
    for file in files("rocprof-harness") or ()
    if file.name.startswith("validate-")
}


def pytest_collection_finish() -> None:
    """Stops pytest if upstream's function is not loaded, because its validators would then silently run, not ours."""
    if not hasattr(sys.modules.get(_MODULE), _FUNCTION):
        raise pytest.UsageError(
            f"--harness-validators: expected the pytest layer of rocprofiler-systems, which has {_MODULE}.{_FUNCTION}, "
            "but the collected tests did not load that function"
        )


@pytest.fixture(autouse=True)
def harness_validators(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    run_script = getattr(sys.modules[_MODULE], _FUNCTION)

    def run_ours(script_name: str, args: list[str], tests_dir: Path, *more: Any, **named: Any) -> Any:
        if not (command := _COMMANDS.get(script_name)):
            pytest.fail(f"--harness-validators: expected one of {', '.join(sorted(_COMMANDS))}, found {script_name}")
        return run_script(command.name, args, command.parent, *more, **named)

    if not request.node.get_closest_marker(_TESTS_OF_A_SCRIPT):
        monkeypatch.setattr(sys.modules[_MODULE], _FUNCTION, run_ours)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    terminalreporter.write_line("rocprof-harness: the harness's validators took the place of upstream's scripts")
