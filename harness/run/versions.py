"""The versions of the kernel, driver, firmware and profiler commit that a run was made with."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from harness.profiler.sql import QueryError, Sql
from harness.run.discovery import Process
from harness.run.record import RunRecord

NAMES = ("kernel", "driver", "firmware", "profiler_commit")

_COMMIT = re.compile(r"(?:rocprof-sys|omnitrace)\S* v?[\d.]+ \(rev: ([0-9a-f]{7,40})\b")
_LINES_WITH_THE_BANNER = 200
_KERNELS = "SELECT release FROM rocpd_info_node"
_FIRMWARE = "SELECT json_extract(extdata, '$.{}') FROM rocpd_info_agent WHERE type = 'GPU' AND json_valid(extdata)"
_FIRMWARE_FIELDS = {"MEC": "fw_version.uCode", "SDMA": "sdma_fw_version.uCodeSDMA"}


def versions_of(
    record: RunRecord | None, processes: Sequence[Process], log: Sequence[str], described_commit: str | None
) -> dict[str, str]:
    """What the launch recorded, or else what the profiler's own files say. The checking machine is never asked."""
    found = {"profiler_commit": described_commit or commit_in("\n".join(islice(log, _LINES_WITH_THE_BANNER)))}
    is_settled = record and ("kernel" in record.versions or (record.simulated and not record.emulated))
    if not is_settled:
        database = next((file for process in processes for file in process if file.format == "rocpd"), None)
        if database and (sql := database.read(columns=False).sql):
            found["kernel"] = _distinct(_column(sql, _KERNELS))
            found["firmware"] = firmware_text(
                {part: _column(sql, _FIRMWARE.format(field)) for part, field in _FIRMWARE_FIELDS.items()}
            )
    found |= record.versions if record else {}
    return {name: version for name in NAMES if (version := found.get(name))}


def commit_in(text: str) -> str | None:
    """The profiler prints its commit in its banner, and in its answer to `--version`."""
    found = _COMMIT.search(text)
    return found[1] if found else None


def firmware_text(versions: Mapping[str, Iterable[object]]) -> str:
    """`MEC 92, SDMA 9`, from each part's version on each GPU. Where the GPUs differ, it reads `MEC 92/94`."""
    return ", ".join(f"{part} {own}" for part, of_gpus in versions.items() if (own := _distinct(of_gpus)))


def _distinct(versions: Iterable[object]) -> str:
    return "/".join(sorted({f"{version!s:.100}" for version in versions if version}))


def _column(sql: Sql, statement: str) -> list[object]:
    try:
        return [value for (value,) in sql.query(statement).rows]
    except QueryError:  # the checks say what is wrong with the database
        return []
