"""Explains why some faults in a Perfetto trace's tracks, flows and annotations cannot be detected."""

from harness.simulate.sweep.explanations import conditions
from harness.simulate.sweep.explanations.explanation import Explanation

EXPLANATIONS = (
    Explanation(
        "The fault moves, removes or duplicates one sample of the COPY BYTES track. The track still shows the right "
        "number of bytes at the start of each copy, so no check fails.",
        ["trace/counter:COPY_BYTES[^/]+/(timestamp/one|track/one|rows/(drop|double))"],
    ),
    Explanation(
        "The fault changes one sample of the ALLOCATE BYTES track, or the size of a free. The track still rises by the "
        "size of each allocation. The harness cannot know how far it should fall, because a free is recorded with no "
        "size, so no check fails.",
        [
            "trace/counter:ALLOCATE_BYTES[^/]+/((timestamp|value)/one|rows/(drop|double))",
            "both/memory_allocate:FREE/size",
        ],
    ),
    Explanation(
        "The fault changes the agent number in the name of a COPY BYTES or ALLOCATE BYTES track. That number depends "
        "on the option `--agent-index`, so the harness finds the track's agent from the track's values instead. As a "
        "result, no check fails.",
        ["trace/track:counter/name/(one|all|swap)"],
        when=lambda fault: all(" BYTES " in row.values["name"] for row in fault.edit.changes),
    ),
    Explanation(
        "The fault removes a track's display name. The track's events still identify their process, thread or GPU, so "
        "no check fails.",
        ["trace/track:other/name/null", r"trace/track:process/process\.process_name/null"],
    ),
    Explanation(
        "The fault removes a slice's annotation that repeats a time, a thread id or a correlation id. The slice, its "
        "track or its flow still has the same value, so no check fails.",
        [r"trace/slice:[^/]+/args\.(begin_ns|end_ns|delta_ns|tid|corr_id|stack_id)/null"],
    ),
    Explanation(
        "The fault changes the flow id of a call that started no kernel or copy. Perfetto has no arrow to draw from "
        "such a call to the GPU, so no check fails.",
        ["trace/slice:[^/]+/flow_ids"],
        when=conditions.flow_has_no_kernel_or_copy,
    ),
    Explanation(
        "The fault moves a track under another parent track in the same process. The track keeps its name and its "
        "events, so no check fails.",
        ["trace/track:(counter|other)/parent_uuid/(one|all|swap)"],
    ),
    Explanation(
        "The fault removes the process id or thread id from a thread's track. The parent track still identifies the "
        "process, and each slice's annotations still identify the thread, so no check fails.",
        [r"trace/track:thread/thread\.(pid|tid)/null"],
        when=conditions.track_has_a_parent,
    ),
    Explanation(
        "The fault halves the `delta_ns` annotation, which repeats the duration, of a very short call. The difference "
        "is within the tolerance `max_device_skew_ns`, so no check fails.",
        [r"trace/slice:[^/]+/args\.delta_ns/one"],
        when=lambda fault: all(row.values["args.delta_ns"] <= 2000 for row in fault.edit.changes),
    ),
)
