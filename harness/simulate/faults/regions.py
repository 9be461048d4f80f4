"""Defines faults in one region of a CPU workload. The trace, the database and the profile all get the same edit."""

import json
from collections.abc import Callable

from harness.run.ledger import Region
from harness.simulate.faults.editor import NotApplicable, Span
from harness.simulate.faults.specimen import Edit, Fault, Specimen

_MILLISECOND = 10**6


def _in_every_file(change: Callable[[Span, Region], list[Span]]) -> Edit:
    def edit(specimen: Specimen) -> None:
        region = _chosen(specimen)
        for editor in specimen.editors:
            last = max((span for span in editor.spans if span.name == region.name), key=lambda span: span.start)
            successors = change(last, region)
            editor.spans = [*(span for span in editor.spans if span is not last), *successors]
        if specimen.profile:
            time = sum(span.end - span.start for span in successors) - (last.end - last.start)
            document = json.loads(specimen.profile.read_bytes())
            rows = document["timemory"]["wall_clock"]["ranks"][0]["graph"]
            entry = [row["entry"] for row in rows if row["prefix"].endswith(region.name)][-1]
            total = max(entry["accum"] + time, 0)
            entry.update(laps=entry["laps"] + len(successors) - 1, accum=total, repr_data=total / 1e9)
            specimen.profile.write_text(json.dumps(document))

    return edit


def _chosen(specimen: Specimen) -> Region:
    """Chooses the region that a fault will edit, and returns the ledger's entry for it.

    The region has no child regions, and is in all the profiler's files. It comes from the middle of the ledger's list,
    because the first and last regions may lie partly outside the traced period.
    """
    regions = [region for thread in specimen.ledger.threads for region in thread.regions] if specimen.ledger else []
    parents = {name for region in regions for name in region.within}
    recorded = [{span.name for span in editor.spans} for editor in specimen.editors]
    leaves = [one for one in regions if one.name not in parents and all(one.name in names for names in recorded)]
    if not leaves:
        raise NotApplicable("the run has no region that is both in a ledger and in the profiler's files")
    name = leaves[len(leaves) // 2].name
    return max((region for region in leaves if region.name == name), key=lambda region: region.last_end)


def _later(span: Span, region: Region) -> list[Span]:
    shift = region.last_end - span.start + 5 * _MILLISECOND
    return [span._replace(start=span.start + shift, end=span.end + shift)]


def _longer(span: Span, region: Region) -> list[Span]:
    return [span._replace(end=span.end + region.outer_ns - region.inner_ns + _MILLISECOND)]


def _halved(span: Span, _: Region) -> list[Span]:
    middle = (span.start + span.end) // 2
    return [span._replace(end=middle), span._replace(start=middle + 1)]


_ANY = "missing mismatch out-of-range"

REGIONS = (
    Fault("region-lost", "One region is missing from every file", "missing mismatch", _in_every_file(lambda *_: [])),
    Fault("region-doubled", "One region is split into two shorter regions", "mismatch", _in_every_file(_halved)),
    Fault(
        "region-misplaced",
        "One region is moved 5 ms past its real end, outside its parent",
        _ANY,
        _in_every_file(_later),
    ),
    Fault("region-mistimed", "One region is 1 ms longer than the ledger allows", _ANY, _in_every_file(_longer)),
)
