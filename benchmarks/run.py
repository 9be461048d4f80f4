"""Measures this checkout beside the release, and rewrites the table in docs/performance.md."""

import argparse
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import inputs
from inputs import PYTHON, installed, released
from measure import Command, Cost, best, under_the_cap

PAGE = inputs.ROOT / "docs/performance.md"
HEAD = ["| Work | Time, peak memory | Compared with | Result | Target | Met |", "|---|---|---|---|---|---|"]
POLLS_AN_HOUR = 50 * 3600


class Row(NamedTuple):
    work: str
    cost: Cost | str
    baseline: str
    result: str
    target: str
    met: bool

    def __str__(self) -> str:
        return f"| {' | '.join(map(str, self[:-1]))} | {'yes' if self.met else '**no**'} |"


def size(path: Path) -> str:
    files = path.iterdir() if path.is_dir() else [path]
    return f"{sum(file.stat().st_size for file in files) / 1e6:,.0f} MB"


def beside_the_release(rounds: int, command: str, *arguments: str | Path) -> list[Cost]:
    return best(rounds, [installed(command), *arguments], [released(command), *arguments])


def faster(work: str, cost: Cost, other: Cost, least: float, baseline: str = "the release") -> Row:
    ratio = other.seconds / cost.seconds
    return Row(work, cost, f"{baseline}: {other}", f"{ratio:.2f}x the speed", f"{least}x", ratio >= least)


def within(work: str, cost: Cost, other: Cost, most: float, baseline: str) -> Row:
    ratio = cost.seconds / other.seconds
    return Row(work, cost, f"{baseline}: {other}", f"{ratio:.2f}x the time", f"at most {most}x", ratio <= most)


def capped(work: str, rules: str, path: Path) -> Row:
    ours, other = (under_the_cap([where("validate"), "--rules", rules, path]) for where in (installed, released))
    result, baseline = "passes" if ours else "out of memory", f"the release: {other or 'out of memory'}"
    return Row(f"{work}, {size(path)}", ours or "", baseline, result, "passes under 2 GB", bool(ours))


def small_rows() -> Iterator[Row]:
    one_run: Command = "--rules", "gpu-connect", inputs.RECORDING
    commands = [[where("validate"), *one_run] for where in (installed, released)]
    cost, old, numpy = best(20, *commands, [installed("python"), "-c", "import numpy"])
    baseline = f"the release: {old.seconds / numpy.seconds:.2f}x; `import numpy`"
    yield within("One `gpu-connect` run", cost, numpy, 2.5, baseline)

    costs = beside_the_release(3, "validate", "--rules", "gpu-connect", *inputs.runs(128))
    yield faster("128 such runs in one call", costs[0], costs[1], 4)

    trace = inputs.trace(2_000_000, "bare")
    cost, old = beside_the_release(10, "validate", "--rules", "integrity", trace)
    yield faster(f"`integrity`, a trace of 2M slices, {size(trace)}", cost, old, 1)
    if peer := inputs.oracle():
        [other] = best(2, [peer, "-Q", "SELECT 1", trace])
        yield faster("The same", cost, other, 12, "the trace processor (WebAssembly) loading it")

    costs = beside_the_release(3, "rocprof-harness", "history", inputs.history(1_000_000))
    yield faster("`history` on 1M rows", costs[0], costs[1], 10)

    # Upstream's queries, since ours read no sample and leave nothing to measure.
    if rules := sorted((inputs.SHARED / "data/upstream-rules/gpu-connect").glob("*-rules.json")):
        database = inputs.samples(5_000) / "rocpd.db"
        ours: Command = installed("validate-rocpd"), "-db", database, "-r", *rules
        cost, other = best(3, ours, [PYTHON, inputs.HERE / "queries_in_turn.py", database, *rules])
        work = "`validate-rocpd`, upstream's `gpu-connect` rules, 1M counter values"
        yield within(work, cost, other, 1, "the same queries in turn with `sqlite3`")


def large_rows() -> Iterator[Row]:
    whole, tenth = (("--rules", "transferbench", inputs.transfers(iterations)) for iterations in (3000, 300))
    ours, theirs = installed("validate"), released("validate")
    cost, old, small = best(3, [ours, *whole], [theirs, *whole], [ours, *tenth])
    yield faster(f"`transferbench`, 1.2M spans in both files, with a ledger, {size(whole[2])}", cost, old, 3)
    share = cost.megabytes / old.megabytes
    yield Row("The same", cost, f"the release: {old}", f"{share:.2f}x the memory", "at most 0.5x", share <= 0.5)
    yield within("The same", cost, small, 11, "a tenth of it")

    yield capped(
        "`gpu-connect`, an hour of 8 GPUs at 50 Hz in both files", "gpu-connect", inputs.samples(POLLS_AN_HOUR)
    )
    yield capped("`integrity`, a trace of 20M HIP calls", "integrity", inputs.trace(20_000_000, "calls"))
    yield capped(
        "`integrity`, 20M slices, of which 8M kernels and copies", "integrity", inputs.trace(20_000_000, "work")
    )


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"
    return f"Measured on {cores}, Python {platform.python_version()}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out the large inputs, and leave the page as it is")
    quick = parser.parse_args().quick
    lines = list(HEAD)
    print(*lines, sep="\n")
    for rows in [small_rows()] if quick else [small_rows(), large_rows()]:
        for row in rows:
            lines.append(str(row))
            print(row, flush=True)
    if not quick:
        before, start, rest = PAGE.read_text(encoding="utf-8").partition("<!-- table -->\n")
        table = "\n".join([*lines, "", machine(), ""])
        PAGE.write_text(before + start + table + rest[rest.index("<!-- end of table -->") :], encoding="utf-8")


if __name__ == "__main__":
    main()
