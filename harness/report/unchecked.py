"""Lists what a result skipped, in a form that is short enough for the report's last line."""

from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from glob import escape

from harness.grouping import grouped
from harness.profiler.preset import BASELINE, DEFAULT_MODE
from harness.profiler.tool import modes
from harness.profiler.versions import CAPABILITIES
from harness.report.hostlist import hostlist
from harness.result import Finding, Reason, Result, RunInfo, Status
from harness.text import listed

MAX_IDS = 5
_CAUSES = {Reason.NO_GPU: "too few GPUs", Reason.NO_PROFILER: "no profiler", Reason.NO_TRANSFERS: "too few GPUs"}


def not_checked(result: Result) -> str:
    """Returns the text that lists what was not checked, for the report's last line.

    It first names the launches that were skipped entirely, and then the individual checks that were skipped in other
    launches.
    """
    launches = grouped(result.checks, lambda check: (check.rules, check.run))
    skipped = {key: own for key, own in launches.items() if all(one.status is Status.SKIP for one in own)}
    if len(launches) == 1 and all(one.capability in CAPABILITIES for own in skipped.values() for one in own):
        skipped = {}  # the heading names the rule set
    in_part = [one for key, own in launches.items() if key not in skipped for one in own if one.status is Status.SKIP]
    return "; ".join([*_whole_launches(result, skipped, launches.keys()), *_parts(in_part)])


def _whole_launches(
    result: Result, skipped: dict[tuple[str, int], list[Finding]], launches: Collection[tuple[str, int]]
) -> Iterator[str]:
    runs = grouped(launches, lambda key: key[0])
    everywhere, causes = {title for title, own in runs.items() if set(own) <= skipped.keys()}, {}
    for (title, run), own in skipped.items():
        causes[title] = _cause(own[0], result.runs[run])
    for title, cause in list(causes.items()):  # a baseline is skipped for the same cause as its other modes
        if (baseline := f"{_name(title)}:{BASELINE}") != title and baseline in causes:
            causes[baseline] = cause
    for cause, titles in grouped(causes, causes.__getitem__).items():
        names = _as_patterns([title for title in titles if title in everywhere], runs.keys())
        for title in (title for title in titles if title not in everywhere):
            names.append(f"{title} {_where(result, runs[title], skipped.keys())}")
        yield ", ".join(names) + (f" ({cause})" if cause else "")


def _cause(skip: Finding, run: RunInfo) -> str:
    if skip.capability:
        return CAPABILITIES.get(skip.capability) or f"needs {skip.capability}"
    if skip.reason is Reason.NO_PROFILER and run.profiler_version and (mode := modes().get(str(run.mode))):
        return "instrumentation" if mode.instruments else f"no tool for the mode {run.mode}"
    return _CAUSES.get(skip.reason, "") if skip.reason else ""


def _where(result: Result, own: Sequence[tuple[str, int]], skipped: Collection[tuple[str, int]]) -> str:
    hosts = {key: result.runs[key[1]].host for key in own}
    absent = [hosts[key] for key in own if key in skipped]
    if all(absent) and not any(host in absent for key, host in hosts.items() if key not in skipped):
        return f"on {hostlist(map(str, absent))}"
    return f"in {len(absent)} of {len(own)} runs"


def _as_patterns(titles: Sequence[str], all_titles: Collection[str]) -> list[str]:
    """Shortens a list of launch titles by using patterns such as `cpu/*`.

    A pattern is used only if every launch in `all_titles` that it matches is also in `titles`.
    """
    words, left = [], list(titles)
    while left:
        choices = {word: [one for one in all_titles if _matches(one, pattern)] for word, pattern in _patterns(left[0])}
        fitting = [(word, own) for word, own in choices.items() if set(own) <= set(left)]
        # `max` returns the first of the patterns that match the most titles, which is the simplest one.
        one_mode = f"{left[0]}:{DEFAULT_MODE}" if left[0] == _name(left[0]) else left[0]
        word, covered = max(fitting, key=lambda choice: len(choice[1]), default=(one_mode, left[:1]))
        words.append(word)
        left = [title for title in left[1:] if title not in covered]
    return words


def _patterns(title: str) -> Iterator[tuple[str, str]]:
    """Yields the patterns that could replace a title, each as display text and as an `fnmatch` pattern.

    For `cpu/mpi-legacy`, they are `cpu/mpi-legacy`, `cpu/mpi-legacy*`, `cpu/*-legacy` and `cpu/*`.
    """
    name = _name(title)
    group, slash, own = name.rpartition("/")
    yield name, escape(name)
    yield f"{name}*", f"{escape(name)}*"
    if slash and "-" in own:
        yield (pattern := f"{group}/*-{own.rpartition('-')[2]}"), pattern
    if slash:
        yield f"{group}/*", f"{group}/*"


def _matches(title: str, pattern: str) -> bool:
    return fnmatchcase(_name(title), pattern)


def _name(title: str) -> str:
    name, _, mode = title.rpartition(":")
    return name if name and mode in modes() else title


def _parts(skips: Sequence[Finding]) -> Iterator[str]:
    if lacking := dict.fromkeys(skip.capability for skip in skips if skip.capability):
        yield ", ".join(CAPABILITIES.get(name, name) for name in lacking)
    if ids := dict.fromkeys(skip.id for skip in skips if not skip.capability):
        yield f"the check{'s' * (len(ids) > 1)} {listed(ids, MAX_IDS)}"
