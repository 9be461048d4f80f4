"""Implements `python -m harness.simulate DIR`, which creates a simulated machine's root file system in a folder."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from harness.report.table import aligned
from harness.simulate import root
from harness.simulate.machines import MACHINES, MAX_CARDS
from harness.text import did_you_mean


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m harness.simulate",
        description="Fills a folder with a simulated machine: sysfs, device nodes, rocprof-sys-run and amd-smi.",
        epilog="Example: python -m harness.simulate node --machine mi250x && node/bin/amd-smi list --json",
    )
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--gpus", type=int, metavar="N", help="the number of cards that the workload may use")
    parser.add_argument(
        "--machine", default="mi300x", metavar="NAME", help="the machine to simulate; `help` lists them"
    )
    parser.add_argument("--inject", metavar="FAULT", help="a fault to inject into the mock profiler; `help` lists them")
    options = parser.parse_args()

    _choose(parser, "machine", options.machine, {name: machine.description for name, machine in MACHINES.items()})
    if options.inject is not None:
        _choose(parser, "fault", options.inject, _faults())
    if options.gpus is not None and not 0 <= options.gpus <= MAX_CARDS // (1 + MACHINES[options.machine].shared):
        parser.exit(2, f"cannot simulate {options.gpus} GPUs: a simulated machine has from 0 to {MAX_CARDS} cards\n")
    try:
        if options.folder.is_dir() and any(options.folder.iterdir()):
            parser.exit(2, f"{options.folder} is not empty; name a new or empty folder for the simulated machine\n")
        root.create(options.folder, options.machine, options.gpus, options.inject)
    except OSError as error:
        parser.exit(3, f"{options.folder}: cannot write: {error.strerror}\n")


def _faults() -> dict[str, str]:
    from harness.simulate.faults import CATALOGUE
    from harness.simulate.virtual_gpus import FAULTS

    return FAULTS | {name: fault.summary for name, fault in CATALOGUE.items() if fault.reasons}


def _choose(parser: argparse.ArgumentParser, what: str, name: str, known: Mapping[str, str]) -> None:
    if name == "help":
        print("\n".join(aligned(list(known.items()))))
        parser.exit()
    if name not in known:
        guess = did_you_mean(name, known) or "to list the valid names, use the name `help`"
        parser.exit(2, f"there is no {what} named {name!r}; {guess}\n")


if __name__ == "__main__":
    main()
