"""rocprofv3's database has the arguments of each HIP call, on which the other checks of work rely."""

import re

import numpy as np

from harness.checks.causes.pairs import call_failure
from harness.checks.causes.work import Work
from harness.result import Findings, Reason
from harness.text import counted

_HAS_PARAMETERS = re.compile(r"hip(.*(Launch|Malloc|Free|Mem|Stream|Event|Graph|Module).*|[GS]etDevice.*)")


def lost_arguments(work: Work) -> Findings:
    """The categories that end in `_EXT` are those whose records carry arguments."""
    calls = work.hip_calls
    if not (recorded := calls.having("category", lambda category: category.endswith("_EXT"))).any():
        return
    table = calls.details.argument_table()
    counts = np.bincount(table.set, minlength=table.set_count)[table.set_of_span[calls.id]]
    most = np.zeros(len(calls.strings), np.int64)
    np.maximum.at(most, calls.name, counts)
    due = np.maximum(most[calls.name], calls.having("name", _HAS_PARAMETERS.fullmatch))
    if (short := recorded & (counts < due)).any():
        row = int(short.argmax())
        expected = f"Expected at least {counted(due[row], 'argument')} of {calls.label(row)}, found {counts[row]}"
        what = f"{short.sum():,} of {counted(len(calls), 'HIP call')} lack arguments; the first"
        yield call_failure(Reason.MISSING, f"{expected}. {what}", work, row)
