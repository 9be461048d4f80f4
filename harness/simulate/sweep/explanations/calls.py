"""Explains why some faults in the records of API calls and their arguments cannot be detected."""

from harness.simulate.activity import LARGEST_KERNEL_COPY
from harness.simulate.sweep.explanations import conditions
from harness.simulate.sweep.explanations.explanation import ANY_KIND, LEDGER_EVENTS, OUTPUT_ARGUMENTS, Explanation

_UNCHECKED_ARGUMENTS = (
    r"(attr|\w+_out|device|deviceId|dptr|flags|func|len|mem_pool|pbase|pi|pool_props|psize|ptr|runtimeVersion|value"
    "|startEvent|stopEvent)"
)
"""Matches the HIP arguments that no record of a kernel or a copy repeats."""

EXPLANATIONS = (
    Explanation(
        "An argument's type comes from the API's header file, which is not among the run's files.",
        [f"database/arg{ANY_KIND}/type", r"json/\w+/type\.\w+"],
    ),
    Explanation(
        "No other source has this argument, and no recorded kernel or copy depends on it.",
        [
            "(database|both)/arg:(pthread|numa)/value[^/]+",
        ],
        unless_recorded_elsewhere=True,
    ),
    Explanation(
        "This is an output argument of the call. The ledger does not record it, and no recorded kernel or copy "
        "depends on it.",
        [rf"both/arg:(?!ucx|rocm_ompt_api)[^/]+/value\.{OUTPUT_ARGUMENTS}"],
        unless=rf"ledger/event:call/field\.{OUTPUT_ARGUMENTS}",
    ),
    Explanation(
        "This run's ledger has only totals, so only the profiler records the arguments and the order of individual "
        "calls.",
        ["both/arg:[^/]+/value[^/]+", "both/region:[^/]+/name_id/swap"],
        unless=LEDGER_EVENTS,
    ),
    Explanation(
        "When every row has an unknown name for the copy direction, the harness assumes that a later version renamed "
        "it. Each copy's source and destination are still checked.",
        [r"both/arg:(?!rocm_ompt_api)[^/]+/value\.kind/all", "both/memory_copy/name_id/all"],
    ),
    Explanation(
        "The profiler chooses these ids. After the edit they are still unique, in order, and equal in all files.",
        ["both/event:[^/]+/stack_id/all", "both/kernel_dispatch/dispatch_id/all"],
    ),
    Explanation(
        "The profiler leaves this id at 0 for all regions of this category, so no kernel or copy refers to them.",
        ["both/event:[^/]+/(parent_)?stack_id"],
        when=conditions.is_empty,
    ),
    Explanation(
        "Only the trace has the arguments of these calls, so there is nothing to compare them with.",
        [r"trace/slice:(pthread|numa)/args\.(?!begin_ns|end_ns|corr_id)[^/]+"],
        unless="database/arg:(pthread|numa)/.*",
    ),
    Explanation(
        "After this time moves by 1 ms, the call is still within the interval that the ledger gives for it, or the "
        "ledger does not list the call.",
        [f"both/(region|memory_allocate){ANY_KIND}/(start|end)/one"],
    ),
    Explanation(
        "This region starts at boot because of the known defect region-start-corrupted, so the report already shows "
        "that its duration is wrong.",
        ["(database|both)/region:host/(start|end)"],
        when=lambda fault: all(row.values["start"] < 10**9 for row in fault.edit.changes),
    ),
    Explanation(
        "A legacy trace and the database read the clock separately, and a difference of 1 ms is within "
        "`max_region_skew_ns`.",
        ["database/region:(host|pthread|numa)/(start|end)/one"],
        unless_recorded_elsewhere=True,
    ),
    Explanation(
        "This run has no ledger, so only the profiler records which calls and regions the program ran, and how long "
        "they took.",
        [
            "both/region:[^/]+/(name_id|rows/drop(-all)?|end/(all|swap))",
            "both/event:[^/]+/((parent_)?stack_id/null|parent_stack_id)",
            "both/event:MARKER_CORE_RANGE_API/stack_id",
        ],
        unless="ledger/.*",
    ),
    Explanation(
        "The ledger does not list the calls that compiler-generated code and the HIP runtime make.",
        [
            "both/region:(HIP_COMPILER|HSA)_[^/]+/(name_id|rows/drop(-all)?)",
            "both/event:HSA_[^/]+/(parent_)?stack_id/null",
        ],
    ),
    Explanation(
        "A cached trace puts these calls on a track that belongs to no thread, so only the database records which "
        "thread made them.",
        ["database/region:pthread/tid", "trace/slice:rocm/track/one"],
        unless="trace/slice:numa/.*",  # only a legacy trace has this category
    ),
    Explanation(
        "Only a library made HIP calls with an event argument, so the ledger lists no event. The recorded kernels and "
        "copies are still in a valid order.",
        [r"both/arg:[^/]+/value\.event"],
        unless=r"ledger/event:call/field\.event",
    ),
    Explanation(
        "This argument is a pointer. Some profilers record its address and others the value that it points to, so the "
        "ledger omits it. The harness still compares the kernels, and the handles that later calls receive.",
        [r"both/arg:[^/]+/value\.(args|pGraph|pGraphExec|pGraphNode|pDependencies|pNodeParams)"],
    ),
    Explanation(
        "This ledger does not record the mode of a stream capture, and no recorded kernel or copy depends on the mode.",
        [r"both/arg:(rocm_hip_api|HIP_\w+)/value\.mode"],
        unless=r"ledger/event:call/field\.mode",
    ),
    Explanation(
        "The ledger does not have this argument, because a library made the call or the workload does not record the "
        "argument. No record of a kernel or a copy repeats its value.",
        [rf"both/arg:(rocm_hip_api|HIP_\w+)/value\.{_UNCHECKED_ARGUMENTS}"],
        when_in_run=conditions.ledger_lacks_the_argument,
    ),
    Explanation(
        "A library made this call, so the ledger does not have its size. HIP performs such a small copy or fill with a "
        "kernel, and a kernel's record has no size either.",
        [r"both/arg:(rocm_hip_api|HIP_\w+)/value\.sizeBytes/(one|swap)"],
        when=lambda fault: any(int(row.values["value.sizeBytes"]) <= LARGEST_KERNEL_COPY for row in fault.edit.changes),
        when_in_run=conditions.ledger_lacks_the_argument,
    ),
    Explanation(
        "A library launched this kernel, so the ledger does not have the launch. The dispatch still has at least as "
        "much LDS as the launch call requests.",
        [r"both/arg:(rocm_hip_api|HIP_\w+)/value\.sharedMemBytes/one"],
        when_in_run=conditions.ledger_lacks_the_argument,
    ),
)
