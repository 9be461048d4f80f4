"""`rocprofv3`, as a collector of hardware counters."""

from harness.profiler.tool import Request, Step, Tool, counter_list
from harness.profiler.versions import older

_ROCM_THAT_DEPRECATES_CSV = "10.2"


class Rocprofv3(Tool):
    name = "rocprofv3"

    def steps(self, request: Request) -> list[Step]:
        output = "rocpd" if request.rocm and not older(request.rocm, _ROCM_THAT_DEPRECATES_CSV) else "csv"
        flags = ["-i", str(counter_list(request)), "--output-format", output, "-d", str(request.folder)]
        return [[str(request.executable), *flags, "--", *request.program]]
