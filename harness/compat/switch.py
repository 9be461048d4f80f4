"""A pytest plugin that makes upstream's tests run the harness's validators. `--harness-validators` loads it.

Upstream's tests start every validator through one function, as `PYTHON FOLDER/SCRIPT ARGUMENTS`. The harness's
installed commands are Python scripts too, so the plugin only passes that function a different folder and script name.
"""

import sys
from importlib.metadata import files
from pathlib import Path
from typing import Any

import pytest

_MODULE, _FUNCTION = "rocprofsys.validators", "_run_validation_script"
_TESTS_OF_A_SCRIPT = "validation_usm"
"""The pytest marker of the upstream tests that test a validator script itself.

Those tests expect the script's exact messages, so the plugin lets them run the original script.
"""

_COMMANDS = {
    f"{file.name}.py": Path(file.locate()).resolve()
    for file in files("rocprof-harness") or ()
    if file.name.startswith("validate-")
}


def pytest_collection_finish() -> None:
    """Stops pytest if the function to patch is not loaded. Otherwise upstream's scripts could run unnoticed."""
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
            known = ", ".join(sorted(_COMMANDS))
            pytest.fail(f"--harness-validators: the harness cannot replace {script_name}. It can replace {known}")
        return run_script(command.name, args, command.parent, *more, **named)

    if not request.node.get_closest_marker(_TESTS_OF_A_SCRIPT):
        monkeypatch.setattr(sys.modules[_MODULE], _FUNCTION, run_ours)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    terminalreporter.write_line("rocprof-harness: the tests ran the harness's validators instead of upstream's scripts")
