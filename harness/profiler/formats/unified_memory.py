"""Reads the unified-memory report of page faults and migrations.

The layout follows upstream's manual. No real report has been read.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from harness.profiler.json_format import JsonFormat
from harness.profiler.reports import DIRECTIONS, TRIGGERS, UnifiedMemory
from harness.result import Finding, Reason, failed
from harness.stored import from_json


class _Migrations(Struct, frozen=True):
    count: int
    total_size_bytes: float
    min_size_bytes: float
    max_size_bytes: float
    avg_size_bytes: float
    total_time_ns: float
    migration_throughput_gbps: float


class _Device(Struct, frozen=True):
    device_id: int
    device_name: str
    migrations: dict[str, _Migrations]


class _Summary(Struct, frozen=True):
    xnack_enabled: bool
    total_page_faults: int
    migration_triggers: dict[str, int]


class UnifiedMemoryFile(JsonFormat):
    name = noun = "unified-memory"
    title = "unified-memory report"
    file_names = r"(.*[-_])?unified_memory.*\.json"
    opening = r'\{.*"(total_page_faults|migrations)":'

    def parse(self, document: Any) -> tuple[UnifiedMemory, Iterator[Finding]]:
        devices, summary = from_json(list[_Device], document["devices"]), from_json(_Summary, document["summary"])
        by_direction = {way: sum(device.migrations[way].count for device in devices) for way in DIRECTIONS}
        counts = {"page_faults": summary.total_page_faults, "migrations": sum(by_direction.values()), **by_direction}
        counts |= {trigger: summary.migration_triggers[trigger] for trigger in TRIGGERS}
        return UnifiedMemory(counts), _faults(counts, devices)


def _faults(counts: dict[str, int], devices: list[_Device]) -> Iterator[Finding]:
    for what, count in counts.items():
        if count < 0:
            yield failed(Reason.CORRUPT, f"the unified-memory report has a negative count, {count:,}, for {what}")
    if not counts["page_faults"] and not counts["migrations"]:
        yield failed(Reason.MISSING, "the unified-memory report has no page fault and no migration")
    for device in devices:
        for way, own in device.migrations.items():
            least, most = (own.count * size for size in (own.min_size_bytes, own.max_size_bytes))
            if not least <= own.total_size_bytes <= most or own.total_time_ns < 0:
                sizes = f"{own.min_size_bytes:,.0f} to {own.max_size_bytes:,.0f} bytes"
                found = (
                    f"{own.count:,} migrations, each of {sizes}, are said to total {own.total_size_bytes:,.0f} bytes"
                )
                which = f"the {way} migrations of device {device.device_id}"
                yield failed(Reason.CORRUPT, f"{which} are inconsistent: {found}, in {own.total_time_ns:,.0f} ns")
