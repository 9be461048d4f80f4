"""Writes the mock profiler's files after the workload has ended, and then applies the injected fault."""

import os
import signal
import sqlite3
import sys
from pathlib import Path, PurePath

from msgspec.structs import replace

from harness.errors import UsageError
from harness.redaction import Secrets
from harness.simulate.activity import Activity, Event
from harness.simulate.capture import Capture
from harness.simulate.console import end_with, say
from harness.simulate.database import write_database
from harness.simulate.driver import Driver
from harness.simulate.root import SLOWDOWNS
from harness.simulate.sensors import Sensors
from harness.simulate.settings import Settings
from harness.simulate.trace import write_trace

_SHORTEST_HIP_RUN = 600_000_000


def finalize(
    settings: Settings,
    driver: Driver,
    activities: dict[int, Activity],
    command: list[str],
    lifetime: Event,
    status: int,
) -> None:
    """Writes the output files of each process.

    `lifetime` is an event that covers the launched process from start to end. Its `tid` field holds the process id.
    """
    if -status in (signal.SIGINT, signal.SIGSEGV):
        print(f"Signal {-status} caught (simulated profiler)\n### ERROR ###", file=sys.stderr, flush=True)
    say("info", "Finalizing rocprof-sys...")
    if status:
        say("warning", f"Instrumentation bundle on thread 0 with label '{lifetime.name}' was not stopped.")
    words = [os.fsencode(word).decode(errors="replace") for word in Secrets({}, command).in_command(command)]
    for pid, activity in activities.items():
        is_child = pid != lifetime.tid
        own = _with_start_up(replace(lifetime, tid=pid, name=PurePath(words[0]).name), activity)
        sensors = Sensors(driver, activity, [*range(own.start, own.end, settings.period()), own.end])
        capture = Capture.of(settings, sensors, [activity.program] if is_child else words, own, is_child=is_child)
        files = settings.outputs(capture.lifetime.name, pid, child=is_child)
        try:
            _write(capture, files)
        except (OSError, sqlite3.Error) as error:
            say("critical", f"database open failed! {error}")
            end_with(-signal.SIGABRT)
        if (
            (fault := driver.root.fault)
            and fault not in ("power-unsupported", *SLOWDOWNS)
            and not status
            and not is_child
        ):
            _inject(fault, dict(files), settings, sensors)
        else:
            driver.add(sensors.xgmi_moved())
        if "perfetto" in files and capture.dialect == "legacy":
            _merge(files["perfetto"].parent)


def _with_start_up(lifetime: Event, activity: Activity) -> Event:
    """Extends a HIP program's lifetime to at least 0.6 s, to imitate the start-up and shutdown of a real runtime."""
    end = max(lifetime.end, activity.end)
    rest = max(0, _SHORTEST_HIP_RUN - (end - lifetime.start)) // 2 if activity.calls else 0
    return replace(lifetime, start=lifetime.start - rest, end=end + rest)


def _write(capture: Capture, files: dict[str, Path]) -> None:
    for path in files.values():
        path.parent.mkdir(parents=True, exist_ok=True)
    if trace := files.get("perfetto"):
        write_trace(capture, trace)
        print(f"[rocprofiler-systems][{capture.pid}][perfetto]> Outputting '{trace}'... Done", file=sys.stderr)
    if database := files.get("rocpd"):
        write_database(capture, database)
        say("info", f"Database: {database}")
        say("info", "Rocpd processor finalized successfully")


def _inject(name: str, files: dict[str, Path], settings: Settings, sensors: Sensors) -> None:
    from harness.simulate.faults import CATALOGUE, Need, NotApplicable, Specimen

    ledgers = os.environ.get("HARNESS_LEDGER_DIR")
    has = {
        **dict.fromkeys((Need.LOG, Need.RECORD, Need.DRIVER_TOTALS), True),
        Need.BOTH_FORMATS: len(files) == 2,
        Need.LEDGER: bool(ledgers and any(Path(ledgers).glob("ledger-*.json"))),
        Need.RANKS: settings.rank is not None,
    }
    specimen = Specimen(files, has)
    try:
        CATALOGUE[name].apply(specimen)
    except NotApplicable as cause:
        # Exit with an error, so that the user does not believe that the fault was injected.
        say("critical", f"Cannot inject {name}: {cause}")
        end_with(UsageError.exit_code)
    say("info", f"Injected {name}" + ("" if specimen.gpu is None else f" on GPU {specimen.gpu}"))
    if not specimen.driver_counts_nothing:
        sensors.driver.add(sensors.xgmi_moved())
    for line in specimen.log_lines:
        print(line, flush=True)
    if ending := specimen.ending:
        while ending.how == "timeout":
            say("info", "The mock profiler now hangs until the time limit that --timeout sets")
            signal.pause()
        code = ending.code or 0
        end_with(-code if ending.how == "signalled" else code)


def _merge(folder: Path) -> None:
    traces = sorted(folder.glob("*perfetto-trace-*.proto"))
    if len(traces) > 1:
        draft = folder / f".merged.{os.getpid()}"
        draft.write_bytes(b"".join(map(Path.read_bytes, traces)))
        draft.replace(folder / "merged.proto")
