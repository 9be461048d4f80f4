"""Explains why some faults in CPU regions, such as UCX, OpenSHMEM and Kokkos calls, cannot be detected."""

from harness.simulate.sweep.explanations.explanation import Explanation

_REGION_BYTES = r"ledger/(event:region/field\.|threads\.regions/)bytes"

EXPLANATIONS = (
    Explanation(
        "Two of the ledger's regions exchange their maximum durations, and the recorded durations are below both "
        "maximums.",
        [r"ledger/threads\.regions/(outer_ns|longest_ns)/swap"],
    ),
    Explanation(
        "The library makes this call internally, during one of the workload's calls, so the ledger does not list it.",
        ["both/region:(ucx|kokkos|shmem)/(name_id/(one|swap)|(start|end)/swap|rows/(drop|double))"],
        only_unlisted=True,
    ),
    Explanation(
        "The ledger does not list the calls with which a library starts and joins its threads.",
        ["both/region:pthread/(name_id|rows/drop(-all)?)"],
        only_unlisted=True,
    ),
    Explanation(
        "The edit moves one of the ledger's limits on a region's time or duration, and the recorded regions are still "
        "within the new limit.",
        [
            r"ledger/threads\.regions/(inner_ns|shortest_ns|first_start|outer_ns|longest_ns|last_end)/(one|all)",
            r"ledger/event:region/field\.inner_(start|end)/(one|all)",
            "ledger/top/(started|ended)/one",
        ],
    ),
    Explanation(
        "The `depth` field repeats the length of the `within` list, and the harness reads only the list.",
        [r"ledger/threads\.regions/depth"],
    ),
    Explanation(
        "A region has no result. The ledger stores a library call's return value in the field `return`.",
        ["ledger/event:(region|stack)/result"],
    ),
    Explanation(
        "This region transfers no bytes, and no counter sums the bytes of such regions.",
        [_REGION_BYTES],
        when=lambda fault: not any(row.values[fault.edit.column] for row in fault.edit.changes),
    ),
    Explanation(
        "Because of two known defects, the profiler counts no bytes for OpenSHMEM calls, and records 0 bytes for each "
        "Kokkos deep copy.",
        [_REGION_BYTES],
        unless="database/pmc_event:.*Comm.*",
    ),
    Explanation(
        "Only a legacy trace records the return value of a UCX or OpenSHMEM call, and this run has no legacy trace.",
        [r"ledger/event:region/field\.return"],
        unless=r"(trace/slice:(ucx|shmem)/args|database/arg:(ucx|shmem)/value)\.return",
    ),
    Explanation(
        "None of the profiler's files has this argument, because of the known defect shmem-arguments-unrecorded.",
        [r"ledger/event:region/field\.(nelems|pe)"],
        unless="database/arg:shmem/.*",
    ),
    Explanation(
        "The `opaque` flag allows a library to make its own calls inside the region. No library made such a call, so "
        "the flag has no effect.",
        [r"ledger/threads\.regions/opaque"],
    ),
    Explanation(
        "The ledger lists the same region elsewhere in the call tree, and that entry still has the right domain.",
        [r"ledger/threads\.regions/domain/(one|swap)"],
    ),
    Explanation(
        "After the edit, these events match none of the ledger's regions. The harness still compares the totals of "
        "each region.",
        ["ledger/events:region/name/(one|all)"],
    ),
)
