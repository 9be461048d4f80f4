"""The invariants that each known defect breaks, its pattern, and whether it fails the check or only warns."""

from collections.abc import Callable
from typing import NamedTuple

from harness.checks.defects import gpu_work, program_end, regions
from harness.checks.defects.case import Case
from harness.checks.window import left_open
from harness.profiler.details import Mask


def _always(case: Case) -> bool:
    return True


def _never(case: Case) -> bool:
    return False


def _unless_about_gpus(case: Case) -> bool:
    """The defect falsifies a host region, which the rule sets of the GPU workloads are not about."""
    return not (case.facts.preset.workload and case.facts.preset.gpus_needed)


class Match(NamedTuple):
    defect: str
    invariants: str
    """The patterns of those that it breaks."""
    explains: Callable[[Case], Mask | bool] = _always
    """Whether a finding shows the defect's own pattern, or which rows of a violation do. The rest remain failures."""
    fails: Callable[[Case], bool] = _never
    """A defect fails a check whose rule set is about what it falsifies. The checks that hold for any run only warn."""


# The first row that explains a fault, and whose defect the profiler has, takes it.
MATCHES = (
    Match(
        "region-start-corrupted",
        "starts-with-process *-start-equal *-length-equal",
        regions.start_corrupted,
        _unless_about_gpus,
    ),
    Match("main-thread-unnamed", "*-thread-equal", regions.main_thread_unnamed),
    Match("threads-on-one-track", "*-thread-equal *-end-equal", regions.threads_on_one_track),
    Match("ended-thread-named", "*-thread-equal", regions.ended_thread_named),
    Match("database-lacks-regions", "*-in-database", regions.database_lacks_regions),
    Match("recursion-stored-once", "*-in-database *-end-equal *-length-equal", regions.recursion_stored_once),
    Match(
        "program-region-left-open", "span-ends", lambda case: program_end.is_only_open_span(case.recording, case.facts)
    ),
    Match("regions-left-open", "span-ends", lambda case: left_open(case.recording, case.facts)),
    Match(
        "copy-agents-equal",
        "copy-agents-* peer-copy-between-* copy-*-agent-equal copy-gpu-equal",
        gpu_work.copy_agents_equal,
    ),
    Match("frees-unrecorded", "allocation-in-*", gpu_work.frees_unrecorded),
    Match("peer-copies-mislabelled", "peer-copy-labelled"),
    Match("emulator-starts-early", "stream-in-order", gpu_work.ends_in_turn),
    Match("stream-ids-shared", "stream-id-unique", gpu_work.stream_ids_shared),
)
