"""`rocprof-sys-run`. It takes all its settings from the environment."""

from collections.abc import Sequence

from harness.profiler.tool import DEFAULT_TOOL, Device, Request, Step, Tool


class RocprofSys(Tool):
    name = DEFAULT_TOOL
    is_profiler = True

    def steps(self, request: Request) -> list[Step]:
        return [[str(request.executable), "--", *request.program]]

    def settings(self, events: Sequence[str]) -> dict[str, str]:
        return {"ROCPROFSYS_ROCM_EVENTS": ",".join(events)} if events else {}

    def events(self, counters: Sequence[str], device: Device) -> tuple[list[str], dict[str, str]]:
        events, lacks = super().events(counters, device)
        # It aborts when any GPU, even an idle one, lacks a counter that is not meant for one GPU alone.
        if device.beside_other_archs:
            events = [f"{event}:device={device.number}" for event in events]
        return events, lacks
