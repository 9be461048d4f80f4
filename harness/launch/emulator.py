"""Launches on rocjitsu, AMD's GPU emulator. It replaces the kernel driver, so real HIP runs GPU code on the CPU."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from harness.errors import UsageError
from harness.launch import mpi, process
from harness.launch.machine import Machine
from harness.launch.rocm import installations_of
from harness.launch.tools import require_program, tool_version
from harness.profiler.known_defects import EMULATOR
from harness.profiler.settings import hertz, words
from harness.run.record import Ending

LACKS = {
    "hardware_counters": "the emulator has no hardware counters",
    "bandwidth": "the emulator runs at the speed of the host CPU, so its bandwidths and GFLOPS mean nothing",
    "kfd_events": "the emulator has no KFD events",
}
MEMORY_OF_A_GPU = 2 << 30
"""The memory size of an emulated GPU, in bytes. It is small because it comes out of the host's RAM."""

_SHADER_ENGINES = 4
"""The number of shader engines of an emulated GPU. rocprofiler-sdk accepts no other number."""
_UNITS_PER_ENGINE = 2
_ROCPROFV3_LIBS = ("lib/rocprofiler-sdk/librocprofiler-sdk-tool.so", "lib/librocprofiler-sdk.so")
_DOMAINS = "ROCPROFSYS_ROCM_DOMAINS"
_POLL_RATE, _MAX_POLL_RATE = "ROCPROFSYS_PROCESS_SAMPLING_FREQ", 20
"""The highest polling rate on the emulator, in Hz. The emulated GPUs leave too little CPU time for a higher rate."""
_FOR_RCCL = {
    # RCCL requires this setting if the GPU reports no firmware version.
    "HSA_NO_SCRATCH_RECLAIM": "1",
    # ROCr would otherwise copy RCCL's large code object with a kernel, which is slow on the emulator.
    "HSA_CO_DMACOPY_SIZE": "2000000000",
    # The emulator has no IPC handles, so the ranks must communicate through host memory.
    "NCCL_P2P_DISABLE": "1",
    # RCCL clears each of its buffers with a kernel, so they must be few and small.
    "NCCL_MAX_NCHANNELS": "1",
    "NCCL_MAX_P2P_NCHANNELS": "1",
    "NCCL_BUFFSIZE": "65536",
    "NCCL_LL_BUFFSIZE": "32768",
    "NCCL_LL128_BUFFSIZE": "76800",
    "NCCL_WORK_FIFO_BYTES": "65536",
    "RCCL_MSCCL_ENABLE": "0",
    "RCCL_MSCCLPP_ENABLE": "0",
}


class Emulator(Struct, frozen=True):
    program: Path
    version: str | None
    folder: Path
    """The folder for the emulated machine's description, and for the files that the emulator writes as it runs."""

    @classmethod
    def prepare(cls, path: Path, machine: Machine, env: Mapping[str, str]) -> "Emulator":
        program = find(path, env)
        emulator = cls(program, tool_version(program, env), machine.root / "var/emulator")
        emulator.folder.mkdir(parents=True, exist_ok=True)
        emulator._description.write_text(json.dumps(describe(len(machine.topology.nodes)), indent=1))
        return emulator

    @property
    def _description(self) -> Path:
        return self.folder / "machine.json"

    def variables(self, profiler: Path | None) -> dict[str, str]:
        # By default, all of a user's launches share one folder, so one launch could read another's configuration.
        variables = {"ROCJITSU_RUNTIME_DIR": str(self.folder)}
        # The emulator ignores the packet with which HIP waits for a copy engine, so a wait would end before its copy.
        variables["ROC_CPU_WAIT_FOR_SIGNAL"] = "1"
        # HIP would make copies of up to 1 MB between GPUs with a kernel, which the emulator runs at 0.6 MB/s.
        variables["ROC_P2P_SDMA_SIZE"] = "0"
        # The emulator must start before rocprofv3's libraries, and the last library in LD_PRELOAD starts first.
        homes = installations_of(profiler) if profiler else []
        if libraries := [str(home / name) for home in homes for name in _ROCPROFV3_LIBS if (home / name).exists()]:
            variables["ROCPROF_PRELOAD"] = ":".join(libraries)
        return variables

    def wrap(self, command: Sequence[str]) -> list[str]:
        return [str(self.program), "--config", str(self._description), "--", *command]

    def run_alone(
        self, program: Sequence[str], env: Mapping[str, str], timeout: float, mpi_command: Sequence[str] = ()
    ) -> Ending:
        """Runs a workload on the emulator with no profiler, and discards its output."""
        own = {**self.variables(None), "HARNESS_LEDGER_DIR": str(self.folder)}
        command = mpi.wrap(mpi_command, own, self.wrap(program)) if mpi_command else self.wrap(program)
        return process.run(command, self.folder / "alone.log", timeout=timeout, env={**env, **own}, grace=0)


def find(path: Path, env: Mapping[str, str]) -> Path:
    """Returns the emulator's program. `path` is the program itself, or its installation or build folder."""
    if not path.is_dir():
        return require_program(str(path), "--emulator", env, try_cwd=True)
    for program in (path / "bin" / EMULATOR, path / EMULATOR, path / "tools" / EMULATOR / EMULATOR):
        if program.is_file():
            return require_program(str(program), "--emulator", env, try_cwd=True)
    raise UsageError(
        f"--emulator {path}: expected the program {EMULATOR} or a folder with bin/{EMULATOR}, found neither"
    )


def adapted(settings: Mapping[str, str], given: Collection[str]) -> dict[str, str]:
    """Adjusts the profiler's settings for a launch on the emulator.

    Hardware counters and KFD events are turned off, because the profiler would abort or stall. The polling rate is
    capped, unless the user set it. `given` holds the names of the variables that the user set.
    """
    kept = {name: value for name, value in settings.items() if name != "ROCPROFSYS_ROCM_EVENTS"}
    if _DOMAINS in kept:
        kept[_DOMAINS] = ",".join(one for one in words(kept[_DOMAINS]) if not one.startswith(("kfd_", "page_")))
    if _POLL_RATE not in given and (hertz(kept.get(_POLL_RATE)) or math.inf) > _MAX_POLL_RATE:
        kept[_POLL_RATE] = str(_MAX_POLL_RATE)
    return _FOR_RCCL | kept if "rccl_api" in kept.get(_DOMAINS, "") else kept


def describe(gpus: int) -> dict[str, Any]:
    """Returns the emulator's configuration for a machine of small MI300X cards, with XGMI between every pair."""
    device = {
        "marketing_name": "Simulated MI300X",
        "gfx_target_version": 90402,
        "vendor_id": 0x1002,
        "device_id": 0x74A1,
        "family_id": 146,
        "gpu_id": 1000,
        "unique_id": 4096,
        "hive_id": int(gpus > 1),
        "location_id": 3 << 8,
        "drm_render_minor": 128,
        "num_shader_engines": _SHADER_ENGINES,
        "num_shader_arrays_per_engine": 1,
        "num_cu_per_sh": _UNITS_PER_ENGINE,
        "simd_per_cu": 4,
        "simd_count": 4 * _UNITS_PER_ENGINE * _SHADER_ENGINES,
        "max_waves_per_simd": 8,
        "wave_front_size": 64,
        "max_slots_scratch_cu": 32,
        "max_engine_clk_fcompute": 2100,
        "local_mem_size": MEMORY_OF_A_GPU,
        "mem_width": 8192,
        "mem_clk_max": 1300,
        "lds_size_kb": 64,
        "l1_size_kb": 32,
        "l1_line_size": 128,
        "l1_assoc": 4,
        "l2_size_kb": 4096,
        "l2_line_size": 128,
        "l2_assoc": 16,
        "num_sdma_engines": 4,
        "num_sdma_xgmi_engines": 6,
        "num_cp_queues": 128,
    }
    return {
        "exec_mode": "functional",
        "max_ticks": 100_000,
        "num_threads": 1,
        "vm": {"arch": "cdna3", "gpu": {"device": device, "num_gpus": gpus}},
        "topology": _one_chiplet(),
    }


def _one_chiplet() -> dict[str, Any]:
    """Returns the layout of a one-chiplet GPU, with each compute unit wired to the command processor and L2 cache."""

    def part(name: str, kind: str, *children: dict[str, Any]) -> dict[str, Any]:
        return {"name": name, "type": kind, "children": list(children)}

    sizes = {"num_wf_slots": 32, "sgprs_per_wf": 104, "vgprs_per_wf": 512, "lds_size_kb": 64}
    units = part(f"cu[0:{_UNITS_PER_ENGINE}]", "compute_unit")
    units["config"] = [{"key": key, "value": str(value)} for key, value in sizes.items()]
    engines = part(f"se[0:{_SHADER_ENGINES}]", "shader_engine", units)
    chiplet = part("xcd[0:1]", "xcd", part("l2", "l2_cache"), part("cp", "command_processor"), engines)

    counts = {"i": 1, "j": _SHADER_ENGINES, "k": _UNITS_PER_ENGINE}
    ranges = [{"var_name": name, "start": 0, "end": count} for name, count in counts.items()]
    unit, port = "xcd[i].se[j].cu[k]", f"[j*{_UNITS_PER_ENGINE}+k]"
    wires = {f"xcd[i].cp.req_{port} -> {unit}.cpl": 2, f"{unit}.req -> xcd[i].l2.cpl_{port}": 10}
    return {
        "root": part("soc", "soc", part("vram", "gpu_memory"), chiplet),
        "links": [{"pattern": one, "for_ranges": ranges, "latency": 1, "weight": wires[one]} for one in wires],
    }
