"""Compiles for real GPUs, and reads the AMD assembly. Nothing here runs on one."""

import os
import shutil
import subprocess

import pytest
from assembly import COUNTER_WORKLOADS, counter_kernels, does_what_it_claims, included, kernels_of, unusual_wave_sizes
from support import ROOT

from harness.launch.build import find_hipcc, projects

pytestmark = pytest.mark.slow

APPS = ROOT / "apps"
CLANG = ("clang++-19", "--rocm-path=/usr", "-nogpulib")
needs_hipcc = pytest.mark.skipif(not shutil.which("hipcc"), reason="needs hipcc")
needs_clang = pytest.mark.skipif(
    not (shutil.which(CLANG[0]) and shutil.which("hipcc")), reason="needs clang++-19 and the HIP headers"
)


def succeed(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cmake_build(source, build, *settings, target="all"):
    succeed("cmake", "-S", source, "-B", build, *settings)
    succeed("cmake", "--build", build, "--parallel", "2", "--target", target)


@needs_clang
@pytest.mark.xdist_group("assembly")
@pytest.mark.parametrize("arch", ["gfx942", "gfx1030"])
@pytest.mark.parametrize("name", COUNTER_WORKLOADS)
def test_the_assembly_holds_what_the_kernel_is_meant_to_stress(name, arch):
    assert does_what_it_claims(counter_kernels(CLANG, arch), name)


@needs_clang
@pytest.mark.xdist_group("assembly")
@pytest.mark.parametrize(("arch", "usual", "others"), [("gfx942", 64, {}), ("gfx1030", 32, {"wave_modes_wave64": 64})])
def test_the_wave_size_and_lds_of_wave_modes(arch, usual, others):
    kernels = counter_kernels(CLANG, arch)
    assert unusual_wave_sizes(kernels, usual) == others
    assert (kernels["wave_modes_kernel"].lds_bytes, kernels["wave_modes_sparse"].lds_bytes) == (0, 48 << 10)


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
    assert set(kernels_of(CLANG, included(name), "gfx942")) == kernels


@needs_hipcc
def test_everything_builds_for_cdna_and_rdna(tmp_path, monkeypatch):
    monkeypatch.setenv("HIPCC_COMPILE_FLAGS_APPEND", "-Xarch_host -O0")  # the host's side only prints its usage here
    build = tmp_path / "a build"
    cmake_build(APPS, build, "-DHARNESS_BACKEND=amd", "-DGPU_TARGETS=gfx90a;gfx1030")
    for name in projects():
        program = build / name / name
        assert succeed(program, "--help").startswith(f"Usage: {name}")
        if name not in ("sdma-test", "rccl"):  # they have no kernel
            assert all(b"amdhsa--" + arch in program.read_bytes() for arch in (b"gfx90a", b"gfx1030"))


@needs_hipcc
def test_a_workload_builds_with_one_hipcc_line(tmp_path):
    command = ["hipcc", "-std=c++17", "-O3", "--offload-arch=gfx90a", "smem.cpp", "-o", tmp_path / "smem"]
    succeed(*command, cwd=APPS / "counters/smem", env={**os.environ, "HIP_PLATFORM": "amd"})
    assert succeed(tmp_path / "smem", "--help").startswith("Usage: smem")


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("lister", "targets"),
    [("echo gfx000 gfx1100 gfx942 gfx942", ["gfx1100", "gfx942"]), ("echo Traceback >&2; exit 1", ["gfx90a"])],
)
def test_a_rocm_with_only_amdclang_builds_for_the_machines_gpus(tmp_path, monkeypatch, capfd, lister, targets):
    compiler = tmp_path / "rocm/bin/amdclang++"
    script(compiler, 'echo "$@"')
    script(compiler.with_name("rocm_agent_enumerator"), lister)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    assert find_hipcc() == compiler
    subprocess.run(["cmake", "-S", APPS / "counters/smem", "-B", tmp_path / "build"], check=True)
    flags = succeed("cmake", "--build", tmp_path / "build")
    assert " ".join(f"--offload-arch={target}" for target in targets) + " -x hip --hip-link" in flags
    assert "gfx000" not in flags and "Traceback" not in "".join(capfd.readouterr())


WRITES_ITS_ARGUMENTS = 'all="$*"; while [ "$1" != -o ]; do shift; done; echo "$all" > "$2"'


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
@pytest.mark.parametrize("layout", ["pip", "pip with ROCM_PATH", "archive"])
def test_the_build_finds_rocms_libraries_with_either_generator(tmp_path, monkeypatch, generator, layout):
    if generator == "Ninja" and not shutil.which("ninja"):
        pytest.skip("needs ninja")
    rocm, compiler = tmp_path / "a rocm", tmp_path / "venv/bin/amdclang++"
    for name in ("lib/libamdhip64.so.7", "lib/libhipblas.so", "include/hipblas/hipblas.h"):
        script(rocm / name, "")
    script(compiler, WRITES_ITS_ARGUMENTS)
    monkeypatch.delenv("HIP_PATH", raising=False)
    monkeypatch.setenv("ROCM_PATH", str(rocm) if layout == "pip with ROCM_PATH" else "")
    monkeypatch.setenv("CMAKE_GENERATOR", generator)
    if layout == "pip":
        script(compiler.with_name("rocm-sdk"), f"echo '{rocm}'")
    elif layout == "archive":
        script(rocm / "lib/llvm/bin/amdclang++", WRITES_ITS_ARGUMENTS)
        compiler.unlink()
        compiler.symlink_to(rocm / "lib/llvm/bin/amdclang++")
    build = tmp_path / "build"
    cmake_build(APPS, build, f"-DHARNESS_HIPCC={compiler}", "-DGPU_TARGETS=gfx942")
    assert all(f"-rpath={rocm}/lib" in (build / name / name).read_text() for name in projects())
    assert f"-L{rocm}/lib -l:libhipblas.so" in (build / "rcc_rocm_stress_test/rcc_rocm_stress_test").read_text()


def test_a_workload_builds_from_its_own_folder(tmp_path):
    cmake_build(APPS / "counters/smem", tmp_path, "-DHARNESS_BACKEND=host")
    assert "Result: PASSED" in succeed(tmp_path / "smem/smem")


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("name", ["transferBench", "rcc_rocm_stress_test", "smem", "plan"])
def test_the_nvidia_names_compile(tmp_path, name):
    cmake_build(APPS, tmp_path, "-DHARNESS_BACKEND=nvidia", "-DGPU_TARGETS=sm_80", target=name)
    assert succeed(tmp_path / name / name, "--help").startswith(f"Usage: {name}")
