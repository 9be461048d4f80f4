"""Checks that each GPU metric value in a database has its sample on that metric's track.

The database's views name each value after its track, so a sample on the wrong track mislabels the value.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from harness.profiler.columns import find
from harness.profiler.details import Ints
from harness.profiler.formats.rocpd.tables import Tables
from harness.profiler.metrics import BY_NAME, identify, title
from harness.profiler.recording import Series
from harness.result import Findings, Reason, failed

_NAME = re.compile(r"(?P<counter>device_\w+)(?: \[(?P<gpu>\d{1,9})\])?")
_LOW_BITS = 2**20 - 1
"""Keeps only the low 20 bits of a timestamp, so that many timestamps can be summed as floats without rounding."""


class Tracks:
    """Keeps a count and a timestamp sum of each track's samples.

    Comparing these totals is cheaper than pairing each sample with its value.
    """

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        rows = tables.integers("track", "id", "name_id")
        self._ids, self._name_ids = rows["id"], rows["name_id"]
        self._totals = np.zeros((2, len(self._ids)))

    def count(self, track_ids: Ints, times: Ints) -> None:
        if len(self._ids):
            rows, _ = find(self._ids, track_ids)  # a missing track is reported elsewhere
            self._totals += [np.bincount(rows, weights, len(self._ids)) for weights in (None, times & _LOW_BITS)]

    def misplaced(self, series: Sequence[Series]) -> Findings:
        polled = [one for one in series if one.metric in BY_NAME and one.name.startswith("device_")]
        found = self._by_counter() if polled else {}
        # Later profiler versions use one track for a metric on all GPUs.
        names_gpus = any(gpu is not None for _, gpu in found)
        expected: dict[tuple[str, int | None], np.ndarray] = defaultdict(lambda: np.zeros(2))
        for one in polled:
            expected[one.metric, one.gpu if names_gpus else None] += len(one.times), (one.times & _LOW_BITS).sum()
        for (metric, gpu), (count, times) in expected.items():
            samples, their_times = found.get((metric, gpu), (0, 0))
            if samples < count or (samples == count and their_times != times):
                observed = f"{samples:,.0f}" + ", at other times" * bool(samples == count)
                wanted = f"{count:,.0f} samples on the track of {title(metric)}, one for each counter value"
                yield failed(Reason.ORPHAN, f"Expected {wanted}, found {observed}", metric=metric, gpu=gpu)
                return

    def _by_counter(self) -> dict[tuple[str, int | None], np.ndarray]:
        used = np.flatnonzero(self._totals[0])
        wanted = f"id IN ({','.join(map(str, self._name_ids[used].tolist()))}) AND string GLOB 'device_*'"
        names = dict(self._tables.rows("string", "id", "CAST(string AS TEXT)", where=wanted))
        found: dict[tuple[str, int | None], np.ndarray] = defaultdict(lambda: np.zeros(2))
        for row in used.tolist():
            if match := _NAME.match(names.get(int(self._name_ids[row]), "")):
                gpu = int(match["gpu"]) if match["gpu"] else None
                found[identify(match["counter"]).metric, gpu] += self._totals[:, row]
        return found
