"""Explains why some faults in the columns of a rocpd database cannot be detected."""

from harness.simulate.sweep.explanations import conditions
from harness.simulate.sweep.explanations.explanation import ANY_KIND, Explanation

EXPLANATIONS = (
    Explanation(
        "No other row refers to this row's id, so the row may have any id that is not in use.",
        [f"database/(region|kernel_dispatch|memory_copy|memory_allocate|arg|pmc_event|sample|metadata){ANY_KIND}/id"],
    ),
    Explanation(
        "The profiler leaves this optional field empty, and no other source has a value to compare it with.",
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
        "Only the database has this detail of the machine, the GPU or the counter, so there is nothing to compare it "
        "with.",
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
        "Even in healthy runs, rocprof-sys writes 0 for these times or truncates them to 32 bits.",
        ["database/info_(process|thread)/(init|fini|start|end|rows/backward)"],
        when=lambda fault: all((row.values["end"] or 0) < 2**32 for row in fault.table.rows),
    ),
    Explanation(
        "These times repeat the process's `init` and `fini` columns, and the harness reads only those two columns.",
        ["database/info_process/(start|end|rows/backward)"],
        when=lambda fault: all(row.values["end"] == row.values["fini"] for row in fault.table.rows),
    ),
    Explanation(
        "The rocpd schema allows NULL in this column, and no check needs the column's value.",
        [
            "database/info_(process/command|agent/absolute_index|kernel_symbol[^/]*/kernel_name)/null",
            "database/info_code_object[^/]*/agent_id/null",
            "database/info_kernel_symbol/group_segment_size/null",
        ],
    ),
    Explanation(
        "Only this table has the process's environment and the profiler's settings, so there is nothing to compare "
        "them with.",
        ["database/info_process/(environment|extdata)"],
        unless_recorded_elsewhere=True,
    ),
    Explanation(
        "rocprof-sys numbers the agents in the order in which it finds them, and no other file uses these numbers.",
        ["database/info_agent/absolute_index/(all|swap|one)"],
        unless=r"(csv/agent_info|json/agents)/(?i:node_id)",
    ),
    Explanation(
        "This column is a free-form label. Healthy databases leave it empty, or fill it with the name of the record "
        "or of a marker.",
        [
            "database/(kernel_dispatch|memory_copy)/region_name_id",
            r"database/string:kernel_dispatch\.region_name_id/string",
        ],
    ),
    Explanation(
        "A copy has no queue, and a GPU counter has no thread. The profiler writes 0 or NULL in these columns.",
        ["database/memory_copy/queue_id", "database/track/tid"],
        when=conditions.is_empty,
    ),
    Explanation(
        "The harness identifies these records by their table or track. It accepts any category name, because a later "
        "profiler version may rename the category.",
        [
            "database/event:(?i:(rocm_)?(kernel_dispatch|memory_copy))/category_id/all",
            "database/event:amd_smi/category_id",
        ],
    ),
    Explanation(
        "A cached trace puts these regions in a general category, so only the database has their specific category.",
        ["database/event:numa/category_id/all"],
        unless="trace/slice:numa/.*",
    ),
    Explanation(
        "The two regions exchange events that have the same category, ids and arguments, so the data does not change.",
        ["database/region:[^/]+/event_id/swap"],
        when=conditions.swapped_events_are_equal,
    ),
    Explanation(
        "The harness finds an argument by its name. The position only sets the order in which arguments are listed.",
        [f"database/arg{ANY_KIND}/position"],
    ),
    Explanation(
        "Only kernels and copies refer to an agent's logical index, and this run traced neither.",
        ["database/info_agent/logical_index/(all|swap)"],
        unless=r"trace/slice:\w*(kernel_dispatch|memory_copy|hip_stream).*",
    ),
    Explanation(
        "The profiler repeats the counter's name as the category of its samples, and the harness reads only the name.",
        [r"database/event:(UCX|RCCL)_Comm_\w+/category_id"],
    ),
)
