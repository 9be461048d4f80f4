"""The manual's generated tables match the code."""

import runpy

import pytest
from support import ROOT

PAGES = {page.name: page.read_text(encoding="utf-8") for page in (ROOT / "docs").rglob("*.md")}


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(ROOT / "docs/generate.py"))


def test_no_table_is_stale(generator):
    stale = [name for name, text in PAGES.items() if generator["regenerated"](text) != text]
    assert stale == [], "run python docs/generate.py"


def test_each_table_is_on_one_page(generator):
    placed = [name for text in PAGES.values() for _, name, _ in generator["BLOCK"].findall(text)]
    assert sorted(placed) == sorted(generator["tables"]())


def test_a_stale_table_is_rewritten_and_the_prose_is_kept(generator):
    page = generator["regenerated"]("Before\n<!-- generated: run keys -->\n| `gone` |\n<!-- end -->\nAfter\n")
    assert page.startswith("Before\n")
    assert page.endswith("<!-- end -->\nAfter\n")
    assert "| `timeout` | `300` |" in page
    assert "gone" not in page


def test_a_key_with_no_description_is_refused(generator):
    with pytest.raises(ValueError, match="rows has no description"):
        generator["rule_keys"]({"rows": {"type": "integer"}})
