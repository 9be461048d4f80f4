#!/usr/bin/env python3
"""Builds the workloads for an NVIDIA GPU, runs them, and prints the three tables of docs/reference/rule-sets.md.

It needs CUDA 13 with nvcc, cuBLAS, CUPTI and ncu, CMake, and a GPU with FP8. It exits 1 if a workload fails or a
measurement misses its target. It also exits 1 if a ledger differs from CUPTI's records or from the workload's output.
Example: benchmarks/nvidia/measure.py --build build/nvidia
"""

import argparse
import csv
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import ledgers

HERE = Path(__file__).resolve().parent
APPS = HERE.parent.parent / "apps"
REPEATS = 3

# For each workload: the ncu metric that corresponds to its AMD counter, and the minimum ratio of that metric between
# the workload's kernel and its control kernel.
CONTRASTS = {
    "valu_heavy": ("smsp__inst_executed_pipe_fma.sum", 10),
    "salu_heavy": ("smsp__inst_executed_pipe_uniform.sum", 4),
    "lds_basic": ("smsp__inst_executed_op_shared_ld.sum", 10),
    "lds_conflicts": ("l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum", 10),
    "smem": ("smsp__inst_executed_pipe_uniform.sum", 10),  # this also counts address arithmetic
    "flat_memory": ("smsp__inst_executed_op_generic_ld.sum", 10),
    "buffer_read": ("smsp__inst_executed_op_global_ld.sum", 10),
    "buffer_write": ("lts__t_sectors_op_write.sum", 10),
    "mem_sizes": ("lts__t_requests_srcunit_tex_op_read.sum", 1.5),
    "cache_hit": ("lts__t_sector_hit_rate.pct", 1.3),
    "cache_miss": ("lts__t_sectors_lookup_miss.sum", 4),
    "wave_modes": ("smsp__warps_launched.sum", 8),
    "waits_stalls": ("smsp__warps_issue_stalled_long_scoreboard.sum", 4),
    "basic_activity": ("sm__cycles_active.sum", 4),
}
ARGUMENTS = {"transferBench": ["-e", "gfx,dma,cpu"], "rcc_rocm_stress_test": ["5", "1"]}


def run(*command: str | Path, **environment: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment})
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def figures(pattern: str, output: str) -> dict[str, float]:
    return {name: float(value) for name, value in re.findall(pattern, output)}


def measure_speeds(build: Path) -> dict[str, tuple[float, float, float]]:
    """Runs each workload once. Maps each table row to the workload's speed, the bare loop's speed and their
    minimum ratio.
    """
    bare = figures(r"(\w+): (\S+)", run(build / "bare"))
    copies = figures(r"Average (\w+): (\S+)", run(build / "sdma-test/sdma-test"))
    local = {"A2A_LOCAL": "1", "NUM_GPU_DEVICES": "1", "NUM_ITERATIONS": "20", "NUM_SUBITERATIONS": "10"}
    executors = figures(r"  (GFX) +1 +(\S+)", run(build / "transferBench/transferBench", "512M", **local))
    gemms = figures(
        r"\((\w+)\): Performance: (\S+)", run(build / "rcc_rocm_stress_test/rcc_rocm_stress_test", "10", "1")
    )
    return {
        **{f"sdma-test {leg}, GB/s": (copies[leg], bare[leg], 0.9) for leg in ("H2D", "D2D", "D2H")},
        "transferBench GFX, local, GB/s": (executors["GFX"], bare["cudaMemcpy"], 0.85),
        **{f"{kind} GEMM, GFLOPS": (gemms[kind], bare[kind], 0.9) for kind in ("FP64", "FP32", "FP16", "BF16", "FP8")},
    }


def print_speeds(build: Path) -> bool:
    print("\n| Median of three | Workload | Bare loop | Share | Target |\n|---|--:|--:|--:|--:|")
    rounds = [measure_speeds(build) for _ in range(REPEATS)]
    met = []
    for row in rounds[0]:
        ours, bare, target = map(statistics.median, zip(*(each[row] for each in rounds), strict=True))
        met.append(ours >= target * bare)
        print(f"| {row} | {ours:,.1f} | {bare:,.1f} | {ours / bare:.0%} | {target:.0%}{'' if met[-1] else ' MISSED'} |")
    return all(met)


def count(program: Path, metric: str) -> list[float]:
    """Returns the metric's mean per launch, first for the workload's kernel and then for its control kernel."""
    output = run("ncu", "--csv", "--clock-control", "none", "--print-units", "base", "--metrics", metric, program)
    rows = list(csv.DictReader(line for line in output.splitlines() if line.startswith('"')))
    return [
        statistics.mean(
            float(row["Metric Value"].replace(",", "")) for row in rows if row["Kernel Name"].startswith(kernel)
        )
        for kernel in (f"{program.name}_kernel", f"{program.name}_control")
    ]


def print_contrasts(build: Path) -> bool:
    print("\n| Workload | ncu metric, for one launch | Kernel | Control | Target |\n|---|---|--:|--:|--:|")
    met = []
    for name, (metric, factor) in CONTRASTS.items():
        kernel, control = count(build / name / name, metric)
        met.append(kernel > 0 and kernel >= factor * control)
        print(f"| `{name}` | `{metric}` | {kernel:,.0f} | {control:,.0f} | {factor}x{'' if met[-1] else ' MISSED'} |")
    return all(met)


def build_witness(build: Path) -> Path:
    """Builds the library that logs CUPTI's records. CUPTI may be in CUDA's own folder or in `extras/CUPTI`."""
    steps = subprocess.run(["nvcc", "--dryrun", HERE / "witness.cpp"], capture_output=True, text=True).stderr
    cuda = Path(re.findall(r"TOP=(.+)", steps)[0])
    homes = [cuda, cuda / "extras/CUPTI"]
    paths = [flag for home in homes for flag in (f"-I{home}/include", f"-L{home}/lib64", f"-Wl,-rpath,{home}/lib64")]
    run("c++", "-shared", "-fPIC", HERE / "witness.cpp", *paths, "-lcupti", "-o", build / "witness.so")
    return build / "witness.so"


def run_witnessed(program: Path, witness: Path) -> tuple[ledgers.Ledger, str, str]:
    """Runs the workload under CUPTI. Returns the workload's ledger, CUPTI's log and the workload's output."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "cupti.log")
        settings = {"CUDA_INJECTION64_PATH": str(witness), "WITNESS_LOG": str(log), "HARNESS_LEDGER_DIR": folder}
        output = run(program, *ARGUMENTS.get(program.name, []), A2A_LOCAL="1", NUM_GPU_DEVICES="1", **settings)
        [ledger] = Path(folder).glob("ledger-*.json")
        return json.loads(ledger.read_text()), log.read_text(), output


def print_ledgers(build: Path) -> bool:
    witness, differences = build_witness(build), []
    print(
        "\n| Workload | Kernels | Copies | Bytes copied | Measurements | Ledger and CUPTI |\n|---|--:|--:|--:|--:|---|"
    )
    for name in ("sdma-test", "transferBench", "rcc_rocm_stress_test", *CONTRASTS):
        ledger, log, output = run_witnessed(build / name / name, witness)
        recorded, printed = ledgers.recorded_work(log, ledger), ledgers.printed_figures(output)
        found = ledgers.work_differences(ledgers.entered_work(ledger), recorded)
        found += ledgers.figure_differences(ledgers.entered_figures(ledger), printed)
        totals = [recorded.kernels.total(), recorded.copies.total(), recorded.bytes.total()]
        cells = " | ".join(f"{total:,}" for total in (*totals, sum(map(len, printed.values()))))
        print(f"| `{name}` | {cells} | {'DIFFERS' if found else 'equal'} |")
        differences += [f"{name}: {difference}" for difference in found]
    print("\n".join(differences))
    return not differences


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--build", type=Path, default=Path("build/nvidia"), help="The folder to build in. The default is %(default)s."
    )
    build = parser.parse_args().build.resolve()

    print(run("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader").strip())
    print(re.search(r"release .*", run("nvcc", "--version"))[0])
    run("cmake", "-S", APPS, "-B", build, "-DHARNESS_BACKEND=nvidia")
    run("cmake", "--build", build, "--parallel", str(os.cpu_count()))
    run("nvcc", "-O3", "-arch=native", HERE / "bare.cu", "-o", build / "bare", "-lcublas", "-lcublasLt")
    print("Counter workloads:", run(APPS / "counters/run_all_tests.sh", build).splitlines()[-1], flush=True)
    return 0 if all([print_speeds(build), print_contrasts(build), print_ledgers(build)]) else 1


if __name__ == "__main__":
    sys.exit(main())
