"""Each report names the invariant that failed, and the history follows each one apart."""

from xml.etree import ElementTree

import pytest

from harness.report import history, terminal, trends
from harness.report.junit import as_junit
from harness.report.markdown import as_markdown
from harness.report.page.render import as_html
from harness.result import Finding, Reason, Result, RunInfo, Status

QUEUE, SIZE = "queue-equal", "size-equal"


def night(day, *failing, status=Status.FAIL):
    findings = [Finding("agree", status, "they differ", Reason.MISMATCH, rules="set", invariant=one) for one in failing]
    run = RunInfo("absent", "node", f"2026-03-{day:02}T02:00:00+00:00")
    return Result(tuple(findings or [Finding("agree", Status.PASS, "equal", rules="set")]), (run,))


@pytest.fixture
def after(tmp_path):
    def add(*results):
        with history.opened(tmp_path / "history.db", writing=True) as past:
            for result in results:
                past.add(result)
            rows = [" ".join(line.split()[1:]) for line in trends.lines(past) if " agree " in line]
            return rows, trends.failing_since(past, results[-1])

    return add


def test_each_report_names_both_invariants(capsys, after):
    result = night(2, QUEUE, SIZE)
    _, since = after(night(1, QUEUE), result)
    terminal.show(result)
    said = capsys.readouterr().out
    assert f"FAIL  agree ({QUEUE}) [mismatch]" in said and f"FAIL  agree ({SIZE}) [mismatch]" in said
    assert said.endswith("FAIL: 1 failed\n")
    [case] = ElementTree.fromstring(as_junit(result)).iter("testcase")
    assert case.get("name") == "agree" and f"fail ({SIZE}) [mismatch]: they differ" in case.find("failure").text
    for text, separator in ((as_markdown(result, since), "\n"), (as_html(result, since, None), "<article")):
        old, new = (part for part in text.split(separator) if "-equal)" in part)
        assert QUEUE in old and "Failing since 2026-03-01" in old
        assert SIZE in new and "A new failure; last passed 2026-03-01" in new


def test_two_invariants_are_two_streaks(after):
    rows, _ = after(night(1), night(2, QUEUE), night(3, QUEUE, SIZE), night(4, SIZE))
    assert rows == [
        f"agree ({SIZE}) node 2026-03-03 02:00 unknown 2 2026-03-02 02:00 mismatch",
        f"agree ({QUEUE}) node 2026-03-02 02:00 unknown 2 passing",
        f"agree ({QUEUE}) node 2 4 .FF.",
    ]


def test_a_failure_with_no_invariant_is_shown_and_mends_none(after):
    rows, _ = after(night(1, QUEUE), night(2, None))
    assert rows == [
        "agree node 2026-03-01 02:00 unknown 2 never mismatch",
        f"agree ({QUEUE}) node 2026-03-01 02:00 unknown 1 never mismatch",
    ]


def test_an_accepted_invariant_warns_while_another_fails(after):
    accepted, failing = night(1, QUEUE, status=Status.WARN), night(1, SIZE)
    rows, _ = after(Result(accepted.checks + failing.checks, failing.runs))
    assert rows == [
        f"agree ({SIZE}) node 2026-03-01 02:00 unknown 1 never mismatch",
        f"agree ({QUEUE}) node 2026-03-01 02:00 unknown 1 mismatch",
    ]
