"""The table that connects each known defect with the invariants that it breaks.

Each row also says how to recognise the defect, and whether it fails the check or only warns.
"""

from collections.abc import Callable
from typing import NamedTuple

from harness.checks.defects import (
    counters,
    empty_names,
    forks,
    gpu_work,
    libraries,
    missed_locks,
    open_spans,
    program_end,
    programs,
    regions,
    roctx,
    series,
    threads,
)
from harness.checks.defects.case import Case
from harness.checks.kinds.ledger import LedgerCheck
from harness.profiler.details import Mask
from harness.profiler.settings import is_on


def _always(case: Case) -> bool:
    return True


def _never(case: Case) -> bool:
    return False


def _unless_about_gpus(case: Case) -> bool:
    """True unless the rule set tests a GPU workload.

    A defect in host regions should only warn in a test of GPUs, and should fail any other test.
    """
    return not (case.facts.preset.workload and case.facts.preset.gpus_needed)


def _is_about_allocations(case: Case) -> bool:
    return isinstance(case.check, LedgerCheck) and case.check.ledger == "allocations"


def _unless_optional(case: Case) -> bool:
    return not case.finding.benign


def _settings_ask_for_a_cached_trace(case: Case) -> bool:
    return bool(case.facts.run.settings) and not is_on(case.facts.setting("TRACE_LEGACY"))


class Match(NamedTuple):
    defect: str
    invariants: str
    """Space-separated wildcard patterns for the names of the invariants that the defect breaks."""
    explains: Callable[[Case], Mask | bool] = _always
    """Decides whether the defect is the cause. It returns True or False for a finding, and a mask of the explained rows
    for a violation.
    """
    fails: Callable[[Case], bool] = _never
    """Decides whether the defect fails the check (True) or only gives a warning (False).

    In general, a defect fails a check that was written to test the affected data. It gives a warning in the generic
    checks that are applied to every run.
    """


# A fault is attributed to the first row that explains it and whose defect this profiler version has.
MATCHES = (
    Match("fork-repeats-parent", "process-id-equal", forks.has_parents_process_id, _always),
    Match("fork-repeats-parent", "*-thread-equal annotated-thread", forks.has_parents_thread_id, _always),
    Match(
        "fork-repeats-parent",
        "threads-apart region-total region-in-ledger call-tree",
        forks.has_parents_regions,
        _always,
    ),
    Match(
        "region-start-corrupted",
        "starts-with-process *-start-equal *-length-equal",
        regions.start_corrupted,
        _unless_about_gpus,
    ),
    Match("main-thread-unnamed", "*-thread-equal", threads.main_thread_unnamed),
    Match("main-thread-unnamed", "*-thread-equal track-has-one-owner", threads.missed_thread_unnamed),
    Match("concurrent-threads-missed", "*-thread-equal track-has-one-owner", threads.missed_concurrent_thread_unnamed),
    Match("concurrent-threads-missed", "within-the-thread", threads.follows_a_missed_thread),
    Match("threads-on-one-track", "*-thread-equal *-end-equal", threads.threads_on_one_track),
    Match("ended-thread-named", "*-thread-equal", threads.ended_thread_named),
    Match("database-lacks-regions", "*-in-database", regions.database_lacks_regions),
    Match("recursion-stored-once", "*-in-database *-end-equal *-length-equal", regions.recursion_stored_once),
    Match("user-overlap-on-one-track", "user-end-equal", programs.have_each_others_ends),
    Match("program-region-left-open", "span-ends", program_end.is_only_open_span),
    Match("program-region-left-open", "host-end-equal", program_end.ends_later_in_the_database),
    Match("regions-left-open", "span-ends", open_spans.left_open),
    Match("end-without-its-start", "file-linked file-ordered rank-ends-once", open_spans.began_before_the_window),
    Match("mpi-extra-end", "rank-ends-once"),
    Match("stray-byte", "only-packets"),
    Match("sample-before-zero", "sample-time-positive"),
    Match(
        "copy-agents-equal",
        "copy-agents-* peer-copy-between-* copy-*-agent-equal copy-gpu-equal",
        gpu_work.copy_agents_equal,
    ),
    Match("frees-not-stored", "allocation-in-*", gpu_work.frees_unrecorded, _is_about_allocations),
    Match("memory-use-scaled", "samples-equal memory-covers-* samples-on-their-gpu", series.memory_use_scaled),
    Match("counter-fraction-dropped", "samples-equal", series.fraction_dropped),
    Match("xgmi-labelled-bytes", "series-unit-equal"),
    Match("database-lacks-xgmi-links", "database-has-series", counters.database_lacks_links),
    Match("database-lacks-busy", "database-has-series", counters.metric_omitted),
    Match("database-lacks-counters", "database-has-series counter-on-each-gpu", series.database_lacks_counters),
    Match(
        "identical-gpus-lose-counters", "database-has-series counter-on-each-gpu", series.identical_gpus_lose_counters
    ),
    Match("legacy-lacks-process-counters", "trace-has-series", series.legacy_lacks_process_counters),
    Match("samples-in-another-order", "samples-on-their-gpu", series.orders_may_differ),
    Match("rccl-totals-mixed", "rccl-totals-apart", fails=_always),
    Match("rccl-bytes-uncached", "rccl-bytes-recorded", fails=series.has_no_legacy_trace),
    Match("roctx-range-split", "range-has-message", lambda case: not case.facts.recording("rocpd")),
    Match("peer-copies-mislabelled", "peer-copy-labelled"),
    Match("emulator-starts-early", "stream-in-order", gpu_work.ends_in_order),
    Match(
        "kernel-given-to-other-thread",
        "launch-has-kernel fill-has-kernel",
        gpu_work.kernel_taken_by_another_thread,
        _always,
    ),
    Match("stream-ids-shared", "stream-id-unique", gpu_work.stream_ids_shared),
    # Rules about spans
    Match("threads-on-one-track", "span-* *-spelt", threads.rule_needs_threads, _always),
    Match("database-lacks-regions", "span-* *-spelt", regions.rule_finds_no_region, _always),
    Match("recursion-stored-once", "span-* *-spelt", regions.rule_finds_only_outermost, _always),
    Match("openmp-worker-regions-lost", "span-count", libraries.rule_needs_open_openmp_regions, _always),
    Match("rccl-category-lost", "span-count", libraries.rule_needs_rccl_category, _always),
    # Comparisons of regions with the ledger
    Match("recursion-stored-once", "recursion-recorded", fails=_always),
    Match("main-thread-unnamed", "main-thread-named"),
    Match("threads-on-one-track", "threads-apart", fails=_always),
    Match("ended-thread-named", "thread-still-runs", fails=_always),
    Match("concurrent-threads-missed", "call-tree", missed_locks.differ_only_on_missed_threads, _always),
    Match("kokkos-outer-region-cut", "outer-region-lasts", fails=_always),
    Match("kokkos-outer-region-cut", "program-region", libraries.program_ends_with_a_kokkos_region, _always),
    Match(
        "kokkos-outer-region-cut",
        "file-linked host-end-equal profile-totals",
        libraries.program_ends_with_a_kokkos_region,
    ),
    Match("openmp-parallel-id-late", "openmp-correlation-id-equal", libraries.parallel_id_is_later),
    Match("kokkos-copy-misnamed", "deep-copy-named", fails=_always),
    Match("kokkos-bytes-lost", "bytes-above-zero", fails=_always),
    Match("openmp-needs-gpu", "domain-recorded", libraries.sdk_was_turned_off, _always),
    Match("ucx-arguments-uncached", "arguments-recorded", libraries.is_about_cached_ucx_calls, _always),
    Match("ucx-bytes-not-stored", "bytes-counted", counters.is_about_database, _always),
    Match("ucx-bytes-not-stored", "ucx-samples-stored"),
    Match("ucx-calls-left-open", "profile-counts", libraries.only_void_ucx_calls_differ),
    Match("ucx-calls-left-open", "ucx-call-stopped"),
    Match("ucx-calls-left-open", "span-ends ucx-in-database profile-totals", libraries.follows_an_open_ucx_call),
    Match("ucx-calls-left-open", "region-ends program-region", libraries.follows_an_open_ucx_call, _always),
    Match("shmem-reductions-unrecorded", "function-recorded", libraries.is_a_shmem_reduction, _always),
    Match("shmem-arguments-unrecorded", "arguments-recorded", lambda case: case.finding.subject == "shmem", _always),
    Match("roctx-start-lost", "call-tree region-times overlap-times", roctx.starts_at_its_end, _always),
    Match("roctx-pause-ignored", "region-in-ledger", roctx.pause_ignored, _always),
    Match("roctx-stop-ignores-id", "overlap-times", roctx.ranges_swap_ends, _always),
    Match("roctx-stop-ignores-id", "call-tree", roctx.lacks_handed_over_ranges, _always),
    Match("roctx-stop-ignores-id", "region-times", roctx.handed_over_ranges_last_until_exit, _always),
    Match("roctx-stop-ignores-id", "profile-counts", roctx.profile_has_refused_ranges, _always),
    Match("roctx-stop-ignores-id", "range-stop-matched"),
    Match("roctx-overlap-on-one-track", "overlap-times", roctx.only_annotation_has_end, _always),
    Match("user-overlap-on-one-track", "overlap-times", programs.user_regions_swap_ends, _always),
    Match("empty-name-ends-another", "call-tree region-times", empty_names.changes_the_regions, _always),
    Match("empty-name-ends-another", "program-region", empty_names.ends_the_program_early, _always),
    Match("empty-name-ends-another", "profile-totals", empty_names.shortens_a_total, _always),
    Match("empty-name-ends-another", "file-linked", empty_names.leaves_unmatched_ends, _always),
    Match("roctx-ends-profiled", "call-tree", roctx.nested_in_ended_ranges, _always),
    # Profiles
    Match("roctx-ends-profiled", "profile-ranges"),
    Match("openmp-worker-regions-lost", "profile-counts", libraries.profile_has_open_openmp_regions),
    Match("names-demangled", "profile-names"),
    Match("recursion-stored-once", "profile-recursion", series.has_no_legacy_trace),
    Match("region-start-corrupted", "profiled-within-process", fails=_unless_about_gpus),
    Match("program-region-left-open", "program-ends-as-profiled", program_end.ends_as_files_are_written),
    # Counters and metrics
    Match("database-lacks-counters", "counter-stored", counters.none_stored, _always),
    Match("identical-gpus-lose-counters", "counter-stored", counters.stored_for_first_gpu_of_model, _always),
    Match("counter-fraction-dropped", "fractions-equal"),
    Match("database-lacks-xgmi-links", "metric-recorded", counters.database_lacks_links, _unless_optional),
    Match("database-lacks-busy", "metric-recorded", counters.metric_omitted, _unless_optional),
    Match("memory-use-scaled", "memory-use-possible", fails=_always),
    Match("gpu-range-excludes-end", "used-gpu-sampled", counters.gpu_ends_a_range, _always),
    Match("gpu-range-excludes-end", "gpu-sampled", counters.gpu_ends_a_range),
    Match("legacy-lacks-process-counters", "process-counters", fails=_always),
    Match("cpu-time-scaled", "reading-scale", lambda case: case.finding.subject == "user_time", _always),
    Match("cpu-counters-mislabelled", "reading-unit", counters.is_about_database, _always),
    Match("cpu-counters-whole", "reading-fraction", lambda case: not counters.is_about_database(case), _always),
    # Files and processes
    Match("cached-merge-broken", "merged-size", _settings_ask_for_a_cached_trace),
    Match("fork-repeats-parent", "own-events", forks.is_copy_of_parents_file, _always),
    Match("lock-tracing-deadlocks", "ends-in-time", programs.waits_for_the_cache_lock, _always),
    Match("signal-handler-deadlocks", "ends-in-time", programs.hangs_after_its_own_signal, _always),
    Match("children-unrecorded", "child-recorded"),
    Match("children-unrecorded", "child-has-files", fails=_always),
    # Lines of the log. If such a line reports a crash, `crashes.py` turns it into a failure of the launch.
    Match("no-cpu-agent", "cpu-agent-found"),
    Match("quote-aborts-database", "process-stored"),
    Match("quote-in-name-aborts", "name-stored"),
    Match("thread-exit-crashes", "thread-profile-closed"),
    Match("sample-buffer-aborts", "samples-loaded"),
    Match("sample-buffer-aborts", "exit-status", programs.exits_on_a_closed_sample_file, _always),
    Match("hip-unloaded", "numa-wrapper-runs"),
    Match("database-lacks-xgmi-links", "xgmi-samples-stored"),
    Match("identical-gpus-lose-counters", "counter-samples-stored"),
    Match("flag-joined-to-variable", "setting-has-one-value"),
    Match("thread-limit-stalls", "within-thread-limit"),
    Match("program-region-left-open", "program-region-stopped"),
)
