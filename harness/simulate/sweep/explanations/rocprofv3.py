"""Explains why some faults in the files that rocprofv3 writes cannot be detected."""

from harness.simulate.sweep.explanations import conditions
from harness.simulate.sweep.explanations.explanation import LEDGER_EVENTS, OUTPUT_ARGUMENTS, Explanation

EXPLANATIONS = (
    Explanation(
        "rocprofv3 fills this column with the kernel's or copy's own correlation id, and its other files have no such "
        "field.",
        ["database/event:(KERNEL_DISPATCH|MEMORY_COPY)/parent_stack_id"],
        when=lambda fault: all(row.values["parent_stack_id"] == row.values["stack_id"] for row in fault.table.rows),
    ),
    Explanation(
        "This is the SDK's internal code for the record's kind, operation or agent type. The codes change between "
        "versions, so the harness checks the record's name and category.",
        [r"trace/slice:(?!rocm_ompt_api)[^/]+/args\.(kind|operation|agent_type)", "json/kernel_dispatch/operation"],
    ),
    Explanation(
        "This field is the size of the SDK's C structure in memory, and does not describe the run.",
        [r"json/(\w+_api|kernel_dispatch|memory_\w+)/(dispatch_info\.)?size"],
    ),
    Explanation(
        "The CSV file rounds this value or packs it with others. The harness compares only the files that have the "
        "exact value.",
        ["csv/kernel/LDS_Block_Size", "csv/agent_info/(Sdma_Fw_Version|Fw_Version|Capability)"],
    ),
    Explanation(
        "Only rocprofv3's JSON output has a second copy of this value, and this run has no JSON file.",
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
        "Neither another file nor the ledger has this argument, and no recorded kernel or copy contradicts the new "
        "value.",
        ["database/arg:HIP_[^/]+/(value[^/]+|name|event_id)"],
        unless=rf"json/.*|{LEDGER_EVENTS}",
    ),
    Explanation(
        "With `--agent-index`, the other files number the agents differently from the database. The harness therefore "
        "checks only which records share an agent.",
        ["database/info_agent/logical_index/(one|all|swap)"],
        unless="(csv/agent_info|json/agents)/.*",
        when=lambda fault: any("logical_node_id" in (row.values["extdata"] or "") for row in fault.table.rows),
    ),
    Explanation(
        "The call moves to another domain of the same API, and its name still identifies the function.",
        ["csv/(hip|hsa)_api/Domain/(one|swap)"],
    ),
    Explanation(
        "rocprofv3 uses these track names only as display labels. The events on each track still identify their "
        "thread.",
        ["trace/track:other/name/all"],
        when=lambda fault: all(row.values["name"].startswith("THREAD ") for row in fault.edit.changes),
    ),
    Explanation(
        "When every row has an unknown name for the copy direction, the harness assumes that a later version renamed "
        "it. No other file of this run has the arguments.",
        [r"database/arg:HIP_[^/]+/value\.kind/all"],
        unless="json/.*",
    ),
    Explanation(
        "The call loses an argument, and gains one with another name. A HIP version may rename a parameter, so the "
        "harness only warns if the ledger has the lost argument.",
        ["database/arg:HIP_[^/]+/(name/(one|swap)|event_id/swap)"],
        unless="json/.*",
    ),
    Explanation(
        "Neither another file nor the ledger has this argument of this call, and no record of a kernel or a copy "
        "repeats its value.",
        [r"database/arg:HIP_[^/]+/value\.(flags|ptr|function_address/all)"],
        unless="json/.*",
        when_in_run=conditions.ledger_lacks_the_argument,
    ),
)
