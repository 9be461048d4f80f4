"""Recognises the known defect in which the profiler never ends the region around the whole program.

The profile then ends that region at exit, but the trace and the database end it later, when the files are written.
"""

import math
from itertools import dropwhile

import numpy as np

from harness.checks.defects.case import Case
from harness.profiler.details import Mask
from harness.profiler.names import is_sampled
from harness.profiler.settings import is_on
from harness.profiler.spans import Spans
from harness.run import log
from harness.run.facts import Facts
from harness.run.programs import is_instrumented
from harness.run.run import Run

_FINALIZING = "Finalizing rocprof-sys"


def ends_as_files_are_written(case: Case) -> bool:
    """True if the whole-program region is too long only because the profiler ended it while writing its files.

    `finding.window` is the excess time, from the latest end that would agree with the profile to the recorded end.
    """
    name, window, facts = case.finding.subject, case.finding.window, case.facts
    assert name and window
    trace = facts.recording("perfetto")
    if trace and trace.health.tracing_stopped and window[1] > trace.health.tracing_stopped:
        return False
    spans = next((one.recording for one in facts.sources if not one.threads_merged), case.recording).spans
    is_own = spans.having("name", name.__eq__) & spans.having("category", "host".__eq__)
    if (seconds := facts.run.once(_seconds_logged_after, f"'{name}' was not stopped")) is not None:
        # A span that starts after the profile's end shows that the profile is too short, which is another fault.
        same_thread = spans[np.isin(spans.lane, spans.lane[is_own]) | spans.having("category", is_sampled)]
        return window[1] - window[0] <= 1e9 * seconds and not (same_thread.start > window[0]).any()
    # The log lacks that line if the program closes its standard error at exit, as xz does.
    if not is_own.any() or not (_mode_can_leave_it_open(spans, facts) or _has_a_path_and_a_cut_log(name, facts)):
        return False
    if (spans[~is_own].end > window[0]).any():
        return False
    seconds = facts.run.once(_seconds_logged_after, _FINALIZING)
    return seconds is None or window[1] - window[0] <= 1e9 * seconds


def ends_later_in_the_database(case: Case) -> Mask | bool:
    """Returns the program's region if a legacy trace ends it at exit, but the database ends it during finalization."""
    trace, database = case.side("trace"), case.side("database")
    if not (trace and database) or trace[1].recording.mode != "legacy":
        return False
    spans, delay = trace[0].spans, database[0].end - trace[0].end
    explained = np.zeros(len(spans), bool)
    for name in filter(case.facts.is_program, spans.count_by("name")):
        seconds = case.facts.run.once(_seconds_logged_after, _FINALIZING) or 0
        # The profiler logs that a region was not stopped only if it writes a profile.
        if not is_on(case.facts.setting("PROFILE"), True) or _is_logged(f"'{name}' was not stopped", case.facts):
            explained |= spans.having("name", name.__eq__) & (delay > 0) & (delay <= 1e9 * seconds)
    return explained


def is_only_open_span(case: Case) -> bool:
    """True if the program's own region is the only unclosed span of a legacy trace.

    The log must also say that the region was not stopped, because a lost end event looks the same.
    """
    trace = case.recording
    still_open = trace.spans[trace.spans.unclosed]
    if trace.mode != "legacy" or len(still_open) != 1 or any(not one.benign for one in trace.health.troubles):
        return False
    name = still_open.label(0)
    return case.facts.is_program(name) and _is_logged(f"'{name}' was not stopped", case.facts)


def _mode_can_leave_it_open(spans: Spans, facts: Facts) -> bool:
    record = facts.run.record
    was_sampled = record.mode == "sample" if record else bool(spans.having("category", is_sampled).any())
    return was_sampled or facts.run.once(is_instrumented)


def _has_a_path_and_a_cut_log(name: str, facts: Facts) -> bool:
    """True if the profiler probably left the whole-program region open, but the log ends too early to show it.

    The region stays open if the program is started with a path. For `/bin/xz`, the region is named `xz`, but at exit()
    the profiler tries to end a region named `/bin/xz`.
    """
    programs = (program for one in facts.recordings for program in one.processes.values())
    has_a_path = any(program.endswith(f"/{name}") for program in programs)
    return has_a_path and _is_logged("rocprof-sys v", facts) and not _is_logged(_FINALIZING, facts)


def _is_logged(words: str, facts: Facts) -> bool:
    return facts.run.once(_seconds_logged_after, words) is not None


def _seconds_logged_after(run: Run, words: str) -> float | None:
    """Returns the seconds from the first log line with these words to the end of the log.

    Returns None if no line has the words. Returns infinity if the log is cut off just as finalization begins.
    """
    lines = list(dropwhile(lambda line: words not in line, run.log or ()))
    if words == _FINALIZING and len(lines) == 1:
        return math.inf
    return log.seconds_spanned(lines) if lines else None
