"""Determines what a run's settings ask rocprof-sys to record, such as which metrics and hardware counters."""

import re
from collections.abc import Mapping

from msgspec import Struct

from harness.profiler.launch_counters import plain_name
from harness.profiler.recording import Recording
from harness.profiler.settings import METRIC_WORDS, indices, is_on, words
from harness.run.run import Run
from harness.run.sampling import sampling_of


class RequestedSettings(Struct, frozen=True):
    settings: Mapping[str, str]
    """The settings that are known to have reached the profiler, keyed by name without `ROCPROFSYS_`."""
    overridden: frozenset[str] = frozenset()
    """The names of the settings that the launch command may have changed. Their values are unknown."""

    def turned_off(self, *switches: str) -> str | None:
        """Returns the first of these boolean settings that is turned off, or None."""
        return next((name for name in switches if not is_on(self.settings.get(name), default=True)), None)

    def has_filter(self, domain: str) -> bool:
        return any(
            re.match(f"ROCM_.*{domain.upper()}.*_OPERATIONS", name) for name, value in self.settings.items() if value
        )

    def quoted(self, name: str) -> str:
        return f"ROCPROFSYS_{name}={self.settings[name]}"

    @property
    def metrics(self) -> set[str] | None:
        """The metric groups that ROCPROFSYS_AMD_SMI_METRICS selects, such as `power`.

        It is None if the selection is uncertain. That is the case if the variable is not set, or if it has an invalid
        group name, which makes newer profilers sample all groups.
        """
        groups = set(words(self.settings.get("AMD_SMI_METRICS", "").lower()))
        if groups == {"none"}:
            return set()
        return groups if groups and groups <= METRIC_WORDS.keys() else None

    def devices(self, name: str) -> set[int] | None:
        return indices(self.settings.get(name, ""))

    @property
    def counters(self) -> set[tuple[str, int | None]] | None:
        """The hardware counters that ROCM_EVENTS selects, or None if that setting is absent.

        Each counter is paired with the GPU that it is limited to, or with None for all GPUs.
        """
        if "ROCM_EVENTS" not in self.settings:
            return None
        events = (event.partition(":device=") for event in re.findall(r"[^\s,;]+", self.settings["ROCM_EVENTS"]))
        return {(plain_name(name), int(gpu) if gpu.isdecimal() else None) for name, _, gpu in events}


def requested_settings(run: Run, recording: Recording) -> RequestedSettings:
    """Returns the profiler's settings for a recording, limited to those whose values are certain.

    A value is uncertain if the launched command sets the variable again, as in `env ROCPROFSYS_TRACE=0 ./app`, or if
    `rocprof-sys-sample` overrides it.
    """
    sampling = sampling_of(run)
    if recording.tool != "rocprof-sys" or not sampling.is_known:
        return RequestedSettings({})
    command = " ".join(run.record.command) if run.record else ""
    overridden = re.findall(r"ROCPROFSYS_(\w+)=", command)
    if "-sys-sample" in command:
        overridden += ["USE_SAMPLING", "USE_PROCESS_SAMPLING", "USE_AMD_SMI"]
    certain = {name: value for name, value in sampling.settings.items() if name not in overridden}
    return RequestedSettings(certain, frozenset(overridden))
