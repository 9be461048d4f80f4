"""The workloads on Debian unstable's ROCm. `make test-rocm` names this file; no other run collects it."""

import subprocess

import pytest
from assembly import COUNTER_WORKLOADS, counter_kernels, does_what_it_claims, unusual_wave_sizes
from support import ROOT

from harness.launch.build import projects

INSIDE = ("bash", ROOT / "tests/apps/in_debian_unstable.sh")
CLANG = (*INSIDE, "sh", "-c", 'exec "$(hipconfig --hipclangpath)/clang++" "$@"', "clang++")
WAVE_SIZES = {"gfx90a": 64, "gfx942": 64, "gfx1100": 32}
STRESS = "rcc_rocm_stress_test"


def shell(line, source=None):
    done = subprocess.run([*INSIDE, "sh", "-ec", line], input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def folder():
    """Within that system."""
    path = shell("mktemp -d").strip()
    yield path
    shell(f"rm -r {path}")


@pytest.fixture(scope="module")
def build(folder):
    shell(f"cmake -S apps -B {folder}/all -DHARNESS_BACKEND=amd -DGPU_TARGETS={','.join(WAVE_SIZES)}")
    assert "warning" not in shell(f"cmake --build {folder}/all --parallel $(nproc)")
    return f"{folder}/all"


@pytest.mark.parametrize("name", projects())
def test_a_workload_links_and_holds_code_for_each_gpu(build, name):
    assert shell(f"{build}/{name}/{name} --help").startswith(f"Usage: {name}")
    if name not in ("sdma-test", "rccl"):  # they have no kernel
        text = shell(f"strings {build}/{name}/{name}")
        assert all(f"amdhsa--{arch}" in text for arch in WAVE_SIZES)


@pytest.mark.parametrize(
    ("name", "function"), [(STRESS, "hipblasGemmEx"), (STRESS, "hipblasLtMatmul"), ("transferBench", "ibv_modify_qp")]
)
def test_the_optional_libraries_are_used(build, name, function):
    assert f" U {function}" in shell(f"nm -D {build}/{name}/{name}")


@pytest.mark.parametrize("arch", WAVE_SIZES)
@pytest.mark.parametrize("name", COUNTER_WORKLOADS)
def test_the_assembly_holds_what_the_kernel_is_meant_to_stress(name, arch):
    assert does_what_it_claims(counter_kernels(CLANG, arch), name)


@pytest.mark.parametrize(("arch", "usual"), WAVE_SIZES.items())
def test_one_kernel_is_in_wave64_mode_on_rdna(arch, usual):
    others = {"wave_modes_wave64": 64} if usual == 32 else {}
    assert unusual_wave_sizes(counter_kernels(CLANG, arch), usual) == others


def test_one_hipcc_line_gives_the_gemms(folder):
    shell(f"cd apps/{STRESS}; hipcc {STRESS}.cpp -o {folder}/stress -lhipblas -pthread")
    assert "hipblasGemmEx" in shell(f"nm -D {folder}/stress") and "libhipblas.so" in shell(f"ldd {folder}/stress")


@pytest.mark.parametrize(("library", "linked"), [("-lhipblas", "1"), ("", "0")])
def test_the_stress_test_knows_whether_hipblas_is_linked(folder, library, linked):
    """With no GPU it ends before it gets to the GEMMs, so another main() asks."""
    source = f"""
        #define main stress_main
        #include "{STRESS}.cpp"
        #undef main
        int main() {{ std::printf("%d", is_hipblas_linked()); }}
    """
    shell(f"cat >{folder}/ask.cpp; hipcc -Iapps/{STRESS} {folder}/ask.cpp -o {folder}/ask {library} -pthread", source)
    assert shell(f"{folder}/ask") == linked


def test_amdclang_builds_with_no_hipcc_and_no_gpu(folder):
    """Debian has no amdclang++, which is ROCm's name for its clang++."""
    shell(f"mkdir -p {folder}/rocm/bin; ln -s $(hipconfig --hipclangpath)/clang++ {folder}/rocm/bin/amdclang++")
    output = shell(f"ROCM_PATH={folder}/rocm cmake -S apps/counters/smem -B {folder}/clang")
    output += shell(f"cmake --build {folder}/clang --verbose; {folder}/clang/smem/smem --help")
    assert "bin/amdclang++ --offload-arch=" in output and "Usage: smem" in output and "Traceback" not in output
