"""Reads the hardware counter files of rocprofv3, rocprof v1 and `perf stat`."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from harness.files import as_text
from harness.profiler.counts import Counts
from harness.profiler.format import Format, Progress
from harness.profiler.names import plain_kernel_name
from harness.profiler.recording import Health, Recording
from harness.result import Reason, failed

PMUS = ("amdgpu_pmu", "amd_gpu")

_PERF_FILE = re.compile(r"perf-(?P<kernel>\w+)\.(csv|txt)", re.I)
_PERF_LINE = re.compile(rf"\s*(?P<count>\d[\d,.'\s]*?)[,;\s]+({'|'.join(PMUS)})/(?P<event>\w+)[^/]*/")
_ROCPROFV3_ENDING = "counter_collection.csv"
_HEADER = re.compile(r'"?Index"?,"?KernelName|.*\bCounter_Name\b')
# rocprof v1 writes one column for each counter. This matches its other columns.
_NO_COUNTER = re.compile(r"Index|KernelName|[A-Za-z]+Ns|[a-z].*")

Row = dict[str, str]


def perf_file_name(kernel: str) -> str:
    """Returns the name of perf's output file for a kernel.

    perf's output does not say which kernel ran, so the file name includes the kernel's name.
    """
    return f"perf-{kernel}.csv"


class _CutOff(ValueError):
    pass


class CounterFile(Format):
    name = "counters"
    title = "text file of hardware counters"
    noun = "counters"
    file_names = f".*{re.escape(_ROCPROFV3_ENDING)}"

    def claims(self, path: Path, head: bytes) -> bool:
        if _PERF_FILE.fullmatch(path.name):
            return any(f"{pmu}/" in as_text(head) for pmu in PMUS)
        is_table = path.suffix.lower() in (".csv", ".txt") and bool(_HEADER.match(as_text(head)))
        return is_table or path.name.lower().endswith(_ROCPROFV3_ENDING)

    def read(self, path: Path, progress: Progress | None, *, columns: bool) -> Recording:
        counts = Counts([path])
        try:
            if named := _PERF_FILE.fullmatch(path.name):
                _add_perf(counts, path, named["kernel"])
            else:
                _add_dispatches(counts, path)
        except _CutOff as error:
            damage = failed(Reason.TRUNCATED, str(error))
        except KeyError as error:
            damage = failed(Reason.CORRUPT, f"the counter file has no column {error}")
        except (OSError, ValueError, csv.Error) as error:
            damage = failed(Reason.CORRUPT, f"the counter file cannot be read: {error!s:.200}")
        else:
            return Recording(path, self.name, Health(), counts=counts)
        return Recording(path, self.name, Health((damage,), readable=False))


def _add_perf(counts: Counts, path: Path, kernel: str) -> None:
    """Adds the counts from `perf stat` output, written with or without `-x`.

    An event that was not counted is skipped.
    """
    counts.whole_process = True
    counts.launches[kernel] = 1
    totals: dict[str, float] = defaultdict(float)
    for line in as_text(path.read_bytes()).splitlines():
        if found := _PERF_LINE.match(line[:400]):
            totals[found["event"]] += float(re.sub(r"\D", "", found["count"]))
    for event, total in totals.items():
        counts.add(kernel, event, total)


def _add_dispatches(counts: Counts, path: Path) -> None:
    """Adds the per-dispatch counts from a rocprof or rocprofv3 CSV file, summing the instances of each counter."""
    sums: dict[tuple[str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for row in _rows(path):
        if "Counter_Name" in row:
            launch = sums[row["Kernel_Name"], f"{row.get('Process_Id')} {row['Dispatch_Id']}"]
            launch[row["Counter_Name"]] += float(row["Counter_Value"])
        else:
            launch = sums[row["KernelName"], f"{row.get('pid')} {row['Index']}"]
            for column in (column for column in row if row[column] and not _NO_COUNTER.fullmatch(column)):
                launch[column.partition("[")[0]] += float(row[column])
    for (kernel, _), launch in sums.items():
        for counter, value in launch.items():
            counts.add(plain_kernel_name(kernel), counter, value)
    counts.launches |= Counter(plain_kernel_name(kernel) for kernel, _ in sums)
    agents = path.with_name(path.name.removesuffix(_ROCPROFV3_ENDING) + "agent_info.csv")
    if agents.is_file():
        counts.archs |= {row["Name"] for row in _rows(agents) if row.get("Agent_Type") == "GPU" and "Name" in row}


def _rows(path: Path) -> Iterator[Row]:
    lines = [line for line in csv.reader(as_text(path.read_bytes()).splitlines()) if line]
    if not lines:
        raise _CutOff("the counter file is empty")
    header, *rows = lines
    for number, row in enumerate(rows, start=1):
        if len(row) != len(header):
            error = _CutOff if number == len(rows) and len(row) < len(header) else ValueError
            raise error(f"row {number:,} of the counter file has {len(row)} fields, but the header has {len(header)}")
        yield dict(zip(header, row, strict=True))
