"""Explains why some faults in sampled call stacks cannot be detected."""

from harness.simulate.sweep.explanations.explanation import Explanation

EXPLANATIONS = (
    Explanation(
        "The removed annotation repeats the name of the stack frame, and the slice still has that name.",
        [r"trace/slice:timer_sampling/args\.name/null"],
    ),
    Explanation(
        "Both intervals belong to the same function, and the harness compares the samples only with the function's "
        "total CPU time.",
        [r"ledger/event:stack/field\.cpu_ns/swap"],
    ),
    Explanation(
        "The ledger's interval for this call stack becomes 1 ms shorter, and the samples inside the interval are "
        "still compared.",
        ["ledger/event:stack/start/one"],
    ),
    Explanation(
        "The edit changes only the profiler's own thread index in the track's name. The thread id in the name is "
        "unchanged.",
        [r"database/(track/name_id|string:track\.name_id/string)/all", "trace/track:other/name/all"],
        when=lambda fault: all("(S) " in row.values[fault.edit.column] for row in fault.edit.changes),
    ),
)
