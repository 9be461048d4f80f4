"""Runs launches in parallel if they cannot disturb each other, and otherwise one at a time."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial

from msgspec import Struct

from harness.checks.check import RuleSet
from harness.checks.kinds.measure import MeasureCheck
from harness.checks.kinds.rate import RateCheck
from harness.checks.policy import Policy
from harness.checks.site import has_minimums_for
from harness.cores import cores
from harness.launch import environment
from harness.launch.costs import Cost, last_costs, remember, starting_order
from harness.profiler.preset import BASELINE
from harness.profiler.settings import is_on
from harness.result import Result
from harness.run.report_data import ReportCache

_TIME_WINDOWS = ("TRACE_DELAY", "TRACE_DURATION", "TRACE_PERIODS", "SAMPLING_DURATION", "PROCESS_SAMPLING_DURATION")
_WALL_CLOCK_SAMPLERS = ("USE_PROCESS_SAMPLING", "SAMPLING_REALTIME")

Say = Callable[[str], None]
LaunchRules = Sequence[RuleSet]
"""The rule sets that are applied to the output of one launch. The first one defines the program to launch."""


class Schedule(Struct, frozen=True):
    launch_and_check: Callable[[LaunchRules, Say, ReportCache | None], Result]
    policy: Policy
    status: Say
    report_cache: ReportCache | None

    def run(self, planned: Sequence[LaunchRules]) -> list[Result]:
        """Runs the launches and returns their results in the order of `planned`. Parallel launches run first."""
        candidates = enumerate(planned if self.policy.options.jobs > 1 else ())
        sharing = {index: group for index, group in candidates if not must_run_alone(group, self.policy)}
        done = self._side_by_side(sharing) if len(sharing) > 1 else {}
        return [
            done[index] if index in done else self.launch_and_check(group, self.status, self.report_cache)
            for index, group in enumerate(planned)
        ]

    def _side_by_side(self, planned: Mapping[int, LaunchRules]) -> dict[int, Result]:
        from harness.workers import launch_as_completed

        costs, results, most = last_costs(), {}, self.policy.options.jobs
        jobs = [partial(self._in_a_worker, index, group) for index, group in planned.items()]
        known = [costs.get(first.title, Cost()) for first, *_ in planned.values()]
        jobs = [jobs[place] for place in starting_order(known, most, cores())]
        self.status(f"running {len(jobs)} launches side by side")
        with closing(launch_as_completed(jobs, most)) as finished:
            for index, result, report_cache, cost in finished:
                results[index], costs[planned[index][0].title] = result, cost
                if self.report_cache and report_cache:
                    self.report_cache.keep(report_cache.kept.values())
                self.status(f"running {len(jobs)} launches side by side, {len(results)} done")
        remember(costs)
        return results

    def _in_a_worker(self, index: int, group: LaunchRules) -> tuple[int, Result, ReportCache | None, Cost]:
        before, report_cache = os.times(), ReportCache() if self.report_cache else None
        result = self.launch_and_check(group, lambda _: None, report_cache)
        *cpu_seconds, seconds = (now - then for now, then in zip(os.times(), before, strict=True))
        return index, result, report_cache, Cost(seconds, sum(cpu_seconds))


def must_run_alone(group: LaunchRules, policy: Policy) -> bool:
    """True if the launch needs a real GPU, or if another launch could change its verdict by slowing it down."""
    first, options = group[0], policy.options
    checks = [check for rules in group for check in rules.checks]
    if first.preset.gpus_needed and not options.has_simulated_gpus:
        return True
    if any(rules.preset.exclusive or (policy.site and has_minimums_for(policy.site, rules)) for rules in group):
        return True
    if first.mode == BASELINE and first.preset.modes != (BASELINE,):  # the checks of files are for the other modes
        return any(check.judges_timing for check in checks if isinstance(check, MeasureCheck))
    settings = environment.settings(first.preset, str(first.mode), options, None, ())
    has_window = any(settings.get(f"ROCPROFSYS_{name}", "").strip("0.") for name in _TIME_WINDOWS)
    samples_by_the_clock = any(is_on(settings.get(f"ROCPROFSYS_{name}")) for name in _WALL_CLOCK_SAMPLERS)
    # A busy machine can make a check of a sampling rate warn, but not fail.
    is_rate_judged = options.strict and any(isinstance(check, RateCheck) for check in checks)
    return any(check.judges_timing for check in checks) or has_window or (is_rate_judged and samples_by_the_clock)
