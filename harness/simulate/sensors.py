"""Computes the GPU metrics that AMD SMI would have reported at each poll of a simulated run.

The metrics are computed after the run, so no poll is missed on a busy machine.
"""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from harness.simulate.activity import Activity, Event
from harness.simulate.driver import LINKS, Driver, link_to
from harness.simulate.machines import Gpu

Floats = NDArray[np.float64]
Readings = dict[tuple[str, int | None], list[int]]
"""The values at each poll, keyed by metric and link. Metrics that the GPU does not support are left out."""

_IDLE_WATTS, _WATTS_PER_PERCENT = 135, 5
_IDLE_DEGREES, _DEGREES_PER_PERCENT, _SECONDS_TO_WARM = 44, 0.4, 0.5


class Sensors(Struct, frozen=True):
    driver: Driver
    activity: Activity
    times: list[int]

    def read(self, gpu: Gpu) -> Readings:
        activity = self.activity
        busy = self._utilisation(kernel for kernel in activity.kernels if _on(kernel.gpu, gpu))
        moving = self._utilisation(
            move for move in activity.traffic if _on(move.source, gpu) or _on(move.destination, gpu)
        )
        pcie_mb = self._bytes(move for move in activity.traffic if self._crosses_pcie(move, gpu)) / 1e6
        scalars: dict[str, Floats | int] = {
            "gpu.busy": busy,
            "gpu.umc_busy": np.maximum(busy / 3, moving / 2),
            "gpu.mm_busy": 0,
            "gpu.temperature": self._temperature(busy),
            "gpu.power": _IDLE_WATTS + _WATTS_PER_PERCENT * busy + moving,
            "gpu.memory": 298 + self._bytes(block for block in activity.allocations if block.gpu == gpu) / 1e6,
            "gpu.sdma": self._utilisation(copy for copy in activity.copies if gpu in (copy.source, copy.destination)),
            "gpu.gfx_clock": np.where(busy > 0, 2100.0, 132.0),
            "gpu.memory_clock": np.where(busy + moving > 0, 1300.0, 900.0),
            "xgmi.width": 16,
            "xgmi.speed": 32,
            "pcie.width": 16,
            "pcie.speed": 320,
            # Polling is itself PCIe traffic, so these two metrics are never 0.
            "pcie.total": 40_000_000 + 1000 * gpu.bus + pcie_mb + 18 * self._seconds,
            "pcie.bandwidth": 18 + self._rate(pcie_mb),
        }
        readings: Readings = {(metric, None): self._rounded_up(values) for metric, values in scalars.items()}
        for metric in ("xgmi.read", "xgmi.write"):
            for link in range(LINKS):
                moved = self._xgmi_kb(gpu, metric, link)
                readings[metric, link] = self._rounded_up(self.driver.total(gpu, metric, link) + moved)
        return {key: values for key, values in readings.items() if self.driver.root.machine.supports(gpu, key[0])}

    def xgmi_moved(self) -> dict[tuple[Gpu, str, int], int]:
        """Returns the KB transferred over XGMI during the whole run, keyed by GPU, metric and link."""
        return {
            (gpu, metric, link): self._rounded_up(self._xgmi_kb(gpu, metric, link))[-1]
            for gpu in self.driver.root.machine.gpus
            if not gpu.partition
            for metric in ("xgmi.read", "xgmi.write")
            for link in range(LINKS)
        }

    def _xgmi_kb(self, gpu: Gpu, metric: str, link: int) -> Floats:
        """Returns the KB that one XGMI link has read or written since the start of the run, at each poll.

        A transfer counts as a write on the source GPU and as a read on the destination GPU.
        """

        def counts(move: Event) -> bool:
            here, there = (move.source, move.destination) if metric == "xgmi.write" else (move.destination, move.source)
            return _on(here, gpu) and there is not None and there.card != gpu.card and link_to(gpu, there) == link

        moves = self.activity.traffic if self.driver.root.machine.hive and link else ()
        return np.floor(self._bytes(filter(counts, moves)) / 1024)

    def _crosses_pcie(self, move: Event, gpu: Gpu) -> bool:
        by_xgmi = move.source and move.destination and self.driver.root.machine.hive
        return _on(move.source, gpu) != _on(move.destination, gpu) and not by_xgmi

    @property
    def _seconds(self) -> Floats:
        return np.array([(time - self.times[0]) / 1e9 for time in self.times])

    def _running_total(self, amounts: Iterable[tuple[Event, int]]) -> Floats:
        """Returns a cumulative total at each poll, such as the number of bytes copied so far.

        Each event adds its amount gradually. For example, a copy that is half finished has added half of its bytes.
        """
        times = np.array(self.times)
        finished, under_way = np.zeros(len(times) + 1), np.zeros(len(times))
        for event, amount in amounts:
            first, last = times.searchsorted((event.start, event.end))
            finished[last] += amount
            if first < last:
                under_way[first:last] += amount * ((times[first:last] - event.start) / (event.end - event.start))
        under_way += finished.cumsum()[:-1]
        return under_way

    def _bytes(self, events: Iterable[Event]) -> Floats:
        return self._running_total((event, event.bytes) for event in events)

    def _rate(self, totals: Floats) -> Floats:
        return np.concatenate(([0.0], np.diff(totals) / np.diff(self._seconds)))

    def _utilisation(self, events: Iterable[Event]) -> Floats:
        """Returns the utilisation at each poll: the percentage of the last interval during which these events ran."""
        seconds = self._running_total((event, event.end - event.start) for event in events) / 1e9
        return np.clip(100 * self._rate(seconds), 0, 100)

    def _temperature(self, busy: Floats) -> Floats:
        degrees = [float(_IDLE_DEGREES)]
        for load, elapsed in zip(busy[1:], np.diff(self._seconds), strict=True):
            settled = _IDLE_DEGREES + _DEGREES_PER_PERCENT * load
            degrees.append(settled + (degrees[-1] - settled) * np.exp(-elapsed / _SECONDS_TO_WARM))
        return np.array(degrees)

    def _rounded_up(self, values: Floats | int) -> list[int]:
        """Returns an integer for each poll, rounded up so that a very short kernel or copy does not read as 0."""
        return list(map(int, np.broadcast_to(np.ceil(np.round(values, 4)), len(self.times)).tolist()))


def _on(place: Gpu | None, gpu: Gpu) -> bool:
    """True if `place` is on the same card as `gpu`. A card's sensors measure all its partitions together."""
    return place is not None and place.card == gpu.card
