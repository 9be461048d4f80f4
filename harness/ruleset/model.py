"""A rule set, typed. `rules/schema.json` has one entry for each kind of check here, with the same keys."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from harness.ruleset.preset import Preset

Value = int | float | str
Comparison = Literal[
    "equals",
    "not_equals",
    "greater_than",
    "greater_than_or_equal",
    "less_than",
    "less_than_or_equal",
    "between_inclusive",
]


@dataclass(frozen=True, kw_only=True)
class Check:
    """What every kind of check has."""

    id: str
    description: str = ""
    requires: str | None = None
    severity: Literal["fail", "warn"] = "fail"
    hint: str | None = None
    format: Literal["perfetto", "rocpd"] | None = None
    processes: Literal["each", "any", "total"] = "each"


@dataclass(frozen=True)
class Bounds:
    """Both ends are included."""

    min: float | None = None
    max: float | None = None

    def __contains__(self, value: float) -> bool:
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)

    def __str__(self) -> str:
        low, high = (None if bound is None else f"{bound:,.15g}" for bound in (self.min, self.max))
        if low and high:
            return low if low == high else f"{low} to {high}"
        return f"at least {low}" if low else f"at most {high}"


@dataclass(frozen=True, kw_only=True)
class MetricCheck(Check):
    """On a metric's readings, GPU by GPU."""

    metric: tuple[str, ...]
    expect: Literal[
        "present",
        "between",
        "grows",
        "keeps-growing",
        "follows-traffic",
        "never-decreases",
        "sampled",
        "reaches",
        "rises",
        "same-links",
        "usable",
    ]
    each: Literal["gpu", "link", "any"] = "gpu"
    min: float | None = None
    max: float | None = None
    max_rate: float | None = None
    min_samples: int = 1
    optional: bool = False


@dataclass(frozen=True, kw_only=True)
class TrackCheck(Check):
    """On counter tracks, by a part of their name."""

    track: str
    expect: Literal["present", "active", "paired"] = "active"


@dataclass(frozen=True)
class Selector:
    """Which spans a check is about."""

    name: str | None = None
    contains: str | None = None
    pattern: str | None = None
    category: tuple[str, ...] = ()
    kind: Literal["hip", "kernel", "copy", "region"] | None = None
    depth: int | None = None
    argument: str | None = None


@dataclass(frozen=True)
class OutlineRow:
    """One name at one depth."""

    count: int
    depth: int
    name: str | None = None
    contains: str | None = None


@dataclass(frozen=True, kw_only=True)
class SpanCheck(Check):
    """On regions, calls, kernels and copies."""

    span: Selector
    count: Bounds = Bounds(min=1)
    duration_ns: Bounds | None = None
    arguments: Mapping[str, Value | Bounds] = field(default_factory=dict)
    order: tuple[str, ...] = ()
    outline: tuple[OutlineRow, ...] = ()


@dataclass(frozen=True)
class Query:
    """One of a table rule's `validation_queries`."""

    query: str
    expected_result: Value
    comparison: Comparison = "equals"
    description: str = ""
    error_message: str = ""
    requires: str | None = None
    gpu_category_to_skip: tuple[str, ...] = ()
    written_at: str = ""
    """The file and line, for faults of the query itself. No key of the format."""
    expected_result_max: float | None = None


@dataclass(frozen=True, kw_only=True)
class SqlCheck(Check):
    """On the one value that a statement gives."""

    sql: str
    expected_result: Value
    comparison: Comparison = "equals"
    expected_result_max: float | None = None
    written_at: str = ""


@dataclass(frozen=True, kw_only=True)
class TableCheck(Check):
    """One entry of upstream's `required_tables`."""

    name: str | None = None
    name_prefix: str | None = None
    required_columns: tuple[str, ...] = ()
    min_rows: int = 1
    validation_queries: tuple[Query, ...] = ()


@dataclass(frozen=True, kw_only=True)
class HealthCheck(Check):
    """On one side of a file's soundness."""

    health: Literal[
        "complete",
        "sound",
        "no-loss",
        "closed",
        "ordered",
        "linked",
        "unique",
        "in-time",
        "supported",
        "possible",
        "not-empty",
    ]


@dataclass(frozen=True, kw_only=True)
class GpusCheck(Check):
    """At least so many GPUs took part."""

    gpus: int


@dataclass(frozen=True, kw_only=True)
class FilesCheck(Check):
    """Every process left these formats."""

    files: tuple[Literal["perfetto", "rocpd"], ...]


@dataclass(frozen=True, kw_only=True)
class LaunchCheck(Check):
    """On how the launch ended, on its log, or on which program it recorded."""

    launch: Literal["ending", "log", "program"]


@dataclass(frozen=True, kw_only=True)
class AgreeCheck(Check):
    """Trace against database."""

    agree: Literal["regions", "kernels", "copies", "samples"]


@dataclass(frozen=True, kw_only=True)
class LedgerCheck(Check):
    """Profiler against ledger."""

    ledger: Literal["calls", "kernels", "copies", "traffic"]


@dataclass(frozen=True, kw_only=True)
class CounterCheck(Check):
    """A hardware counter, launch by launch: against a control kernel, as an exact figure, or just counting."""

    counter: str | tuple[str, ...]
    out_of: tuple[str, ...] = ()
    kernel: str | None = None
    control: str | None = None
    min_ratio: float = 1
    control_may_be_zero: bool = False
    per_launch: float | Mapping[str, float] | None = None

    @property
    def summed(self) -> tuple[str, ...]:
        return (self.counter,) if isinstance(self.counter, str) else self.counter

    @property
    def counters(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.summed, *self.out_of)))

    @property
    def kernels(self) -> tuple[str, ...]:
        return tuple(name for name in (self.kernel, self.control) if name)


KINDS: dict[str, type[Check]] = {
    "metric": MetricCheck,
    "track": TrackCheck,
    "span": SpanCheck,
    "sql": SqlCheck,
    "health": HealthCheck,
    "gpus": GpusCheck,
    "files": FilesCheck,
    "launch": LaunchCheck,
    "agree": AgreeCheck,
    "ledger": LedgerCheck,
    "counter": CounterCheck,
}
"""The key that tells a check's kind."""


@dataclass(frozen=True)
class RuleSet:
    """A folder or a file, with all that it includes."""

    name: str
    checks: tuple[Check, ...]
    preset: Preset = field(default_factory=Preset)
    description: str = ""
    source: str = ""
    """What to give `--rules` to load it again, from any folder."""
    about: tuple[str, ...] = ()
    """The capabilities without which a profiler is not worth launching for it."""
    by_pattern: bool = False
    """It was not asked for by its name."""
