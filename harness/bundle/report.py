"""Writes a bundle's `report.md`, the text to paste into a bug report."""

import shlex
from collections.abc import Iterator, Sequence

from harness.grouping import grouped
from harness.report.markdown import as_markdown, literal, table
from harness.result import Result, RunInfo
from harness.run.run import Run
from harness.text import counted, listed, plain

FILE_NAME = "report.md"
_MAX_VALUES = 8


def as_report(result: Result, runs: Sequence[Run], archive: str, notes: Sequence[str]) -> str:
    """Returns the text of `report.md`.

    `runs` must be the bundle's copies, whose secrets are already erased, so that the report cannot reveal any.
    """
    paragraphs = [
        as_markdown(result, {}).strip(),
        "### Versions",
        table(["Part", "Version"], _version_rows(runs, result.runs)),
        "### The attached bundle",
        "This command gives the same findings on any machine, with no GPU and no ROCm:",
        f"    validate {plain(shlex.quote(archive))}",
        "All secrets, the program's arguments and non-ROCm environment variables are overwritten with `#`.",
        *(f"- {literal(note)}" for note in notes),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _version_rows(runs: Sequence[Run], infos: Sequence[RunInfo]) -> Iterator[list[str]]:
    """Yields a table row for each component's version. If nodes differ, each version is followed by its hosts."""
    hosts: dict[str, dict[str, list[str]]] = {}
    for run, info in zip(runs, infos, strict=False):  # a node that did not report has no run
        for part, version in _versions(run, info).items():
            hosts.setdefault(part, {}).setdefault(version or "not recorded", []).append(info.host or "unknown host")
    for part, by_version in hosts.items():
        placed = [f"{version} ({listed(dict.fromkeys(own))})" for version, own in by_version.items()]
        yield [part, literal(listed(placed if len(placed) > 1 else by_version, _MAX_VALUES))]


def _versions(run: Run, info: RunInfo) -> dict[str, str | None]:
    recorded = run.record.versions if run.record else {}
    cards = {gpu.card: gpu.arch for gpu in run.record.gpus} if run.record else {}
    return {
        "Profiler": info.collector or (info.profiler_version and f"rocprof-sys {info.profiler_version}"),
        "Profiler commit": info.versions.get("profiler_commit"),
        "rocprofiler-sdk": recorded.get("rocprofiler-sdk"),
        "ROCm": info.rocm_version,
        "Kernel": info.versions.get("kernel"),
        "amdgpu driver": info.versions.get("driver"),
        "Firmware": info.versions.get("firmware"),
        "GPUs": ", ".join(counted(len(own), f"{arch} card") for arch, own in grouped(cards.values(), str).items()),
        "Launched by rocprof-harness": recorded.get("harness"),
    }
