"""Measures whole processes against their targets, and rewrites the table in docs/architecture.md."""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
SHARED = ROOT.parent / "shared"
CACHE = ROOT / ".cache"
PAGE = ROOT / "docs/architecture.md"
PYTHON = Path(sys.executable)
VALIDATE = PYTHON.with_name("validate")

Command = Sequence[str | Path]


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


class Row(NamedTuple):
    work: str
    cost: Cost
    baseline: str
    result: str
    target: str
    met: bool | None

    def __str__(self) -> str:
        met = {True: "yes", False: "**no**", None: "not measured"}[self.met]
        return f"| {self.work} | {self.cost} | {self.baseline} | {self.result} | {self.target} | {met} |"


def measure(command: Command) -> Cost:
    # An installed package has its bytecode, so a checkout may keep its own.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed, so its time means nothing:\n{output.read()}")
    return Cost(seconds, usage.ru_maxrss * 1024 / 1e6)


def best(rounds: int, *commands: Command) -> list[Cost]:
    """Each command's fastest run. They take turns, so that a slow spell of the machine falls on all alike."""
    costs = [[measure(command) for command in commands] for _ in range(rounds)]
    return [min(column) for column in zip(*costs, strict=True)]


def generated(name: str, script: Path, *arguments: str) -> Path:
    path = CACHE / "bench" / name
    if not path.exists():
        print(f"Writing {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".part")
        subprocess.run([PYTHON, script, draft, *arguments], stdout=subprocess.DEVNULL, check=True)
        draft.replace(path)
    return path


def trace(slices: int) -> Path:
    if (script := SHARED / "tools/make_big_trace.py").exists():
        return generated(f"shared-{slices}.pftrace", script, "--slices", str(slices))
    return generated(f"own-{slices}.pftrace", HERE / "make_trace.py", str(slices))


def database(events: int) -> Path:
    return generated(f"rocpd-{events}.db", HERE / "make_database.py", str(events))


def oracle() -> Path | None:
    shell, setup = CACHE / "oracle/trace_processor_shell", SHARED / "tools/oracle/setup.sh"
    if not (setup.exists() and shutil.which("node")):
        return None
    if not shell.exists():
        subprocess.run(["bash", setup, shell.parent], env={**os.environ, "PYTHON": sys.executable}, check=True)
    return shell


def size(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:,.0f} MB"


def within(work: str, cost: Cost, baseline: str, other: Cost, most: float) -> Row:
    ratio = cost.seconds / other.seconds
    return Row(work, cost, f"{baseline}: {other.seconds:.2f} s", f"{ratio:.2f}x", f"at most {most}x", ratio <= most)


def tenfold(work: str, rules: str, small: Path, large: Path) -> Row:
    base, cost = best(3, [VALIDATE, "--rules", rules, small], [VALIDATE, "--rules", rules, large])
    slower, larger = cost.seconds / base.seconds, cost.megabytes / base.megabytes
    result, met = f"{slower:.1f}x the time, {larger:.1f}x the memory", slower <= 11 and larger <= 10
    return Row(f"{work}, {size(large)}", cost, f"a tenth of it: {base}", result, "at most 11x and 10x", met)


def trace_rows(quick: bool) -> Iterator[Row]:
    file = trace(2_000_000)
    ours = [VALIDATE, "--rules", "integrity", file]
    work, target = f"`integrity`, trace of 2M slices, {size(file)}", "12x faster, at most 300 MB"
    if peer := oracle():
        *costs, other = best(3, ours, ours, [peer, "-Q", "SELECT 1", file])
        cost = min(costs)
        faster = other.seconds / cost.seconds
        met = faster >= 12 and cost.megabytes <= 300
        yield Row(
            work, cost, f"trace processor (WebAssembly) loading it: {other}", f"{faster:.1f}x faster", target, met
        )
    else:
        yield Row(work, *best(5, ours), "no peer: it needs ../shared and node", "", target, None)
    if not quick:
        yield tenfold("`integrity`, trace of 20M slices", "integrity", file, trace(20_000_000))

    small = [VALIDATE, "--rules", "gpu-connect", ROOT / "traces/gpu-connect-legacy"]
    cost, other = best(10, small, [PYTHON, "-c", "import numpy"])
    yield within("`gpu-connect`, `traces/gpu-connect-legacy`", cost, '`python -c "import numpy"`', other, 4)


def database_rows(quick: bool) -> Iterator[Row]:
    file = database(1_000_000)
    baseline = [PYTHON, HERE / "baselines.py", file]
    cost, other = best(5, [VALIDATE, "--rules", "gpu-connect", file], baseline)
    work = f"`gpu-connect`, database of 1M counter events, {size(file)}"
    yield within(work, cost, "Python iterating over the values and times", other, 2)
    if not quick:
        yield tenfold("`gpu-connect`, database of 10M counter events", "gpu-connect", file, database(10_000_000))

    upstream = SHARED / "data/upstream-rules/gpu-connect"
    rules = sorted((upstream if upstream.exists() else ROOT / "rules/gpu-connect").glob("*-rules.json"))
    cost, other = best(5, [PYTHON.with_name("validate-rocpd"), "-db", file, "-r", *rules], [*baseline, *rules])
    work = f"`validate-rocpd`, 1M counter events, {'upstream' if upstream.exists() else 'our'} gpu-connect rules"
    yield within(work, cost, "the same queries in turn with `sqlite3`", other, 1)


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    return (
        f"Measured on {cores} cores of {model[1] if model else platform.machine()}, Python {platform.python_version()}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help="leave out the tenfold inputs, and leave the page as it is"
    )
    quick = parser.parse_args().quick
    lines = ["| Work | Time, peak memory | Compared with | Result | Target | Met |", "|---|---|---|---|---|---|"]
    print(*lines, sep="\n")
    for rows in (trace_rows(quick), database_rows(quick)):
        for row in rows:
            lines.append(str(row))
            print(row, flush=True)
    if not quick:
        before, start, rest = PAGE.read_text(encoding="utf-8").partition("<!-- table -->\n")
        table = "\n".join([*lines, "", machine(), ""])
        PAGE.write_text(before + start + table + rest[rest.index("<!-- end of table -->") :], encoding="utf-8")


if __name__ == "__main__":
    main()
