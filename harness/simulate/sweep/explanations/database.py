"""Explains why some faults in the columns of a rocpd database cannot be detected."""

from harness.simulate.sweep.explanations import conditions
from harness.simulate.sweep.explanations.explanation import ANY_KIND, Explanation

EXPLANATIONS = (
    Explanation(
        "The fault gives a database row another unused id. No other row refers to that row, so the data means the same "
        "and no check fails.",
        [f"database/(region|kernel_dispatch|memory_copy|memory_allocate|arg|pmc_event|sample|metadata){ANY_KIND}/id"],
    ),
    Explanation(
        "The fault changes an optional field that the profiler leaves empty. No other file has a value to compare it "
        "with, so no check fails.",
        [
            "database/[^/]+/(extdata|environment|call_stack|line_info|correlation_id)",
            "database/info_node/(system_name|hostname|release|version|hardware_name)",
            f"database/event{ANY_KIND}/parent_stack_id",
            f"database/event{ANY_KIND}/stack_id",
            r"json/[^/]+/correlation_id\.external",
            r"json/metadata/node\.(id|hash)",
        ],
        when=conditions.is_empty,
        unless_recorded_elsewhere=True,
    ),
    Explanation(
        "The fault changes a descriptive field in the database, such as a GPU's vendor name or a counter's "
        "description. No other file has this field, so no check fails.",
        [
            "database/info_node/(hash|machine_id|domain_name|system_name|release|version|hardware_name)",
            "database/info_agent/(uuid|name/(one|all)|model_name|vendor_name|product_name|extdata)",
            "database/info_pmc/(symbol|description|long_description|component|block|expression|extdata)",
            "database/info_pmc/(event_code|instance_id|value_type|is_constant|is_derived)",
            "database/info_pmc/target_arch",
            "database/metadata:(schema_creation_time|schema_version/value)",
        ],
        unless_recorded_elsewhere=True,
    ),
    Explanation(
        "The fault changes the start or end time of a process or thread. Even in healthy runs, rocprof-sys writes 0 "
        "for these times or truncates them to 32 bits. The harness therefore ignores them, and no check fails.",
        ["database/info_(process|thread)/(init|fini|start|end|rows/backward)"],
        when=lambda fault: all((row.values["end"] or 0) < 2**32 for row in fault.table.rows),
    ),
    Explanation(
        "The fault changes the `start` or `end` column of a process. The columns `init` and `fini` hold the same "
        "times, and the harness reads only those, so no check fails.",
        ["database/info_process/(start|end|rows/backward)"],
        when=lambda fault: all(row.values["end"] == row.values["fini"] for row in fault.table.rows),
    ),
    Explanation(
        "The fault sets an optional column to NULL. The rocpd schema allows this, and the harness does not need the "
        "value, so no check fails.",
        [
            "database/info_(process/command|agent/absolute_index|kernel_symbol[^/]*/kernel_name)/null",
            "database/info_code_object[^/]*/agent_id/null",
            "database/info_kernel_symbol/group_segment_size/null",
        ],
    ),
    Explanation(
        "The fault changes the environment or the profiler settings that the database stores for the process. No other "
        "file has a copy to compare them with, so no check fails.",
        ["database/info_process/(environment|extdata)"],
        unless_recorded_elsewhere=True,
    ),
    Explanation(
        "The fault changes an agent's absolute index in the database. rocprof-sys chooses these indexes itself, and no "
        "other file uses them, so no check fails.",
        ["database/info_agent/absolute_index/(all|swap|one)"],
        unless=r"(csv/agent_info|json/agents)/(?i:node_id)",
    ),
    Explanation(
        "The fault changes the region name that the database attaches to a kernel or copy. This name is a free-form "
        "label, which may be empty or hold various names in healthy databases, so no check fails.",
        [
            "database/(kernel_dispatch|memory_copy)/region_name_id",
            r"database/string:kernel_dispatch\.region_name_id/string",
        ],
    ),
    Explanation(
        "The fault changes the queue id of a copy or the thread id of a GPU counter. Copies have no queue and GPU "
        "counters have no thread. The profiler only writes 0 or NULL as a placeholder there, so no check fails.",
        ["database/memory_copy/queue_id", "database/track/tid"],
        when=conditions.is_empty,
    ),
    Explanation(
        "The fault changes the category name of kernels, copies or GPU samples. The harness recognises these records "
        "by their table or track, because a later profiler version may rename the category. The name is not used, so "
        "no check fails.",
        [
            "database/event:(?i:(rocm_)?(kernel_dispatch|memory_copy))/category_id/all",
            "database/event:amd_smi/category_id",
        ],
    ),
    Explanation(
        "The fault renames the category of all NUMA calls in the database. A cached trace puts these calls in a "
        "generic category, so it cannot contradict the new name. As a result, no check fails.",
        ["database/event:numa/category_id/all"],
        unless="trace/slice:numa/.*",
    ),
    Explanation(
        "The fault swaps the `event_id` values of two regions. The two event rows have the same category, correlation "
        "ids and arguments, so the data means the same and no check fails.",
        ["database/region:[^/]+/event_id/swap"],
        when=conditions.swapped_events_are_equal,
    ),
    Explanation(
        "The fault changes an argument's position in a call's argument list. The harness looks up arguments by name "
        "and ignores their position, so no check fails.",
        [f"database/arg{ANY_KIND}/position"],
    ),
    Explanation(
        "The fault changes the logical indexes of the agents. Only kernels and copies refer to these indexes. This run "
        "traced no kernels or copies, so no check fails.",
        ["database/info_agent/logical_index/(all|swap)"],
        unless=r"trace/slice:\w*(kernel_dispatch|memory_copy|hip_stream).*",
    ),
    Explanation(
        "The fault changes the category of a UCX or RCCL byte counter's samples. The category only repeats the "
        "counter's name. The harness reads the name and ignores the category, so no check fails.",
        [r"database/event:(UCX|RCCL)_Comm_\w+/category_id"],
    ),
)
