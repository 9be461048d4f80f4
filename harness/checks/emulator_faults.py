"""Distinguishes a failure of AMD's GPU emulator from a failure of the profiler."""

from harness.result import Finding, Reason, failed
from harness.run.facts import Facts
from harness.run.log_patterns import first_match

_OWN_ERRORS = (r"^rocjitsu: ", r"what\(\): +Unimplemented instruction")
_HINT = "this run is no evidence about the profiler; try another build of the emulator, or smaller sizes"


def emulator_fault(facts: Facts) -> Finding | None:
    """Returns a failure if the emulator reported its own error, or if the workload also fails on it
    without a profiler.
    """
    record = facts.run.record
    if not (record and record.emulated) or record.ending.succeeded:
        return None
    if line := first_match(_OWN_ERRORS, facts.run.log or []):
        message = f"the emulator failed, not the profiler: {line[:300]}"
        return failed(Reason.CRASHED, message, "emulator-runs", hint=_HINT)
    if (alone := record.ending_without_profiler) and not alone.succeeded and not facts.expected_exit:
        text = (
            f"the emulator failed, not the profiler: expected the workload to exit with 0, but it {record.ending}; "
            f"run again on the emulator with no profiler, it {alone}"
        )
        return failed(
            Reason.TIMEOUT if record.ending.how == "timeout" else Reason.CRASHED, text, "emulator-runs", hint=_HINT
        )
    return None


def doubt_about_the_emulator(facts: Facts) -> str:
    """Returns text to append to a launch failure on the emulator, which says that the emulator may be at fault."""
    record = facts.run.record
    if not (record and record.emulated):
        return ""
    if alone := record.ending_without_profiler:
        return f"; run again on the emulator with no profiler, it {alone}, but the emulator can fail by chance"
    flags = "--mode baseline" if facts.run.by_profiler else "--mode baseline in place of --collector"
    return f"; the emulator may be at fault, which {flags} would show"
