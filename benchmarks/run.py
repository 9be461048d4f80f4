"""Measures this checkout beside the release, and rewrites the table in docs/performance.md."""

import argparse
import os
import platform
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import inputs
from campaign import UNDER_THE_MOCK, own_share
from inputs import PYTHON, installed, released
from measure import Command, Cost, best, under_the_cap

PAGE = inputs.ROOT / "docs/performance.md"
HEAD = ["| Work | Time, peak memory | Compared with | Result | Target | Met |", "|---|---|---|---|---|---|"]
POLLS_AN_HOUR = 50 * 3600
MOST_OF_THE_RELEASE = 1.15
MOST_OF_VALIDATE = 2
SLICE_QUERIES = {
    "counting": "SELECT COUNT(*) FROM slice",
    "filtering": "SELECT COUNT(*) FROM slice WHERE name LIKE 'hip%' AND dur > 10000",
    "grouping": "SELECT name, COUNT(*), SUM(dur) FROM slice GROUP BY name",
}
ARGS_QUERIES = {
    "counting": "SELECT COUNT(*) FROM args",
    "filtering": "SELECT SUM(int_value) FROM args WHERE key = 'debug.stream_id'",
    "grouping": "SELECT key, COUNT(*) FROM args GROUP BY key",
}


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


def within(work: str, cost: Cost, other: Cost, most: float, baseline: str) -> Row:
    ratio = cost.seconds / other.seconds
    return Row(work, cost, f"{baseline}: {other}", f"{ratio:.2f}x the time", f"at most {most}x", ratio <= most)


def beside_the_release(work: str, rounds: int, command: str, *arguments: str | Path) -> Row:
    cost, old = best(rounds, [installed(command), *arguments], [released(command), *arguments])
    return within(work, cost, old, MOST_OF_THE_RELEASE, "the release")


def beside_validate(trace: Path, commands: dict[str, Command]) -> Iterator[Row]:
    ours = ([installed("rocprof-harness"), *arguments] for arguments in commands.values())
    validate, *costs = best(3, [installed("validate"), "--rules", "integrity", trace], *ours)
    for work, cost in zip(commands, costs, strict=True):
        yield within(work, cost, validate, MOST_OF_VALIDATE, "`validate`")


def one_run(work: str) -> Iterator[Row]:
    commands = [[where("validate"), "--rules", "gpu-connect", inputs.RECORDING] for where in (installed, released)]
    cost, old, numpy = best(20, *commands, [installed("python"), "-c", "import numpy"])
    yield within(work, cost, old, MOST_OF_THE_RELEASE, "the release")
    yield within("The same", cost, numpy, 2.5, "`import numpy`")


def many_runs(work: str) -> Iterator[Row]:
    yield beside_the_release(work, 3, "validate", "--rules", "gpu-connect", *inputs.runs(128))


def bare_trace(work: str) -> Iterator[Row]:
    trace = inputs.trace(2_000_000, "bare")
    yield (row := beside_the_release(f"{work}, {size(trace)}", 10, "validate", "--rules", "integrity", trace))
    if peer := inputs.oracle():
        [other] = best(2, [peer, "-Q", "SELECT 1", trace])
        ratio, baseline = other.seconds / row.cost.seconds, f"the trace processor (WebAssembly) loading it: {other}"
        yield Row("The same", row.cost, baseline, f"{ratio:.2f}x the speed", "12x", ratio >= 12)


def history(work: str) -> Iterator[Row]:
    yield beside_the_release(work, 3, "rocprof-harness", "history", inputs.history(1_000_000))


def upstreams_rules(work: str) -> Iterator[Row]:
    """Upstream's queries, since ours read no sample and leave nothing to measure."""
    if rules := sorted((inputs.SHARED / "data/upstream-rules/gpu-connect").glob("*-rules.json")):
        database = inputs.samples(5_000) / "rocpd.db"
        commands = [[where("validate-rocpd"), "-db", database, "-r", *rules] for where in (installed, released)]
        cost, old, other = best(3, *commands, [PYTHON, inputs.HERE / "queries_in_turn.py", database, *rules])
        yield within(work, cost, old, MOST_OF_THE_RELEASE, "the release")
        yield within("The same", cost, other, 1, "the same queries in turn with `sqlite3`")


def queries(slices: int, shape: str, statements: dict[str, str], work: str) -> Iterator[Row]:
    trace = inputs.trace(slices, shape)
    commands = {f"{work}, {size(trace)}: {what}": ("query", trace, sql) for what, sql in statements.items()}
    return beside_validate(trace, commands)


def many_kernels(work: str) -> Iterator[Row]:
    trace = inputs.trace(1_000_000, "kernels")
    return beside_validate(trace, {f"{work}, {size(trace)} on each side": ("compare", trace, trace)})


def campaign(work: str) -> Iterator[Row]:
    seconds, share = own_share(installed("rocprof-harness"), *UNDER_THE_MOCK)
    result = f"the harness takes {share:.0%}"
    yield Row(work, f"{seconds:.0f} s of CPU time", "the mock profiler's launches", result, "under 25%", share < 0.25)


def transfers(work: str) -> Iterator[Row]:
    whole, tenth = (("--rules", "transferbench", inputs.transfers(iterations)) for iterations in (3000, 300))
    ours, theirs = installed("validate"), released("validate")
    cost, old, small = best(3, [ours, *whole], [theirs, *whole], [ours, *tenth])
    yield within(f"{work}, {size(whole[2])}", cost, old, MOST_OF_THE_RELEASE, "the release")
    share, target = cost.megabytes / old.megabytes, f"at most {MOST_OF_THE_RELEASE}x"
    yield Row("The same", cost, f"the release: {old}", f"{share:.2f}x the memory", target, share <= MOST_OF_THE_RELEASE)
    yield within("The same", cost, small, 11, "a tenth of it")


def capped(rules: str, make_input: Callable[[], Path], work: str) -> Iterator[Row]:
    path = make_input()
    cost = under_the_cap([installed("validate"), "--rules", rules, path])
    result = "passes" if cost else "out of memory"
    yield Row(f"{work}, {size(path)}", cost or "", "", result, "passes under 2 GB", bool(cost))


Benchmarks = dict[str, Callable[[str], Iterator[Row]]]
"""By the title of their first row."""

SMALL: Benchmarks = {
    "One `gpu-connect` run": one_run,
    "128 such runs in one call": many_runs,
    "`integrity`, a trace of 2M slices": bare_trace,
    "`history` on 1M rows": history,
    "`validate-rocpd`, upstream's `gpu-connect` rules, 1M counter values": upstreams_rules,
    "`query` on `slice`, 2M rows": partial(queries, 2_000_000, "bare", SLICE_QUERIES),
    "`query` on `args`, 8.8M rows": partial(queries, 1_000_000, "work", ARGS_QUERIES),
    "`compare`, 20,000 kernel names": many_kernels,
    "`fuzz --simulate`, 200 programs": campaign,
}
LARGE: Benchmarks = {
    "`transferbench`, 1.2M spans in both files, with a ledger": transfers,
    "`gpu-connect`, an hour of 8 GPUs at 50 Hz in both files": partial(
        capped, "gpu-connect", partial(inputs.samples, POLLS_AN_HOUR)
    ),
    "`integrity`, a trace of 20M HIP calls": partial(capped, "integrity", partial(inputs.trace, 20_000_000, "calls")),
    "`integrity`, 20M slices, of which 8M kernels and copies": partial(
        capped, "integrity", partial(inputs.trace, 20_000_000, "work")
    ),
}


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"
    return f"Measured on {cores}, Python {platform.python_version()}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out the large inputs, and leave the page as it is")
    parser.add_argument(
        "--only",
        metavar="PATTERN",
        type=re.compile,
        help="run the rows whose titles match this regular expression, and leave the page as it is",
    )
    flags = parser.parse_args()
    offered = SMALL if flags.quick else SMALL | LARGE
    chosen = {work: rows for work, rows in offered.items() if not flags.only or flags.only.search(work)}
    if not chosen:
        parser.error("\n  ".join([f"no title matches {flags.only.pattern!r}. The titles are:", *offered]))
    lines = list(HEAD)
    print(*lines, sep="\n")
    for work, rows in chosen.items():
        for row in rows(work):
            lines.append(str(row))
            print(row, flush=True)
    if not (flags.quick or flags.only):
        before, start, rest = PAGE.read_text(encoding="utf-8").partition("<!-- table -->\n")
        table = "\n".join([*lines, "", machine(), ""])
        PAGE.write_text(before + start + table + rest[rest.index("<!-- end of table -->") :], encoding="utf-8")


if __name__ == "__main__":
    main()
