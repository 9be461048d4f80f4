"""Measures the harness beside what a user would run instead: Perfetto's trace processor and upstream's validators."""

import json
import shlex
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import inputs
from inputs import HARNESS, PYTHON, VALIDATE, size
from measure import Command, best
from table import Row, Table

HEAD = "Task", "Input", "The harness", "The other tool", "Our speed"
TRACE, DATABASE = "perfetto-trace.proto", "rocpd.db"
ROCPD_SCRIPT, PERFETTO_SCRIPT = "validate-rocpd.py", "validate-perfetto-proto.py"
RULES = "rocpd-validation-rules/gpu-connect"
COUNTERS = "--counter-names", "XGMI Read Data", "XGMI Write Data"
LABELS = "-m", "rocm_hip_api", "-l", "hipMemcpyAsync", "hipLaunchKernel"
GROUPING = "SELECT name, COUNT(*), SUM(dur) FROM slice GROUP BY name"
SMALL_ROUNDS, LARGE_ROUNDS = 5, 2


class Tools(NamedTuple):
    """The paths of the tools that the harness is compared with. Each field is named after its command-line flag."""

    trace_processor: Path | None
    upstream_tests: Path | None


class Input(NamedTuple):
    title: str
    make: Callable[[], Path]
    rounds: int


class Task(NamedTuple):
    title: str
    commands: Callable[[Tools, Path], tuple[Command, Command]]
    """Takes an input's path, and returns the harness's command and the other tool's command."""
    needs: tuple[str, ...]
    inputs: tuple[Input, ...]


def _sql_file(name: str, statement: str) -> Path:
    """Writes the statement to a file, because older trace processors do not accept SQL on the command line."""
    path = inputs.CACHE / f"{name}.sql"
    path.write_text(statement, encoding="utf-8")
    return path


def _rule_files(tools: Tools) -> list[Path]:
    """Copies upstream's rule files without their `requires` keys.

    On a machine with no GPU, upstream's script would skip each query that has this key.
    """
    copies = []
    for file in sorted((tools.upstream_tests / RULES).glob("*.json")):
        rules = json.loads(file.read_bytes(), object_hook=lambda item: {k: item[k] for k in item if k != "requires"})
        copies.append(inputs.CACHE / file.name)
        copies[-1].write_text(json.dumps(rules), encoding="utf-8")
    return copies


def _script(tools: Tools, name: str) -> Command:
    # The script's imports get cached bytecode too, but the cache is kept outside upstream's checkout.
    return PYTHON, "-X", f"pycache_prefix={inputs.CACHE / 'bytecode'}", tools.upstream_tests / name


def _check_trace(tools: Tools, trace: Path) -> tuple[Command, Command]:
    load = tools.trace_processor, "-q", _sql_file("load", "SELECT 1"), trace
    return (VALIDATE, "--rules", "integrity", trace), load


def _query_trace(tools: Tools, trace: Path) -> tuple[Command, Command]:
    return (HARNESS, "query", trace, GROUPING), (tools.trace_processor, "-q", _sql_file("grouping", GROUPING), trace)


def _perfetto_validator(tools: Tools, trace: Path, *flags: str) -> tuple[Command, Command]:
    words = "-t", tools.trace_processor, "-i", trace, *flags
    return (PYTHON.with_name("validate-perfetto-proto"), *words), (*_script(tools, PERFETTO_SCRIPT), *words)


def _rocpd_validator(tools: Tools, database: Path) -> tuple[Command, Command]:
    words = "-db", database, "-r", *_rule_files(tools)
    return (PYTHON.with_name("validate-rocpd"), *words), (*_script(tools, ROCPD_SCRIPT), *words)


def _upstream_rules(tools: Tools, database: Path) -> tuple[Command, Command]:
    ours = VALIDATE, *(f"--rules={file}" for file in _rule_files(tools)), database
    return ours, _rocpd_validator(tools, database)[1]


def _whole_test(tools: Tools, run: Path) -> tuple[Command, Command]:
    scripts = _rocpd_validator(tools, run / DATABASE)[1], _perfetto_validator(tools, run / TRACE, *COUNTERS)[1]
    both = " && ".join(shlex.join(map(str, script)) for script in scripts)
    return (VALIDATE, "--rules", "gpu-connect", run), ("sh", "-c", both)


def _runs(file: str = "") -> tuple[Input, Input]:
    """Returns a small and a large gpu-connect run as inputs. If `file` is given, each input is only that file."""
    # The small run is a copy, since upstream's script opens a database for writing.
    return (
        Input("A real run", lambda: inputs.runs(1)[0] / file, SMALL_ROUNDS),
        Input("1M samples", lambda: inputs.samples(5_000) / file, LARGE_ROUNDS),
    )


SMALL_TRACE = _runs(TRACE)[0]
LARGE_TRACE = Input("1M slices", lambda: inputs.trace(1_000_000, "work"), LARGE_ROUNDS)
PROCESSOR, UPSTREAM = ("trace_processor",), ("upstream_tests",)
TASKS = (
    Task(
        "`validate` checks a trace, and the trace processor loads it",
        _check_trace,
        PROCESSOR,
        (SMALL_TRACE, LARGE_TRACE),
    ),
    Task("`query` and the trace processor add up slices by name", _query_trace, PROCESSOR, (LARGE_TRACE,)),
    Task(
        "`validate-perfetto-proto` and upstream's script check two counters",
        lambda tools, trace: _perfetto_validator(tools, trace, *COUNTERS),
        PROCESSOR + UPSTREAM,
        (SMALL_TRACE,),
    ),
    Task(
        "`validate-perfetto-proto` and upstream's script look for two HIP calls",
        lambda tools, trace: _perfetto_validator(tools, trace, *LABELS),
        PROCESSOR + UPSTREAM,
        (LARGE_TRACE,),
    ),
    Task("`validate-rocpd` and upstream's script apply upstream's rules", _rocpd_validator, UPSTREAM, _runs(DATABASE)),
    Task("`validate` and upstream's script apply upstream's rules", _upstream_rules, UPSTREAM, _runs(DATABASE)),
    Task(
        "`validate --rules gpu-connect` replaces both of upstream's scripts", _whole_test, PROCESSOR + UPSTREAM, _runs()
    ),
)


def _absent(task: Task, tools: Tools) -> list[str]:
    return [f"`--{name.replace('_', '-')}`" for name in task.needs if not getattr(tools, name)]


def _rows(tools: Tools, cpu: bool) -> Iterator[Row]:
    for task in TASKS:
        for given in () if _absent(task, tools) else task.inputs:
            path = given.make()
            ours, theirs = best(given.rounds, *task.commands(tools, path), cpu=cpu)
            title = task.title if given is task.inputs[0] else "The same task"
            yield title, f"{given.title}, {size(path)}", ours, theirs, f"{theirs.seconds / ours.seconds:.1f}x"


def _notes(tools: Tools) -> Iterator[str]:
    if tools.trace_processor:
        version = subprocess.check_output([tools.trace_processor, "--version"], text=True).partition("(")[0].strip()
        yield f"The trace processor is a native build of {version}."
    if left_out := [
        f"- {task.title} (needs {' and '.join(flags)})" for task in TASKS if (flags := _absent(task, tools))
    ]:
        yield from ("These rows were left out, because the other tool was not given:", "", *left_out)


def table(tools: Tools, cpu: bool) -> Table:
    return Table(HEAD, _rows(tools, cpu), list(_notes(tools)))
