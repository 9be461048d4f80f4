"""Checks which regions are recorded when ROCPROFSYS_TRACE_DELAY and ROCPROFSYS_TRACE_DURATION limit tracing."""

from collections.abc import Collection, Sequence

from harness.profiler.recording import Recording
from harness.profiler.reports import Row
from harness.result import Findings, Reason, failed
from harness.run.facts import Facts
from harness.run.ledger import Ledger, Region
from harness.run.profiles import trees_of
from harness.text import listed

MAX_EDGE_REGIONS = 2


def check_window(ledger: Ledger, kept: Collection[str], facts: Facts, skew: float) -> Findings:
    """Checks that the regions inside the tracing window were recorded, and that the regions outside it were not.

    A region within `skew` nanoseconds of the window's start or end may be recorded or not.
    """
    delay, length = (float(facts.setting(f"TRACE_{name}") or 0) * 1e9 for name in ("DELAY", "DURATION"))
    opens = ledger.started + delay
    closes = opens + length if length else float("inf")
    regions = [region for thread in ledger.threads for region in thread.regions]
    inside = [one for one in regions if opens + skew < one.first_start and one.last_end < closes - skew]
    outside = [one for one in regions if one.last_end < opens - skew or one.first_start > closes + skew]
    window = f"the tracing window from {delay / 1e9:g} to {(delay + length) / 1e9:g} s"
    if lost := sorted({one.name for one in (*inside, *_between(regions, kept)) if one.name not in kept}):
        message = f"Expected every region inside {window}, found {len(lost):,} missing: {listed(lost)}"
        yield failed(Reason.MISSING, message, "inside-kept")
    if extra := [one.name for one in outside if one.name in kept]:
        message = f"Expected no region outside {window}, found {len(extra):,}: {listed(extra)}"
        yield failed(Reason.MISMATCH, message, "outside-left-out")


def _between(regions: Sequence[Region], kept: Collection[str]) -> list[Region]:
    """Returns the ledger's regions that ran between the first and the last recorded region.

    Tracing must have been on at that time, so they should have been recorded too. `kept` names the recorded regions.
    """
    starts = [one.first_start for one in regions if one.name in kept]
    return [one for one in regions if starts and min(starts) < one.first_start and one.last_end < max(starts)]


def profiled(tree: Sequence[Row], names: Collection[str]) -> set[str]:
    return {row.name for row in tree if row.count and row.name in names}


def compare_with_profile(names: Collection[str], kept: Collection[str], recording: Recording, facts: Facts) -> Findings:
    """Checks that the trace and the profile recorded the same regions.

    Both start and stop together, so they may differ only in a region that was running at the start or the end of the
    tracing window.
    """
    for _, _, tree in trees_of(recording, facts) if recording.format == "perfetto" else ():
        if len(alone := sorted(profiled(tree, names).symmetric_difference(kept))) > MAX_EDGE_REGIONS:
            message = f"Expected the same regions in the trace and the profile, found {listed(alone)} in only one file"
            yield failed(Reason.MISMATCH, message, "window-as-profile")
