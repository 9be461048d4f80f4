"""Stands for a collector: takes its real flags and no others, runs the program, and writes the counters asked for.

`FAKE_ARCH` is the GPU. `FAKE_FAULT` is `swapped`, `silent` or `killed`.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

import counter_output
from counter_figures import figures, launches_of, write_ledger

ARCH, FAULT = os.environ["FAKE_ARCH"], os.environ.get("FAKE_FAULT")
FOLDER = Path(os.environ["HARNESS_LEDGER_DIR"])


def flags(arguments, *names, **kinds):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for name in names:
        parser.add_argument(name, required=True, action=kinds.get(name.strip("-"), "store"))
    parser.add_argument("program", nargs=argparse.REMAINDER)
    return parser.parse_args(arguments)


def run(program, events):
    """The launches of the workload, which is an empty script here, with the counters that were asked for."""
    program = program[program[0] == "--" :]
    subprocess.run(program, check=True)
    workload, options = Path(program[0]).name, dict(zip(program[1::2], program[2::2], strict=True))
    launches = launches_of(workload, ARCH, swapped=FAULT == "swapped", times=int(options.get("--launches", 4)))
    launches = [launch for launch in launches if launch[0].endswith(options.get("--only", ""))]
    if FAULT != "killed" or options["--only"] == "kernel":
        write_ledger(FOLDER, workload, launches, pid=os.getpid() if options else counter_output.PID)
    if unknown := set(events) - set(figures(workload, ARCH)):
        sys.exit(f"no such counter on {ARCH}: {unknown}")
    if FAULT == "silent":
        sys.exit(0)
    return [(kernel, {name: values[name] for name in events}) for kernel, values in launches]


def wanted(path):
    return re.fullmatch(r"pmc: (.+)\n", Path(path).read_text())[1].split()


def rocprof_sys_run(arguments):
    if arguments == ["--version"]:
        return print("rocprof-sys-run v1.4.0")
    launches = run(arguments, os.environ["ROCPROFSYS_ROCM_EVENTS"].split(","))
    return counter_output.write_both(Path(os.environ["ROCPROFSYS_OUTPUT_PATH"]), launches, ARCH)


def rocprofv3(arguments):
    if arguments == ["--version"]:
        return print("version: 1.3.2")
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for domain in ("hip-runtime", "kernel", "memory-copy"):
        parser.add_argument(f"--{domain}-trace", action="store_true", required=True)
    parser.add_argument("-i", required=True)
    parser.add_argument("-d", required=True)
    parser.add_argument("--output-format", nargs="+", choices=["csv", "pftrace", "rocpd"])
    end = arguments.index("--")
    given = parser.parse_args(arguments[:end])
    assert "csv" in given.output_format
    return counter_output.write_rocprofv3(Path(given.d), run(arguments[end:], wanted(given.i)), ARCH)


def rocprof(arguments):
    given = flags(arguments, "-i", "-o", "--stats", stats="store_true")
    assert given.i.endswith(".txt") and given.o.endswith("/rocprof.csv") and given.program[0] != "--"
    counter_output.write_rocprof(Path(given.o).parent, run(given.program, wanted(given.i)), ARCH)


def perf(arguments):
    given = flags(arguments[1:], "-x", "-C", "-e", "-o", e="append")
    assert (arguments[0], given.x) == ("stat", ",")
    pmus, events = zip(*(re.fullmatch(r"(\w+)/(\w+)/", event).groups() for event in given.e), strict=True)
    known = {name.removesuffix("_sum").lower(): name for name in figures(Path(given.program[1]).name, ARCH)}
    launches = run(given.program, [known[event.lower()] for event in events])
    launches = [(kernel, dict(zip(events, values.values(), strict=True))) for kernel, values in launches]
    counter_output.write_perf(Path(given.o).parent, launches, ARCH, pmus[0])
    assert Path(given.o).exists()


globals()[sys.argv[1].replace("-", "_")](sys.argv[2:])
