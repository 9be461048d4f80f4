"""Explains why some faults in the ledger's HIP calls, kernels, copies and allocations cannot be detected."""

from harness.simulate.sweep.explanations import conditions
from harness.simulate.sweep.explanations.explanation import ANY_KIND, Explanation

EXPLANATIONS = (
    Explanation(
        "The fault changes a performance measurement in the ledger, such as a bandwidth. The workload makes this "
        "measurement itself, and the profiler records nothing to compare it with, so no check fails.",
        [
            r"ledger/measurements/(name|value|unit|rows/double)",
            r"ledger/measurements\.labels/(executor|model|bytes|load)",
        ],
    ),
    Explanation(
        "The fault removes optional fields or events from the ledger. A ledger is allowed to omit them, and the "
        "harness then compares fewer details. The totals still match, so no check fails.",
        [
            f"ledger/event{ANY_KIND}/([^/]+/null|rows/drop(-all)?)",
            f"ledger/events{ANY_KIND}/(kind|left_out|rows/drop-all)",
            rf"ledger/events\.labels{ANY_KIND}/rows/drop(-all)?",
            rf"ledger/events\.fields{ANY_KIND}/value",
            "ledger/events:copy[^/]*/name",
            "ledger/gpus/rows",
        ],
    ),
    Explanation(
        "The fault relabels copies in the ledger as host-to-host copies, or as copies on another GPU's stream. The "
        "harness compares such copies only by their totals. The totals are unchanged, so no check fails.",
        [r"ledger/events\.labels:copy/(gpu|destination/one)"],
    ),
    Explanation(
        "The fault replaces all GPUs in the ledger with GPUs that this machine does not have. The harness gives a "
        "warning and checks the most active GPUs instead, so no check fails.",
        ["ledger/gpus/value/all"],
    ),
    Explanation(
        "The fault changes the ledger's totals of memory copies. This run did not trace copies, and the XGMI and PCIe "
        "counters give only an upper limit for the bytes copied, so no check fails.",
        ["ledger/copies"],
        unless="database/memory_copy/.*",
    ),
    Explanation(
        "The fault makes an event's end time in the ledger later. That time means only that the event had finished by "
        "then. A later time is also true, so no check fails.",
        [f"ledger/event{ANY_KIND}/end/(one|all)"],
    ),
    Explanation(
        "The fault adds 1 ms to the ledger's earliest possible start time for a kernel or copy. The recorded start is "
        "still after that time, so no check fails.",
        ["ledger/event:(copy|kernel)[^/]*/start/one"],
    ),
    Explanation(
        "The fault changes an allocation in the ledger. The profiler did not trace allocations in this run, so there "
        "is no record to compare it with. As a result, no check fails.",
        [r"ledger/events?(\.\w+)?:allocation"],
        unless="database/memory_allocate.*",
    ),
    Explanation(
        "The fault changes the size, source or destination of a copy within one GPU in the ledger. HIP performs such a "
        "copy with a kernel, and the profiler's kernel records do not have these fields, so no check fails.",
        [r"ledger/event:copy\.within_a_gpu/field\.(\w+_address|bytes)", r"ledger/events\.labels:copy\.within_a_gpu"],
    ),
    Explanation(
        "The fault changes a copy's host address in the ledger to an address outside pinned memory. HIP copies "
        "unpinned memory through a staging buffer, so the profiler may rightly record a different address. As a "
        "result, no check fails.",
        [r"ledger/event:copy/field\.\w+_address/one"],
        when=conditions.is_host_address,
    ),
    Explanation(
        "The fault renumbers all streams in the ledger. The profiler numbers streams in its own way, so the harness "
        "compares only which kernels and copies share a stream. That is unchanged, so no check fails.",
        [r"ledger/event:(copy|kernel)[^/]*/field\.stream/all"],
    ),
    Explanation(
        "The fault changes the return value of a HIP call in the ledger. None of the profiler's files in this run has "
        "return values, so no check fails.",
        ["ledger/event:call/result"],
        unless=r"json/hip_api/retval.*",
    ),
    Explanation(
        "The fault changes the `result` field of a kernel, copy or allocation in the ledger. This field only repeats "
        "the return value of the HIP call. The harness reads the value from the call's own entry, so no check fails.",
        ["ledger/event:(copy|kernel|allocation)[^/]*/result"],
    ),
    Explanation(
        "The fault changes the workload's start or end time in the ledger. The harness compares these times with the "
        "profiler's region around the whole program. rocprofv3 records no such region, so no check fails.",
        ["ledger/top/(started|ended|rows/backward)"],
        unless="database/region:host/.*",
    ),
    Explanation(
        "The fault relabels a GPU allocation as host memory in the ledger. The profiler then seems to have recorded an "
        "extra GPU allocation. The HIP runtime may make extra allocations of its own, so no check fails.",
        [r"ledger/events\.labels:allocation/gpu/one"],
        when=lambda fault: all(new[0]["gpu"] == "host" for new in fault.edit.changes.values()),
    ),
    Explanation(
        "The fault changes a kernel's dynamic LDS size in the ledger. The profiler's kernel records have only the sum "
        "of static and dynamic LDS. The harness compares the launch call's `sharedMemBytes` argument instead, which is "
        "unchanged, so no check fails.",
        [r"ledger/event:kernel/field\.dynamic_lds"],
    ),
    Explanation(
        "The fault changes the workload's start or end time in the ledger. The harness uses these times only when it "
        "checks regions. This ledger lists no regions, so no check fails.",
        ["ledger/top/(started|ended|rows/backward)"],
        when=lambda fault: not any("regions" in table.name for source in fault.changes for table in source.tables),
    ),
    Explanation(
        "The fault makes the ledger name a GPU that is not in `run.json`. The harness cannot look up the profiler's "
        "index for an unknown GPU, so it accepts any index. As a result, no check fails.",
        [
            "ledger/gpus/value/one",
            "ledger/kernels_by_gpu/key/one",
            r"ledger/events\.labels:(kernel|allocation)/gpu/all",
        ],
    ),
    Explanation(
        "The fault removes the only entry of `kernels_by_gpu` from the ledger. That field is optional, and each "
        "individual kernel still has the right GPU, so no check fails.",
        ["ledger/kernels_by_gpu/(key/null|rows/drop)"],
        when=conditions.is_the_only_row,
    ),
    Explanation(
        "The fault changes the MPI rank in the ledger. This program makes no MPI calls, so its files are matched by "
        "process id. The rank is not used, so no check fails.",
        ["ledger/top/rank"],
        unless="database/region:mpi/.*",
    ),
    Explanation(
        "The fault changes the ledger's totals of calls or copies. These totals are only minimums here, because the "
        "workload uses a library that makes additional HIP calls. The profiler still recorded at least as many as the "
        "ledger lists, so no check fails.",
        ["ledger/calls/(key|value|rows/drop(-all)?)", "ledger/copies/(count/one|rows)"],
        when_in_run=conditions.ledger_has_libraries,
    ),
    Explanation(
        "The fault renames or duplicates an entry in the ledger's list of libraries that call HIP. As long as that "
        "list is not empty, the harness treats the ledger's totals as minimums. The comparison is unchanged, so no "
        "check fails.",
        ["ledger/libraries/(value/one|rows/double)"],
    ),
    Explanation(
        "The fault changes the size, source or destination of small copies in the ledger. HIP performs small copies "
        "with kernels, and the profiler's kernel records do not have these fields, so no check fails.",
        [
            "ledger/copies/(bytes|source|destination)",
            r"ledger/event:copy/field\.(bytes|\w+_address)",
            r"ledger/events\.labels:copy/(source|destination)",
        ],
        when_in_run=conditions.ledger_copies_are_small,
    ),
)
