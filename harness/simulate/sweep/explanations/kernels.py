"""Explains why some faults in the records of kernels and copies cannot be detected."""

from harness.simulate.sweep.explanations import conditions
from harness.simulate.sweep.explanations.explanation import ANY_KIND, LEDGER_EVENTS, Explanation

EXPLANATIONS = (
    Explanation(
        "Each file may number the queues in its own way. The kernels that shared a queue before the edit still share "
        "a queue.",
        [
            "database/kernel_dispatch/queue_id/all",
            r"trace/slice:kernel_dispatch/args\.queue/all",
            "csv/kernel/Queue_Id/all",
            r"json/kernel_dispatch/dispatch_info\.queue_id\.handle/all",
        ],
    ),
    Explanation(
        "This value comes from the GPU code object, which is not among the run's files.",
        [
            "database/info_code_object/(uri|storage_type|load_base|load_size|load_delta|extdata)",
            "database/info_kernel_symbol/(kernel_name/(one|all|swap)|kernel_object|(group|private)_segment_size/null)",
            "database/info_kernel_symbol/(kernarg_segment_size|kernarg_segment_alignment|extdata)",
        ],
        unless_recorded_elsewhere=True,
    ),
    Explanation(
        "The register counts come from the GPU code object, and no other file of the run has them.",
        [r"database/info_kernel_symbol/\w+gpr_count"],
        unless=r"(?i).*gpr_count",
        unless_recorded_elsewhere=True,
    ),
    Explanation(
        "The HIP runtime chooses a kernel's queue, and only the profiler records which queue it chose.",
        ["both/kernel_dispatch/queue_id/(one|all|swap)"],
    ),
    Explanation(
        "The HIP runtime chooses the launch sizes of its internal kernels, and the new size is plausible.",
        [r"both/kernel_dispatch/((grid|workgroup)_size_x|(group|private)_segment_size)/(one|all|swap)"],
        when=conditions.is_runtime_kernel,
    ),
    Explanation(
        "Only the profiler measures the time of a kernel, a copy or a sample. The events are still in a valid order "
        "after this time moves by 1 ms.",
        [f"both/(kernel_dispatch|memory_copy|sample(?!:UCX)){ANY_KIND}/(start|end|timestamp)/one"],
        unless_recorded_elsewhere=True,
    ),
    Explanation(
        "The host address of a copy may be that of the HIP runtime's staging buffer, and only the database records "
        "the address.",
        ["database/memory_copy/(src|dst)_address/(one|swap)"],
        unless=rf"(trace/slice:[^/]+/args\.(src|dst)_address|{LEDGER_EVENTS})",
    ),
    Explanation(
        "A dispatch may use more scratch memory or LDS than its kernel symbol declares, and the new size is plausible.",
        ["both/kernel_dispatch/(group|private)_segment_size/(one|all)"],
    ),
    Explanation(
        "The ledger has each kernel's name but not its address. After the edit, all launches of one address still run "
        "the same kernel.",
        [r"both/arg:[^/]+/value\.function_address/(one|all)"],
    ),
    Explanation(
        "A library made this copy, so the ledger does not list it. Its host address may be that of the HIP runtime's "
        "staging buffer, so the address need not match the call's argument.",
        ["both/memory_copy/(src|dst)_address/(one|all)"],
        when=conditions.is_host_end_of_a_copy,
        when_in_run=conditions.ledger_copies_are_small,
    ),
    Explanation(
        "The run has only one copy, so the edit removes this field from all copies. Some profiler versions do not "
        "record the field, and the harness accepts that.",
        [
            "both/memory_copy/(src|dst)_address/null",
            r"trace/slice:rocm_hip_stream\.copy/args\.(bytes|(src|dst)_address|stream_id)/null",
        ],
        when=conditions.is_the_only_row,
    ),
    Explanation(
        "The run has only one copy, so the edit renames the category of all copies. The harness identifies copies by "
        "their table, because a later profiler version may rename the category.",
        ["database/event:(?i:(rocm_)?memory_copy)/category_id/one"],
        when=conditions.is_the_only_row,
    ),
)
