"""Measures this checkout, and rewrites the tables of the manual's page on performance."""

import argparse
import os
from pathlib import Path

import comparisons
import scale
from comparisons import PERFETTO_SCRIPT, ROCPD_SCRIPT, RULES, Tools
from table import rewrite, show

TABLES = "comparisons", "scale", "capped"


def native_program(text: str) -> Path:
    """Refuses a script, which would download the trace processor or run its slower WebAssembly build."""
    path = Path(text).resolve()
    if path.is_file() and os.access(path, os.X_OK):
        with path.open("rb") as file:
            if file.read(4) == b"\x7fELF":
                return path
    raise argparse.ArgumentTypeError(f"expected a native trace_processor_shell, but {text} is not an ELF executable")


def upstream_folder(text: str) -> Path:
    path = Path(text).resolve()
    for name in (ROCPD_SCRIPT, PERFETTO_SCRIPT, RULES):
        if not (path / name).exists():
            raise argparse.ArgumentTypeError(
                f"expected the tests folder of rocprofiler-systems, but {text} has no {name}"
            )
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--trace-processor", type=native_program, metavar="PATH", help="a native trace_processor_shell")
    add("--upstream-tests", type=upstream_folder, metavar="DIR", help="the tests folder of rocprofiler-systems")
    add(
        "--only",
        nargs="+",
        choices=TABLES,
        default=TABLES,
        help="measure these tables, and keep the others as they are",
    )
    add("--cpu-time", action="store_true", help="print CPU time, for a busy machine, and leave the page as it is")
    flags = parser.parse_args()
    tables = {
        "comparisons": comparisons.table(Tools(flags.trace_processor, flags.upstream_tests), flags.cpu_time),
        "scale": scale.table(flags.cpu_time),
        "capped": scale.capped_table(flags.cpu_time),
    }
    for name in flags.only:
        if (markdown := show(tables[name])) and not flags.cpu_time:
            rewrite(name, markdown)
        else:
            print(f"The page keeps its last table of {name}.")


if __name__ == "__main__":
    main()
