"""Sets up the Jinja environment of all HTML reports, which escapes users' text."""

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
    """Shortens each string that a template prints, and spells out its control characters, before HTML escaping."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(plain(line) for line in shortened(str(value), 4000).split("\n"))
    return value
