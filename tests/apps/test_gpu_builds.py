"""Compiles for real GPUs, and reads the AMD assembly. Nothing here runs on one."""

import os
import re
import shutil
import subprocess
from functools import cache

import pytest
from support import ROOT

from harness.launch.build import projects

pytestmark = pytest.mark.slow

APPS = ROOT / "apps"
CLANG = shutil.which("clang++-19")
needs_hipcc = pytest.mark.skipif(not shutil.which("hipcc"), reason="needs hipcc")
needs_clang = pytest.mark.skipif(not (CLANG and shutil.which("hipcc")), reason="needs clang++-19 and the HIP headers")

# What each kernel has more of than its control.
STRESSED = {
    "valu_heavy": r"v_fma",
    "salu_heavy": r"s_(xor|lshl|lshr)_",
    "lds_basic": r"ds_",
    "smem": r"s_load",
    "flat_memory": r"flat_load",
    "buffer_read": r"global_load",
    "buffer_write": r"global_store",
    "waits_stalls": r"global_load",
    "basic_activity": r"v_xor",
}
# Here the two run the same instructions, and differ in their addresses or block size.
SHARED_WITH_CONTROL = {
    "lds_conflicts": r"ds_",
    "mem_sizes": r"global_load",
    "cache_hit": r"global_load",
    "cache_miss": r"global_load",
    "wave_modes": r"v_xor",
}


def succeed(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cmake_build(source, build, *settings, target="all"):
    succeed("cmake", "-S", source, "-B", build, *settings)
    succeed("cmake", "--build", build, "--parallel", "2", "--target", target)


def kernels_of(source, arch):
    """The instructions of each kernel, by its plain name."""
    flags = ["-x", "hip", "-std=c++17", "-O3", f"--offload-arch={arch}", "--rocm-path=/usr", "-nogpulib"]
    assembly = succeed(CLANG, *flags, "--cuda-device-only", "-S", "-o", "-", "-", input=source)
    bodies = re.findall(r"^_Z(?:N3w\d\d)?(\d+)(\w+):.*?\n(.*?)^\.Lfunc_end", assembly, re.MULTILINE | re.DOTALL)
    return {symbol[: int(length)]: re.findall(r"^\t([a-z]\w+)", body, re.MULTILINE) for length, symbol, body in bodies}


def included(name):
    return f'#include "{projects()[name] / name}.cpp"\n'


@cache
def counter_kernels(arch):
    """All counter workloads as one source, a namespace each, since their headers take most of the time."""
    headers = [f'#include "{APPS}/common/{name}.hpp"\n' for name in ("contrast", "lds_walk", "table_walk")]
    names = enumerate([*STRESSED, *SHARED_WITH_CONTROL])
    workloads = [f"namespace w{number:02} {{\n{included(name)}}}\n" for number, name in names]
    return kernels_of("".join(headers + workloads), arch)


@needs_clang
@pytest.mark.xdist_group("assembly")
@pytest.mark.parametrize("arch", ["gfx942", "gfx1030"])
@pytest.mark.parametrize("name", [*STRESSED, *SHARED_WITH_CONTROL])
def test_the_assembly_holds_what_the_kernel_is_meant_to_stress(name, arch):
    kernels = counter_kernels(arch)
    wanted = re.compile({**STRESSED, **SHARED_WITH_CONTROL}[name])
    kernel, control = (len(list(filter(wanted.match, kernels[f"{name}_{side}"]))) for side in ("kernel", "control"))
    assert kernel > control if name in STRESSED else kernel == control > 0


@needs_clang
@pytest.mark.parametrize(
    ("name", "kernels"),
    [
        ("transferBench", {"copy_kernel", "reduce_kernel"}),
        ("rcc_rocm_stress_test", {"fill_kernel", "check_kernel", "matrix_kernel"}),
        ("sdma-test", set()),
    ],
)
def test_the_other_kernels_compile_for_the_mi300(name, kernels):
    assert set(kernels_of(included(name), "gfx942")) == kernels


@needs_hipcc
def test_everything_builds_for_cdna_and_rdna(tmp_path, monkeypatch):
    monkeypatch.setenv("HIPCC_COMPILE_FLAGS_APPEND", "-Xarch_host -O0")  # the host's side only prints its usage here
    build = tmp_path / "a build"
    cmake_build(APPS, build, "-DHARNESS_BACKEND=amd", "-DGPU_TARGETS=gfx90a;gfx1030")
    for name in projects():
        program = build / name / name
        assert succeed(program, "--help").startswith(f"Usage: {name}")
        if name != "sdma-test":  # it has no kernel
            assert all(b"amdhsa--" + arch in program.read_bytes() for arch in (b"gfx90a", b"gfx1030"))


@needs_hipcc
def test_a_workload_builds_with_one_hipcc_line(tmp_path):
    command = ["hipcc", "-std=c++17", "-O3", "--offload-arch=gfx90a", "smem.cpp", "-o", tmp_path / "smem"]
    succeed(*command, cwd=APPS / "counters/smem", env={**os.environ, "HIP_PLATFORM": "amd"})
    assert succeed(tmp_path / "smem", "--help").startswith("Usage: smem")


def test_a_workload_builds_from_its_own_folder(tmp_path):
    cmake_build(APPS / "counters/smem", tmp_path, "-DHARNESS_BACKEND=host")
    assert "Result: PASSED" in succeed(tmp_path / "smem/smem")


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("name", ["transferBench", "rcc_rocm_stress_test", "smem"])
def test_the_nvidia_names_compile(tmp_path, name):
    cmake_build(APPS, tmp_path, "-DHARNESS_BACKEND=nvidia", "-DGPU_TARGETS=sm_80", target=name)
    assert succeed(tmp_path / name / name, "--help").startswith(f"Usage: {name}")
