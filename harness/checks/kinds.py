"""Which function judges each kind of check, and what it is shown."""

from collections.abc import Callable
from typing import Any

from harness.artifacts.recording import Recording
from harness.checks import agreement, counters, files, gpus, health, launch, ledger, metrics, spans, sql, tracks
from harness.checks.finding import Findings
from harness.checks.scope import Scope
from harness.ruleset import model

OF_A_RECORDING: dict[type[model.Check], Callable[[Any, Recording, Scope], Findings]] = {
    model.MetricCheck: metrics.check_metric,
    model.TrackCheck: tracks.check_tracks,
    model.SpanCheck: spans.check_spans,
    model.SqlCheck: sql.check_sql,
    model.TableCheck: sql.check_table,
    model.HealthCheck: health.check_health,
    model.LedgerCheck: ledger.check_ledger,
}
OF_A_PROCESS: dict[type[model.Check], Callable[[Any, Scope], Findings]] = {
    model.GpusCheck: gpus.check_gpus,
    model.AgreeCheck: agreement.check_agreement,
    model.CounterCheck: counters.check_recordings,
}
OF_A_RUN: dict[type[model.Check], Callable[[Any, Scope], Findings]] = {
    model.LaunchCheck: launch.check_launch,
    model.FilesCheck: files.check_files,
    model.CounterCheck: counters.check_files,
}
IN_TOTAL: dict[type[model.Check], tuple[Callable[[Any, Recording], float], Callable[[Any, float], Findings]]] = {
    model.SpanCheck: (spans.count_spans, spans.judge_count),
    model.SqlCheck: (sql.sql_amount, sql.judge_sum),
}
"""For `"processes": "total"`: how to measure one recording, and how to judge the sum."""
