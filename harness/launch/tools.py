"""Finds the ROCm tools and their versions."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from harness.errors import UsageError
from harness.launch.process import ToolError, ask
from harness.launch.rocm import installations_of, rocm_home

LAUNCHER = "rocprof-sys-run"
LAUNCHER_HOMES = ("ROCPROFSYS_BUILD_DIR", "ROCPROFSYS_INSTALL_DIR")


def find_tool(name: str, root: Path, env: Mapping[str, str]) -> Path | None:
    """Finds a tool on the PATH or in ROCm's `bin` folder. On a simulated machine, only the mock tools are found."""
    folders = [root / "bin"] if root != Path("/") else [*os.get_exec_path(env), *(h / "bin" for h in _rocm(root, env))]
    return _executable(name, os.pathsep.join(map(str, folders)))


def named_launcher(flag: Path | None, env: Mapping[str, str]) -> Path | None:
    """Returns the rocprof-sys-run that the user chose with a flag or a variable, or None if they chose none.

    If the chosen program does not exist, it raises UsageError, so that a typo cannot cause a skip.
    """
    if flag:
        return require_program(str(flag), "--launcher", env, try_cwd=True)
    for variable in LAUNCHER_HOMES:
        if home := env.get(variable):
            if found := _executable(str(Path(home, "bin", LAUNCHER))) or _executable(str(Path(home, LAUNCHER))):
                return found
            raise UsageError(f"{variable}={home}: this folder has no bin/{LAUNCHER}; correct the variable or unset it")
    rocm = env.get("ROCM_PATH")
    if rocm and not Path(rocm).is_dir() and not find_tool(LAUNCHER, Path("/"), env):
        raise UsageError(f"ROCM_PATH={rocm}: no such folder; correct the variable or unset it")
    return None


def require_program(name: str, role: str, env: Mapping[str, str], *, try_cwd: bool = False) -> Path:
    """Finds a program and returns its absolute path. Raises UsageError if there is no such program.

    With `try_cwd`, the working directory is searched before the PATH. That is needed for a name that was parsed by
    `pathlib`, which turns `./app` into `app`.
    """
    if found := (try_cwd and _executable(str(Path(name).absolute()))) or _executable(name, env.get("PATH")):
        return found
    if not os.path.lexists(name):
        cause = "no such file" if os.sep in name else "not found on the PATH"
    elif _executable(str(Path(name).absolute())):
        cause = f"not found on the PATH; to run the file in this folder, write ./{name}"
    else:
        cause = "not an executable file"
    raise UsageError(f"{role} {name}: {cause}")


def rocm_version(root: Path, env: Mapping[str, str], launcher: Path | None) -> str | None:
    homes = installations_of(launcher) if launcher else []
    return next(filter(None, (file_version(home / ".info/version") for home in homes + _rocm(root, env))), None)


def sdk_version(env: Mapping[str, str], launcher: Path) -> str | None:
    """Returns the version of rocprofiler-sdk, taken from the end of its library's file name."""
    homes = [*installations_of(launcher), rocm_home(env)]
    libraries = (library for home in homes for library in sorted(home.glob("lib*/librocprofiler-sdk.so.*.*")))
    return next((library.name.partition(".so.")[2] for library in libraries), None)


def tool_version(program: Path, env: Mapping[str, str]) -> str | None:
    """Returns the first version number that the program prints for `--version`."""
    try:
        found = re.search(r"\d+\.\d+\.\d+", ask([str(program), "--version"], timeout=30, env=env))
    except ToolError:
        return None
    return found[0] if found else None


def file_version(path: Path) -> str | None:
    try:
        found = re.match(r"\d+(\.\d+)+", path.read_text(errors="replace"))
    except OSError:
        return None
    return found[0] if found else None


def _rocm(root: Path, env: Mapping[str, str]) -> list[Path]:
    return [rocm_home(env) if root == Path("/") else root / "opt/rocm"]


def _executable(name: str, path: str | None = None) -> Path | None:
    found = shutil.which(name, path=path)
    return Path(found).absolute() if found else None
