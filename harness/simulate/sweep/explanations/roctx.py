"""Explains why some faults in ROCTx ranges and marks cannot be detected."""

from harness.simulate.sweep.explanations.explanation import Explanation

EXPLANATIONS = (
    Explanation(
        "Only rocprofv3 records the calls that pause and resume profiling, so the ledger does not list them. The "
        "harness still checks which events each pause omits.",
        ["both/region:MARKER_CONTROL_API/(name_id|rows/drop(-all)?)", "both/event:MARKER_CONTROL_API/stack_id"],
    ),
    Explanation(
        "The profiler chooses these ids, and the new ids are plausible, because a range that is stopped out of order "
        "remains the parent of later ranges. The harness checks the nesting of ranges by their times.",
        ["both/event:MARKER_CORE_RANGE_API/(stack_id/(null|swap)|parent_stack_id/(null|swap))"],
    ),
    Explanation(
        "The track's name still begins with the name of the marker API, and its marks keep their messages, threads "
        "and times.",
        ["database/track/name_id/all"],
        when=lambda fault: all(row.values["name_id"].startswith("MARKER_") for row in fault.edit.changes),
    ),
)
