"""Explains why some faults in RCCL calls cannot be detected."""

from harness.simulate.sweep.explanations.explanation import Explanation

EXPLANATIONS = (
    Explanation(
        "The fault changes an argument or the return value of an RCCL call in the ledger. rocprofiler-sdk does not "
        "report these values, so the profiler's files have nothing to compare them with. As a result, no check fails.",
        [r"ledger/event:rccl/(result|field\.(sendbuff|recvbuff|comm|stream|root|peer|op|ndev))"],
        unless="database/arg:(?i:.*rccl).*",
    ),
    Explanation(
        "The fault changes the GPU that the ledger names for some RCCL calls. The harness uses that name only to group "
        "the calls by GPU. The groups are unchanged, so no check fails.",
        [r"ledger/events\.labels:rccl/gpu/(one|all)"],
    ),
    Explanation(
        "The fault removes the correlation id of an RCCL call. The id is optional, and no kernel or copy refers to it, "
        "so no check fails.",
        ["both/event:rocm_rccl_api/stack_id/null"],
    ),
)
