"""Why a generated fault may survive. A field that two sources hold, or that an invariant can judge, has no reason."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct, json

from harness.run.run import Run
from harness.simulate.sweep.faults import Generated
from harness.simulate.sweep.source import Source, slug, twins_among


class Reason(Struct, frozen=True):
    text: str
    faults: Sequence[str]
    """Regular expressions. Each matches a fault's name, or its first parts."""
    unless: str | None = None
    """A regular expression for a `SOURCE/TABLE/COLUMN` that is a witness, in a file that the fault leaves alone."""
    when: Callable[[Generated], bool] = lambda _: True
    needs_no_copy: bool = True
    """It does not hold if another source has the field of the same event, or has the column's values anywhere."""


def _is_empty(fault: Generated) -> bool:
    return all(value in (None, 0, "", "{}", "null") for value in _values(fault))


def _is_of_the_runtime(fault: Generated) -> bool:
    names = [row.values["name"] for changes in fault.changes.values() for row in changes if "name" in row.values]
    return bool(names) and all(name.startswith("__amd_rocclr_") for name in names)


_KIND = "(:[^/]+)?"
_LEDGER_EVENTS = "ledger/event:.*"
_LEVELS = r"(gpu\.(\w*busy|temperature|power|sdma|\w+_clock)|(xgmi|pcie)\.(width|speed)|pcie\.bandwidth)"

REASONS = (
    Reason(
        "Nothing refers to this row's id, so any unused number is as good.",
        [f"database/(region|kernel_dispatch|memory_copy|memory_allocate|arg|pmc_event|sample|metadata){_KIND}/id"],
        needs_no_copy=False,
    ),
    Reason(
        "No record refers to these rows, so they say nothing about the run.",
        [r"database/\w+:unused/(?!guid/|nid/|pid/|\w+_id/)[^/]+"],
    ),
    Reason(
        "The second definition is unused, or equal to the first, and real files have such definitions too.",
        [
            f"database/(track|info_(queue|stream|pmc|code_object|kernel_symbol)){_KIND}/rows/double",
            "trace/track:[^/]+/rows/double",
        ],
    ),
    Reason(
        "The profiler leaves this optional field empty, and no other source has it.",
        [
            "database/[^/]+/(extdata|environment|call_stack|line_info|correlation_id)",
            "database/info_node/(system_name|release|version|hardware_name)",
        ],
        when=_is_empty,
    ),
    Reason(
        "Only the database describes the machine, the GPU or the counter in this way.",
        [
            "database/info_node/(hash|machine_id|domain_name)",
            "database/info_agent/(uuid|model_name|vendor_name|product_name|user_name|extdata)",
            "database/info_pmc/(symbol|description|long_description|component|block|expression|extdata)",
            "database/info_pmc/(event_code|instance_id|value_type|is_constant|is_derived)",
            "database/metadata:schema_creation_time",
        ],
    ),
    Reason(
        "It comes from the code object, which is not among the run's files.",
        [
            "database/info_code_object/(uri|storage_type|load_delta|extdata)",
            "database/info_kernel_symbol/(kernarg_segment_size|kernarg_segment_alignment|extdata)",
        ],
    ),
    Reason(
        "The register counts come from the code object, and no second file has them.",
        [r"database/info_kernel_symbol/\w+gpr_count"],
        unless=r"(?i).*gpr_count",
    ),
    Reason(
        "It is a label for display, and the id beside it is what records refer to.",
        ["database/info_(queue|stream|thread)/name"],
    ),
    Reason(
        "An argument's type comes from the API's header, which is not among the run's files.",
        [f"database/arg{_KIND}/type"],
        needs_no_copy=False,
    ),
    Reason(
        "No other source has this argument, and no recorded work depends on it.",
        ["(database|both)/arg:(pthread|numa)/value[^/]+", r"(database|both)/arg:[^/]+/value\.(prop|len|flags|ms)"],
        unless=r"ledger/event:.*/field\.(prop|len|flags|ms)",
    ),
    Reason(
        "The runtime chooses the queue, and only the profiler reports it.",
        ["both/kernel_dispatch/queue_id/(one|all|swap)"],
    ),
    Reason(
        "The runtime chooses the size of its own kernels, and the new size is a possible one.",
        [r"both/kernel_dispatch/(grid|workgroup)_size_x/(one|swap)"],
        when=_is_of_the_runtime,
    ),
    Reason(
        "Only the profiler times a GPU's work or a poll, and a time that moves by 1 ms can still be in order.",
        [f"both/(kernel_dispatch|memory_copy|sample){_KIND}/(start|end|timestamp)/one"],
    ),
    Reason(
        "The ledger has no times of single calls, and a time that moves by 1 ms can still be in order.",
        [f"both/(region|memory_allocate){_KIND}/(start|end)/one"],
        unless=f"{_LEDGER_EVENTS}|ledger/threads.*",
    ),
    Reason(
        "Only the profiler read the sensor at that time, and the new reading is a possible one.",
        [f"both/pmc_event:{_LEVELS}/value/(one|swap)"],
        needs_no_copy=False,
    ),
    Reason(
        "No allocations were traced, from which the memory in use would follow.",
        [r"both/pmc_event:gpu\.memory/value/(one|swap)"],
        unless="database/memory_allocate.*",
        needs_no_copy=False,
    ),
    Reason(
        "A healthy profiler misses a reading now and then.",
        [r"both/pmc_event:(gpu|xgmi|pcie)\.\w+/rows/drop"],
    ),
    Reason(
        "It is the workload's own measurement, and the profiler records nothing to compare it with.",
        [r"ledger/measurements/(name|value|unit)", r"ledger/measurements\.labels/(executor|model)"],
        needs_no_copy=False,
    ),
)


class Reasons:
    """The reasons that hold for one run."""

    def __init__(self, sources: Sequence[Source], run: Run) -> None:
        self._twins = twins_among(sources)
        self._record = json.encode(run.record).decode()
        self._columns = {
            source: [
                f"{source.name}/{table.name}/{slug(column)}" for table in source.tables for column in table.columns
            ]
            for source in sources
        }
        self._values = {
            source: {value for table in source.tables for row in table.rows for value in row.values.values()}
            for source in sources
        }

    def of(self, fault: Generated) -> str | None:
        return next((reason.text for reason in REASONS if self._holds(reason, fault)), None)

    def _holds(self, reason: Reason, fault: Generated) -> bool:
        if not any(re.match(f"{pattern}(/|$)", fault.name) for pattern in reason.faults) or not reason.when(fault):
            return False
        # A witness to an edit of one file lies in another. An edit of all files leaves their other tables alone.
        columns = (own for source, own in self._columns.items() if [source] != list(fault.changes))
        if reason.unless and any(re.fullmatch(reason.unless, column) for own in columns for column in own):
            return False
        return not (reason.needs_no_copy and (self._has_a_twin(fault) or self._is_held_elsewhere(fault)))

    def _has_a_twin(self, fault: Generated) -> bool:
        field = next(iter(fault.changes)).field(fault.edit.column)
        twins = (twin for row in fault.edit.changes for twin in self._twins(row) if twin[0] not in fault.changes)
        return any(source.field(column) == field for source, row in twins for column in row.values)

    def _is_held_elsewhere(self, fault: Generated) -> bool:
        """Small numbers and short words are left out, since any file has them by chance."""
        values = {value for value in _values(fault) if len(str(value)) > 4 and isinstance(value, int | str)}
        others = (own for source, own in self._values.items() if source not in fault.changes)
        in_record = all(json.encode(str(value)).decode() in self._record for value in values)
        return bool(values) and (in_record or any(values <= own for own in others))


def _values(fault: Generated) -> list[Any]:
    return [row.values.get(fault.edit.column) for row in fault.table.rows]
