"""Compares the ledger of a single-GPU run with CUPTI's records, and with the measurements that the workload printed."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

APPS = Path(__file__).resolve().parents[2] / "apps"
COPY_FIGURES = {"host_to_device_bandwidth": "H2D", "memory_bandwidth": "D2D", "device_to_host_bandwidth": "D2H"}
STRESS_TITLES = {"Host to device": "H2D", "On device": "D2D", "Device to host": "D2H"}

Ledger = dict[str, Any]
Figures = dict[str, list[float]]


@dataclass
class Work:
    """The number of launches of each kernel, and the number and total bytes of memory copies in each direction."""

    kernels: Counter[str] = field(default_factory=Counter)
    copies: Counter[str] = field(default_factory=Counter)
    bytes: Counter[str] = field(default_factory=Counter)


def entered_work(ledger: Ledger) -> Work:
    work = Work(Counter(ledger["kernels"]))
    for copies in ledger["copies"]:
        if copies["by"] == "runtime":
            direction = "2".join("H" if copies[end] == "host" else "D" for end in ("source", "destination"))
            work.copies[direction] += copies["count"]
            work.bytes[direction] += copies["bytes"]
    return work


def recorded_work(log: str, ledger: Ledger) -> Work:
    """Counts the kernels and copies in the log that witness.cpp wrote.

    If the ledger names a library, such as cuBLAS, only the workload's own kernels are counted.
    """
    sources = "".join(path.read_text() for path in APPS.rglob("*.[ch]pp"))
    ours = set(re.findall(r"__global__ void (\w+)", sources))
    work = Work()
    for kind, name, *size in map(str.split, log.splitlines()):
        if kind == "copy":
            work.copies[name] += 1
            work.bytes[name] += int(size[0])
        elif (kernel := plain_name(name)) in ours or not ledger["libraries"]:
            work.kernels[kernel] += 1
    return work


def plain_name(symbol: str) -> str:
    """Returns the function name in a mangled symbol, without its namespace, template arguments and parameters."""
    name, rest = symbol, re.sub(r"^_ZN?", "", symbol)
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        name, rest = rest[length.end() : end], rest[end:]
    return name


def work_differences(entered: Work, recorded: Work) -> list[str]:
    found = []
    for what, ours in vars(entered).items():
        theirs = getattr(recorded, what)
        for key in sorted(ours | theirs):
            if ours[key] != theirs[key]:
                found.append(f"{key}: the ledger has {ours[key]:,} {what}, but CUPTI recorded {theirs[key]:,}")
    return found


def entered_figures(ledger: Ledger) -> Figures:
    figures = defaultdict(list)
    for one in ledger["measurements"]:
        if ledger["workload"] == "transferBench":
            title = one["labels"]["executor"]
        else:
            title = one["labels"].get("precision") or COPY_FIGURES.get(one["name"], one["name"])
        figures[title].append(one["value"])
    return figures


def printed_figures(output: str) -> Figures:
    figures = defaultdict(list)
    for direction, value in re.findall(r"Average (\w+): (\S+) GB/s", output):
        figures[direction].append(float(value))
    for title, value in re.findall(r"Device \d+ \((.+)\): (?:Performance: )?(\S+) (?:GB/s|GFLOPS)", output):
        figures[STRESS_TITLES.get(title, title)].append(float(value))
    for executor, matrix in re.findall(r"(.+), GB/s:\n  from\\to.*\n((?:  .+\n)+)", output):
        figures[executor] += map(float, re.findall(r"\d+\.\d+", matrix))
    return figures


def figure_differences(entered: Figures, printed: Figures) -> list[str]:
    found = []
    for title in sorted(entered | printed):
        ours, shown = sorted(entered.get(title, [])), sorted(printed.get(title, []))
        if len(ours) != len(shown) or not all(map(is_printed_as, ours, shown)):
            found.append(f"{title}: the ledger has {ours}, but the workload printed {shown}")
    return found


def is_printed_as(value: float, shown: float) -> bool:
    """True if the two values are equal apart from rounding.

    A workload prints two decimals, and writes nine significant digits to its ledger.
    """
    return abs(value - shown) <= 0.005 + 1e-8 * value
