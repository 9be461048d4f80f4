"""Distinguishes a failure of AMD's GPU emulator from a failure of the profiler."""

from signal import SIGSEGV

from harness.result import Finding, Reason, failed
from harness.run.facts import Facts
from harness.run.log_patterns import first_match
from harness.run.record import Ending

_OWN_ERRORS = (r"^rocjitsu: ", r"what\(\): +Unimplemented instruction")
_HINT = "this run says nothing about the profiler. Try another build of the emulator, or a smaller workload"
_LINKED_WITH_UCX = ("cpu/ucx", "cpu/shmem")
_UCX_HINT = (
    "rocjitsu 0.2.0 crashes any program that is linked with UCX, because UCX calls mprotect and open before the "
    "emulator has initialised its wrappers for them. This rule set needs no GPU, so run it without --emulator. "
    "If the profiler then aborts because it finds no GPU driver, add `--simulate --launcher rocprof-sys-run`"
)


def emulator_fault(facts: Facts) -> Finding | None:
    """Returns a failure if the emulator logged an error, or if the workload also failed on it with no profiler."""
    record = facts.run.record
    if not (record and record.emulated) or record.ending.succeeded:
        return None
    if line := first_match(_OWN_ERRORS, facts.run.log or []):
        message = f"the emulator failed, not the profiler: {line[:300]}"
        return failed(Reason.CRASHED, message, "emulator-runs", hint=_HINT)
    if (alone := record.ending_without_profiler) and not alone.succeeded and not facts.expected_exit:
        text = (
            f"the emulator failed, not the profiler. Expected the workload to exit with 0, but it {record.ending}. "
            f"In a second run on the emulator with no profiler, it {alone}"
        )
        reason = Reason.TIMEOUT if record.ending.how == "timeout" else Reason.CRASHED
        is_ucx_crash = record.workload in _LINKED_WITH_UCX and _is_segfault(alone) and not facts.run.ledgers
        return failed(reason, text, "emulator-runs", hint=_UCX_HINT if is_ucx_crash else _HINT)
    return None


def _is_segfault(ending: Ending) -> bool:
    """True if the program died of SIGSEGV. mpirun reports that as the exit status 139."""
    return (ending.how, ending.code) in (("signalled", SIGSEGV), ("exited", 128 + SIGSEGV))


def doubt_about_the_emulator(facts: Facts) -> str:
    """Returns text to append to a launch failure on the emulator, which says that the emulator may be at fault."""
    record = facts.run.record
    if not (record and record.emulated):
        return ""
    if alone := record.ending_without_profiler:
        return f"; in a second run on the emulator with no profiler, it {alone}, but the emulator can fail at random"
    flags = "--mode baseline" if facts.run.by_profiler else "--mode baseline in place of --collector"
    return f"; the emulator may be at fault, so run again with {flags} to find out"
