"""Builds a workload from a stand-alone CMake project, such as a user's own."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path

from harness.errors import UsageError
from harness.launch.build import BUILD_VARIABLES, run_cmake
from harness.launch.folders import cache_folder, locked, plain_name
from harness.text import listed

_THIS_PROCESS = os.urandom(8).hex()
"""A random id for this invocation of the harness, which makes CMake configure each build tree once per invocation.

The id is stored in the tree, and worker processes inherit it. The next invocation configures the tree again, because a
library may have been installed in the meantime.
"""


def build_project(source: Path, say: Callable[[str], None], target: str | None = None) -> Path:
    """Builds a CMake project, and returns the path of its executable. `target` chooses among several executables."""
    name, programs = target or source.name, build_programs(source, say, target)
    if name in programs or len(programs) == 1:
        return programs.get(name) or next(iter(programs.values()))
    found = f"builds the programs {listed(programs)}" if programs else "builds no program"
    raise UsageError(
        f"{source}: the project {found}; it must build exactly one program, or one of its programs must be named {name}"
    )


def build_programs(source: Path, say: Callable[[str], None], target: str | None = None) -> dict[str, Path]:
    """Builds a CMake project and returns its programs by name. The build tree is cached, so rebuilds are quick."""
    key = hashlib.sha256(repr((str(source), [os.environ.get(name) for name in BUILD_VARIABLES])).encode())
    home = cache_folder("projects") / f"{plain_name(source.name)}-{key.hexdigest()[:16]}"
    tree = home / "tree"
    (query := tree / ".cmake/api/v1/query").mkdir(parents=True, exist_ok=True)
    (query / "codemodel-v2").touch()
    name = target or source.name
    say(f"building {name}")
    with locked(home / "lock"):
        stamp = tree / "configured-by"
        is_configured = stamp.is_file() and stamp.read_text() == _THIS_PROCESS
        run_cmake(None if is_configured else source, tree, [], [target or "all"], name, f"the build folder is {tree}")
        stamp.write_text(_THIS_PROCESS)
        return _programs(tree)


def _programs(tree: Path) -> dict[str, Path]:
    """Returns the executables of a build tree by target name, as CMake's file API lists them."""
    reply = tree / ".cmake/api/v1/reply"
    targets = (json.loads(file.read_bytes()) for file in sorted(reply.glob("target-*.json")))
    return {one["name"]: tree / one["artifacts"][0]["path"] for one in targets if one["type"] == "EXECUTABLE"}
