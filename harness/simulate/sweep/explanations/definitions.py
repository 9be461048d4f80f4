"""Explains why some faults in the definitions of tracks, threads, queues and symbols cannot be detected."""

from harness.simulate.sweep.explanations import conditions
from harness.simulate.sweep.explanations.explanation import ANY_KIND, Explanation

EXPLANATIONS = (
    Explanation(
        "No record refers to these rows, so their values do not affect what the file reports about the run.",
        [
            r"database/\w+:unused/(?!guid/|nid/|pid/|\w+_id/)[^/]+",
            "database/info_(pmc|code_object|kernel_symbol):unused/(agent|instance|code_object)_id",
            "database/track:unused/name_id",
            f"database/event{ANY_KIND}/rows/double",
            "json/kernel_symbols:unused/(rows|kernel_id)",
        ],
        unless_recorded_elsewhere=True,
    ),
    Explanation(
        "The track has no events, so its fields do not affect what the trace reports about the run.",
        ["trace/track:(other|thread)"],
        when=conditions.track_has_no_events,
    ),
    Explanation(
        "The added definition is unused or equal to the original. Healthy files have such repeated definitions too.",
        [
            f"database/(track|info_(queue|stream|pmc|code_object|kernel_symbol)){ANY_KIND}/rows/double",
            "trace/track:[^/]+/rows/double",
            f"json/(agents|code_objects|kernel_symbols){ANY_KIND}/rows/double",
            "csv/agent_info/rows/double",
        ],
        unless_recorded_elsewhere=True,
    ),
    Explanation(
        "This field repeats another field of the same file, and the harness reads only the other field.",
        [
            "database/metadata:upid",
            "database/info_agent/user_name",
            r"trace/track:process/process\.cmdline",
            "trace/track:thread/parent_uuid",
        ],
    ),
    Explanation(
        "This name is only a display label. Records refer to the queue, stream or thread by its id.",
        ["database/info_(queue|stream|thread)/name", r"trace/track:thread/thread\.thread_name"],
    ),
    Explanation(
        "One file may have the program's name alone, and another the name with its arguments. The harness therefore "
        "accepts extra text at the end of the name.",
        ["database/info_process/command/one", r"trace/track:process/process\.process_name/one"],
    ),
    Explanation(
        "The track's name is only a display label. Its events still identify their process, thread or GPU.",
        ["database/track/name_id/one", "trace/track:other/name/one"],
        unless=r"database/pmc_event.*",
    ),
    Explanation(
        "The host name is only a label, and users often replace it in some files before they share a run.",
        ["ledger/top/host", "database/info_node/hostname"],
    ),
    Explanation(
        "The profiler registers this counter and its track, but records no samples for them.",
        ["database/(info_pmc:unused/units|track:unused/name_id)"],
    ),
)
