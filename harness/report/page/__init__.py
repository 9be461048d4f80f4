"""The report as one HTML page that needs no network and no script."""

from harness.report.page.render import as_html

__all__ = ["as_html"]
