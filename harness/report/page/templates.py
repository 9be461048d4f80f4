"""The Jinja environment of every page, in which users' text stays text."""

from pathlib import Path

import jinja2
from markupsafe import Markup

from harness.report.page import plot
from harness.report.problems import MARKS, shortened
from harness.text import plain


def environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shortened": shortened, "number": "{:,}".format}
    environment.globals |= {"MARKS": MARKS, "frame": plot}
    return environment


def _as_text(value: object) -> object:
    """Applied to all that the template prints, before it is escaped."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(plain(line) for line in shortened(str(value), 4000).split("\n"))
    return value
