"""Recognises the faulty stream ids that some versions of rocprofiler-sdk assign."""

import numpy as np

from harness.model.work import Work
from harness.profiler import hip
from harness.profiler.columns import find, repeats
from harness.profiler.details import Mask
from harness.profiler.known_defects import SDK
from harness.profiler.versions import older
from harness.run.facts import Facts

_FIRST_ROCM_AFFECTED, _FIRST_ROCM_FIXED = "7.1", "7.14"
_FIRST_SDK_FIXED = "1.3.2"


def fit_the_faulty_numbering(work: Work, checked: Mask, facts: Facts) -> bool:
    """True if the known defect `stream-ids-shared` explains the recorded stream ids.

    An SDK with that defect numbers the streams in order of creation. But a stream that reuses the handle of a destroyed
    stream gets the same id as the next stream to be created.
    """
    versions = facts.run.record.versions if facts.run.record else {}
    rocm, sdk = versions.get("rocm"), versions.get(SDK)
    if rocm and (older(rocm, _FIRST_ROCM_AFFECTED) or not older(rocm, _FIRST_ROCM_FIXED)):
        return False
    if sdk and not older(sdk, _FIRST_SDK_FIXED):
        return False
    calls = work.calls
    creations = np.flatnonzero(calls.named(hip.creates_stream) & (calls.handle > hip.LAST_IMPLICIT_STREAM))
    creations = creations[np.argsort(calls.spans.end[creations], kind="stable")]
    numbers = np.arange(len(creations)) + repeats(calls.handle[creations])
    places, created = find(calls.stream[creations], work.of_call(calls.stream)[checked])
    if not created.all():
        return False
    order = np.argsort(places, kind="stable")
    places, ids = places[order], work.spans.stream[checked][order]
    drift = np.diff(ids - numbers[places])
    # A per-thread stream uses up an id, although no call creates it.
    has_implicit = (calls.handle == hip.LAST_IMPLICIT_STREAM).any() or calls.named(hip.is_per_thread).any()
    return bool((drift >= 0).all() if has_implicit else not drift.any())
