"""XGMI totals that grow, but not as traffic does. Only warnings: the workload may really have been so."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from harness.artifacts.names import title
from harness.artifacts.recording import Recording, Series
from harness.checks.finding import Findings, number, seconds, warned
from harness.checks.participants import NOISE_KB
from harness.result import Reason

SHARE_OF_TRAFFIC = 0.3
POLLS = 4
BUSY_PERCENT = 50


def weak_growth(series: Sequence[Series], recording: Recording) -> Findings:
    """`series` are those of one metric, on the GPUs that took part."""
    metric, moving = series[0].metric, _moving(series)
    period = float(np.diff(series[0].times).mean())
    for gpu, (start, stop) in moving.items():
        growth = sum(one.growth for one in series if one.gpu == gpu)
        others = min((last for other, (_, last) in moving.items() if other != gpu), default=stop)
        end, what = max((others, "that of any other GPU"), (_copying_until(gpu, recording), "its copies ended"))
        if growth <= NOISE_KB:
            message = f"GPU {gpu}: {title(metric)} grew by only {number(growth, 'KB')}, as an idle link's may"
            yield warned(Reason.FLAT, message, metric=metric, gpu=gpu)
        elif end - stop > max(SHARE_OF_TRAFFIC * (end - start), POLLS * period):
            message = f"GPU {gpu}: {title(metric)} stopped growing {seconds(end - stop)} before {what}"
            yield warned(Reason.FLAT, message, metric=metric, gpu=gpu, window=(stop, end))


def _moving(series: Sequence[Series]) -> dict[int | None, tuple[int, int]]:
    """When each GPU's total first and last rose."""
    moving: dict[int | None, tuple[int, int]] = {}
    for one in series:
        if len(rises := one.times[1:][np.diff(one.values) > 0]):
            first, last = moving.get(one.gpu, (int(rises[0]), int(rises[-1])))
            moving[one.gpu] = min(first, int(rises[0])), max(last, int(rises[-1]))
    return moving


def _copying_until(gpu: int | None, recording: Recording) -> int:
    """The last moment at which the GPU was busy and copies were still being asked for."""
    copies = recording.spans.start[recording.spans.having("name", lambda name: name.startswith("hipMemcpy"))]
    busy = [one.times[(one.values >= BUSY_PERCENT) & ~one.unsupported] for one in recording.metric("gpu.busy", gpu)]
    return min(int(copies.max(initial=0)), max((int(times.max(initial=0)) for times in busy), default=0))
