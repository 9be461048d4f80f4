"""Runs the benchmarks on this checkout, and rewrites the tables in docs/reference/performance.md."""

import argparse
import os
from pathlib import Path

import comparisons
import scale
from comparisons import PERFETTO_SCRIPT, ROCPD_SCRIPT, RULES, Tools
from table import rewrite, show

TABLES = "comparisons", "scale", "capped"


def native_program(text: str) -> Path:
    """Returns the path of a native trace processor.

    A script is refused, because it would download the trace processor or run the slower WebAssembly build.
    """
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
    add(
        "--trace-processor",
        type=native_program,
        metavar="PATH",
        help="The native trace_processor_shell to compare with.",
    )
    add(
        "--upstream-tests",
        type=upstream_folder,
        metavar="DIR",
        help="The tests folder of rocprofiler-systems, which has the validator scripts to compare with.",
    )
    add(
        "--only",
        nargs="+",
        choices=TABLES,
        default=TABLES,
        help="Measure only these tables. The page's other tables are not changed.",
    )
    add(
        "--cpu-time",
        action="store_true",
        help="Print CPU times, which vary less on a busy machine, and do not change the page.",
    )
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
            print(f"The table `{name}` in the manual was not changed.")


if __name__ == "__main__":
    main()
