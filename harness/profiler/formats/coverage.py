"""Reads the code coverage report of `rocprof-sys-instrument --coverage`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from harness.profiler.format import OtherFile
from harness.profiler.json_format import JsonFormat
from harness.profiler.reports import Block, Coverage
from harness.result import Finding, Reason, failed
from harness.stored import from_json
from harness.text import listed


class _Summary(Struct, frozen=True):
    count: int
    size: int
    covered: dict[str, Any]
    possible: dict[str, Any]
    coverage: dict[str, float]


class CoverageFile(JsonFormat):
    name = noun = "coverage"
    title = "coverage report"
    file_names = r"(.*[-_])?coverage(-\d+)?\.json"
    opening = r'\{"((rocprofsys|omnitrace)":\{"coverage(_module_functions)?|meta)"'

    def identify_other(self, path: Path) -> OtherFile | None:
        with path.open("rb") as file:
            head = file.read(200)
        if b'"coverage_module_functions"' in head:
            return OtherFile("rocprof-sys-instrument's list of instrumented functions", certain=True)
        return OtherFile("another tool's report", certain=True) if b'"meta"' in head[:20] else None

    def parse(self, document: Any) -> tuple[Coverage, Iterator[Finding]]:
        body = (document.get("omnitrace") or document["rocprofsys"])["coverage"]
        summary, blocks = from_json(_Summary, body["summary"]), from_json(list[Block], body["details"])
        percent = {what: 100 * summary.coverage[what] for what in ("total", "addresses", "modules", "functions")}
        return Coverage(percent, blocks), _faults(summary, blocks)


def _faults(summary: _Summary, blocks: list[Block]) -> Iterator[Finding]:
    if summary.size <= 0 or not blocks:
        yield failed(Reason.MISSING, "the coverage report lists no code")
        return
    shares = {"total": (summary.count, summary.size)}
    shares |= {what: (len(summary.covered[what]), len(summary.possible[what])) for what in ("modules", "functions")}
    for what, (covered, possible) in shares.items():
        if not 0 <= covered <= possible or not abs(summary.coverage[what] * possible - covered) < 0.01:
            stated = f"{100 * summary.coverage[what]:.2f}% coverage ({what})"
            counts = f"lists {covered:,} of {possible:,} as covered"
            yield failed(Reason.CORRUPT, f"the coverage report states {stated}, but {counts}")
    if not 0 <= summary.coverage["addresses"] <= 1:
        found = f"the coverage report states {summary.coverage['addresses']:.0%} coverage of addresses"
        yield failed(Reason.CORRUPT, f"{found}, which is outside 0 to 100%")
    ran = {block.function for block in blocks if block.count > 0}
    if differing := sorted(ran.symmetric_difference(summary.covered["functions"])):
        message = f"the coverage report's summary and details disagree on whether {listed(differing)} ran"
        yield failed(Reason.CORRUPT, message)
    if bool(summary.count) != bool(ran):
        details = f"its details show that {'some' if ran else 'no'} code ran"
        stated = f"the coverage report's summary has a covered count of {summary.count:,}"
        yield failed(Reason.CORRUPT, f"{stated}, but {details}")
