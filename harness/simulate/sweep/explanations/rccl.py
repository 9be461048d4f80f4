"""Explains why some faults in RCCL calls cannot be detected."""

from harness.simulate.sweep.explanations.explanation import Explanation

EXPLANATIONS = (
    Explanation(
        "rocprofiler-sdk does not report the arguments or return values of RCCL calls, so none of the profiler's "
        "files has this value.",
        [r"ledger/event:rccl/(result|field\.(sendbuff|recvbuff|comm|stream|root|peer|op|ndev))"],
        unless="database/arg:(?i:.*rccl).*",
    ),
    Explanation(
        "The harness uses this label only to group the RCCL calls by GPU, and the edit leaves the groups unchanged.",
        [r"ledger/events\.labels:rccl/gpu/(one|all)"],
    ),
    Explanation(
        "No kernel or copy refers to an RCCL call's correlation id, and a call need not have an id.",
        ["both/event:rocm_rccl_api/stack_id/null"],
    ),
)
