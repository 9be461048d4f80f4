"""`report.md`: what to paste into a bug report."""

import shlex
from collections.abc import Iterator, Sequence

from harness.grouping import grouped
from harness.report.markdown import as_markdown, literal, table
from harness.result import Result, RunInfo
from harness.run.run import Run
from harness.text import counted, listed, plain

FILE_NAME = "report.md"
_MOST_VALUES = 8


def as_report(result: Result, runs: Sequence[Run], archive: str, notes: Sequence[str]) -> str:
    """`runs` are the bundle's own copies, so the report can give away nothing that the bundle does not."""
    paragraphs = [
        as_markdown(result, {}).strip(),
        "### Versions",
        table(["Part", "Version"], _version_rows(runs, result.runs)),
        "### The attached bundle",
        "This gives the same findings on any machine, with no GPU and no ROCm:",
        f"    validate {plain(shlex.quote(archive))}",
        "Variables other than ROCm's, a program's arguments and all secrets are overwritten with `#`.",
        *(f"- {literal(note)}" for note in notes),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _version_rows(runs: Sequence[Run], infos: Sequence[RunInfo]) -> Iterator[list[str]]:
    described = [(info.host or "unknown host", _versions(run, info)) for run, info in zip(runs, infos, strict=False)]
    for part in described[0][1]:
        by_version = grouped(described, lambda one, part=part: one[1][part] or "not recorded")  # type: ignore[misc]
        cells = [
            literal(
                version if len(by_version) == 1 else f"{version} ({listed(dict.fromkeys(host for host, _ in own))})"
            )
            for version, own in by_version.items()
        ]
        more = [f"and {len(cells) - _MOST_VALUES:,} more"] if len(cells) > _MOST_VALUES else []
        yield [part, "<br>".join(cells[:_MOST_VALUES] + more)]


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
