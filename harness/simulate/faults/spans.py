"""Defines faults in HIP calls, kernels and copies. The trace and the database both get the same edit."""

from collections.abc import Callable

from harness.simulate.faults.counters import HOUR
from harness.simulate.faults.editor import NotApplicable, Span
from harness.simulate.faults.files import sql
from harness.simulate.faults.specimen import DATABASE, Edit, Fault, Need, Specimen

Change = Callable[[Span], list[Span]]
Which = Callable[[list[Span]], list[Span]]

_NOUNS = {
    "hip": "HIP calls",
    "kernel": "kernels",
    "copy": "copies",
    "region": "regions other than the region that spans the whole program",
}


def spans(kind: str, change: Change, which: Which = list) -> Edit:
    """Returns an edit that applies `change` to some spans of one kind, such as `kernel`.

    The function `which` picks the spans to change, and by default picks them all. HIP's internal kernels and the region
    around the whole program are never changed.
    """

    def edit(specimen: Specimen) -> None:
        for editor in specimen.editors:
            found = [span for span in editor.spans if span.kind == kind and not span.name.startswith("__amd_rocclr_")]
            if kind == "region" and found:
                found.remove(max(found, key=lambda span: span.end - span.start))
            if not found:
                raise NotApplicable(f"the run has no {_NOUNS[kind]}")
            chosen = set(which(found))
            editor.spans = [new for span in editor.spans for new in (change(span) if span in chosen else [span])]

    return edit


def one(found: list[Span]) -> list[Span]:
    return [found[len(found) // 2]]


def longest(found: list[Span]) -> list[Span]:
    return [max(found, key=lambda span: span.end - span.start)]


def a_third(found: list[Span]) -> list[Span]:
    return found[::3]


def dropped(_: Span) -> list[Span]:
    return []


def repeated(span: Span) -> list[Span]:
    return [span, span]


def backwards(span: Span) -> list[Span]:
    return [span._replace(start=span.end, end=span.start)]


def renamed(name: str) -> Change:
    return lambda span: [span._replace(name=name)]


def shifted(nanoseconds: int) -> Change:
    return lambda span: [span._replace(start=span.start + nanoseconds, end=span.end + nanoseconds)]


def shortened(span: Span) -> list[Span]:
    return [span._replace(end=span.start + (span.end - span.start) // 1000 + 1)]


def instant(span: Span) -> list[Span]:
    return [span._replace(end=span.start)]


# fmt: off
CALLS = (
    Fault("no-hip-calls", "No HIP call was recorded", "missing", spans("hip", dropped)),
    Fault("calls-doubled", "Every HIP call is recorded twice", "duplicate", spans("hip", repeated)),
    Fault("calls-nameless", "A third of the HIP calls have no name", "missing corrupt orphan",
          spans("hip", renamed(""), a_third)),
    Fault("calls-instant", "Every HIP call has a duration of 0", "negative-duration out-of-range",
          spans("hip", instant)),
    Fault("call-backwards", "One HIP call ends before it starts", "negative-duration unclosed-slice",
          spans("hip", backwards, one)),
    Fault("calls-clock-ahead", "HIP calls are timestamped an hour after the run", "out-of-range gap",
          spans("hip", shifted(HOUR))),
    Fault("call-lost", "One HIP call was not recorded", "mismatch", spans("hip", dropped, one), needs=Need.LEDGER),
    Fault("calls-stop", "The second half of the HIP calls was not recorded", "mismatch",
          spans("hip", dropped, lambda found: found[len(found) // 2 :]), needs=Need.LEDGER),
    Fault("call-renamed", "One HIP call has the name of another function",
          "mismatch", spans("hip", renamed("hipDeviceReset"), one),
          needs=Need.LEDGER),
)

GPU_WORK = (
    Fault("no-kernels", "None of the workload's kernels was recorded", "missing mismatch", spans("kernel", dropped),
          needs=Need.LEDGER),
    Fault("kernel-lost", "One kernel was not recorded", "mismatch missing", spans("kernel", dropped, one),
          needs=Need.LEDGER),
    Fault("kernel-renamed", "One kernel has a wrong name", "mismatch", spans("kernel", renamed("other()"), one),
          needs=Need.LEDGER),
    Fault("kernel-doubled", "One kernel is recorded twice", "duplicate", spans("kernel", repeated, one)),
    Fault("kernel-backwards", "One kernel ends before it starts", "negative-duration unclosed-slice",
          spans("kernel", backwards, one)),
    Fault("kernels-clock-ahead", "Kernels are timestamped an hour after the run", "out-of-range",
          spans("kernel", shifted(HOUR))),
    Fault("no-copies", "No copy was recorded", "missing mismatch", spans("copy", dropped), needs=Need.LEDGER),
    Fault("copy-lost", "One copy was not recorded", "mismatch", spans("copy", dropped, one), needs=Need.LEDGER),
    Fault("copy-doubled", "One copy is recorded twice", "duplicate", spans("copy", repeated, one)),
    Fault("copy-sizes-wrong", "The database gives copy sizes in KB, not bytes", "mismatch",
          sql("UPDATE rocpd_memory_copy@ SET size = size / 1024"), DATABASE, Need.LEDGER),
)
# fmt: on
