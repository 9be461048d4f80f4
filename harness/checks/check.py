"""The base classes of all checks, and the rule set that holds checks. Each kind of check is a module in `kinds/`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from harness.text import counted

Number = int | float
Value = int | float | str
Entry = dict[str, Any]
"""A check's JSON object, as written in a rule file."""
Mistakes = Iterator[tuple[tuple[str | int, ...], str]]
"""The errors in a rule. Each is a pair: the path of JSON keys to the wrong value, and a message."""


class Check(Struct, frozen=True, kw_only=True):
    """The rule keys that every kind of check accepts."""

    id: Annotated[Text, about("The check's name in reports. It must be unique in its rule set.")]
    description: Annotated[str, about("A sentence that says what the check verifies.")] = ""
    requires: Capability | None = None
    severity: Annotated[Literal["fail", "warn"], about("Whether a fault fails the run or only gives a warning.")] = (
        "fail"
    )
    hint: Annotated[str | None, about("One line of advice that is shown if the check fails or warns.")] = None
    format: Annotated[
        str | None, about("Limits the check to files of this format.", examples=["perfetto", "rocpd"])
    ] = None
    processes: Literal["each", "any", "total"] = "each"
    modes: Modes = ()
    """The launch modes in which the check applies. By default it applies in all modes."""
    written_at: Annotated[str, INTERNAL] = ""
    """The rule file and line that define the check."""

    key: ClassVar[str | None] = None
    """The rule key that identifies this kind of check in a rule file."""
    needs_columns: ClassVar[bool] = True
    capability: ClassVar[str | None] = None
    """The capability that every check of this kind requires, in addition to the rule's `requires`."""

    @property
    def judges_timing(self) -> bool:
        """True if a busy machine can make the check fail. `--jobs` then runs no other launch at the same time."""
        return False

    @classmethod
    def expanded(cls, entry: Entry) -> Entry:
        """Returns the entry with its shorthands expanded. For example, a single name becomes a list."""
        return entry

    def mistakes(self) -> Mistakes:
        """Yields the errors in the rule that the JSON schema cannot detect."""
        yield from ()

    def with_nothing_to_read(self, facts: Facts) -> Findings:
        """Yields the findings to report if the run has no file that this check could examine."""
        yield from ()

    def follows_from_a_crash(self, finding: Finding) -> bool:
        """True if a crash of the profiler would cause this finding, so that it need not be reported as well."""
        return False

    @property
    def bare(self) -> "Check":
        """The check without the keys that only name or describe it, so that two checks can be compared."""
        return replace(self, id="", description="", hint=None, modes=(), written_at="")

    def beside(self, checks: Sequence["Check"]) -> "Check":
        """Returns this check without the comparisons that `checks` already make, so that no fault is reported twice."""
        return self

    def with_limits(self, limits: Mapping[str, Any]) -> "Check":
        """Returns a copy of the check with the overrides from an entry of a rule file's `thresholds`."""
        return replace(self, **limits)


class RunCheck(Check, frozen=True):
    def of_run(self, facts: Facts) -> Findings:
        """Checks the run as a whole. The engine calls this once, after it has read every process."""
        raise NotImplementedError


class ProcessCheck(Check, frozen=True):
    def of_process(self, facts: Facts) -> Outcomes:
        """Checks one process. `facts` holds the recordings of that process that could be read."""
        raise NotImplementedError


class RecordingCheck(Check, frozen=True):
    reads_damaged_files: ClassVar[bool] = False
    asks_sql: ClassVar[bool] = False
    reads_further_formats: ClassVar[bool] = False
    """True if a rule without `format` also checks CSV and JSON files when the process has a trace or a database."""

    def of_recording(self, recording: Recording, facts: Facts) -> Outcomes:
        """Checks one file. The engine calls this for each file of each process."""
        raise NotImplementedError

    def reads(self, report: Recording, facts: Facts) -> bool:
        """True if the check applies to this report file, which is neither a trace nor a database."""
        return False

    def statements(self, recording: Recording, facts: Facts) -> Iterable[str]:
        """Returns the SQL statements that the check will run.

        The engine runs the statements of all checks in parallel beforehand, and caches the results.
        """
        return ()

    def amount(self, recording: Recording) -> Any:
        """Returns the number, or array of numbers, that this recording adds to the total of all processes.

        This is used only for a rule with `"processes": "total"`.
        """
        raise NotImplementedError

    def of_total(self, total: Any) -> Findings:
        raise NotImplementedError


@cache
def kinds() -> dict[str, type[Check]]:
    return {kind.key: kind for kind in classes_in("harness.checks.kinds", Check) if kind.key}


def check_from(entry: Entry) -> Check:
    kind = next(kind for key, kind in kinds().items() if key in entry)
    return from_json(kind, kind.expanded(entry))


class Bounds(Struct, frozen=True):
    """A range of allowed values. Both `min` and `max` are inclusive."""

    min: Number | None = None
    """The lowest allowed value."""
    max: Number | None = None
    """The highest allowed value."""

    def __contains__(self, value: float) -> bool:
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)

    def __str__(self) -> str:
        low, high = (None if bound is None else f"{bound:,.15g}" for bound in (self.min, self.max))
        if low and high:
            return low if low == high else f"{low} to {high}"
        return f"at least {low}" if low else f"at most {high}"

    def of(self, noun: str) -> str:
        """Formats the bounds as a number of things, such as `at least 1 kernel` or `2 to 4 kernels`."""
        last = self.min if self.max is None else self.max
        return f"{self} {counted(last or 0, noun).partition(' ')[2]}"

    def excess(self, values: np.ndarray) -> np.ndarray:
        """Returns each value's distance outside the bounds. The result is 0 or less for a value within them."""
        low, high = -np.inf if self.min is None else self.min, np.inf if self.max is None else self.max
        return np.asarray(np.maximum(float(low) - values, values - float(high)))

    def mistakes(self, *keys: str) -> Mistakes:
        if self.min is not None and self.max is not None and self.min > self.max:
            yield (*keys, "min"), '"min" is above "max", so no value can pass; swap them'


AT_LEAST_ONE = Bounds(min=1)


class Counting(Check, frozen=True, kw_only=True):
    """A check that counts matching items and compares the count with bounds."""

    count: Bounds = AT_LEAST_ONE
    """The allowed number of matches: a number, or `min` and `max`. `min` is 1 unless you give another."""

    @classmethod
    def expanded(cls, entry: Entry) -> Entry:
        return with_count(entry)

    def mistakes(self) -> Mistakes:
        return self.count.mistakes("count")


def regex_mistakes(pattern: str | None, *keys: str | int) -> Mistakes:
    if mistake := regex_mistake(pattern or ""):
        yield keys, mistake


class Included(Struct, frozen=True):
    """A rule set that another rule set includes, directly or indirectly."""

    name: str
    check_ids: frozenset[str]
    """The ids of this rule set's checks, as they appear in the rule set that includes it."""
    has_program: bool
    by_user: bool
    """True if a user's rule file includes it, and False if only built-in rule sets do."""


class RuleSet(Struct, frozen=True):
    """The checks and launch settings from a rule file or folder, including the rule sets that it includes."""

    name: str
    checks: tuple[Check, ...]
    preset: Preset = field(default_factory=Preset)
    description: str = ""
    source: str = ""
    """The value of `--rules` that loads this rule set again from any working directory."""
    about: tuple[str, ...] = ()
    """The capabilities that the rule set tests. It is not launched with a profiler that lacks them."""
    by_pattern: bool = False
    """True if the rule set was selected by a pattern and not by its own name."""
    mode: str | None = None
    """The launch mode. It is None until the rule set is assigned to one launch."""
    includes: tuple[Included, ...] = ()
    written_in: Mapping[str, str] = field(default_factory=dict)
    """Maps the id of each user-written check to the rule file or folder that defines it."""
    included_by_mode: frozenset[str] = frozenset()
    """The rule files and folders that are included only for some launch modes."""
    for_other_modes: tuple[Check, ...] = ()
    call_modes: tuple[str, ...] = ()
    """The launch modes of all runs that the current command checks with this rule set."""

    @property
    def title(self) -> str:
        return self.name if self.mode in (None, DEFAULT_MODE) else f"{self.name}:{self.mode}"

    def in_mode(self, mode: str | None, call_modes: Iterable[str] = ()) -> "RuleSet":
        """Returns the rule set with only the checks that apply in this launch mode.

        If the mode is unknown, only the checks that apply in all of the rule set's modes are kept.
        """
        possible = {mode} if mode else set(self.preset.modes)
        others = [check for check in self.checks if check.modes and not possible <= set(check.modes)]
        return replace(
            self,
            checks=tuple(check for check in self.checks if check not in others),
            mode=mode,
            for_other_modes=(*self.for_other_modes, *others),
            call_modes=tuple(dict.fromkeys((*self.call_modes, *call_modes))),
        )
