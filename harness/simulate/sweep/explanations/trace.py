"""Explains why some faults in a Perfetto trace's tracks, flows and annotations cannot be detected."""

from harness.simulate.sweep.explanations import conditions
from harness.simulate.sweep.explanations.explanation import Explanation

EXPLANATIONS = (
    Explanation(
        "The COPY BYTES track still shows the right number of bytes at the start of each copy, and none of its "
        "samples contradicts the copies.",
        ["trace/counter:COPY_BYTES[^/]+/(timestamp/one|track/one|rows/(drop|double))"],
    ),
    Explanation(
        "The ALLOCATE BYTES track still rises by the size of each allocation. Its value after a free is not checked, "
        "because the record of a free has no size.",
        [
            "trace/counter:ALLOCATE_BYTES[^/]+/((timestamp|value)/one|rows/(drop|double))",
            "both/memory_allocate:FREE/size",
        ],
    ),
    Explanation(
        "The agent number in this track's name depends on `--agent-index`. The harness therefore matches the track "
        "with an agent by its values, and ignores the number.",
        ["trace/track:counter/name/(one|all|swap)"],
        when=lambda fault: all(" BYTES " in row.values["name"] for row in fault.edit.changes),
    ),
    Explanation(
        "The track only loses its display name. Its events still identify their process, thread or GPU.",
        ["trace/track:other/name/null", r"trace/track:process/process\.process_name/null"],
    ),
    Explanation(
        "The removed annotation repeats a time, a thread id or a correlation id. The slice, its track or its flow "
        "still has that value.",
        [r"trace/slice:[^/]+/args\.(begin_ns|end_ns|delta_ns|tid|corr_id|stack_id)/null"],
    ),
    Explanation(
        "No kernel or copy has this flow id, so Perfetto draws no arrow for it.",
        ["trace/slice:[^/]+/flow_ids"],
        when=conditions.flow_has_no_kernel_or_copy,
    ),
    Explanation(
        "The track moves to another parent track in the same process, and keeps its name and its events.",
        ["trace/track:(counter|other)/parent_uuid/(one|all|swap)"],
    ),
    Explanation(
        "The track is still a child of its process's track, and each slice still names its thread in an annotation.",
        [r"trace/track:thread/thread\.(pid|tid)/null"],
        when=conditions.track_has_a_parent,
    ),
    Explanation(
        "The call is so short that halving its duration changes it by less than `max_device_skew_ns`.",
        [r"trace/slice:[^/]+/args\.delta_ns/one"],
        when=lambda fault: all(row.values["args.delta_ns"] <= 2000 for row in fault.edit.changes),
    ),
)
