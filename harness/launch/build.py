"""Builds the workloads and the virtual GPU library, and caches them.

A build is repeated only if its sources, compiler, flags or GPU targets change.
"""

from __future__ import annotations

import hashlib
import os
import platform
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from cmake import CMAKE_BIN_DIR
from harness.errors import HarnessError
from harness.files import shipped
from harness.launch import process
from harness.launch.folders import cache_folder, locked
from harness.launch.machine import Machine
from harness.launch.rocm import rocm_home

_TIME_LIMIT = 1800
BUILD_VARIABLES = (
    *("CXX", "CXXFLAGS", "LDFLAGS", "CMAKE_PREFIX_PATH", "CMAKE_TOOLCHAIN_FILE", "CMAKE_BUILD_TYPE"),
    *("ROCM_PATH", "HIP_PATH", "HIPCC_COMPILE_FLAGS_APPEND", "HIPCC_LINK_FLAGS_APPEND"),
)
_VIRTUAL_GPUS = "the virtual GPU library"
_ROCM_HEADERS = {
    "rocprofiler-sdk/version.h": "rocprofiler-sdk",
    "rocprofiler-sdk/cxx/enum_string.hpp": "rocprofiler-sdk",
    "amd_smi/amdsmi.h": "AMD SMI",
    "hip/hip_version.h": "HIP",
    "hsa/hsa.h": "HSA",
}


class Target(Struct, frozen=True):
    backend: str
    archs: tuple[str, ...] = ()
    small: bool = False
    """True if the workloads are built with small default problem sizes, as a CPU build always is."""

    @classmethod
    def amd(cls, machine: Machine, named: str | None = None) -> Target:
        """Returns the build target for AMD GPUs.

        `named` lists the architectures, as in `gfx90a,gfx942`. Without it, GPU_TARGETS is used, or else the
        architectures of the machine's GPUs.
        """
        archs = (named or os.environ.get("GPU_TARGETS", "")).replace(";", " ").replace(",", " ").split()
        return cls("amd", tuple(sorted(set(archs) or machine.code_archs(os.environ))))


HOST = Target("host")
EMULATED = Target("amd", ("gfx942",), small=True)


def projects() -> dict[str, Path]:
    """Returns the source folder of each compiled workload, keyed by the workload's name."""
    folders = sorted((path.parent for path in shipped("apps").rglob("CMakeLists.txt")), key=lambda path: path.name)
    return {folder.name: folder for folder in folders if (folder / f"{folder.name}.cpp").is_file()}


def build(workloads: Sequence[str], target: Target, say: Callable[[str], None]) -> list[Path]:
    """Builds the workloads that are not yet in the cache, and returns the path of each workload's program."""
    cache = cache_folder("builds")
    programs = {name: cache / f"{name}-{target.backend}-{_key(name, target)}" / name for name in workloads}
    if wanted := [name for name in workloads if not programs[name].exists()]:
        say(f"building {_title(wanted, target)}")
        _build_missing(programs, partial(_compile, target))
    return [programs[name] for name in workloads]


def missing_rocm_headers(env: Mapping[str, str]) -> str | None:
    """Returns a message if ROCm lacks headers that the virtual GPU library needs, or None if it has them all."""
    rocm = rocm_home(env)
    absent = {header: part for header, part in _ROCM_HEADERS.items() if not (rocm / "include" / header).is_file()}
    if not absent:
        return None
    return (
        f"{_VIRTUAL_GPUS} needs the headers of {', '.join(dict.fromkeys(absent.values()))}, but {rocm} has no "
        f"include/{next(iter(absent))}; set ROCM_PATH to the ROCm installation that the profiler was built with"
    )


def build_virtual_gpus(env: Mapping[str, str], say: Callable[[str], None], *, emulated: bool = False) -> Path:
    """Builds the virtual GPU library if it is not cached, and returns its path.

    The library is preloaded into the real profiler, where it replaces rocprofiler-sdk and AMD SMI. With `emulated`, a
    smaller library is built, which supplies only the GPUs' metrics.
    """
    if cause := missing_rocm_headers(env):
        raise HarnessError(cause)
    rocm = rocm_home(env)
    headers = [rocm / "include" / header for header in _ROCM_HEADERS]
    key = _key(None, HOST, [header.read_bytes() for header in headers])
    name = "emulated_metrics" if emulated else "virtual_gpus"
    library = cache_folder("builds") / f"{name}-{key}" / f"lib{name}.so"
    if not library.exists():
        say(f"building {_VIRTUAL_GPUS}")
        _build_missing({name: library}, partial(_compile_virtual_gpus, rocm))
    return library


def find_hipcc() -> Path | None:
    """Returns the first hipcc or amdclang++ on the search path. Later ROCm releases ship only amdclang++."""
    named = os.pathsep.join(os.environ.get(name, "") for name in ("ROCM_PATH", "HIP_PATH", "CMAKE_PREFIX_PATH"))
    folders = [*(f"{home}/bin" for home in named.split(os.pathsep) if home), *os.get_exec_path()]
    folders.append(str(rocm_home(os.environ) / "bin"))
    compilers = (shutil.which(name, path=folder) for folder in folders for name in ("hipcc", "amdclang++"))
    found = next(filter(None, compilers), None)
    return Path(found).absolute() if found else None


def _title(workloads: Sequence[str], target: Target) -> str:
    what = workloads[0] if len(workloads) == 1 else f"{len(workloads)} workloads"
    return f"{what} for {', '.join(target.archs) or target.backend}"


def _key(workload: str | None, target: Target, headers: Sequence[bytes] = ()) -> str:
    """Returns a cache key that covers the sources, the compiler, the flags and the target of a build."""
    apps = shipped("apps")
    others = {folder for name, folder in projects().items() if name != workload}
    digest = hashlib.sha256()
    for source in sorted(filter(Path.is_file, apps.rglob("*"))):
        if source.parent not in others and source.suffix not in (".py", ".pyc"):
            digest.update(repr((str(source.relative_to(apps)), source.read_bytes())).encode())
    host_compiler = (os.environ.get("CXX", "").split() or ["c++"])[0]
    compiler = shutil.which(host_compiler) if target == HOST else find_hipcc()
    identity = compiler and (os.path.realpath(compiler), Path(compiler).stat().st_size, Path(compiler).stat().st_mtime)
    flags = [os.environ.get(name) for name in BUILD_VARIABLES]
    digest.update(repr((target, identity, flags, headers, platform.machine(), platform.libc_ver())).encode())
    return digest.hexdigest()[:16]


def _build_missing(products: Mapping[str, Path], compile_in: Callable[[Sequence[str], Path], None]) -> None:
    """Builds the files that are not yet in the cache. `products` maps each target's name to its cached path.

    The callback `compile_in(names, tree)` does the build, and must put each target's file in the folder `tree/NAME`.
    """
    cache = cache_folder("builds")
    # The lock only avoids building twice. The atomic rename is what keeps the cache consistent.
    with (
        locked(cache / ".lock"),
        TemporaryDirectory(dir=cache, prefix=".building-", ignore_cleanup_errors=True) as scratch,
    ):
        tree = Path(scratch, "tree")
        if missing := {name: product for name, product in products.items() if not product.exists()}:
            compile_in(list(missing), tree)
        for name, product in missing.items():
            draft = Path(scratch, name)
            draft.mkdir()
            (tree / name / product.name).rename(draft / product.name)
            try:
                draft.rename(product.parent)
            except OSError:
                if not product.exists():  # if it exists, another node finished the same build first
                    raise


def _compile(target: Target, workloads: Sequence[str], tree: Path) -> None:
    options = [f"-DHARNESS_BACKEND={target.backend}", f"-DGPU_TARGETS={';'.join(target.archs)}"]
    options.append(f"-DHARNESS_SMALL_SIZES={'ON' if target.small else 'OFF'}")
    if hipcc := find_hipcc():
        options.append(f"-DHARNESS_HIPCC={hipcc}")
    targets = ["all"] if len(workloads) == len(projects()) else workloads  # make takes named targets one at a time
    hint = "you can build on another machine, and pass the programs with --bin-dir"
    run_cmake(shipped("apps"), tree, options, targets, _title(workloads, target), hint)


def _compile_virtual_gpus(rocm: Path, targets: Sequence[str], tree: Path) -> None:
    source = shipped("apps") / "backends/virtual"
    run_cmake(
        source, tree, [f"-DROCM_PATH={rocm}"], targets, _VIRTUAL_GPUS, f"the build used the ROCm headers in {rocm}"
    )


def run_cmake(
    source: Path | None, tree: Path, options: Sequence[str], targets: Sequence[str], title: str, hint: str
) -> None:
    """Configures and builds a CMake project. If `source` is None, the build tree is already configured."""
    cmake, log = str(Path(CMAKE_BIN_DIR, "cmake")), tree.with_name("build.log")
    jobs = min(8, len(os.sched_getaffinity(0)))
    configure = [[cmake, "-S", str(source), "-B", str(tree), *options]] if source else []
    for command in (*configure, [cmake, "--build", str(tree), "--parallel", str(jobs), "--target", *targets]):
        log.write_bytes(b"")
        ending = process.run(command, log, timeout=_TIME_LIMIT, grace=0)
        if not ending.succeeded:
            raise HarnessError(
                f"building {title} failed: cmake {ending} ({hint}). The build log ends:\n{process.last_lines(log, 25)}"
            )
