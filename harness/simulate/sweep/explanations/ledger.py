"""Explains why some faults in the ledger's HIP calls, kernels, copies and allocations cannot be detected."""

from harness.simulate.sweep.explanations import conditions
from harness.simulate.sweep.explanations.explanation import ANY_KIND, Explanation

EXPLANATIONS = (
    Explanation(
        "The workload makes this measurement itself, and the profiler records nothing to compare it with.",
        [
            r"ledger/measurements/(name|value|unit|rows/double)",
            r"ledger/measurements\.labels/(executor|model|bytes|load)",
        ],
    ),
    Explanation(
        "A ledger may omit a field or some of its events. The harness then checks fewer details, and still compares "
        "the totals.",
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
        "After the edit, the ledger lists these copies as host-to-host copies, or on another GPU's stream. The "
        "harness compares only the totals of such copies.",
        [r"ledger/events\.labels:copy/(gpu|destination/one)"],
    ),
    Explanation(
        "The harness warns that the ledger's GPUs are not on this machine, and checks the most active GPUs instead.",
        ["ledger/gpus/value/all"],
    ),
    Explanation(
        "This run did not trace copies, and the link counters give only an upper limit for the bytes that were copied.",
        ["ledger/copies"],
        unless="database/memory_copy/.*",
    ),
    Explanation(
        "The ledger's end time only promises that the event had finished by then, so a later time is also correct.",
        [f"ledger/event{ANY_KIND}/end/(one|all)"],
    ),
    Explanation(
        "The kernel or copy began more than 1 ms after the ledger's start time, so a start time that is 1 ms later is "
        "also correct.",
        ["ledger/event:(copy|kernel)[^/]*/start/one"],
    ),
    Explanation(
        "This run did not trace allocations. The HIP calls that made the allocations are still compared with the "
        "ledger.",
        [r"ledger/events?(\.\w+)?:allocation"],
        unless="database/memory_allocate.*",
    ),
    Explanation(
        "HIP performed this copy with a kernel, and a kernel's record has no source, destination or size. The "
        "arguments of the HIP call are still compared.",
        [r"ledger/event:copy\.within_a_gpu/field\.(\w+_address|bytes)", r"ledger/events\.labels:copy\.within_a_gpu"],
    ),
    Explanation(
        "After the edit, the host address is outside the pinned memory. HIP copies unpinned memory through a staging "
        "buffer, so the recorded address may differ.",
        [r"ledger/event:copy/field\.\w+_address/one"],
        when=conditions.is_host_address,
    ),
    Explanation(
        "The profiler numbers the streams in its own way. The kernels and copies that shared a stream before the edit "
        "still share a stream.",
        [r"ledger/event:(copy|kernel)[^/]*/field\.stream/all"],
    ),
    Explanation(
        "None of the profiler's files records the return value of a HIP call.",
        ["ledger/event:call/result"],
        unless=r"json/hip_api/retval.*",
    ),
    Explanation(
        "This field repeats the return value of the HIP call that started the kernel, copy or allocation. The harness "
        "reads that value from the call's own row.",
        ["ledger/event:(copy|kernel|allocation)[^/]*/result"],
    ),
    Explanation(
        "The harness compares the workload's start and end with the region that spans the whole program, and "
        "rocprofv3 records no such region.",
        ["ledger/top/(started|ended|rows/backward)"],
        unless="database/region:host/.*",
    ),
    Explanation(
        "After the edit, the ledger lists this allocation as host memory. The recorded GPU allocation is still "
        "accepted, because the HIP runtime may make allocations that the ledger does not list.",
        [r"ledger/events\.labels:allocation/gpu/one"],
        when=lambda fault: all(new[0]["gpu"] == "host" for new in fault.edit.changes.values()),
    ),
    Explanation(
        "No file records a kernel's dynamic LDS separately from its static LDS. The harness compares the "
        "`sharedMemBytes` argument of the launch call instead.",
        [r"ledger/event:kernel/field\.dynamic_lds"],
    ),
    Explanation(
        "The harness uses the workload's start and end only to check regions, and this ledger lists no regions.",
        ["ledger/top/(started|ended|rows/backward)"],
        when=lambda fault: not any("regions" in table.name for source in fault.changes for table in source.tables),
    ),
    Explanation(
        "After the edit, the ledger names a GPU that is not in `run.json`. The harness then cannot tell the "
        "profiler's number for that GPU, and accepts any number.",
        [
            "ledger/gpus/value/one",
            "ledger/kernels_by_gpu/key/one",
            r"ledger/events\.labels:(kernel|allocation)/gpu/all",
        ],
    ),
    Explanation(
        "A ledger may omit `kernels_by_gpu`. The harness still compares the GPU of each individual kernel.",
        ["ledger/kernels_by_gpu/(key/null|rows/drop)"],
        when=conditions.is_the_only_row,
    ),
    Explanation(
        "The program makes no MPI calls, so the profiler names its files by process id, and the ledger's rank is only "
        "a label.",
        ["ledger/top/rank"],
        unless="database/region:mpi/.*",
    ),
    Explanation(
        "The workload uses a library that makes its own HIP calls, so the ledger's totals are only lower limits. The "
        "profiler's totals still reach these limits, and the individual calls are still compared.",
        ["ledger/calls/(key|value|rows/drop(-all)?)", "ledger/copies/(count/one|rows)"],
        when_in_run=conditions.ledger_has_libraries,
    ),
    Explanation(
        "The edited ledger still lists a library, and any library makes the ledger's totals lower limits.",
        ["ledger/libraries/(value/one|rows/double)"],
    ),
    Explanation(
        "These copies are so small that HIP performed them with kernels, and a kernel's record has no source, "
        "destination or size. The arguments of the HIP calls are still compared.",
        [
            "ledger/copies/(bytes|source|destination)",
            r"ledger/event:copy/field\.(bytes|\w+_address)",
            r"ledger/events\.labels:copy/(source|destination)",
        ],
        when_in_run=conditions.ledger_copies_are_small,
    ),
)
