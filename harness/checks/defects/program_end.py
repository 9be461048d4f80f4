"""If a program's own region is never popped, the profile ends it at exit, and the timeline as the files are written."""

import math
from itertools import dropwhile
from pathlib import PurePath

from harness.checks.program import is_instrumented
from harness.profiler.names import is_sampled
from harness.profiler.recording import Recording
from harness.profiler.spans import Spans
from harness.run import log
from harness.run.facts import Facts

DEFECT = "program-region-left-open"


def is_program(name: str, facts: Facts) -> bool:
    return any(name == PurePath(program).name for one in facts.recordings for program in one.processes.values())


def time_left_open(name: str, spans: Spans, profiled: float, facts: Facts) -> float:
    """The most nanoseconds by which this region's end may be late. `profiled` is the most that it truly lasted."""
    if not is_program(name, facts):
        return 0
    if lines := _log_from(f"'{name}' was not stopped", facts):
        return 1e9 * log.seconds_spanned(lines)
    # A program that closes its standard error at exit, as xz does, takes that line with it.
    is_own = spans.having("name", name.__eq__) & spans.having("category", "host".__eq__)
    if not is_own.any() or not (_mode_can_leave_it_open(spans, facts) or _has_a_path_and_a_cut_log(name, facts)):
        return 0
    if (spans[~is_own].end > spans.start[is_own][0] + profiled).any():
        return 0
    lines = _log_from("Finalizing rocprof-sys", facts)
    return 1e9 * log.seconds_spanned(lines) if len(lines) > 1 else math.inf


def is_only_open_span(trace: Recording, facts: Facts) -> bool:
    """A legacy trace never gets that region's end. The log must say so, since a lost end looks the same."""
    still_open = trace.spans[trace.spans.unclosed]
    if trace.mode != "legacy" or len(still_open) != 1 or any(not one.benign for one in trace.health.troubles):
        return False
    name = still_open.label(0)
    return is_program(name, facts) and bool(_log_from(f"'{name}' was not stopped", facts))


def _mode_can_leave_it_open(spans: Spans, facts: Facts) -> bool:
    record = facts.run.record
    was_sampled = record.mode == "sample" if record else bool(spans.having("category", is_sampled).any())
    return was_sampled or is_instrumented(facts.run)


def _has_a_path_and_a_cut_log(name: str, facts: Facts) -> bool:
    """At exit() the profiler pops `argv[0]`, which is not the region's name if it has a folder."""
    programs = (program for one in facts.recordings for program in one.processes.values())
    has_a_path = any(program.endswith(f"/{name}") for program in programs)
    return has_a_path and bool(_log_from("rocprof-sys v", facts)) and not _log_from("Finalizing rocprof-sys", facts)


def _log_from(words: str, facts: Facts) -> list[str]:
    return list(dropwhile(lambda line: words not in line, facts.run.log or ()))
