"""Explains why some faults in the records of kernels and copies cannot be detected."""

from harness.simulate.sweep.explanations import conditions
from harness.simulate.sweep.explanations.explanation import ANY_KIND, LEDGER_EVENTS, Explanation

EXPLANATIONS = (
    Explanation(
        "The fault renumbers all queues in one file. Each file may number the queues in its own way. The same kernels "
        "still share a queue, so no check fails.",
        [
            "database/kernel_dispatch/queue_id/all",
            r"trace/slice:kernel_dispatch/args\.queue/all",
            "csv/kernel/Queue_Id/all",
            r"json/kernel_dispatch/dispatch_info\.queue_id\.handle/all",
        ],
    ),
    Explanation(
        "The fault changes a property of a GPU code object or kernel symbol. Only the code object itself could show "
        "the right value. It is not among the run's files, so no check fails.",
        [
            "database/info_code_object/(uri|storage_type|load_base|load_size|load_delta|extdata)",
            "database/info_kernel_symbol/(kernel_name/(one|all|swap)|kernel_object|(group|private)_segment_size/null)",
            "database/info_kernel_symbol/(kernarg_segment_size|kernarg_segment_alignment|extdata)",
        ],
        unless_recorded_elsewhere=True,
    ),
    Explanation(
        "The fault changes a kernel's register count in the database. No other file of this run has register counts, "
        "so no check fails.",
        [r"database/info_kernel_symbol/\w+gpr_count"],
        unless=r"(?i).*gpr_count",
        unless_recorded_elsewhere=True,
    ),
    Explanation(
        "The fault moves kernels to another queue in all the profiler's files. The HIP runtime chooses the queue, and "
        "the workload cannot record that choice in its ledger, so no check fails.",
        ["both/kernel_dispatch/queue_id/(one|all|swap)"],
    ),
    Explanation(
        "The fault changes the grid, workgroup or memory size of one of HIP's internal kernels. The HIP runtime "
        "chooses these sizes, so the ledger does not have them. The new size is plausible, so no check fails.",
        [r"both/kernel_dispatch/((grid|workgroup)_size_x|(group|private)_segment_size)/(one|all|swap)"],
        when=conditions.is_runtime_kernel,
    ),
    Explanation(
        "The fault moves one timestamp of a kernel, copy or sample by 1 ms in all the profiler's files. Only the "
        "profiler measures this time, and the events are still in a valid order, so no check fails.",
        [f"both/(kernel_dispatch|memory_copy|sample(?!:UCX)){ANY_KIND}/(start|end|timestamp)/one"],
        unless_recorded_elsewhere=True,
    ),
    Explanation(
        "The fault changes a copy's source or destination address in the database. No other file records the address. "
        "It may also differ from the HIP call's argument, because HIP can copy through a staging buffer, so no check "
        "fails.",
        ["database/memory_copy/(src|dst)_address/(one|swap)"],
        unless=rf"(trace/slice:[^/]+/args\.(src|dst)_address|{LEDGER_EVENTS})",
    ),
    Explanation(
        "The fault changes the scratch or LDS size of a kernel dispatch. A dispatch may use more of this memory than "
        "its kernel symbol declares. The new size is plausible, so no check fails.",
        ["both/kernel_dispatch/(group|private)_segment_size/(one|all)"],
    ),
    Explanation(
        "The fault changes the function address in kernel launch calls. The ledger has kernel names but no addresses. "
        "Each address still belongs to only one kernel, so no check fails.",
        [r"both/arg:[^/]+/value\.function_address/(one|all)"],
    ),
    Explanation(
        "The fault changes the host address of a copy that a library made. The ledger does not list this copy. The "
        "address may also differ from the HIP call's argument, because HIP can copy through a staging buffer, so no "
        "check fails.",
        ["both/memory_copy/(src|dst)_address/(one|all)"],
        when=conditions.is_host_end_of_a_copy,
        when_in_run=conditions.ledger_copies_are_small,
    ),
    Explanation(
        "The fault removes a field, such as an address, from the only memory copy in the run. The file then looks like "
        "the output of a profiler version that never records this field, so no check fails.",
        [
            "both/memory_copy/(src|dst)_address/null",
            r"trace/slice:rocm_hip_stream\.copy/args\.(bytes|(src|dst)_address|stream_id)/null",
        ],
        when=conditions.is_the_only_row,
    ),
    Explanation(
        "The fault renames the category of the only memory copy in the run. The file then looks like the output of a "
        "profiler version that uses another category name. The harness recognises copies by their table, so no check "
        "fails.",
        ["database/event:(?i:(rocm_)?memory_copy)/category_id/one"],
        when=conditions.is_the_only_row,
    ),
)
