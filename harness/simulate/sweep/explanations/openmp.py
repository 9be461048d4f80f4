"""Explains why some faults in OpenMP events cannot be detected."""

from harness.simulate.sweep.explanations.explanation import Explanation

_CHOSEN_BY_THE_RUNTIME = (
    r"(\w+_data|codeptr_ra|encountering_task_frame|wait_id|hint|impl|work_type|invoker\w*|classification|properties)"
)

EXPLANATIONS = (
    Explanation(
        "The OpenMP runtime chooses this value, or the profiler derives it from the runtime's data. The workload "
        "cannot know the value, so the ledger does not have it.",
        [rf"both/arg:rocm_ompt_api/value\.{_CHOSEN_BY_THE_RUNTIME}"],
    ),
    Explanation(
        "The kind of barrier that the OpenMP runtime reports depends on the runtime's version and on the compiler.",
        [r"both/arg:rocm_ompt_api/value\.kind/(one|swap|null)"],
        when=lambda fault: all("barrier" in row.values["value.kind"] for row in fault.edit.changes),
    ),
    Explanation(
        "When every row has an unknown name for an OpenMP constant, the harness assumes that a later version renamed "
        "the constant.",
        [r"both/arg:rocm_ompt_api/value\.(kind|thread_type|endpoint|prior_task_status)/all"],
    ),
)
