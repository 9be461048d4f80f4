"""Explains why some faults in CPU regions, such as UCX, OpenSHMEM and Kokkos calls, cannot be detected."""

from harness.simulate.sweep.explanations.explanation import Explanation

_REGION_BYTES = r"ledger/(event:region/field\.|threads\.regions/)bytes"

EXPLANATIONS = (
    Explanation(
        "The fault swaps the maximum durations that the ledger allows for two regions. The recorded durations are "
        "below both maximums, so no check fails.",
        [r"ledger/threads\.regions/(outer_ns|longest_ns)/swap"],
    ),
    Explanation(
        "The fault changes, removes or duplicates a call that UCX, Kokkos or OpenSHMEM makes internally. The ledger "
        "lists only the workload's own calls, so no check fails.",
        ["both/region:(ucx|kokkos|shmem)/(name_id/(one|swap)|(start|end)/swap|rows/(drop|double))"],
        only_unlisted=True,
    ),
    Explanation(
        "The fault renames or removes pthread calls that a library makes to start and join its threads. The ledger "
        "does not list these calls, so no check fails.",
        ["both/region:pthread/(name_id|rows/drop(-all)?)"],
        only_unlisted=True,
    ),
    Explanation(
        "The fault changes a limit that the ledger sets on the start, end or duration of regions. The recorded regions "
        "are still within the new limit, so no check fails.",
        [
            r"ledger/threads\.regions/(inner_ns|shortest_ns|first_start|outer_ns|longest_ns|last_end)/(one|all)",
            r"ledger/event:region/field\.inner_(start|end)/(one|all)",
            "ledger/top/(started|ended)/one",
        ],
    ),
    Explanation(
        "The fault changes a region's `depth` in the ledger. The harness ignores this field and takes the depth from "
        "`within`, the list of the region's parents, so no check fails.",
        [r"ledger/threads\.regions/depth"],
    ),
    Explanation(
        "The fault changes the `result` field of a region or call stack in the ledger. These events do not use that "
        "field, so no check fails.",
        ["ledger/event:(region|stack)/result"],
    ),
    Explanation(
        "The fault changes the ledger's byte count for a region that transfers no data. The profiler has no byte "
        "counter for such regions, so no check fails.",
        [_REGION_BYTES],
        when=lambda fault: not any(row.values[fault.edit.column] for row in fault.edit.changes),
    ),
    Explanation(
        "The fault changes the ledger's byte count for an OpenSHMEM call or a Kokkos deep copy. Because of two known "
        "defects, the profiler does not record these byte counts. There is nothing to compare, so no check fails.",
        [_REGION_BYTES],
        unless="database/pmc_event:.*Comm.*",
    ),
    Explanation(
        "The fault changes the return value of a UCX or OpenSHMEM call in the ledger. Only a legacy trace records "
        "these return values. This run has no legacy trace, so no check fails.",
        [r"ledger/event:region/field\.return"],
        unless=r"(trace/slice:(ucx|shmem)/args|database/arg:(ucx|shmem)/value)\.return",
    ),
    Explanation(
        "The fault changes an argument of an OpenSHMEM call in the ledger. The profiler does not record this argument, "
        "because of the known defect shmem-arguments-unrecorded, so no check fails.",
        [r"ledger/event:region/field\.(nelems|pe)"],
        unless="database/arg:shmem/.*",
    ),
    Explanation(
        "The fault changes a region's `opaque` flag in the ledger. This flag allows a library to make its own calls "
        "inside the region. No library made such a call in this run, so no check fails.",
        [r"ledger/threads\.regions/opaque"],
    ),
    Explanation(
        "The fault changes the domain in one of the ledger's entries for a region. The region has a second entry "
        "elsewhere in the call tree, which still has the right domain, so no check fails.",
        [r"ledger/threads\.regions/domain/(one|swap)"],
    ),
    Explanation(
        "The fault renames individual region events in the ledger, so that they belong to none of the ledger's "
        "regions. The harness then compares only each region's totals. These are unchanged, so no check fails.",
        ["ledger/events:region/name/(one|all)"],
    ),
)
