"""Finds ROCm's installation, which is either a folder such as /opt/rocm or a pip package."""

import os
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from harness.launch.process import ToolError, ask

_PIP_TOOL = "rocm-sdk"
_TIMEOUT = 300
"""The time limit for `rocm-sdk`, in seconds. It is long because the first call unpacks ROCm's files."""


def rocm_home(env: Mapping[str, str]) -> Path:
    """Returns the folder that has ROCm's `bin`, `include` and `lib`."""
    if named := env.get("ROCM_PATH"):
        return Path(named).absolute()
    folders = [*os.get_exec_path(env), str(Path(sys.executable).parent)]
    return _pip_home(shutil.which(_PIP_TOOL, path=os.pathsep.join(folders))) or Path("/opt/rocm")


def installations_of(program: Path) -> list[Path]:
    """Returns the installation folders that may hold a program's libraries.

    With pip, the program in `bin` is only a wrapper, and the libraries are in the ROCm package.
    """
    pip_home = _pip_home(shutil.which(_PIP_TOOL, path=program.parent))
    return [*([pip_home] if pip_home else []), program.resolve().parent.parent]


@cache
def _pip_home(rocm_sdk: str | None) -> Path | None:
    if rocm_sdk:
        with suppress(ToolError):  # it fails unless the package rocm[devel] is installed
            return Path(ask([rocm_sdk, "path", "--root"], timeout=_TIMEOUT).strip().rpartition("\n")[2])
    return None
