"""The summary of a GitHub Actions step."""

import re
from collections.abc import Iterable, Iterator, Mapping

from harness.report.problems import MARKS, Problem, by_rule_set, grid, place, problems, shortened, whereabouts
from harness.report.summary import headline, simulation_notice
from harness.report.trends import CheckKey
from harness.result import Result, titled
from harness.text import plain

MOST_ROWS = 40
"""GitHub drops a step's whole summary once it passes 1 MiB, and every test of a ctest run adds to it."""
_MOST_LINES = 4


def as_markdown(result: Result, since: Mapping[CheckKey, str]) -> str:
    return "".join(f"\n{paragraph}\n" for paragraph in _paragraphs(result, since))


def _paragraphs(result: Result, since: Mapping[CheckKey, str]) -> Iterator[str]:
    yield f"### {MARKS[result.verdict]} {headline(result)}"
    if result.simulated:
        yield f"> {simulation_notice(result.runs)}"
    yield from (f"Error: {_literal(error)}" for error in result.errors[:MOST_ROWS])
    groups = by_rule_set(result.checks)
    if nodes := grid(result):
        rows = (
            [_literal(host), *(f"{MARKS[v]} {v}" if v else "" for v in row.values())] for host, row in nodes.items()
        )
        yield _table(["Node", *map(_literal, next(iter(nodes.values())))], rows)
    elif groups:
        index, rules = next(iter(groups))
        where = _literal(result.runs[index].path) if len(groups) == 1 else f"{len(groups)} runs"
        yield " · ".join([f"Rule set {_literal(rules)} on {where}", *map(_literal, whereabouts(result.runs[index]))])
    if found := problems(result):
        rows = (_row(problem, result, since, placed=len(groups) > 1) for problem in found[:MOST_ROWS])
        yield _table(["Status", "Check", "What was seen"], rows)
    if len(found) > MOST_ROWS:
        yield f"And {len(found) - MOST_ROWS:,} more; `--json` has them all."
    if len(result.runs) == 1 and found and result.runs[0].repeat:
        yield f"Repeat the run:\n\n    {plain(result.runs[0].repeat)}"


def _row(problem: Problem, result: Result, since: Mapping[CheckKey, str], *, placed: bool) -> list[str]:
    check = _literal(titled(", ".join(problem.ids), problem.invariant))
    if placed:
        check += f"<br>{_literal(problem.rules)} on {_literal(place(result, problem.run))}"
    lines = [_literal(one.message.replace("\n", " ")) for one in problem.merged[:_MOST_LINES]]
    if len(problem.merged) > _MOST_LINES:
        lines.append(f"and {len(problem.merged) - _MOST_LINES:,} more like these")
    lines += (f"hint: {_literal(hint)}" for hint in problem.hints[:_MOST_LINES])
    if problem.status == "fail" and (past := since.get(problem.key)):
        lines.append(_literal(past))
    status = f"{MARKS[problem.status]} {problem.status} ({problem.reason})"
    return [status, check, "<br>".join(lines)]


def _table(heads: list[str], rows: Iterable[list[str]]) -> str:
    cells = ([cell.replace("|", r"\|") for cell in row] for row in (heads, ["---"] * len(heads), *rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _literal(text: str) -> str:
    """Escaped where Markdown or HTML could act on it. GitHub makes links and emoji even of escaped text."""
    text = shortened(plain(text), 400)
    if re.search(r"://|www\.|@|:[\w+-]+:|#\d|\$", text):
        fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
        return f"{fence} {text} {fence}"
    return re.sub(r"[\\`*_\[\]<>&~#]", r"\\\g<0>", text)
