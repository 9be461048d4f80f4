"""The default launch mode: `rocprof-sys-run`, configured through environment variables."""

from harness.profiler.preset import DEFAULT_MODE
from harness.profiler.tool import DEFAULT_TOOL, Mode, Request, Step


class RocprofSys(Mode):
    name = DEFAULT_TOOL
    mode = DEFAULT_MODE

    def steps(self, request: Request) -> list[Step]:
        return [[str(request.executable), *request.flags, "--", *request.program]]
