"""Explains why some faults in the samples of GPU metrics cannot be detected."""

from harness.simulate.sweep.explanations import conditions
from harness.simulate.sweep.explanations.explanation import Explanation

_GAUGES = r"(gpu\.(\w*busy|temperature|power|sdma|\w+_clock)|(xgmi|pcie)\.(width|speed)|pcie\.bandwidth)"

EXPLANATIONS = (
    Explanation(
        'The readings mean "not supported" both before and after the edit, and the report lists the metric as '
        "unsupported in both cases.",
        [r"\w+/(pmc_event|counter):[^/]+/value/all"],
        when=conditions.is_unsupported,
    ),
    Explanation(
        "The counter only loses its unit, and healthy files also have counters with no unit.",
        ["database/info_pmc/units/null", r"trace/track:counter/counter\.(unit|unit_name)/null"],
    ),
    Explanation(
        "A GPU may lack this sensor, and a healthy profiler then records no samples of it.",
        [r"both/pmc_event:gpu\.(\w*busy|power|temperature)/rows/drop-all"],
    ),
    Explanation(
        "Other processes may use any amount of the GPU's memory, so the new readings are plausible.",
        [r"both/pmc_event:gpu\.memory/value/all"],
    ),
    Explanation(
        "Only the profiler read the sensor at this time, and the new reading is plausible.",
        [f"both/pmc_event:{_GAUGES}/value/(one|swap)", "both/sample:amd_smi/timestamp/swap"],
    ),
    Explanation(
        "This run did not trace allocations, so the harness cannot compute how much memory was in use.",
        [r"both/pmc_event:gpu\.memory/value/(one|swap)"],
        unless="database/memory_allocate.*",
    ),
    Explanation(
        "The unit of this counter differs between profiler versions, and no other source measures PCIe traffic.",
        [r"both/pmc_event:pcie\.(total|bandwidth)/value/all"],
    ),
    Explanation(
        "A healthy legacy trace may omit an XGMI or PCIe sample whose value is 0.",
        [r"trace/counter:(xgmi|pcie)\.\w+/rows/drop"],
        when=lambda fault: not any(row.values["value"] for row in fault.edit.changes),
    ),
    Explanation(
        "A healthy profiler occasionally misses a sample.",
        [r"both/pmc_event:(gpu|xgmi|pcie)\.\w+/rows/drop"],
        unless_recorded_elsewhere=True,
    ),
)
