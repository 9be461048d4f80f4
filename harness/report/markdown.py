"""Writes a result as Markdown, for the summary of a GitHub Actions step."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from harness.report import data, nodes
from harness.report.causes import Cause, causes, folded
from harness.report.hostlist import hostlist
from harness.report.problems import MARKS, Problem, by_rule_set, grid, host_of, place, run_details, shortened
from harness.report.summary import headline, simulation_notice
from harness.report.trends import CheckKey
from harness.result import Result
from harness.text import listed, plain

MAX_ROWS = 40
"""The maximum number of rows in a table.

GitHub drops a step summary that is larger than 1 MiB, and every test of a ctest run appends to the same summary.
"""
MAX_NODES = 200
_MAX_LINES, _MAX_CHECKS = 4, 12


def as_markdown(result: Result, since: Mapping[CheckKey, str]) -> str:
    return "".join(f"\n{paragraph}\n" for paragraph in _paragraphs(result, since))


def _paragraphs(result: Result, since: Mapping[CheckKey, str]) -> Iterator[str]:
    yield f"### {MARKS[result.verdict]} {headline(result)}"
    if result.simulated:
        yield f"> {simulation_notice(result.runs)}"
    yield from (f"Error: {literal(error)}" for error in result.errors[:MAX_ROWS])
    groups, found = by_rule_set(result.checks), causes(result)
    if nodes.is_fleet(result):
        yield from _nodes(nodes.rows(result, found))
    elif statuses := grid(result):
        rows = (
            [literal(host), *(f"{MARKS[v]} {v}" if v else "" for v in row.values())] for host, row in statuses.items()
        )
        yield table(["Node", *map(literal, next(iter(statuses.values())))], rows)
    elif groups:
        index, rules = next(iter(groups))
        where = literal(result.runs[index].path) if len(groups) == 1 else f"{len(groups)} runs"
        yield " · ".join([f"Rule set {literal(rules)} on {where}", *map(literal, run_details(result.runs[index]))])
    if len(result.runs) == 1 and result.runs[0].data:
        yield table(data.HEADS, (list(map(literal, row)) for row in data.data_rows(result.runs[0])[:MAX_ROWS]))
    if folds := folded(found, result):
        rows = (_row(alike, result, since, placed=len(groups) > 1) for alike in folds[:MAX_ROWS])
        yield table(["Status", "Check", "What was found"], rows)
    if len(folds) > MAX_ROWS:
        yield f"And {len(folds) - MAX_ROWS:,} more; `--json` has them all."
    if len(result.runs) == 1 and found and result.runs[0].repeat:
        yield f"Repeat the run:\n\n    {plain(result.runs[0].repeat)}"


def _nodes(fleet: Sequence[nodes.Row]) -> Iterator[str]:
    ordered = nodes.worst_first(fleet)
    cells = (
        [literal(row.host), f"{MARKS[row.mark]} {row.mark}", row.layer or "", literal(row.summary)]
        for row in ordered[:MAX_NODES]
    )
    yield table(["Node", "Verdict", "Layer", "Cause"], cells)
    if len(ordered) > MAX_NODES:
        yield f"And {len(ordered) - MAX_NODES:,} more nodes; `--json` has them all."
    yield from (f"{label}:\n\n    {plain(hosts)}" for label, hosts in nodes.host_lists(fleet).items())


def _row(alike: Sequence[Cause], result: Result, since: Mapping[CheckKey, str], *, placed: bool) -> list[str]:
    cause = alike[0]
    checks = [literal(problem.name) for problem in cause.problems[:_MAX_CHECKS]]
    if len(cause.problems) > _MAX_CHECKS:
        checks.append(f"and {len(cause.problems) - _MAX_CHECKS:,} more")
    if placed and alike[1:] and nodes.is_fleet(result):
        hosts = hostlist(host_of(result.runs[one.lead.run]) for one in alike)
        checks.append(literal(f"{listed(dict.fromkeys(one.lead.rules for one in alike))} on {hosts}"))
    elif placed:
        checks.append(literal(listed(f"{one.lead.rules} on {place(result, one.lead.run)}" for one in alike)))
    lines = [f"**{literal(cause.title)}**"] * cause.is_named + _lines(cause.lead, _MAX_LINES)
    lines += (f"also: {line}" for problem in cause.problems[1:_MAX_LINES] for line in _lines(problem, 1)[:1])
    if cause.layer and cause.status == "fail":
        lines.append(f"layer: {cause.layer}")
    if cause.status == "fail" and (past := since.get(cause.lead.key)):
        lines.append(literal(past))
    return [f"{MARKS[cause.status]} {cause.status} ({cause.lead.reason})", "<br>".join(checks), "<br>".join(lines)]


def _lines(problem: Problem, most: int) -> list[str]:
    lines = [literal(one.message.replace("\n", " ")) for one in problem.merged[:most]]
    if len(problem.merged) > most:
        lines.append(f"and {len(problem.merged) - most:,} more like these")
    return [*lines, *(f"hint: {literal(hint)}" for hint in problem.hints[:most])]


def table(heads: list[str], rows: Iterable[list[str]]) -> str:
    cells = ([cell.replace("|", r"\|") for cell in row] for row in (heads, ["---"] * len(heads), *rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def literal(text: str) -> str:
    """Escapes the text so that Markdown shows it literally.

    Text that GitHub would turn into a link or an emoji even when escaped is put in a code span.
    """
    text = shortened(plain(text), 400)
    if re.search(r"://|www\.|@|:[\w+-]+:|#\d|\$", text):
        fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
        return f"{fence} {text} {fence}"
    return re.sub(r"[\\`*_\[\]<>&~#]", r"\\\g<0>", text)
