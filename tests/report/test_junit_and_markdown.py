"""Both are read back by parsers that are not ours."""

import pytest
from junitparser import Error, Failure, JUnitXml, Skipped
from markdown_it import MarkdownIt
from msgspec.structs import replace

from harness.report.junit import as_junit
from harness.report.markdown import as_markdown
from harness.result import Result


def cases(result):
    return [case for suite in JUnitXml.fromstring(as_junit(result).encode()) for case in suite]


def table_rows(result):
    rows = []
    for token in MarkdownIt("js-default").parse(as_markdown(result, {})):
        rows += [[]] * (token.type == "tr_open")
        if token.type == "inline" and token.level > 1:
            rows[-1].append("".join(child.content for child in token.children))
    return rows


def test_a_case_for_each_check(silent):
    found = cases(silent)
    assert sorted(case.name for case in found) == sorted({check.id for check in silent.checks})
    failed = {case.name: case.result for case in found if not case.is_passed}
    assert set(failed) == {"xgmi-read-grows", "xgmi-write-grows"}
    [failure] = failed["xgmi-read-grows"]
    assert (
        isinstance(failure, Failure)
        and failure.type == "flat"
        and failure.message.startswith("GPU 2: Expected XGMI read")
    )
    assert "in perfetto-trace.proto, rocpd.db" in failure.text


def test_the_totals_are_those_of_the_cases(made):
    result = Result.join([made(a="pass", b="warn", c="fail", d="skip", e="skip"), Result(errors=("no compiler",))])
    document = JUnitXml.fromstring(as_junit(result).encode())
    assert [(s.tests, s.failures, s.errors, s.skipped) for s in document] == [(5, 1, 0, 2), (1, 0, 1, 0)]
    assert (document.tests, document.failures, document.errors) == (6, 1, 1)


def test_a_warning_passes_and_is_told(made):
    [case] = cases(made(power="warn", message="reads 0"))
    assert case.is_passed and case.system_out == "warn [flat]: reads 0"


def test_a_skipped_run_gives_its_reason(made):
    [case] = cases(made(launch="skip", message="no GPU here"))
    [skip] = case.result
    assert isinstance(skip, Skipped) and skip.message == "no GPU here" and "unsupported" in skip.text


def test_an_error_is_never_an_empty_report():
    [case] = cases(Result(errors=("the build failed:\nno hipcc", "the disk is full")))
    [error] = case.result
    assert isinstance(error, Error) and error.text == "the build failed:\nno hipcc\nthe disk is full"


@pytest.mark.parametrize(
    ("second", "names"),
    [
        ({}, ["set", "set #2"]),
        ({"host": "other"}, ["set on node", "set on other"]),
        ({"facts": {"simulated": True}}, ["set", "set (simulated)"]),
    ],
)
def test_no_two_cases_share_their_names(made, second, names):
    assert [case.classname for case in cases(Result.join([made(a="pass"), made(a="fail", **second)]))] == names


def test_a_failed_case_names_the_cause_that_it_shares(silent):
    [[read], [write]] = (case.result for case in cases(silent) if not case.is_passed)
    cause = "cause: GPU 2: XGMI read and XGMI write do not grow\n  also shown by: "
    assert read.text.startswith(f"{cause}xgmi-write-grows") and write.text.startswith(f"{cause}xgmi-read-grows")


def test_the_summary_has_one_row_for_one_cause(silent):
    [(status, checks, seen)] = (row for row in table_rows(silent) if row[0][0] in "✕▲")
    assert status == "✕ fail (flat)" and checks.startswith("xgmi-read-grows (grows)<br>xgmi-write-grows (grows)")
    assert seen.startswith(
        "GPU 2: XGMI read and XGMI write do not grow<br>GPU 2: Expected XGMI read to grow, but it stayed flat"
    )


def test_the_summary_lists_failures_before_warnings(made):
    result = Result.join([made(a="warn"), made(b="fail", rules="sdma")])
    assert [row[0] for row in table_rows(result)] == ["Node", "node", "Status", "✕ fail (flat)", "▲ warn (flat)"]


def test_the_summary_has_a_row_for_each_node(made):
    result = Result.join([made(a="pass"), made(a="skip", rules="sdma"), made(a="fail", host="other")])
    assert table_rows(result)[1:3] == [["other", "✕ fail", "", "seen"], ["node", "✓ pass", "", "skipped sdma"]]
    assert "To drain:\n\n    other\n" in as_markdown(result, {})


def test_the_summary_says_simulated_and_stays_small(made):
    result = made(**{f"c{n}": "fail" for n in range(300)}, facts={"simulated": True})
    checks = tuple(replace(c, text=c.id + "x" * 10_000) for c in result.checks)
    text = as_markdown(Result(checks, result.runs), {})
    assert "no evidence about the real profiler" in text and "And 260 more" in text and len(text) < 2**20 / 16
