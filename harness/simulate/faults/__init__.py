"""Collects the catalogue of faults that `mutate` and `--inject` can apply."""

from harness.simulate.faults.agreement import AGREEMENT
from harness.simulate.faults.causes import CAUSES
from harness.simulate.faults.counters import SAMPLING, SENSORS, XGMI
from harness.simulate.faults.editor import NotApplicable
from harness.simulate.faults.files import FILES
from harness.simulate.faults.healthy import HEALTHY
from harness.simulate.faults.launch import LAUNCH
from harness.simulate.faults.regions import REGIONS
from harness.simulate.faults.spans import CALLS, GPU_WORK
from harness.simulate.faults.specimen import NOUNS, Fault, Need, Specimen

TOPICS = {
    "xgmi": XGMI,
    "sensors": SENSORS,
    "sampling": SAMPLING,
    "calls": CALLS,
    "gpu-work": GPU_WORK,
    "causes": CAUSES,
    "regions": REGIONS,
    "agreement": AGREEMENT,
    "files": FILES,
    "launch": LAUNCH,
    "healthy": HEALTHY,
}
CATALOGUE = {fault.name: fault for faults in TOPICS.values() for fault in faults}

__all__ = ["CATALOGUE", "NOUNS", "TOPICS", "Fault", "Need", "NotApplicable", "Specimen"]
