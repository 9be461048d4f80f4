"""Finds the versions of the Linux kernel, driver and firmware, and the profiler commit, that a run was made with."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from harness.profiler.recording import Recording
from harness.profiler.sql import QueryError, Sql
from harness.run.record import RunRecord

NAMES = ("kernel", "driver", "firmware", "profiler_commit")

_COMMIT = re.compile(r"(?:rocprof-sys|omnitrace)\S* v?[\d.]+ \(rev: ([0-9a-f]{7,40})\b")
_LINES_WITH_THE_BANNER = 200
_KERNELS = "SELECT release FROM rocpd_info_node"
_FIRMWARE = "SELECT json_extract(extdata, '$.{}') FROM rocpd_info_agent WHERE type = 'GPU' AND json_valid(extdata)"
_FIRMWARE_FIELDS = {"MEC": "fw_version.uCode", "SDMA": "sdma_fw_version.uCodeSDMA"}


def versions_of(record: RunRecord | None, log: Sequence[str], metadata_commit: str | None) -> dict[str, str]:
    """Returns the versions from `run.json`, or else from the profiler's metadata and log.

    The local machine is never probed.
    """
    commit = metadata_commit or commit_in("\n".join(islice(log, _LINES_WITH_THE_BANNER)))
    return joined({"profiler_commit": commit or ""}, record.versions if record else {})


def stored_versions(record: RunRecord | None, recordings: Iterable[Recording]) -> dict[str, str]:
    """Returns the kernel and firmware versions stored in a process's database, unless `run.json` already has them."""
    is_known = record and ("kernel" in record.versions or (record.simulated and not record.emulated))
    sql = next((one.sql for one in recordings if one.format == "rocpd"), None)
    if is_known or not sql:
        return {}
    firmware = {part: _column(sql, _FIRMWARE.format(field)) for part, field in _FIRMWARE_FIELDS.items()}
    return {"kernel": _distinct(_column(sql, _KERNELS)), "firmware": firmware_text(firmware)}


def joined(fallback: Mapping[str, str], preferred: Mapping[str, str]) -> dict[str, str]:
    return {name: version for name in NAMES if (version := preferred.get(name) or fallback.get(name))}


def commit_in(text: str) -> str | None:
    """Returns the git commit in the profiler's banner or `--version` output, or None."""
    found = _COMMIT.search(text)
    return found[1] if found else None


def firmware_text(versions: Mapping[str, Iterable[object]]) -> str:
    """Formats firmware versions as `MEC 92, SDMA 9`. If the GPUs have different versions, it reads `MEC 92/94`."""
    return ", ".join(f"{part} {own}" for part, of_gpus in versions.items() if (own := _distinct(of_gpus)))


def _distinct(versions: Iterable[object]) -> str:
    return "/".join(sorted({f"{version!s:.100}" for version in versions if version}))


def _column(sql: Sql, statement: str) -> list[object]:
    try:
        return [value for (value,) in sql.query(statement).rows]
    except QueryError:  # the checks report what is wrong with the database
        return []
