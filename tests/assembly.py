"""Compiles the workloads' kernels for an AMD GPU, and holds their assembly to what they claim."""

import re
import subprocess
from dataclasses import dataclass
from functools import cache

from support import ROOT

from harness.launch.build import projects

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
COUNTER_WORKLOADS = [*STRESSED, *SHARED_WITH_CONTROL]


@dataclass
class Kernel:
    instructions: list[str]
    wave_size: int
    lds_bytes: int

    def count(self, pattern):
        return sum(bool(re.match(pattern, instruction)) for instruction in self.instructions)


def kernels_of(compiler, source, arch):
    """By plain name."""
    flags = ["-std=c++17", "-O3", f"--offload-arch={arch}", "--cuda-device-only", "-S", "-o", "-", "-x", "hip", "-"]
    done = subprocess.run([*compiler, *flags], input=source, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    kernels = {}
    bodies = re.findall(r"^_Z(?:N3w\d\d)?(\d+)(\w+):.*?\n(.*?)^\.Lfunc_end", done.stdout, re.MULTILINE | re.DOTALL)
    for length, symbol, body in bodies:
        kernels[symbol[: int(length)]] = Kernel(
            instructions=re.findall(r"^\t([a-z]\w+)", body, re.MULTILINE),
            wave_size=32 if ".amdhsa_wavefront_size32 1" in body else 64,
            lds_bytes=int(re.search(r"group_segment_fixed_size (\d+)", body)[1]),
        )
    return kernels


def included(name):
    return f'#include "{projects()[name].relative_to(ROOT) / name}.cpp"\n'


@cache
def counter_kernels(compiler, arch):
    """All counter workloads as one source, a namespace each, since their headers take most of the time."""
    headers = [f'#include "apps/common/{name}.hpp"\n' for name in ("contrast", "lds_walk", "table_walk")]
    workloads = [f"namespace w{number:02} {{\n{included(name)}}}\n" for number, name in enumerate(COUNTER_WORKLOADS)]
    return kernels_of(compiler, "".join(headers + workloads), arch)


def does_what_it_claims(kernels, name):
    wanted = (STRESSED | SHARED_WITH_CONTROL)[name]
    control = kernels[f"{name}_control"].count(wanted)
    if name in STRESSED:
        return kernels[f"{name}_kernel"].count(wanted) > control
    return control > 0 and {kernels[own].count(wanted) for own in kernels if own.startswith(f"{name}_")} == {control}


def unusual_wave_sizes(kernels, usual):
    return {name: kernel.wave_size for name, kernel in kernels.items() if kernel.wave_size != usual}
