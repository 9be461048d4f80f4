"""Builds a workload with CMake, once for each set of sources, compiler, flags and architectures."""

from __future__ import annotations

import fcntl
import hashlib
import os
import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.errors import HarnessError
from harness.files import shipped
from harness.launch import process
from harness.launch.folders import cache_folder
from harness.launch.machine import Machine

_TIME_LIMIT = 1800
_FLAGS = (
    *("CXX", "CXXFLAGS", "LDFLAGS", "CMAKE_PREFIX_PATH", "CMAKE_TOOLCHAIN_FILE", "CMAKE_BUILD_TYPE"),
    *("ROCM_PATH", "HIP_PATH", "HIPFLAGS", "HIPCC_COMPILE_FLAGS_APPEND", "HIPCC_LINK_FLAGS_APPEND"),
)


@dataclass(frozen=True)
class Target:
    backend: str
    archs: tuple[str, ...] = ()

    @classmethod
    def of(cls, machine: Machine, simulate: bool) -> Target:
        if simulate:
            return cls("host")
        return cls(
            "amd", archs_in(os.environ.get("GPU_TARGETS", "")) or tuple(sorted({n.arch for n in machine.visible}))
        )


def archs_in(text: str) -> tuple[str, ...]:
    return tuple(text.replace(";", " ").replace(",", " ").split())


def build(workload: str, target: Target, say: Callable[[str], None]) -> Path:
    """The program, from the cache."""
    entry = cache_folder("builds") / f"{workload}-{target.backend}-{_key(workload, target)}"
    program = entry / workload
    if not program.exists():
        say(f"building {workload} for {', '.join(target.archs) or target.backend}")
        with _turn(entry):
            if not program.exists():
                _build_and_publish(workload, target, entry)
    return program


def compiler(backend: str) -> Path | None:
    """The one that the CMake project in apps/ finds."""
    if backend == "amd":
        named = [os.environ.get(name, "") for name in ("ROCM_PATH", "HIP_PATH", "CMAKE_PREFIX_PATH")]
        homes = [*filter(None, os.pathsep.join(named).split(os.pathsep)), "/opt/rocm"]
        found = shutil.which("hipcc", path=os.pathsep.join([*(f"{home}/bin" for home in homes), *os.get_exec_path()]))
    else:
        found = shutil.which("nvcc" if backend == "nvidia" else (os.environ.get("CXX", "").split() or ["c++"])[0])
    return Path(found) if found else None


def _key(workload: str, target: Target) -> str:
    apps = shipped("apps")
    others = {path.parent.name for path in apps.glob("*/CMakeLists.txt")} - {workload, "common", "backends"}
    digest = hashlib.sha256()
    for source in sorted(filter(Path.is_file, apps.rglob("*"))):
        name = source.relative_to(apps)
        if name.parts[0] not in others and "__pycache__" not in name.parts:
            digest.update(repr((name.as_posix(), source.read_bytes())).encode())
    # A compiler's wrapper may be the same bytes in every release; its real path and size together are not.
    tool = compiler(target.backend)
    identity = tool and (str(tool.resolve()), tool.stat().st_size, int(tool.stat().st_mtime))
    flags = [os.environ.get(name) for name in _FLAGS]
    digest.update(repr((target, identity, flags, platform.machine(), platform.libc_ver())).encode())
    return digest.hexdigest()[:16]


@contextmanager
def _turn(entry: Path) -> Iterator[None]:
    """Spares doubled work where the file system has locks. The rename is what makes the cache safe."""
    with entry.with_name(f".{entry.name}.lock").open("w") as lock:
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _build_and_publish(workload: str, target: Target, entry: Path) -> None:
    with tempfile.TemporaryDirectory(dir=entry.parent, prefix=".building-", ignore_cleanup_errors=True) as scratch:
        tree, log, draft = Path(scratch, "tree"), Path(scratch, "build.log"), Path(scratch, "draft")
        cmake = _cmake()
        configure = [cmake, "-S", str(shipped("apps")), "-B", str(tree), f"-DHARNESS_BACKEND={target.backend}"]
        configure += [f"-DGPU_TARGETS={';'.join(target.archs)}"] if target.archs else []
        for command in (configure, [cmake, "--build", str(tree), "--target", workload, "--parallel", "4"]):
            log.write_bytes(b"")
            ending = process.run(command, log, timeout=_TIME_LIMIT, grace=0)
            if not process.succeeded(ending):
                raise HarnessError(
                    f"building {workload} for {target.backend} failed: cmake {process.describe(ending)}. "
                    f"A machine with no compiler can use --bin-dir.\n{process.last_lines(log, 25)}"
                )
        draft.mkdir()
        (tree / workload / workload).rename(draft / workload)
        try:
            draft.rename(entry)
        except OSError:
            if not (entry / workload).exists():  # otherwise another node was quicker
                raise


def _cmake() -> str:
    """The one that was installed with the harness is new enough, whatever the machine has."""
    with suppress(ImportError):
        from cmake import CMAKE_BIN_DIR

        if own := shutil.which("cmake", path=CMAKE_BIN_DIR):
            return own
    if found := shutil.which("cmake"):
        return found
    raise HarnessError("cmake is not installed; `pip install cmake` brings it")
