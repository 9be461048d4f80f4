"""Launches with `rocprofv3`, translating the rule set's `ROCPROFSYS_*` settings and counters into its flags."""

from collections.abc import Mapping

from harness.profiler.settings import DEFAULT_DOMAINS, is_on, words
from harness.profiler.tool import Request, Step, Tool, counter_list
from harness.profiler.versions import older

_FIRST_ROCM_WITH_ROCPD = "7.0"
_ROCM_THAT_DEPRECATES_CSV = "10.2"

_FLAG_OF_DOMAIN = {
    "hip_api": "--hip-trace",
    "hip_runtime_api": "--hip-runtime-trace",
    "hip_compiler_api": "--hip-compiler-trace",
    "hsa_api": "--hsa-trace",
    "hsa_core_api": "--hsa-core-trace",
    "hsa_amd_ext_api": "--hsa-amd-trace",
    "hsa_image_ext_api": "--hsa-image-trace",
    "hsa_finalize_ext_api": "--hsa-finalizer-trace",
    "marker_api": "--marker-trace",
    "roctx": "--marker-trace",
    "kernel_dispatch": "--kernel-trace",
    "memory_copy": "--memory-copy-trace",
    "memory_allocation": "--memory-allocation-trace",
    "scratch_memory": "--scratch-memory-trace",
    "rccl_api": "--rccl-trace",
    "rocdecode_api": "--rocdecode-trace",
    "rocjpeg_api": "--rocjpeg-trace",
    "kfd_events": "--kfd-trace",
}
_NO_SAMPLES = "rocprofv3 does not sample the GPUs' sensors and links"


class Rocprofv3(Tool):
    name = "rocprofv3"
    traces = True

    def lacks(self, rocm: str | None) -> dict[str, str]:
        lacks = dict.fromkeys(("sampled_metrics", "xgmi", "pcie", "sdma_usage"), _NO_SAMPLES)
        if rocm and older(rocm, _FIRST_ROCM_WITH_ROCPD):
            lacks["rocpd"] = f"rocprofv3 needs ROCm {_FIRST_ROCM_WITH_ROCPD} or later to write a database, found {rocm}"
        return lacks

    def adjusted(self, settings: Mapping[str, str], rocm: str | None) -> dict[str, str]:
        absent = ["PROFILE", "USE_SAMPLING", "USE_PROCESS_SAMPLING", "TRACE_LEGACY"]
        absent += ["USE_ROCPD"] * ("rocpd" in self.lacks(rocm))
        return {**settings, **{f"ROCPROFSYS_{name}": "OFF" for name in absent}}

    def steps(self, request: Request) -> list[Step]:
        domains = words(request.settings.get("ROCPROFSYS_ROCM_DOMAINS", DEFAULT_DOMAINS))
        flags = list(dict.fromkeys(_FLAG_OF_DOMAIN[domain] for domain in domains if domain in _FLAG_OF_DOMAIN))
        switches = {"pftrace": "ROCPROFSYS_TRACE", "rocpd": "ROCPROFSYS_USE_ROCPD"}
        outputs = [output for output, switch in switches.items() if is_on(request.settings.get(switch), default=True)]
        if request.events:
            flags += ["-i", str(counter_list(request))]
            outputs += ["csv"] * (not request.rocm or older(request.rocm, _ROCM_THAT_DEPRECATES_CSV))
        flags += ["--output-format", *outputs, "-d", str(request.folder)]
        return [[str(request.executable), *flags, "--", *request.program]]
