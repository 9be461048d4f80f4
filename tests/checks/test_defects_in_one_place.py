"""Checks name the conditions that fail, and only the table of known defects names their causes."""

import ast
import re
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from support import edit_json, writable_copy

from harness import checks, open_run, validate
from harness.checks.defects.table import MATCHES
from harness.checks.invariants import OF_SOURCE, OF_TABLE, OF_WORK
from harness.profiler.format import profiler_formats
from harness.profiler.known_defects import DEFECTS
from harness.run.log_patterns import Pattern, known_patterns

CHECKS = Path(checks.__file__).parent
FAULTS = ("fail", "warn")


def test_no_check_names_a_defect():
    outside = [path for path in CHECKS.rglob("*.py") if CHECKS / "defects" not in path.parents]
    any_id = re.compile(rf"(?<![\w-])({'|'.join(DEFECTS)})(?![\w-])")
    assert any_id.search((CHECKS / "defects/table.py").read_text()) and len(outside) > 50
    assert [(path.name, id) for path in outside for id in any_id.findall(path.read_text())] == []


@pytest.mark.parametrize("pattern", ["engine.py", "violation.py", "diff/*.py", "invariants/*.py"])
def test_the_core_names_no_format(pattern):
    nodes = [(path.name, node) for path in CHECKS.glob(pattern) for node in ast.walk(ast.parse(path.read_text()))]
    texts = {(name, node.value) for name, node in nodes if isinstance(node, ast.Constant)}
    assert texts and {(name, text) for name, text in texts if text in profiler_formats()} == set()


def test_each_row_is_of_a_known_defect_and_names_conditions():
    assert {match.defect for match in MATCHES} <= DEFECTS.keys()
    assert not {name for match in MATCHES for name in match.invariants.split()} & DEFECTS.keys()


def test_each_named_line_of_the_log_has_a_row():
    named = {known.invariant for known in known_patterns()} - {Pattern("").invariant}
    patterns = [pattern for match in MATCHES for pattern in match.invariants.split()]
    assert named and all(any(fnmatchcase(name, pattern) for pattern in patterns) for name in named)


def test_each_fault_names_its_invariant(real_stack, tmp_path):
    folder = writable_copy(real_stack / "1.8-one-gpu-silent", tmp_path / "run")
    edit_json(folder / "run.json", lambda record: record["ending"].update(code=3))
    faults = {(one.id, one.invariant) for one in validate("gpu-connect", folder).checks if one.status in FAULTS}
    assert {("launch", "exit-status"), ("xgmi-read-grows", "grows")} <= faults
    assert all(invariant for _, invariant in faults)


def test_a_log_is_searched_once_for_the_same_words(real_stack):
    run, searches = open_run(real_stack / "1.8-one-gpu-silent"), []

    def search(run, words):
        searches.append(words)
        return words.upper()

    assert ([run.once(search, words) for words in "aba"], searches) == (["A", "B", "A"], ["a", "b"])


def test_each_invariant_begins_its_message_with_what_it_expects():
    rows = (*OF_SOURCE.rows, *OF_TABLE.rows, *OF_WORK.rows)
    expectations = [text for row in rows for text in (row.expectation, *row.also.values())]
    assert expectations and [text for text in expectations if not text.startswith("Expected ")] == []
