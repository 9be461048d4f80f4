"""Explains why some faults in the definitions of tracks, threads, queues and symbols cannot be detected."""

from harness.simulate.sweep.explanations import conditions
from harness.simulate.sweep.explanations.explanation import ANY_KIND, Explanation

EXPLANATIONS = (
    Explanation(
        "The fault changes or adds a row that nothing refers to, such as the symbol of a kernel that never ran. The "
        "recorded events are unaffected, so no check fails.",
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
        "The fault changes a track that has no events. The recorded events are unaffected, so no check fails.",
        ["trace/track:(other|thread)"],
        when=conditions.track_has_no_events,
    ),
    Explanation(
        "The fault duplicates a definition, such as that of a track, a queue or a kernel symbol. The duplicate is "
        "unused or equal to the original. Healthy files have such duplicates too, so no check fails.",
        [
            f"database/(track|info_(queue|stream|pmc|code_object|kernel_symbol)){ANY_KIND}/rows/double",
            "trace/track:[^/]+/rows/double",
            f"json/(agents|code_objects|kernel_symbols){ANY_KIND}/rows/double",
            "csv/agent_info/rows/double",
        ],
        unless_recorded_elsewhere=True,
    ),
    Explanation(
        "The fault changes a field whose information is stored twice in the same file. The harness reads only the "
        "other field, which is still correct, so no check fails.",
        [
            "database/metadata:upid",
            "database/info_agent/user_name",
            r"trace/track:process/process\.cmdline",
            "trace/track:thread/parent_uuid",
        ],
    ),
    Explanation(
        "The fault changes the display name of a queue, stream or thread. Events refer to these by id and not by name, "
        "so no check fails.",
        ["database/info_(queue|stream|thread)/name", r"trace/track:thread/thread\.thread_name"],
    ),
    Explanation(
        "The fault changes the end of the process's command line or name in one file. Healthy files differ there too, "
        "because some include the program's arguments and others do not. The program's name still matches, so no check "
        "fails.",
        ["database/info_process/command/one", r"trace/track:process/process\.process_name/one"],
    ),
    Explanation(
        "The fault changes a track's display name. The track's events still identify their process, thread or GPU, so "
        "no check fails.",
        ["database/track/name_id/one", "trace/track:other/name/one"],
        unless=r"database/pmc_event.*",
    ),
    Explanation(
        "The fault changes the host name in one file. Users often replace the host name before they share a run, so "
        "the harness does not compare it. As a result, no check fails.",
        ["ledger/top/host", "database/info_node/hostname"],
    ),
    Explanation(
        "The fault changes the unit or the track name of a counter that has no samples. No recorded value is affected, "
        "so no check fails.",
        ["database/(info_pmc:unused/units|track:unused/name_id)"],
    ),
)
