"""Recognises the versions of rocprofiler-sdk that give a copy between two GPUs the direction of a host copy."""

import numpy as np

from harness.profiler.details import UNKNOWN, Ints, Mask
from harness.profiler.names import direction_of
from harness.profiler.recording import Recording
from harness.profiler.spans import Spans
from harness.result import Findings, Reason, failed
from harness.run.facts import Facts
from harness.text import counted

DEFECT = "peer-copies-mislabelled"


def mislabelled(work: Spans, recording: Recording, facts: Facts) -> Mask:
    """Which of these copies go between two GPUs, if the defect explains that none of them says so."""
    if not facts.may_have(DEFECT):
        return np.zeros(len(work), bool)
    between = between_gpus(work, recording)
    if np.any(between & _going(work, "device-to-device")):
        return np.zeros(len(work), bool)
    return between & (_going(work, "host-to-device") | _going(work, "device-to-host"))


def between_gpus(work: Spans, recording: Recording) -> Mask:
    """Only a database lists the GPUs. In a trace, they are the device ends of the copies."""
    source, destination = _ends(work, recording)
    gpus = np.array([agent.logical_index for agent in recording.agents])
    if not len(gpus):
        gpus = np.union1d(destination[_going(work, "host-to-device")], source[_going(work, "device-to-host")])
    return np.asarray(
        np.isin(source, gpus) & np.isin(destination, gpus) & (source != destination) & (source != UNKNOWN)
    )


def wrong_labels(recording: Recording, facts: Facts) -> Findings:
    """The other checks take these copies for what they are, so the defect is reported once."""
    if count := int(mislabelled(recording.copies, recording, facts).sum()):
        text = f"Expected copies between GPUs to be device-to-device, found {counted(count, 'copy')} labelled otherwise"
        yield facts.excuse(DEFECT, failed(Reason.MISMATCH, text))


def _going(work: Spans, way: str) -> Mask:
    return work.having("name", lambda name: direction_of(name) == way)


def _ends(work: Spans, recording: Recording) -> tuple[Ints, Ints]:
    """rocprofv3's trace gives an agent as text, such as `Agent-4`."""
    if recording.tool == "rocprofv3" and recording.format == "perfetto":
        return work.argument("src_agent", parse=_number_in), work.argument("dst_agent", parse=_number_in)
    return work.column("source"), work.column("destination")


def _number_in(label: str) -> int:
    kind, _, number = label.rpartition("-")
    return int(number) if kind == "Agent" and number.isdecimal() else UNKNOWN
