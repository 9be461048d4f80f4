"""Explains why some faults in OpenMP events cannot be detected."""

from harness.simulate.sweep.explanations.explanation import Explanation

_CHOSEN_BY_THE_RUNTIME = (
    r"(\w+_data|codeptr_ra|encountering_task_frame|wait_id|hint|impl|work_type|invoker\w*|classification|properties)"
)

EXPLANATIONS = (
    Explanation(
        "The fault changes an OpenMP event's argument that is internal to the runtime, such as `wait_id`. The workload "
        "cannot know this value or record it in its ledger, so no check fails.",
        [rf"both/arg:rocm_ompt_api/value\.{_CHOSEN_BY_THE_RUNTIME}"],
    ),
    Explanation(
        "The fault changes the kind of an OpenMP barrier. The reported kind depends on the compiler and on the version "
        "of the OpenMP runtime, so the harness expects no particular kind. As a result, no check fails.",
        [r"both/arg:rocm_ompt_api/value\.kind/(one|swap|null)"],
        when=lambda fault: all("barrier" in row.values["value.kind"] for row in fault.edit.changes),
    ),
    Explanation(
        "The fault replaces the name of an OpenMP constant, such as the thread type, with an unknown name in every "
        "event. A later version could rename the constants in the same way, so no check fails.",
        [r"both/arg:rocm_ompt_api/value\.(kind|thread_type|endpoint|prior_task_status)/all"],
    ),
)
