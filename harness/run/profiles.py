"""Finds the timemory profiles that belong to a trace."""

import re
from collections.abc import Iterator

from harness.profiler.names import is_sampled
from harness.profiler.recording import Recording
from harness.profiler.reports import COUNTING, Profile, Row
from harness.run.discovery import Artifact, number_in
from harness.run.facts import Facts


def trees_of(trace: Recording, facts: Facts) -> Iterator[tuple[Artifact, str, list[Row]]]:
    """Yields the file, the component and the rows of each timemory profile that has call counts for this trace.

    A profile belongs to the trace if it has the same folder, prefix and process number.
    """
    prefix = re.split("perfetto-trace", trace.path.name)[0]
    run = facts.run
    samples = trace.spans.having("category", is_sampled).any() or any(is_sampled(one.path.name) for one in run.reports)
    # The sampler writes its frames to `trip_count`.
    counting: tuple[str, ...] = ("wall_clock",) if samples else COUNTING
    if (chosen := facts.setting("TIMEMORY_COMPONENTS")) is not None:  # the other files hold the profiler's own threads
        counting = tuple(component for component in counting if component in chosen.lower())
    for artifact in run.reports:
        is_beside = artifact.path.parent == trace.path.parent and artifact.number == number_in(trace.path)
        if is_beside and artifact.path.name.startswith(tuple(prefix + component for component in counting)):
            profile = artifact.read().report
            for component, trees in profile.trees.items() if isinstance(profile, Profile) else ():
                # A profiler linked with MPI may gather all ranks in one file, in an order that cannot be matched to
                # traces.
                if any(trees) and (len(trees) == 1 or (run.is_folder and len(run.processes) == 1)):
                    yield artifact, component, [row for tree in trees for row in tree]
