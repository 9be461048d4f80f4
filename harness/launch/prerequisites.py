"""Tests the prerequisites that a rule set can require, such as MPI.

Each test returns None if the prerequisite is met, and otherwise a message with the cause and the fix.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct

from harness.launch.machine import Machine
from harness.launch.rocm import installations_of
from harness.launch.topology import Node
from harness.profiler.versions import older

_CAP_SYS_PTRACE, _CAP_SYS_ADMIN, _CAP_PERFMON = 19, 21, 38
_ROOT_CONSENT = ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM")


class Host(Struct, frozen=True):
    """The machine, environment and profiler against which prerequisites are tested."""

    machine: Machine
    env: Mapping[str, str]
    launcher: Path | None
    profiler_version: str | None = None
    rocm_version: str | None = None
    is_mock: bool = False
    own_mpi: bool = False
    """True if the user's `--mpi` gives the command that starts the ranks."""
    simulated: bool = False
    """True under `--simulate`, which replaces the profiler or rocprofiler-sdk with a mock."""

    def find(self, *programs: str) -> Path | None:
        found = (shutil.which(program, path=self.env.get("PATH")) for program in programs)
        return next((Path(path).absolute() for path in found if path), None)

    def find_profiler_program(self, program: str) -> Path | None:
        """Finds one of the profiler's programs. It looks only beside the launcher, so that versions are not mixed."""
        launchers = (self.launcher, self.launcher.resolve()) if self.launcher else ()
        return next(filter(None, (self.find(str(launcher.with_name(program))) for launcher in launchers)), None)

    def in_installation(self, pattern: str) -> list[Path]:
        homes = installations_of(self.launcher) if self.launcher else []
        return [path for home in homes for path in sorted(home.glob(pattern))]


def unmet_prerequisites(host: Host, required: Iterable[str] = ()) -> dict[str, str]:
    """Tests all prerequisites, and maps the name of each unmet one to a message that explains it.

    `required` lists further prerequisites to test, which take a parameter, such as `rocm>=7`.
    """
    causes = {name: why_unmet(name, host) for name in (*PREREQUISITES, *required)}
    return {name: cause for name, cause in causes.items() if cause}


def why_unmet(name: str, host: Host) -> str | None:
    if name.startswith("program:"):
        program = name.removeprefix("program:")
        return None if host.find_profiler_program(program) else _needs(program, "install or build it", host)
    if match := re.fullmatch(r"(profiler|rocm)>=(.+)", name):
        title, version = ("ROCm", host.rocm_version) if match[1] == "rocm" else ("rocprof-sys", host.profiler_version)
        # An unknown version does not cause a skip.
        return f"{title} is {version}; install {match[2]} or later" if version and older(version, match[2]) else None
    return PREREQUISITES[name](host)


def python_bindings(host: Host) -> tuple[Path | None, Path | None]:
    """Returns the folder of the profiler's Python package, and an interpreter that it was built for."""
    folders = [Path(folder) for folder in host.env.get("PYTHONPATH", "").split(os.pathsep) if folder]
    folders += host.in_installation("lib*/python*/site-packages")
    folders = [folder for folder in folders if (folder / "rocprofsys").is_dir()]
    for folder in folders:
        tags = (re.search(r"cpython-(\d)(\d+)", library.name) for library in (folder / "rocprofsys").iterdir())
        if interpreter := host.find(*([f"python{tag[1]}.{tag[2]}" for tag in tags if tag] or ["python3"])):
            return folder, interpreter
    return next(iter(folders), None), None


def _real_profiler(host: Host) -> str | None:
    if not host.launcher:
        return "this launch has no rocprof-sys-run; install rocprofiler-systems, or give its path with --launcher"
    if host.is_mock:
        return (
            "the mock profiler imitates only GPU profiling; "
            "leave out --simulate, or give the real profiler's path with --launcher"
        )
    return None


def _real_sdk(host: Host) -> str | None:
    is_mocked = host.is_mock or host.simulated
    return "a simulated launch has no real rocprofiler-sdk; leave out --simulate" if is_mocked else None


def _python(host: Host) -> str | None:
    folder, interpreter = python_bindings(host)
    if not folder:
        return "the profiler has no Python package; build it with ROCPROFSYS_USE_PYTHON=ON, or add it to PYTHONPATH"
    return None if interpreter else f"{folder}/rocprofsys was built for a version of Python that is not on the PATH"


def _mpi(host: Host) -> str | None:
    if host.own_mpi:
        return None
    if not (launcher := host.find("mpiexec", "mpirun")):
        return (
            "neither mpiexec nor mpirun is on the PATH; install MPI or load its module, or give the command with --mpi"
        )
    is_open_mpi = re.search("orte|prte|openmpi", launcher.resolve().name)
    if is_open_mpi and os.geteuid() == 0 and not all(map(host.env.get, _ROOT_CONSENT)):
        return f"Open MPI refuses to run as root; run as another user, or set {'=1 and '.join(_ROOT_CONSENT)}=1"
    return None


def _kernel_setting(name: str, limit: int, capabilities: tuple[int, ...], absent: str | None, host: Host) -> str | None:
    """Tests a sysctl that restricts profiling, such as `perf_event_paranoid`. Returns a message if it is too strict.

    The test passes if the value is at most `limit`, or if this process has one of the Linux `capabilities`. If the
    kernel has no such sysctl, the function returns `absent`.
    """
    file = Path("/proc/sys/kernel", name)
    if not file.is_file():
        return absent
    value = int(file.read_text())
    held = re.search(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())
    if value <= limit or (held and any(int(held[1], 16) >> capability & 1 for capability in capabilities)):
        return None
    return f"{file} is {value}; as root, run `sysctl kernel.{name.replace('/', '.')}={limit}`"


def _needs(program: str, fix: str, host: Host) -> str | None:
    return None if host.find(program) else f"{program} is not on the PATH; {fix}"


def _gpu(kind: str, is_one: Callable[[Node], bool], host: Host) -> str | None:
    return None if any(map(is_one, host.machine.visible)) else f"no usable GPU is {kind}; use a machine that has one"


def _xnack(host: Host) -> str | None:
    if host.env.get("HSA_XNACK") == "0":
        return "HSA_XNACK=0 turns XNACK off; set HSA_XNACK=1"
    return _gpu("an MI200 or later, which XNACK needs", lambda node: bool(re.match("gfx9(0a|[45])", node.arch)), host)


def _papi(host: Host) -> str | None:
    if host.in_installation("lib*/**/libpapi*") or host.in_installation("lib*/**/libpfm*") or host.find("papi_avail"):
        return None
    if any(map(_links_papi, host.in_installation("lib*/librocprof-sys.so"))):
        return None
    return "PAPI was not found in the profiler's installation; rebuild the profiler with ROCPROFSYS_USE_PAPI=ON"


def _links_papi(library: Path) -> bool:
    """True if the library links the system's PAPI. The names of linked libraries are near the start of the file."""
    with suppress(OSError), library.open("rb") as file:
        return b"libpapi.so" in file.read(16 << 20)
    return False


def _rdma(host: Host) -> str | None:
    devices = any(Path("/sys/class/infiniband").glob("*"))
    return None if devices else "/sys/class/infiniband lists no device; use a machine with an RDMA NIC"


def _bare_metal(host: Host) -> str | None:
    marks = [mark for mark in ("/.dockerenv", "/run/.containerenv") if Path(mark).exists()]
    return f"{marks[0]} shows that this is a container; run the harness outside the container" if marks else None


PREREQUISITES: dict[str, Callable[[Host], str | None]] = {
    "real_profiler": _real_profiler,
    "real_sdk": _real_sdk,
    "mpi": _mpi,
    "python": _python,
    "perf_events": partial(
        _kernel_setting,
        "perf_event_paranoid",
        2,
        (_CAP_SYS_ADMIN, _CAP_PERFMON),
        "this kernel has no perf events; use a kernel that was built with CONFIG_PERF_EVENTS",
    ),
    "ptrace": partial(_kernel_setting, "yama/ptrace_scope", 0, (_CAP_SYS_PTRACE,), None),
    "papi": _papi,
    "shmem": partial(_needs, "oshrun", "install OpenSHMEM"),
    "ucx": partial(_needs, "ucx_info", "install UCX"),
    "rdma": _rdma,
    "bare_metal": _bare_metal,
    "xnack": _xnack,
    "instinct": partial(_gpu, "an Instinct GPU", lambda node: bool(re.match("gfx9(0[68a]|[45])", node.arch))),
    "radeon": partial(_gpu, "a Radeon card", lambda node: node.arch.startswith("gfx1") and not node.apu),
    "apu": partial(_gpu, "an APU", lambda node: node.apu),
}
