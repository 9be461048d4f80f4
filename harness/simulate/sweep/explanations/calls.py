"""Explains why some faults in the records of API calls and their arguments cannot be detected."""

from harness.simulate.activity import LARGEST_KERNEL_COPY
from harness.simulate.sweep.explanations import conditions
from harness.simulate.sweep.explanations.explanation import ANY_KIND, LEDGER_EVENTS, OUTPUT_ARGUMENTS, Explanation

_UNCHECKED_ARGUMENTS = (
    r"(attr|\w+_out|device|deviceId|dptr|flags|func|len|mem_pool|pbase|pi|pool_props|psize|ptr|runtimeVersion|value"
    "|startEvent|stopEvent)"
)
"""Matches the names of the HIP arguments whose values do not also appear in the record of a kernel or a copy."""

EXPLANATIONS = (
    Explanation(
        "The fault changes the C type that is recorded for a call argument. Only the API's header file could show the "
        "right type. The header is not among the run's files, so no check fails.",
        [f"database/arg{ANY_KIND}/type", r"json/\w+/type\.\w+"],
    ),
    Explanation(
        "The fault changes an argument of a pthread or NUMA call. No other file has this argument, and no kernel or "
        "copy depends on it, so no check fails.",
        [
            "(database|both)/arg:(pthread|numa)/value[^/]+",
        ],
        unless_recorded_elsewhere=True,
    ),
    Explanation(
        "The fault changes a value that a call returns through a pointer, such as the device count. The ledger does "
        "not record this value, and no kernel or copy depends on it, so no check fails.",
        [rf"both/arg:(?!ucx|rocm_ompt_api)[^/]+/value\.{OUTPUT_ARGUMENTS}"],
        unless=rf"ledger/event:call/field\.{OUTPUT_ARGUMENTS}",
    ),
    Explanation(
        "The fault changes a call's argument, or swaps the names of two calls, in all the profiler's files. This run's "
        "ledger has only totals and does not list individual calls. It cannot contradict the change, so no check "
        "fails.",
        ["both/arg:[^/]+/value[^/]+", "both/region:[^/]+/name_id/swap"],
        unless=LEDGER_EVENTS,
    ),
    Explanation(
        "The fault gives the direction of every copy an unknown name. A later profiler version could rename the "
        "directions in the same way, so the harness accepts the name. Each copy's source and destination are still "
        "correct, so no check fails.",
        [r"both/arg:(?!rocm_ompt_api)[^/]+/value\.kind/all", "both/memory_copy/name_id/all"],
    ),
    Explanation(
        "The fault renumbers all correlation ids or all dispatch ids. The profiler is free to choose these ids. They "
        "are still unique, in order and equal in all files, so no check fails.",
        ["both/event:[^/]+/stack_id/all", "both/kernel_dispatch/dispatch_id/all"],
    ),
    Explanation(
        "The fault changes a region's `stack_id` or `parent_stack_id`. The profiler does not use this id for regions "
        "of this category, and leaves it at 0. No kernel or copy refers to the id, so no check fails.",
        ["both/event:[^/]+/(parent_)?stack_id"],
        when=conditions.is_empty,
    ),
    Explanation(
        "The fault changes an argument of a pthread or NUMA call in the trace. No other file has the arguments of "
        "these calls, so no check fails.",
        [r"trace/slice:(pthread|numa)/args\.(?!begin_ns|end_ns|corr_id)[^/]+"],
        unless="database/arg:(pthread|numa)/.*",
    ),
    Explanation(
        "The fault moves the start or end of one call by 1 ms. Either the call is still within the time interval that "
        "the ledger gives for it, or the ledger does not list the call. In both cases no check fails.",
        [f"both/(region|memory_allocate){ANY_KIND}/(start|end)/one"],
    ),
    Explanation(
        "The fault changes the start or end of a region whose start was already wrong, because of the known defect "
        "region-start-corrupted. The report already shows that the region's duration is wrong, so no further check "
        "fails.",
        ["(database|both)/region:host/(start|end)"],
        when=lambda fault: all(row.values["start"] < 10**9 for row in fault.edit.changes),
    ),
    Explanation(
        "The fault moves the start or end of one region by 1 ms in the database. The profiler reads the clock "
        "separately for a legacy trace and for the database, so their times may differ by up to `max_region_skew_ns`. "
        "The change is within that limit, so no check fails.",
        ["database/region:(host|pthread|numa)/(start|end)/one"],
        unless_recorded_elsewhere=True,
    ),
    Explanation(
        "The fault changes or removes calls or regions in all the profiler's files. This run has no ledger that could "
        "show what the program really did, so no check fails.",
        [
            "both/region:[^/]+/(name_id|rows/drop(-all)?|end/(all|swap))",
            "both/event:[^/]+/((parent_)?stack_id/null|parent_stack_id)",
            "both/event:MARKER_CORE_RANGE_API/stack_id",
        ],
        unless="ledger/.*",
    ),
    Explanation(
        "The fault changes or removes HSA calls or compiler-generated HIP calls. The workload does not make these "
        "calls itself, and its ledger does not list them, so no check fails.",
        [
            "both/region:(HIP_COMPILER|HSA)_[^/]+/(name_id|rows/drop(-all)?)",
            "both/event:HSA_[^/]+/(parent_)?stack_id/null",
        ],
    ),
    Explanation(
        "The fault assigns a pthread call to another thread or track. A cached trace does not record which thread made "
        "such a call. It cannot be compared with the database on this point, so no check fails.",
        ["database/region:pthread/tid", "trace/slice:rocm/track/one"],
        unless="trace/slice:numa/.*",  # only a legacy trace has this category
    ),
    Explanation(
        "The fault changes the `event` argument of a HIP call that a library made. The ledger does not list the "
        "library's calls, and the kernels and copies are still in a valid order, so no check fails.",
        [r"both/arg:[^/]+/value\.event"],
        unless=r"ledger/event:call/field\.event",
    ),
    Explanation(
        "The fault changes a pointer argument, such as `pGraph`. The ledger omits such arguments, because some "
        "profilers record the address and others record the value at that address. There is nothing to compare the "
        "argument with, so no check fails.",
        [r"both/arg:[^/]+/value\.(args|pGraph|pGraphExec|pGraphNode|pDependencies|pNodeParams)"],
    ),
    Explanation(
        "The fault changes the `mode` argument of a stream capture. This run's ledger does not record the mode, and no "
        "kernel or copy depends on it, so no check fails.",
        [r"both/arg:(rocm_hip_api|HIP_\w+)/value\.mode"],
        unless=r"ledger/event:call/field\.mode",
    ),
    Explanation(
        "The fault changes an argument of a HIP call in all the profiler's files. The workload did not record this "
        "argument in its ledger, and the kernel and copy records do not contain it either. There is nothing to compare "
        "it with, so no check fails.",
        [rf"both/arg:(rocm_hip_api|HIP_\w+)/value\.{_UNCHECKED_ARGUMENTS}"],
        when_in_run=conditions.ledger_lacks_the_argument,
    ),
    Explanation(
        "The fault changes the size argument of a small copy or memset that a library requested. The ledger does not "
        "list the library's calls. HIP performs such a small operation with a kernel, and kernel records have no byte "
        "count, so no check fails.",
        [r"both/arg:(rocm_hip_api|HIP_\w+)/value\.sizeBytes/(one|swap)"],
        when=lambda fault: any(int(row.values["value.sizeBytes"]) <= LARGEST_KERNEL_COPY for row in fault.edit.changes),
        when_in_run=conditions.ledger_lacks_the_argument,
    ),
    Explanation(
        "The fault changes the `sharedMemBytes` argument of a kernel launch that a library made. The ledger does not "
        "list the library's calls. The recorded dispatch still has at least the requested amount of LDS, so no check "
        "fails.",
        [r"both/arg:(rocm_hip_api|HIP_\w+)/value\.sharedMemBytes/one"],
        when_in_run=conditions.ledger_lacks_the_argument,
    ),
)
