"""A running total that grows, and then stops while those of all other GPUs go on."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from harness.artifacts.names import title
from harness.artifacts.recording import Series
from harness.checks.finding import Findings, seconds, warned
from harness.result import Reason

SHARE_OF_TRAFFIC = 0.3


def stalls(series: Sequence[Series]) -> Findings:
    """Only a warning: the counter may have frozen, or the workload may have finished with that GPU first."""
    moving: dict[int | None, tuple[int, int]] = {}
    for one in series:
        if len(rises := one.times[1:][np.diff(one.values) > 0]):
            first, last = moving.get(one.gpu, (int(rises[0]), int(rises[-1])))
            moving[one.gpu] = min(first, int(rises[0])), max(last, int(rises[-1]))
    for gpu, (start, stop) in moving.items():
        end = min((last for other, (_, last) in moving.items() if other != gpu), default=stop)
        metric, period = series[0].metric, float(np.diff(series[0].times).mean())
        if end - stop > max(SHARE_OF_TRAFFIC * (end - start), 4 * period):
            message = f"GPU {gpu}: {title(metric)} stopped growing {seconds(end - stop)} before that of any other GPU"
            yield warned(Reason.FLAT, message, metric=metric, gpu=gpu, window=(stop, end))
