"""Runs launches side by side where they cannot disturb each other, and the others in turn."""

import json
import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from harness.checks.check import RuleSet
from harness.checks.kinds.measure import MeasureCheck
from harness.checks.kinds.rate import RateCheck
from harness.checks.policy import Policy
from harness.checks.site import has_minimums_for
from harness.errors import HarnessError
from harness.files import write_whole
from harness.launch import environment
from harness.launch.folders import cache_folder
from harness.profiler.preset import BASELINE
from harness.profiler.settings import is_on
from harness.result import Result
from harness.run.report_data import ReportCache

_TIME_WINDOWS = ("TRACE_DELAY", "TRACE_DURATION", "TRACE_PERIODS", "SAMPLING_DURATION", "PROCESS_SAMPLING_DURATION")
_WALL_CLOCK_SAMPLERS = ("USE_PROCESS_SAMPLING", "SAMPLING_REALTIME")

Say = Callable[[str], None]
Together = Sequence[RuleSet]
"""The rule sets of one launch. The first has the program."""


class Schedule(Struct, frozen=True):
    launch_and_check: Callable[[Together, Say, ReportCache | None], Result]
    policy: Policy
    status: Say
    report_cache: ReportCache | None

    def run(self, planned: Sequence[Together]) -> list[Result]:
        """The results are in the order of `planned`. The launches that can share the machine run first."""
        candidates = enumerate(planned if self.policy.options.jobs > 1 else ())
        sharing = {index: together for index, together in candidates if not must_run_alone(together, self.policy)}
        done = self._side_by_side(sharing) if len(sharing) > 1 else {}
        return [
            done[index] if index in done else self.launch_and_check(together, self.status, self.report_cache)
            for index, together in enumerate(planned)
        ]

    def _side_by_side(self, planned: Mapping[int, Together]) -> dict[int, Result]:
        from harness.workers import as_they_finish

        # A long launch that started last would leave the other workers idle.
        durations, results = _last_durations(), {}
        order = sorted(planned, key=lambda index: -durations.get(planned[index][0].title, math.inf))
        jobs = [partial(self._in_a_worker, index, planned[index]) for index in order]
        self.status(f"running {len(jobs)} launches side by side")
        with closing(as_they_finish(jobs, self.policy.options.jobs)) as finished:
            for index, result, report_cache, seconds in finished:
                results[index], durations[planned[index][0].title] = result, seconds
                if self.report_cache and report_cache:
                    self.report_cache.keep(report_cache.kept.values())
                self.status(f"running {len(jobs)} launches side by side, {len(results)} done")
        _remember(durations)
        return results

    def _in_a_worker(self, index: int, together: Together) -> tuple[int, Result, ReportCache | None, float]:
        started, report_cache = time.monotonic(), ReportCache() if self.report_cache else None
        result = self.launch_and_check(together, lambda _: None, report_cache)
        return index, result, report_cache, time.monotonic() - started


def must_run_alone(together: Together, policy: Policy) -> bool:
    """True if the launch needs a real GPU, or if another launch could change its verdict by slowing it down."""
    first, options = together[0], policy.options
    checks = [check for rules in together for check in rules.checks]
    if first.preset.gpus_needed and not options.has_simulated_gpus:
        return True
    if any(rules.preset.exclusive or (policy.site and has_minimums_for(policy.site, rules)) for rules in together):
        return True
    if first.mode == BASELINE and first.preset.modes != (BASELINE,):  # the checks of files are for the other modes
        return any(check.judges_timing for check in checks if isinstance(check, MeasureCheck))
    settings = environment.settings(first.preset, str(first.mode), options, None, ())
    has_window = any(settings.get(f"ROCPROFSYS_{name}", "").strip("0.") for name in _TIME_WINDOWS)
    samples_by_the_clock = any(is_on(settings.get(f"ROCPROFSYS_{name}")) for name in _WALL_CLOCK_SAMPLERS)
    # A busy machine can make a check of a sampling rate warn, but not fail.
    is_rate_judged = options.strict and any(isinstance(check, RateCheck) for check in checks)
    return any(check.judges_timing for check in checks) or has_window or (is_rate_judged and samples_by_the_clock)


def _last_durations() -> dict[str, float]:
    """The seconds of each launch, by its title. They only decide the order, so a damaged file does no harm."""
    with suppress(OSError, HarnessError, msgspec.DecodeError):
        return msgspec.json.decode(_durations_file().read_bytes(), type=dict[str, float])
    return {}


def _remember(seconds: Mapping[str, float]) -> None:
    with suppress(HarnessError):
        write_whole(_durations_file(), json.dumps(seconds))


def _durations_file() -> Path:
    return cache_folder("schedule") / "durations.json"
