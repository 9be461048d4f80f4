"""Lists the releases of rocprofiler-systems and their features. Only 1.4.0 and 1.8.0 have been run."""

import re
from itertools import zip_longest

from msgspec import Struct

ASSUMED_VERSION = "1.4.0"
"""The profiler version to assume if neither the launcher nor the files state one."""


class Release(Struct, frozen=True):
    """One release, with the features that it adds and removes.

    A feature is a capability that rules can require, the name of a setting, or a behaviour of the profiler.
    """

    version: str
    rocm: str
    brings: tuple[str, ...] = ()
    drops: tuple[str, ...] = ()
    sdk: str | None = None
    """The version of rocprofiler-sdk that ships with this release, if it is known."""


RELEASES = (
    Release("1.0", "6.4", brings=("legacy_trace", "dyninst_attach")),
    Release("1.1", "7.0", brings=("ROCPROFSYS_AMD_SMI_METRICS", "vcn_activity", "jpeg_activity", "busy_by_engine")),
    Release("1.2.0", "7.1", brings=("rocpd", "ROCPROFSYS_USE_ROCPD")),
    Release("1.2.1", "7.1.1"),
    Release("1.3", "7.2", brings=("ROCPROFSYS_PERFETTO_FLUSH_PERIOD_MS",)),
    Release("1.4", "7.11", brings=("xgmi", "pcie", "cached_trace", "ROCPROFSYS_TRACE_LEGACY")),
    Release("1.5", "7.12", brings=("sdma_usage", "sdk_attach")),
    Release(
        "1.6",
        "7.13",
        brings=(
            "kfd_events",
            "later_labels",
            "omits_unsupported_metrics",
            "legacy_omits_zeros",
            "instrumenter_lists_on_request",
        ),
    ),
    Release("1.7", "7.14", brings=("gfx_clock", "mem_clock"), sdk="1.3"),
    Release("1.8", "10.0", drops=("dyninst_attach",), sdk="1.3"),
    Release("1.9", "10.1", brings=("rocpd_by_default", "pftrace_extension", "samples_visible_gpus_only")),
    Release("1.10", "10.2", drops=("legacy_trace", "ROCPROFSYS_TRACE_LEGACY")),
)

CAPABILITIES = {
    "xgmi": "XGMI",
    "pcie": "PCIe",
    "rocpd": "the database",
    "perfetto": "the trace",
    "legacy_trace": "the legacy trace",
    "sdma_usage": "SDMA usage",
    "hardware_counters": "hardware counters",
    "sampled_metrics": "sampled metrics",
    "bandwidth": "bandwidths",
    "kfd_events": "KFD events",
    "vcn_activity": "VCN activity",
    "jpeg_activity": "JPEG activity",
    "gfx_clock": "the GFX clock",
    "mem_clock": "the memory clock",
}
"""Maps each capability to its name in messages. Only those that `run.json` can confirm or rule out are listed."""


def older(version: str, than: str) -> bool:
    """True if `version` is older than `than`, comparing numerically: 1.9 is older than 1.10, and 1.4 equals 1.4.0."""
    left, right = ([int(part) for part in re.findall(r"\d+", text)] for text in (version, than))
    return next((ours < theirs for ours, theirs in zip_longest(left, right, fillvalue=0) if ours != theirs), False)


def first_with(feature: str) -> Release:
    """Returns the first release that has a feature. A feature that the table does not list has always been there."""
    return next((release for release in RELEASES if feature in release.brings), RELEASES[0])


def bundled_sdk(version: str) -> str | None:
    return next((release.sdk for release in reversed(RELEASES) if not older(version, release.version)), None)


def has(version: str, feature: str) -> bool:
    if any(feature in release.drops and not older(version, release.version) for release in RELEASES):
        return False
    first = first_with(feature)
    return first is RELEASES[0] or not older(version, first.version)


def missing_capabilities(version: str | None) -> dict[str, str]:
    """Returns the capabilities that this profiler version lacks.

    Each comes with a message that names the release that added or removed it.
    """
    missing = {}
    for capability, title in CAPABILITIES.items():
        if version and not has(version, capability):
            first = first_with(capability)
            needed = f"you need at least version {first.version}, which comes with ROCm {first.rocm} or later"
            for release in RELEASES:
                if capability in release.drops and not older(version, release.version):
                    needed = f"version {release.version} removed it"
            missing[capability] = f"rocprof-sys {version} lacks {title}; {needed}"
    return missing
