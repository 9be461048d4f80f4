"""Reads rocprofv3's CSV output. A process writes one file per traced domain, and the file names share a prefix."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from harness.files import as_text, why_not_to_read
from harness.profiler.batches import Batch, Size, Texts, gpus_among, joined
from harness.profiler.columns import distinct
from harness.profiler.descriptions import Described, Descriptions
from harness.profiler.details import UNKNOWN, Column, Ints, Narrow
from harness.profiler.format import Format, OtherFile, Progress
from harness.profiler.recording import Agent, Conventions, Health, Recording
from harness.result import Finding, Reason, failed

_CALL = ("Domain", "Function", "Process_Id", "Thread_Id", "Correlation_Id")
_SIZES: dict[Size, list[str]] = {
    "grid": [f"Grid_Size_{axis}" for axis in "XYZ"],
    "workgroup": [f"Workgroup_Size_{axis}" for axis in "XYZ"],
}
_TIMES = ("Start_Timestamp", "End_Timestamp")
_HEADINGS: dict[str, tuple[str, ...]] = {
    "kernel": ("Kind", "Kernel_Name", "Agent_Id", "Queue_Id", "Correlation_Id", *_SIZES["grid"], *_SIZES["workgroup"]),
    **dict.fromkeys(("hip_api", "hsa_api", "marker_api", "rccl_api", "rocdecode_api", "rocjpeg_api"), _CALL),
    "memory_copy": ("Kind", "Direction", "Source_Agent_Id", "Destination_Agent_Id", "Correlation_Id"),
    "memory_allocation": ("Kind", "Operation", "Agent_Id", "Allocation_Size", "Address", "Correlation_Id"),
    "scratch_memory": ("Kind", "Operation", "Agent_Id", "Queue_Id", "Thread_Id"),
}
"""The columns that each kind of CSV file must have, in addition to the start and end timestamps.

In each tuple, the first column gives a span's category and the second gives its name.
"""

_NUMBERS: dict[str, Column] = {
    "Process_Id": "process",
    "Thread_Id": "thread",
    "Correlation_Id": "correlation",
    "Queue_Id": "queue",
    "Stream_Id": "stream",
    "Dispatch_Id": "dispatch",
    "Kernel_Id": "kernel",
    "Allocation_Size": "bytes",
    "Group_Segment_Size": "lds",  # its successor, LDS_Block_Size, is rounded up and leaves out dynamic LDS
    "Private_Segment_Size": "scratch",
    "Scratch_Size": "scratch",
    "VGPR_Count": "vgprs",
    "Accum_VGPR_Count": "accum_vgprs",
    "SGPR_Count": "sgprs",
}
_AGENTS: dict[str, Column] = {"Agent_Id": "agent", "Source_Agent_Id": "source", "Destination_Agent_Id": "destination"}
_AGENT_HEADINGS = ("Node_Id", "Logical_Node_Id", "Agent_Type", "Name", "Product_Name")
_INTEGER_HEADINGS = {*_NUMBERS, *_TIMES, *_SIZES["grid"], *_SIZES["workgroup"], *_AGENT_HEADINGS[:2], "Calls"}

_FILE_NAME = re.compile(rf"(?P<prefix>(.*_)?)(?P<domain>{'|'.join(_HEADINGS)})_trace\.csv", re.IGNORECASE)
_LOWEST_USUAL_PID = 256
_WITH_FREE_TEXT = ("kernel_trace.csv", "marker_api_trace.csv")
_NAME_WITH_QUOTES = re.compile(
    rb'^("[A-Z_]+",(?:"\w+ \d+",)?(?:\d+,)*")([^"]*(?:"(?!,\d+,[\d"]|[A-Z_]+",)[^"]*)+)(?=",\d+,\d+,)', re.MULTILINE
)

_Table = dict[str, Any]
"""A parsed CSV file. It maps each column heading to an integer array or to `Texts`."""


class _Damaged(Exception):
    def __init__(self, reason: Reason, path: Path, cause: str) -> None:
        self.finding = failed(reason, f"{path.name} {cause}")


class Rocprofv3Csv(Format):
    name = "csv"
    title = "set of rocprofv3 CSV files"
    noun = "CSV"
    file_names = _FILE_NAME.pattern
    has_timeline = True

    def claims(self, path: Path, head: bytes) -> bool:
        return bool(_FILE_NAME.fullmatch(path.name))

    def identify_other(self, path: Path) -> OtherFile | None:
        with path.open("rb") as file:
            head = as_text(file.readline(4096)).lower()
        if head.lstrip('"').startswith("guid"):
            what = "a table that `rocpd convert` made from a database, and not the profiler's own output"
            return OtherFile(what, is_profiler_output=True, certain=True)
        # A file that was cut off or overwritten has no header line, and must be reported as damaged.
        has_agent_file = path.with_name(f"{_prefix(path)}agent_info.csv").exists()
        if head.endswith("\n") and "timestamp" not in head and not has_agent_file:
            return OtherFile("a table without rocprofv3's columns", certain=True)
        return None

    def files(self, path: Path) -> list[Path]:
        prefix, own = _prefix(path), _domain(path)
        beside = (path if domain == own else path.with_name(f"{prefix}{domain}_trace.csv") for domain in _HEADINGS)
        return [file for file in beside if file == path or (_is_readable(file) and not self.identify_other(file))]

    def label(self, path: Path) -> str:
        return f"{_prefix(path)}*.csv"

    def read(self, path: Path, progress: Progress | None, *, columns: bool) -> Recording:
        batches = []
        faults: list[Finding] = []
        try:
            agents = _Agents(path.with_name(f"{_prefix(path)}agent_info.csv"))
            for file in self.files(path):
                table = _table(file, (*_HEADINGS[_domain(file)], *_TIMES))
                batches.append(batch := _batch(file, table, agents))
                faults += _check_row_count(file, len(batch.start))
        except _Damaged as error:
            return Recording(path, self.name, Health((error.finding,), readable=False), tool="rocprofv3")
        # With counters and no kernel tracing, only the other formats list the kernels.
        has_counters = path.with_name(f"{_prefix(path)}counter_collection.csv").exists()
        return Recording(
            path,
            self.name,
            Health(tuple(faults), has_end_marker=False),
            joined([one for one in batches if not one.holds_memory_events], agents.gpus),
            allocations=joined([one for one in batches if one.holds_memory_events], agents.gpus),
            agents=agents.gpus,
            descriptions=agents.descriptions,
            processes=dict.fromkeys(_pids(path, batches), ""),
            writer="rocprofv3",
            tool="rocprofv3",
            conventions=Conventions(
                omits=frozenset({"openmp", "kfd", *["kernel"] * has_counters}),
                own_numbering=frozenset({"agent", "source", "destination"} if agents.are_ambiguous else ()),
                has_arguments=False,
                lists_agents=bool(agents.gpus),
                shortens_names=True,
                kernel_aliases=_names(batches, "KERNEL_DISPATCH") & _names(batches, "MARKER_CORE"),  # --kernel-rename
            ),
        )


class _Agents:
    """The agents listed in `agent_info.csv`. It is empty if that file is absent."""

    def __init__(self, path: Path) -> None:
        rows = []
        self.descriptions: Descriptions = {}
        if _is_readable(path):
            table = _table(path, _AGENT_HEADINGS)
            self.descriptions = {"agent": partial(_described, table)}
            rows = list(zip(*(_values(table[heading]) for heading in _AGENT_HEADINGS), strict=True))
        self.gpus: tuple[Agent, ...] = gpus_among((row[1], *row[3:]) for row in rows if row[2] == "GPU")
        self.are_ambiguous = not rows or any(node != logical for node, logical, *_ in rows)
        # `--agent-index` selects one of these label forms. Older versions write only the logical index.
        self._by_label = {f"Agent {node}": logical for node, logical, *_ in rows}
        of_type: dict[str, Iterator[int]] = defaultdict(count)
        for logical, kind in sorted(row[1:3] for row in rows):
            labels = f"{logical}", f"Agent {logical}", f"{kind} {next(of_type[kind])}"
            self._by_label |= dict.fromkeys(labels, logical)

    def logical(self, file: Path, label: str) -> int:
        """Returns the logical index of the agent with a label such as `Agent 2`.

        An empty label, which rocprofv3 writes when memory is freed, gives UNKNOWN.
        """
        if label in self._by_label:
            return int(self._by_label[label])
        if label and self._by_label:
            raise _Damaged(Reason.ORPHAN, file, f"names the agent {label!r:.40}, which agent_info.csv does not list")
        number = re.fullmatch(r"(?:Agent )?(\d{1,9})", label)
        return int(number[1]) if number else UNKNOWN


def _described(agents: _Table) -> Described:
    """Returns each agent's fields, keyed by logical node id.

    The column headings are lower-cased, which gives the field names that rocprofiler-sdk uses.
    """
    names = [heading.lower() for heading in agents]
    rows = (dict(zip(names, row, strict=True)) for row in zip(*map(_values, agents.values()), strict=True))
    return {str(row["logical_node_id"]): row for row in rows}


def _prefix(path: Path) -> str:
    return str((_FILE_NAME.fullmatch(path.name) or {"prefix": ""})["prefix"])


def _domain(path: Path) -> str:
    return path.name[len(_prefix(path)) : -len("_trace.csv")].lower()


def _is_readable(path: Path) -> bool:
    return not why_not_to_read(path, path.parent)


def _pids(path: Path, batches: Sequence[Batch]) -> list[int]:
    """Returns the process ids from the API call records, or else from the file name's prefix.

    A small number in the prefix is ignored, because it may be an MPI rank.
    """
    named = {pid for one in batches if "process" in one.columns for pid in distinct(one.columns["process"]).tolist()}
    number = re.fullmatch(r"(\d+)_", _prefix(path))
    return sorted(named) or ([int(number[1])] if number and int(number[1]) >= _LOWEST_USUAL_PID else [])


def _names(batches: Sequence[Batch], category: str) -> frozenset[str]:
    own = (one for one in batches if any(text.startswith(category) for text in one.category.distinct))
    return frozenset(name for one in own for name in one.name.distinct)


def _batch(file: Path, table: _Table, agents: _Agents) -> Batch:
    """Builds a batch from one CSV file, removing the columns that it uses from `table`."""
    category, name = (table.pop(heading) for heading in _HEADINGS[_domain(file)][:2])
    start, end = map(table.pop, _TIMES)
    columns: dict[Column, Narrow] = {own: table.pop(heading) for heading, own in _NUMBERS.items() if heading in table}
    for heading in _AGENTS.keys() & table.keys():
        labels, codes = table.pop(heading)
        columns[_AGENTS[heading]] = np.array([agents.logical(file, label) for label in labels])[codes]
    if "Address" in table:
        columns["address"] = _addresses(file, table.pop("Address"))
    sized = _SIZES.items() if _domain(file) == "kernel" else ()
    sizes = {size: np.stack(list(map(table.pop, axes)), axis=1) for size, axes in sized}
    return Batch(category, name, start, end, columns, sizes, frozenset(table))


def _addresses(file: Path, texts: Texts) -> Ints:
    try:
        return np.array([int(text, 0) for text in texts.distinct], np.uint64).view(np.int64)[texts.codes]
    except (ValueError, OverflowError) as error:
        raise _Damaged(Reason.CORRUPT, file, f"has an invalid value in its Address column: {error!s:.100}") from error


def _check_row_count(file: Path, rows: int) -> Iterator[Finding]:
    """Yields a finding if a CSV file has fewer rows than the matching `--stats` file counts.

    This is the only way to detect a file that was cut off exactly at the end of a row.
    """
    stats = file.with_name(f"{_prefix(file)}{_domain(file)}_stats.csv")
    try:
        expected = int(_table(stats, ["Calls"])["Calls"].sum()) if _is_readable(stats) else 0
    except _Damaged:  # the statistics are only a summary, which users may edit
        return
    if rows < expected:
        message = f"Expected {expected:,} rows in {file.name} (the count in {stats.name}), found {rows:,}"
        yield failed(Reason.TRUNCATED, message)


def _values(column: Any) -> list[Any]:
    return [column.distinct[code] for code in column.codes] if isinstance(column, Texts) else list(column.tolist())


def _table(path: Path, required: Sequence[str]) -> _Table:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise _Damaged(Reason.CORRUPT, path, f"cannot be read: {error.strerror}") from error
    header = _header(path, content, required)
    if path.name.lower().endswith(_WITH_FREE_TEXT):
        content = _with_quotes_escaped(content)
    codes: dict[int, dict[str, int]] = {
        place: defaultdict(count().__next__) for place, heading in enumerate(header) if heading not in _INTEGER_HEADINGS
    }
    kinds = np.dtype([("", np.int32 if place in codes else np.uint64) for place in range(len(header))])
    converters: dict[int | str, Any] = {place: own.__getitem__ for place, own in codes.items()}
    try:
        _check_rows(path, content, header, 1)  # an older numpy would accept a spreadsheet's 1.3E+13 as an integer
        options: dict[str, Any] = {"delimiter": ",", "quotechar": '"', "comments": None, "encoding": None}
        rows = np.loadtxt(_lines(content), kinds, converters=converters, skiprows=1, ndmin=1, **options)
    except (ValueError, OverflowError) as error:
        _check_rows(path, content, header, None)
        raise _Damaged(Reason.CORRUPT, path, f"cannot be read: {error!s:.200}") from error
    read = (rows[name] for name in kinds.names or ())
    return {
        heading: Texts(list(codes[place]), column.copy()) if place in codes else column.astype(np.int64)
        for place, (heading, column) in enumerate(zip(header, read, strict=True))
    }


def _header(path: Path, content: bytes, required: Sequence[str]) -> list[str]:
    if not content.strip(b"\0\r\n"):
        raise _Damaged(Reason.TRUNCATED, path, "is empty")
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise _Damaged(Reason.CORRUPT, path, "is in UTF-16, but rocprofv3 writes UTF-8; another program has saved it")
    if content.endswith(b"\0") or (content.startswith(b'"') and not content.endswith((b"\n", b"\r"))):
        last = content.count(b"\n") + 1
        raise _Damaged(Reason.TRUNCATED, path, f"is cut off: line {last:,} has no line break at its end")
    lines = _lines(content)
    first = lines.readline().rstrip()
    header = [heading.strip('" ') for heading in first.split(",")]
    if absent := [heading for heading in required if heading not in header]:
        cause = f"has no column {absent[0]}. Expected a header with commas in line 1, found {first!r:.80}"
        raise _Damaged(Reason.CORRUPT, path, cause)
    if not any(map(str.strip, lines)):
        raise _Damaged(Reason.TRUNCATED, path, "ends after its header, but rocprofv3 never writes a file without rows")
    return header


def _with_quotes_escaped(content: bytes) -> bytes:
    """Doubles the quotes inside marker messages and kernel names. CSV requires that, but rocprofv3 does not do it."""

    def escaped(match: re.Match[bytes]) -> bytes:
        is_escaped = b'"' not in match[2].replace(b'""', b"")
        return match[0] if is_escaped else match[1] + match[2].replace(b'"', b'""')

    body = content.find(b"\n") + 1
    in_first_row = content.count(b'"', body, content.find(b"\n", body))
    plain_rows = content.count(b'"', body) == in_first_row * content.count(b"\n", body)
    if plain_rows and not _NAME_WITH_QUOTES.match(content, body):
        return content
    return content[:body] + _NAME_WITH_QUOTES.sub(escaped, content[body:])


def _lines(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace")


def _check_rows(path: Path, content: bytes, header: Sequence[str], most: int | None) -> None:
    """Raises `_Damaged` for the first malformed row. Only the first `most` rows are checked, unless it is None."""
    reader = csv.reader(_lines(content))
    try:
        for row in islice(filter(None, reader), 1, most and most + 1):
            if len(row) != len(header):
                cause = f"has {len(row)} fields in line {reader.line_num:,}, and {len(header)} in its header"
                raise _Damaged(Reason.CORRUPT, path, cause)
            for heading, value in zip(header, row, strict=True):
                if heading in _INTEGER_HEADINGS and not value.strip().isdecimal():
                    cause = f"has {value!r:.40} as {heading} in line {reader.line_num:,}. Expected a whole number"
                    is_rounded = re.fullmatch(r"\d[.,]\d+E\+\d+", value, re.IGNORECASE)
                    raise _Damaged(Reason.CORRUPT, path, cause + "; a spreadsheet has rounded it" * bool(is_rounded))
    except csv.Error:  # a name is longer than this reader allows
        return
