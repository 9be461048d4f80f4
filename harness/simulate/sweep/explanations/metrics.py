"""Explains why some faults in the samples of GPU metrics cannot be detected."""

from harness.simulate.sweep.explanations import conditions
from harness.simulate.sweep.explanations.explanation import Explanation

_GAUGES = r"(gpu\.(\w*busy|temperature|power|sdma|\w+_clock)|(xgmi|pcie)\.(width|speed)|pcie\.bandwidth)"

EXPLANATIONS = (
    Explanation(
        "The fault scales the readings of a metric that the GPU does not support. The harness still recognises the new "
        'values as "not supported", so the report is the same and no check fails.',
        [r"\w+/(pmc_event|counter):[^/]+/value/all"],
        when=conditions.is_unsupported,
    ),
    Explanation(
        "The fault removes a counter's unit. Healthy files also have counters with no unit, so no check fails.",
        ["database/info_pmc/units/null", r"trace/track:counter/counter\.(unit|unit_name)/null"],
    ),
    Explanation(
        "The fault removes all samples of one GPU sensor from all the profiler's files. A healthy run on a GPU without "
        "this sensor looks the same, so no check fails.",
        [r"both/pmc_event:gpu\.(\w*busy|power|temperature)/rows/drop-all"],
    ),
    Explanation(
        "The fault scales all readings of GPU memory usage. Other processes may use any amount of the GPU's memory, so "
        "the new readings are plausible. As a result, no check fails.",
        [r"both/pmc_event:gpu\.memory/value/all"],
    ),
    Explanation(
        "The fault changes or swaps single sensor readings in all the profiler's files. Nothing else read the sensor "
        "at that moment, and the new readings are plausible, so no check fails.",
        [f"both/pmc_event:{_GAUGES}/value/(one|swap)", "both/sample:amd_smi/timestamp/swap"],
    ),
    Explanation(
        "The fault changes or swaps single readings of GPU memory usage. This run did not trace allocations, so the "
        "harness cannot compute the expected usage. As a result, no check fails.",
        [r"both/pmc_event:gpu\.memory/value/(one|swap)"],
        unless="database/memory_allocate.*",
    ),
    Explanation(
        "The fault scales all readings of a PCIe traffic counter. The counter's unit differs between profiler "
        "versions, and nothing else measures PCIe traffic, so no check fails.",
        [r"both/pmc_event:pcie\.(total|bandwidth)/value/all"],
    ),
    Explanation(
        "The fault removes an XGMI or PCIe sample with the value 0 from the trace. A healthy legacy trace may omit "
        "such samples too, so no check fails.",
        [r"trace/counter:(xgmi|pcie)\.\w+/rows/drop"],
        when=lambda fault: not any(row.values["value"] for row in fault.edit.changes),
    ),
    Explanation(
        "The fault removes one sample of a GPU metric from all the profiler's files. A healthy profiler also misses a "
        "sample occasionally, so no check fails.",
        [r"both/pmc_event:(gpu|xgmi|pcie)\.\w+/rows/drop"],
        unless_recorded_elsewhere=True,
    ),
)
