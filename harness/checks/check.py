"""What every kind of check has, and the rule set that holds them. Each kind is a module in `kinds/`."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from harness.checks.violation import Outcomes
from harness.profiler.preset import DEFAULT_MODE, Preset
from harness.profiler.recording import Recording
from harness.registry import classes_in
from harness.result import Finding, Findings
from harness.rule_keys import INTERNAL, Capability, Modes, Text, about, regex_mistake, with_count
from harness.run.facts import Facts
from harness.stored import from_json

Number = int | float
Value = int | float | str
Entry = dict[str, Any]
"""A check as its rule file has it."""
Mistakes = Iterator[tuple[tuple[str | int, ...], str]]
"""Each is the keys that lead to it within an entry, and what is wrong."""


class Check(Struct, frozen=True, kw_only=True):
    """What every kind of check has."""

    id: Annotated[Text, about, regex_mistake, with_count("The check's name in reports. Unique in its rule set.")]
    description: Annotated[str, about("What the check is for.")] = ""
    requires: Capability | None = None
    severity: Annotated[Literal["fail", "warn"], about("What a fault counts as.")] = "fail"
    hint: Annotated[str | None, about("One line of advice, shown with a fault.")] = None
    format: Annotated[str | None, about("Check this format alone.", examples=["perfetto", "rocpd"])] = None
    processes: Literal["each", "any", "total"] = "each"
    modes: Modes = ()
    """The check applies only in these launch modes."""
    written_at: Annotated[str, INTERNAL] = ""
    """The file and line."""

    key: ClassVar[str | None] = None
    """The key that tells this kind from the others in a rule file."""
    needs_columns: ClassVar[bool] = True
    capability: ClassVar[str | None] = None
    """What every check of this kind requires, besides its own `requires`."""

    @property
    def judges_timing(self) -> bool:
        """True if a busy machine can make it fail. `--jobs` then runs its launch alone."""
        return False

    @classmethod
    def spelt_out(cls, entry: Entry) -> Entry:
        """The entry without its shorthands, such as one name in place of a list."""
        return entry

    def mistakes(self) -> Mistakes:
        """What is wrong with the rule, though it fits the schema."""
        yield from ()

    def with_nothing_to_read(self, facts: Facts) -> Findings:
        """Called if none of the run's files gave a finding."""
        yield from ()

    def follows_from_a_crash(self, finding: Finding) -> bool:
        """True if a crash of the profiler would cause this finding, so that it need not be reported as well."""
        return False

    def with_limits(self, limits: Mapping[str, Any]) -> "Check":
        """Applies an entry of a rule file's `thresholds`."""
        return replace(self, **limits)


class RunCheck(Check, frozen=True):
    def of_run(self, facts: Facts) -> Findings:
        """Called once, after every process has been read."""
        raise NotImplementedError


class ProcessCheck(Check, frozen=True):
    def of_process(self, facts: Facts) -> Outcomes:
        """Called for each process, with its readable recordings in `facts`."""
        raise NotImplementedError


class RecordingCheck(Check, frozen=True):
    reads_damaged_files: ClassVar[bool] = False
    asks_sql: ClassVar[bool] = False
    reads_further_formats: ClassVar[bool] = False
    """Without a "format" it looks at CSV and JSON too, even where the process has a trace or a database."""

    def of_recording(self, recording: Recording, facts: Facts) -> Outcomes:
        """Called for each file of each process."""
        raise NotImplementedError

    def reads(self, report: Recording, facts: Facts) -> bool:
        """Whether it is about this file, which is neither a trace nor a database."""
        return False

    def statements(self, recording: Recording, facts: Facts) -> Iterable[str]:
        """The SQL that it will ask, so that all checks' statements can run side by side first."""
        return ()

    def amount(self, recording: Recording) -> Any:
        """For `"processes": "total"`: this recording's share of the sum, as a number or an array of numbers."""
        raise NotImplementedError

    def of_total(self, total: Any) -> Findings:
        raise NotImplementedError


@cache
def kinds() -> dict[str, type[Check]]:
    return {kind.key: kind for kind in classes_in("harness.checks.kinds", Check) if kind.key}


def check_from(entry: Entry) -> Check:
    kind = next(kind for key, kind in kinds().items() if key in entry)
    return from_json(kind, kind.spelt_out(entry))


class Bounds(Struct, frozen=True):
    """Both ends are included."""

    min: Number | None = None
    max: Number | None = None

    def __contains__(self, value: float) -> bool:
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)

    def __str__(self) -> str:
        low, high = (None if bound is None else f"{bound:,.15g}" for bound in (self.min, self.max))
        if low and high:
            return low if low == high else f"{low} to {high}"
        return f"at least {low}" if low else f"at most {high}"

    def excess(self, values: np.ndarray) -> np.ndarray:
        """How far each value is outside. One within the bounds has 0 or less."""
        low, high = -np.inf if self.min is None else self.min, np.inf if self.max is None else self.max
        return np.asarray(np.maximum(float(low) - values, values - float(high)))

    def mistakes(self, *keys: str) -> Mistakes:
        if self.min is not None and self.max is not None and self.min > self.max:
            yield (*keys, "min"), '"min" is above "max", so nothing can pass; swap them'


AT_LEAST_ONE = Bounds(min=1)


class Counting(Check, frozen=True, kw_only=True):
    """A check with bounds on how many things it finds."""

    count: Bounds = AT_LEAST_ONE

    @classmethod
    def spelt_out(cls, entry: Entry) -> Entry:
        return with_count(entry)

    def mistakes(self) -> Mistakes:
        return self.count.mistakes("count")


def regex_mistakes(pattern: str | None, *keys: str | int) -> Mistakes:
    if mistake := regex_mistake(pattern or ""):
        yield keys, mistake


class Included(Struct, frozen=True):
    """A rule set that another includes, at any depth."""

    name: str
    check_ids: frozenset[str]
    """As the including rule set has them."""
    has_program: bool
    by_user: bool
    """A user's file names it, rather than only a built-in rule set."""


class RuleSet(Struct, frozen=True):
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
    mode: str | None = None
    """Set once it is meant for one launch."""
    includes: tuple[Included, ...] = ()
    written_in: Mapping[str, str] = field(default_factory=dict)
    """For the id of each check that a user wrote, the rule file or the folder of them."""
    included_by_mode: frozenset[str] = frozenset()
    """Those of the files and folders that are included for some modes only."""
    for_other_modes: tuple[Check, ...] = ()
    call_modes: tuple[str, ...] = ()
    """The modes of all runs that it checks in one call."""

    @property
    def title(self) -> str:
        return self.name if self.mode in (None, DEFAULT_MODE) else f"{self.name}:{self.mode}"

    def in_mode(self, mode: str | None, call_modes: Iterable[str] = ()) -> "RuleSet":
        """Where the mode is not known, only the checks that hold in all of its modes remain."""
        possible = {mode} if mode else set(self.preset.modes)
        others = [check for check in self.checks if check.modes and not possible <= set(check.modes)]
        return replace(
            self,
            checks=tuple(check for check in self.checks if check not in others),
            mode=mode,
            for_other_modes=(*self.for_other_modes, *others),
            call_modes=tuple(dict.fromkeys((*self.call_modes, *call_modes))),
        )
