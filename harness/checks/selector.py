"""Selects spans by name, category, depth, GPU, parent and argument."""

import re
from collections.abc import Collection, Iterator
from typing import Annotated, Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from harness.checks.parents import children_of
from harness.profiler.categories import SPAN_CATEGORIES
from harness.profiler.columns import distinct
from harness.profiler.details import UNKNOWN, Mask
from harness.profiler.names import plain_kernel_name
from harness.profiler.recording import Recording
from harness.profiler.spans import Spans
from harness.profiler.spelling import suggest_category
from harness.result import Finding, Findings, Reason, failed
from harness.rule_keys import INTERNAL, Natural, OneOrMore, Text
from harness.spelling import meant_name, meant_part
from harness.text import counted, did_you_mean, listed, ranges

_NOUNS = {"hip": "HIP call", "kernel": "kernel", "copy": "copy", "region": "region", None: "span"}


class Selector(Struct, frozen=True):
    """The conditions that select spans for a check. A span must meet all that are given."""

    name: Text | None = None
    """Selects spans with exactly this name. A kernel also matches without namespace, template arguments and parameters.
    """
    contains: Text | None = None
    """Selects spans whose name contains this text."""
    pattern: Text | None = None
    """Selects spans whose name contains a match of this regular expression."""
    category: OneOrMore = ()
    """Selects spans of this category, or of any category in a list."""
    kind: Literal["hip", "kernel", "copy", "region"] | None = None
    """Selects HIP calls, kernels, copies or regions, whatever the file calls their category."""
    depth: Natural | None = None
    """Selects spans at this nesting depth. The outermost span has depth 0."""
    argument: Text | None = None
    """Selects spans that have an argument or debug annotation with this name."""
    gpu: Natural | None = None
    """Selects kernels and copies on the GPU with this index, in the profiler's numbering."""
    parent: Text | None = None
    """Selects spans directly inside a span with this name. A kernel or a copy has two parents: its call, and the span
    around that call.
    """
    whole_names: Annotated[bool, INTERNAL] = False
    """If true, a kernel matches only by its full name, as in upstream's validator."""

    @property
    def noun(self) -> str:
        return _NOUNS[self.kind]

    def takes(self, name: str) -> bool:
        return self.name in (None, name) and self._takes_part(name)

    def takes_kernel(self, name: str) -> bool:
        """True if the selector matches a kernel's name without its namespace, template arguments and parameters."""
        if self.whole_names or not self.name or self.name not in name:
            return False
        return plain_kernel_name(name) == self.name and self._takes_part(name)

    def _takes_part(self, name: str) -> bool:
        return (self.contains or "") in name and (self.pattern is None or bool(re.search(self.pattern, name)))


def select(selector: Selector, recording: Recording) -> Spans:
    keep = _candidates(selector, recording)
    if selector.parent:
        keep &= children_of(selector.parent, recording)[0]
    spans = recording.spans if keep.all() else recording.spans[keep]
    if selector.gpu is not None:
        spans = spans[spans.gpu == selector.gpu]
    if selector.argument:
        return spans[np.array([selector.argument in arguments for arguments in spans.arguments()], dtype=bool)]
    return spans


def _candidates(selector: Selector, recording: Recording) -> Mask:
    """Marks the spans that match the selector's name, kind, category and depth. Every file has these four fields."""
    spans = recording.spans
    keep = spans.having("name", selector.takes)
    if (by_plain_name := spans.having("name", selector.takes_kernel)).any():
        keep |= by_plain_name & recording.is_of_kind("kernel")
    if selector.kind:
        keep &= recording.is_of_kind(selector.kind)
    if selector.category:
        keep &= spans.having("category", selector.category.__contains__)
    if selector.depth is not None:
        keep &= spans.depth == selector.depth
    return keep


def missing_selector_fields(selector: Selector, recording: Recording) -> Findings:
    """Yields a failure if the selector filters by GPU or parent, but the file does not record that for some spans.

    Silently leaving out those spans could give a false pass.
    """
    if selector.gpu is None and not selector.parent:
        return
    keep = _candidates(selector, recording)
    work = keep & (recording.is_of_kind("kernel") | recording.is_of_kind("copy"))
    hint = 'if another file of the run records the GPUs, select that file with "format"'
    if selector.gpu is not None:
        if keep.any() and not work.any():
            message = (
                'The rule selects by "gpu", but only kernels and copies have a GPU, and the matching spans are neither'
            )
            yield failed(Reason.MISSING, message, "span-has-gpu")
        elif unplaced := np.count_nonzero(recording.spans[work].gpu == UNKNOWN):
            message = (
                f'The rule selects by "gpu", '
                f"but the file names no GPU for {unplaced:,} of the {work.sum():,} matching kernels or copies"
            )
            yield failed(Reason.MISSING, message, "span-has-gpu", hint=hint)
    if selector.parent and (orphans := np.count_nonzero(work & children_of(selector.parent, recording)[1])):
        message = (
            f'The rule selects by "parent", but the file lacks the parent HIP call '
            f"for {orphans:,} of the {work.sum():,} matching kernels or copies"
        )
        yield failed(Reason.MISSING, message, "span-has-parent", hint="trace the HIP API too, or narrow the selector")


def misspelt_categories(selector: Selector, known: Collection[str], present: Collection[str]) -> Findings:
    for category in selector.category:
        if meant := suggest_category(category, known, present, selector.category):
            hint = f"the file's categories are {listed(present, 8)}" if present else None
            message = f'There is no category "{category}"; did you mean "{meant}"?'
            yield failed(Reason.MISSING, message, "category-spelt", hint=hint)


def unknown_categories(selector: Selector, recordings: Collection[Recording]) -> Findings:
    if selector.category:
        present = {category for recording in recordings for category in recording.spans.count_by("category")}
        yield from misspelt_categories(selector, SPAN_CATEGORIES, present)


def misspelt_name(selector: Selector, names: Collection[str]) -> Findings:
    """Yields a failure if the selector's name matches no span and looks misspelt.

    A misspelt name would otherwise pass any check that allows a count of 0.
    """
    typos = []
    if selector.name and selector.name not in names:
        typos.append((selector.name, meant_name(selector.name, names)))
    if selector.contains and not any(selector.contains in name for name in names):
        typos.append((selector.contains, meant_part(selector.contains, names)))
    for written, meant in typos:
        if meant:
            yield _typo_failure(
                written, meant, 'if the spelling is right, or if you need a wildcard, use "pattern" instead'
            )


def misspellings(selector: Selector, recording: Recording) -> Findings:
    """Yields a failure if the name, parent or argument of a selector that matches no span looks misspelt."""
    nameless = replace(selector, name=None, contains=None)
    if selector != nameless:
        names = recording.spans[_candidates(nameless, recording)].count_by("name")
        plain = (plain for name, plain in plain_names(selector, recording).items() if name in names)
        yield from misspelt_name(selector, {*names, *plain})
    for written, present in _parent_and_argument(selector, recording):
        if written not in present and (meant := meant_name(written, present)):
            yield _typo_failure(written, meant, None)


def _parent_and_argument(selector: Selector, recording: Recording) -> Iterator[tuple[str, Collection[str]]]:
    if selector.parent:
        yield selector.parent, recording.spans.count_by("name")
    if selector.argument:
        spans = select(replace(selector, argument=None), recording)
        yield selector.argument, {name for arguments in spans.arguments() for name in arguments}


def _typo_failure(written: str, meant: str, hint: str | None) -> Finding:
    message = f'Nothing in the file matches "{written}"; did you mean "{meant}"?'
    return failed(Reason.MISSING, message, "name-spelt", hint=hint)


def plain_names(selector: Selector, recording: Recording) -> dict[str, str]:
    """Maps each kernel's full name to its name without namespace, template arguments or parameters."""
    return (
        {} if selector.whole_names else {name: plain_kernel_name(name) for name in recording.kernels.count_by("name")}
    )


def described(selector: Selector, count: float) -> str:
    """Describes a number of selected spans for a message, such as `3 kernels named "add"`."""
    return " ".join((counted(count, selector.noun), *qualifiers(selector)))


def qualifiers(selector: Selector) -> list[str]:
    """Returns a phrase for each of the selector's conditions, such as `named "add"` or `on GPU 0`."""
    conditions = {
        'named "{}"': selector.name,
        'whose name contains "{}"': selector.contains,
        "matching /{}/": selector.pattern,
        "in category {}": " or ".join(selector.category) or None,
        "at depth {}": selector.depth,
        "on GPU {}": selector.gpu,
        'under "{}"': selector.parent,
        'with the argument "{}"': selector.argument,
    }
    return [words.format(value) for words, value in conditions.items() if value is not None]


def nearest(selector: Selector, recording: Recording) -> str | None:
    spans = recording.of_kind(selector.kind) if selector.kind else recording.spans
    categories, nouns = spans.count_by("category"), counted(2, selector.noun).removeprefix("2 ")
    if selector.category:
        if not set(selector.category) & set(categories):
            return f"the file's categories are {listed(categories, 8)}" if categories else None
        spans = spans[spans.having("category", selector.category.__contains__)]
    names = spans.count_by("name")
    wanted = selector.name or selector.contains or selector.pattern
    known = [*names, *(plain for name, plain in plain_names(selector, recording).items() if name in names)]
    if not wanted or wanted in known or not names:
        return _parent_or_gpu_hint(selector, recording)
    # A kernel's full name includes its parameters, so a misspelt part is compared with the plain name too.
    close = did_you_mean(wanted, [*known, *(map(plain_kernel_name, names) if not selector.name else ())])
    return close or f"the file's {nouns} include {listed(names)}"


def _parent_or_gpu_hint(selector: Selector, recording: Recording) -> str | None:
    if selector.parent and selector.parent not in (names := recording.spans.count_by("name")):
        return did_you_mean(selector.parent, names) or f'no span is named "{selector.parent}"'
    if selector.gpu is not None:
        gpus = set(distinct(recording.spans[_candidates(selector, recording)].gpu).tolist()) - {UNKNOWN}
        return f"they ran on GPU {ranges(gpus)}" if gpus and selector.gpu not in gpus else None
    return None
