"""Distinguishes a misspelt measurement name or label from one that this run happens to lack."""

import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

from harness.measures import BUILT_IN_LABELS, LABEL_VALUES
from harness.profiler.tool import modes
from harness.result import Findings, Measured, Reason, failed
from harness.run.expected import WORKLOADS
from harness.spelling import near_miss
from harness.text import listed


def misspellings(pattern: str, labels: Mapping[str, str], measurements: Sequence[Measured]) -> Findings:
    """Yields a failure if a rule selects no measurement because its name pattern or a label looks misspelt.

    A user's own workload can write any name or label. For such a workload, only a close match of a known name or label
    counts as a misspelling.
    """
    known_names = dict.fromkeys([*BUILT_IN_LABELS, *(one.name for one in measurements)])
    names = [name for name in known_names if fnmatchcase(name, pattern)]
    if not names:
        if meant := near_miss(pattern, known_names):
            hint = (
                f'did you mean "{meant}"? If the name is right, '
                f"write one of its letters in square brackets, as in [n]ame, to turn off the spelling check"
            )
            yield failed(Reason.MISSING, f"No measurement is named {pattern}", "name-spelt", hint=hint)
        return
    named = [one for one in measurements if one.name in names]
    workloads = {labels.get("workload"), *(one.labels.get("workload") for one in named)}
    is_built_in = bool(named) and workloads <= {None, *WORKLOADS}
    keys = {key for name in names for key in BUILT_IN_LABELS.get(name, ())}.union(*(one.labels for one in named))
    for key, value in labels.items():
        listed_values = modes() if key == "mode" else LABEL_VALUES.get(key, ())
        values = {*listed_values, *(one.labels[key] for one in named if key in one.labels)}
        if key not in keys and (is_built_in or near_miss(key, keys)):
            hint = f"its labels are {', '.join(sorted(keys))}"
            yield failed(Reason.MISSING, f'The measurement {pattern} has no label "{key}"', "label-spelt", hint=hint)
        elif value not in values and (near_miss(value, values) or (is_built_in and _cannot_be(key, value, values))):
            hint = f"the known values are {listed(sorted(values), 8)}"
            yield failed(
                Reason.MISSING, f"No measurement of {pattern} has the label {key} = {value}", "label-spelt", hint=hint
            )


def _cannot_be(key: str, value: str, seen: Collection[str]) -> bool:
    """True if no built-in workload writes this value on any machine, such as `64M` for a number of bytes."""
    if key == "mode" or key in LABEL_VALUES:
        return True
    if key == "model":
        return any(value in model for model in seen)
    return key != "workload" and bool(seen) and _form(value) not in map(_form, seen)


def _form(value: str) -> str:
    return re.sub(r"[0-9a-f]+", "0", value)
