"""Measures how the harness's time grows with its input, and whether the largest runs fit in 2 GB of memory."""

from collections.abc import Iterator

import inputs
from campaign import MOCK_CAMPAIGN, own_share
from inputs import HARNESS, PYTHON, VALIDATE, size
from measure import Command, Cost, best, with_memory_limit
from table import Row, Table

POLLS_PER_HOUR = 50 * 3600
MAX_RATIO_TO_VALIDATE = 2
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


def _target(text: str, met: bool) -> str:
    return text if met else f"{text}: **missed**"


def _within(task: str, cost: Cost, other: Cost, name: str, limit: float) -> Row:
    ratio = cost.seconds / other.seconds
    return task, cost, f"{ratio:.1f}x the time of {name}", _target(f"at most {limit}x", ratio <= limit)


def _queries(task: str, slices: int, shape: str, statements: dict[str, str], cpu: bool) -> Row:
    trace = inputs.trace(slices, shape)
    queries = ((HARNESS, "query", trace, sql) for sql in statements.values())
    validate, *costs = best(3, (VALIDATE, "--rules", "integrity", trace), *queries, cpu=cpu)
    return _within(f"{task}, {size(trace)}", max(costs), validate, "`validate`", MAX_RATIO_TO_VALIDATE)


def _transfers(iterations: int) -> Command:
    return VALIDATE, "--rules", "transferbench", inputs.transfers(iterations)


def _scale(cpu: bool) -> Iterator[Row]:
    check = VALIDATE, "--rules", "gpu-connect"
    one, numpy = best(20, (*check, inputs.RECORDING), (PYTHON, "-c", "import numpy"), cpu=cpu)
    task, _, *result = _within("Start-up: one real `gpu-connect` run", one, numpy, "`import numpy`", 2.5)
    yield task, "", *result  # its time is in the table of comparisons
    yield "One `validate` call on 128 copies of that run", *best(3, (*check, *inputs.runs(128)), cpu=cpu), "", ""

    full, tenth = best(3, _transfers(3000), _transfers(300), cpu=cpu)
    task = f"`transferbench`, 1.2M spans in the trace, the database and the ledger, {size(inputs.transfers(3000))}"
    yield _within(task, full, tenth, "a run one tenth as long", 11)

    yield _queries("`query` on 2M slices", 2_000_000, "bare", SLICE_QUERIES, cpu)
    yield _queries("`query` on 8.8M annotations", 1_000_000, "work", ARGS_QUERIES, cpu)

    trace = inputs.trace(1_000_000, "kernels")
    costs = best(3, (HARNESS, "compare", trace, trace), (VALIDATE, "--rules", "integrity", trace), cpu=cpu)
    yield _within(
        f"`compare`, 20,000 kernel names, {size(trace)} on each side", *costs, "`validate`", MAX_RATIO_TO_VALIDATE
    )

    history = HARNESS, "history", inputs.history(1_000_000)
    yield "`history` of 48 hosts, 1M check results", *best(3, history, cpu=cpu), "", ""

    seconds, share = own_share(HARNESS, *MOCK_CAMPAIGN)
    target = _target("under 25%", share < 0.25)
    yield (
        "`fuzz --simulate`, 200 programs",
        f"{seconds:.0f} s of CPU time",
        f"the harness itself uses {share:.0%}",
        target,
    )


def _capped(cpu: bool) -> Iterator[Row]:
    for task, rules, path in (
        ("an hour of 8 GPUs at 50 Hz, in a trace and a database", "gpu-connect", inputs.samples(POLLS_PER_HOUR)),
        ("a trace of 20M HIP calls", "integrity", inputs.trace(20_000_000, "calls")),
        ("a trace of 20M slices, of which 8M are kernels and copies", "integrity", inputs.trace(20_000_000, "work")),
    ):
        cost = with_memory_limit((VALIDATE, "--rules", rules, path), cpu)
        yield f"`{rules}`, {task}", size(path), cost or "**out of memory**"


def table(cpu: bool) -> Table:
    return Table(("Task", "Time, peak memory", "Result", "Target"), _scale(cpu))


def capped_table(cpu: bool) -> Table:
    return Table(("Task", "Size", "Time, peak memory"), _capped(cpu))
