"""The known defects of the profilers, of rocprofiler-sdk and of the emulator, with one module for each area."""

from harness.profiler.known_defects import counters, crashes, files, gpu_work, libraries, regions, roctx, threads
from harness.profiler.known_defects.defect import EMULATOR, SDK, Defect

__all__ = ["DEFECTS", "EMULATOR", "SDK", "Defect"]

DEFECTS: dict[str, Defect] = {
    defect.id: defect
    for area in (gpu_work, counters, regions, threads, roctx, libraries, crashes, files)
    for defect in area.DEFECTS
}
