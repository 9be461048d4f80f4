"""Defines an `Explanation`, and the regular expressions that the explanations of several modules share."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from harness.run.run import Run
from harness.simulate.sweep.faults import Generated

ANY_KIND = "(:[^/]+)?"
"""Matches the optional `:KIND` at the end of a table's name, such as `:rocm_hip_api` in `region:rocm_hip_api`."""
LEDGER_EVENTS = "ledger/event:.*"
OUTPUT_ARGUMENTS = "(count|prop|pciBusId|ms|canAccessPeer|linktype|hopcount)"
"""Matches the arguments through which a HIP call returns a value to the program."""


class Explanation(Struct, frozen=True):
    """An explanation of why no check can detect certain faults, and the conditions under which it is true."""

    text: str
    faults: Sequence[str]
    """Regular expressions for the names of the faults that the text explains.

    An expression may match only the leading parts of a name. For example, `ledger/gpus` covers `ledger/gpus/value/one`.
    """
    unless: str | None = None
    """A regular expression for the columns that could reveal the fault, named as `SOURCE/TABLE/COLUMN`.

    The explanation does not apply to a run that has a matching column.
    """
    when: Callable[[Generated], bool] = lambda _: True
    when_in_run: Callable[[Generated, Run], bool] = lambda *_: True
    """A function that must return True for the explanation to apply. It receives the fault and the unedited run."""
    unless_recorded_elsewhere: bool = False
    """If true, the explanation applies only if no other file of the run has the edited field or its values."""
    only_unlisted: bool = False
    """If true, the explanation applies only to regions whose names the ledger does not list."""
