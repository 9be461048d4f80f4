"""The profiler's settings. They travel in the environment, which every version reads."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from harness.errors import UsageError
from harness.launch import masks
from harness.launch.options import LaunchOptions
from harness.launch.tools import LAUNCHER_HOMES
from harness.profiler.settings import FORMAT_SWITCHES, is_on, known_to
from harness.profiler.versions import ASSUMED_VERSION, older
from harness.ruleset.preset import Preset, Setting

_OUTPUT = ("ROCPROFSYS_OUTPUT_PATH", "HARNESS_LEDGER_DIR")
_BASE = (
    Setting("ROCPROFSYS_CONFIG_FILE", ""),
    Setting("ROCPROFSYS_CI", "ON"),
    Setting("ROCPROFSYS_TRACE", "ON"),
    Setting("ROCPROFSYS_USE_ROCPD", "ON"),
    Setting("ROCPROFSYS_PROFILE", "ON"),
    Setting("ROCPROFSYS_USE_SAMPLING", "ON"),
    Setting("ROCPROFSYS_USE_PROCESS_SAMPLING", "ON"),
    Setting("ROCPROFSYS_FILE_OUTPUT", "ON"),
    Setting("ROCPROFSYS_TIME_OUTPUT", "OFF"),
    Setting("ROCPROFSYS_USE_PID", "OFF"),
    Setting("OMP_PROC_BIND", "spread"),
    Setting("OMP_PLACES", "threads"),
    Setting("OMP_NUM_THREADS", "2"),
)


def inherited(options: LaunchOptions) -> dict[str, str]:
    """Our own environment without the profiler's settings, and with the user's `--env`."""
    for name in _OUTPUT:
        if name in options.env:
            raise UsageError(f"--env {name}: the output always goes to the run folder; choose that with --out")
    kept = {name: value for name, value in os.environ.items() if not _is_setting(name)}
    if options.simulate:
        kept.pop(masks.CUDA, None)  # it is about this machine's real GPUs
    return {**kept, **options.env}


def settings(preset: Preset, options: LaunchOptions, version: str | None, lacks: Collection[str]) -> dict[str, str]:
    """The base, then the preset, then `--env`."""
    version = version or ASSUMED_VERSION
    # Ranks, and a program's children, would otherwise write one file.
    own_files = [Setting("ROCPROFSYS_USE_PID", "ON")] if options.mpi or options.command else []
    chosen = {
        setting.name: setting.value
        for setting in (*_BASE, *preset.env, *own_files)
        if setting.requires not in lacks
        and not (setting.since and older(version, setting.since))
        and not (setting.before and not older(version, setting.before))
    }
    return {**known_to(version, chosen), **options.env}


def output_to(folder: Path) -> dict[str, str]:
    return dict.fromkeys(_OUTPUT, str(folder))


def formats_turned_off(chosen: Mapping[str, str]) -> dict[str, str]:
    return {
        capability: f"the launch set {name}={chosen[name]}"
        for capability, name in FORMAT_SWITCHES.items()
        if not is_on(chosen.get(name), default=True)
    }


def notes_on_what_is_left_out(chosen: Mapping[str, str]) -> list[str]:
    notes = []
    if names := sorted(name for name, value in os.environ.items() if _is_setting(name) and chosen.get(name) != value):
        notes.append(f"left out of the run, from your environment: {', '.join(names)}; pass one on with --env")
    if not chosen["ROCPROFSYS_CONFIG_FILE"]:
        files = sorted(Path(os.environ.get("HOME", "/")).glob(".rocprof*-sys*.*"))
        notes += (f"{file} is not read; --env ROCPROFSYS_CONFIG_FILE=FILE names a config file" for file in files)
    return notes


def _is_setting(name: str) -> bool:
    return name.startswith("ROCPROFSYS_") and name not in LAUNCHER_HOMES
