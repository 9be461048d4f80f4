"""Explains why some faults in ROCTx ranges and marks cannot be detected."""

from harness.simulate.sweep.explanations.explanation import Explanation

EXPLANATIONS = (
    Explanation(
        "The fault changes or removes the ROCTx calls that pause and resume profiling. The ledger does not list these "
        "calls, because only rocprofv3 records them. The events during each pause are still absent as expected, so no "
        "check fails.",
        ["both/region:MARKER_CONTROL_API/(name_id|rows/drop(-all)?)", "both/event:MARKER_CONTROL_API/stack_id"],
    ),
    Explanation(
        "The fault removes or swaps the ids that link ROCTx ranges to their parents. These links can be irregular in a "
        "healthy run too, if ranges are stopped out of order. The harness checks nesting by the ranges' times instead, "
        "so no check fails.",
        ["both/event:MARKER_CORE_RANGE_API/(stack_id/(null|swap)|parent_stack_id/(null|swap))"],
    ),
    Explanation(
        "The fault changes the end of the name of a ROCTx track. The name still begins with the marker API's name, and "
        "the marks keep their messages, threads and times, so no check fails.",
        ["database/track/name_id/all"],
        when=lambda fault: all(row.values["name_id"].startswith("MARKER_") for row in fault.edit.changes),
    ),
)
