"""Fills the template of `compare --html`."""

from harness.report.comparison import Report
from harness.report.page import templates

MAX_ROWS = 1000


def as_html(report: Report) -> str:
    sections = sorted((section for section in report.sections if section.rows), key=lambda section: not section.fails)
    template = templates.environment().get_template("comparison.html")
    return template.render(report=report, verdict=report.result.verdict, sections=sections, MAX_ROWS=MAX_ROWS)
