"""Explains why some faults in the files that rocprofv3 writes cannot be detected."""

from harness.simulate.sweep.explanations import conditions
from harness.simulate.sweep.explanations.explanation import LEDGER_EVENTS, OUTPUT_ARGUMENTS, Explanation

EXPLANATIONS = (
    Explanation(
        "The fault changes the `parent_stack_id` of a kernel or copy in the database. rocprofv3 only repeats the "
        "correlation id in this column, and its other files have no such field, so no check fails.",
        ["database/event:(KERNEL_DISPATCH|MEMORY_COPY)/parent_stack_id"],
        when=lambda fault: all(row.values["parent_stack_id"] == row.values["stack_id"] for row in fault.table.rows),
    ),
    Explanation(
        "The fault changes rocprofiler-sdk's numeric code for a record's kind, operation or agent type. These codes "
        "differ between versions, so the harness uses the record's name and category instead. As a result, no check "
        "fails.",
        [r"trace/slice:(?!rocm_ompt_api)[^/]+/args\.(kind|operation|agent_type)", "json/kernel_dispatch/operation"],
    ),
    Explanation(
        "The fault changes a JSON record's `size` field, which is the size of a C structure in rocprofiler-sdk. The "
        "field is unrelated to what the program did, so no check fails.",
        [r"json/(\w+_api|kernel_dispatch|memory_\w+)/(dispatch_info\.)?size"],
    ),
    Explanation(
        "The fault changes a CSV column that rocprofv3 rounds, or packs together with other values. The harness does "
        "not compare this column, because it differs from the other files even in a healthy run, so no check fails.",
        ["csv/kernel/LDS_Block_Size", "csv/agent_info/(Sdma_Fw_Version|Fw_Version|Capability)"],
    ),
    Explanation(
        "The fault changes a value that could only be compared with rocprofv3's JSON file. This run has no JSON file, "
        "so no check fails.",
        [
            "database/info_process/(init|fini)",
            "database/info_kernel_symbol/(code_object_id|private_segment_size/one)",
            "database/arg:HIP_[^/]+/rows/drop-all",
            "database/info_agent/type_index",
            "database/kernel_dispatch/dispatch_id/(all|swap)",
            rf"database/arg:HIP_[^/]+/value\.({OUTPUT_ARGUMENTS}|args)",
            "database/event:KERNEL_DISPATCH/correlation_id",
            "database/event:MEMORY_ALLOCATION/(category_id|stack_id/null|parent_stack_id)",
            r"database/memory_allocate:\w+/(agent_id|address|queue_id|stream_id|(type|level)/null)",
            "database/memory_allocate:FREE/(size|rows/drop(-all)?)",
            "database/region:MARKER_CORE_RANGE_API/name_id",
            r"trace/slice:hip_api/args\.stream_ID",
            "csv/memory_allocation/Agent_Id/null",
        ],
        unless="json/.*",
    ),
    Explanation(
        "The fault changes an argument of a HIP call in the database. Neither the ledger nor another file has this "
        "argument, and no kernel or copy contradicts the new value, so no check fails.",
        ["database/arg:HIP_[^/]+/(value[^/]+|name|event_id)"],
        unless=rf"json/.*|{LEDGER_EVENTS}",
    ),
    Explanation(
        "The fault changes the logical index of an agent in the database. The option `--agent-index` can make the "
        "other files number the agents differently, so the harness compares only which records share an agent. That is "
        "unchanged, so no check fails.",
        ["database/info_agent/logical_index/(one|all|swap)"],
        unless="(csv/agent_info|json/agents)/.*",
        when=lambda fault: any("logical_node_id" in (row.values["extdata"] or "") for row in fault.table.rows),
    ),
    Explanation(
        "The fault gives a call in a CSV file another domain of the same API. The call's name still identifies the "
        "function, so no check fails.",
        ["csv/(hip|hsa)_api/Domain/(one|swap)"],
    ),
    Explanation(
        "The fault changes the display names of rocprofv3's thread tracks. The events on each track still identify "
        "their thread, so no check fails.",
        ["trace/track:other/name/all"],
        when=lambda fault: all(row.values["name"].startswith("THREAD ") for row in fault.edit.changes),
    ),
    Explanation(
        "The fault gives the direction argument of every copy call an unknown name. A later version could rename the "
        "directions in the same way, and no other file of this run has the arguments, so no check fails.",
        [r"database/arg:HIP_[^/]+/value\.kind/all"],
        unless="json/.*",
    ),
    Explanation(
        "The fault changes the name of an argument of a HIP call in the database. A new HIP version could rename a "
        "parameter in the same way. The harness therefore gives at most a warning about the missing argument, and no "
        "check fails.",
        ["database/arg:HIP_[^/]+/(name/(one|swap)|event_id/swap)"],
        unless="json/.*",
    ),
    Explanation(
        "The fault changes a flag or an address that was passed to a HIP call. Only the database has this argument, "
        "and the kernel and copy records do not contain it. There is nothing to compare it with, so no check fails.",
        [r"database/arg:HIP_[^/]+/value\.(flags|ptr|function_address/all)"],
        unless="json/.*",
        when_in_run=conditions.ledger_lacks_the_argument,
    ),
)
