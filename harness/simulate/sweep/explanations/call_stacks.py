"""Explains why some faults in sampled call stacks cannot be detected."""

from harness.simulate.sweep.explanations.explanation import Explanation

EXPLANATIONS = (
    Explanation(
        "The fault removes the annotation that names a sampled stack frame. The slice itself has the same name, so "
        "nothing is lost and no check fails.",
        [r"trace/slice:timer_sampling/args\.name/null"],
    ),
    Explanation(
        "The fault swaps the CPU times of two of the ledger's intervals in the same function. The harness compares the "
        "samples only with the function's total CPU time. That total is unchanged, so no check fails.",
        [r"ledger/event:stack/field\.cpu_ns/swap"],
    ),
    Explanation(
        "The fault delays by 1 ms the time at which the ledger says that a call stack began. The samples in the "
        "shorter interval still have that call stack, so no check fails.",
        ["ledger/event:stack/start/one"],
    ),
    Explanation(
        "The fault changes the thread index in the name of a sampling track. The profiler chooses this index itself, "
        "and the thread id in the name is still correct, so no check fails.",
        [r"database/(track/name_id|string:track\.name_id/string)/all", "trace/track:other/name/all"],
        when=lambda fault: all("(S) " in row.values[fault.edit.column] for row in fault.edit.changes),
    ),
)
