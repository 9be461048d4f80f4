import json
import operator
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from compat.samples import query, validate_rocpd, write_database, write_rules
from support import DATA, TRACES, needs_shared, run

from harness.profiler.sql import Sql

UPSTREAM = DATA / "upstream-rules"
COMPARISONS = {
    "equals": operator.eq,
    "not_equals": operator.ne,
    "greater_than": operator.gt,
    "greater_than_or_equal": operator.ge,
    "less_than": operator.lt,
    "less_than_or_equal": operator.le,
    "less_then_or_equal": operator.le,
}


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_the_installed_command_ends_with_the_line_that_ctest_looks_for(database, tmp_path, encoding):
    rules = write_rules(tmp_path / "rules.json")
    environment = {**os.environ, "PYTHONIOENCODING": encoding}
    done = run("validate-rocpd", "-db", "./rocpd.db", "-r", rules, cwd=database.parent, env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines()[-1] == "✅ rocpd.db validated".encode(encoding, "backslashreplace").decode()


def test_a_failed_query_prints_upstreams_lines_and_stops_nothing(ask, database):
    outcome = ask(query("SELECT COUNT(*) FROM regions", 500, comparison="greater_than"), query("SELECT 0"))
    assert outcome.code == 65
    assert "❌ ERROR: broke (Table: 'regions')\n   Expected: greater_than 500, Got: 120\n" in outcome.text
    assert "✅ held: 0" in outcome.text
    assert outcome.last == f"❌ Failure validating {database}"


def test_wrong_calls(database):
    assert validate_rocpd("-h").code == 0
    assert validate_rocpd().code == 64
    assert validate_rocpd("-db", database, "--validation_rules", "x").code == 2
    assert validate_rocpd("-db", database, "--gpu-category-to-skip", "gpu").code == 2
    assert validate_rocpd("-db", "absent.db") == (1, "❌ Error: Database file 'absent.db' not found\n")
    missing = validate_rocpd("-db", database, "-r", "absent.json")
    assert missing == (1, "Error: absent.json: no such rule file\n❌ No validation rules loaded. Exiting.\n")


@pytest.mark.parametrize(
    ("spoil", "code", "last"),
    [
        (lambda whole: b"", 65, "❌ Failure validating"),
        (lambda whole: b"some text\n" * 99, 1, "SQLite error: "),
        (lambda whole: whole[: len(whole) // 2], 1, "SQLite error: "),
        (lambda whole: whole[:-4096], 1, "SQLite error: "),
    ],
)
def test_damaged_databases(ask, database, tmp_path, spoil, code, last):
    (spoilt := tmp_path / "x.db").write_bytes(spoil(database.read_bytes()))
    outcome = ask(on=spoilt)
    assert outcome.code == code
    assert outcome.last.startswith(last)


@pytest.mark.parametrize("large_bytes", [0, 10**9], ids=["queries in threads", "queries in turn"])
def test_damage_in_a_table_that_no_query_reads_fails(ask, database, tmp_path, monkeypatch, large_bytes):
    monkeypatch.setattr("harness.profiler.sql.LARGE_BYTES", large_bytes)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    with closing(sqlite3.connect(f"{database.as_uri()}?immutable=1", uri=True)) as connection:
        [[page, page_size]] = connection.execute(
            "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name GLOB 'rocpd_memory_copy_*'"
        )
    content = bytearray(database.read_bytes())
    content[(page - 1) * page_size] = 0  # no page type has this number
    (damaged := tmp_path / "rocpd.db").write_bytes(content)
    outcome = ask(query("SELECT 0"), on=damaged)
    assert outcome.code == 65
    assert "SQLite finds damage" in outcome.text


@pytest.mark.parametrize("table", ["plain", "rocpd_info_agent", 'odd "name'])
def test_any_sqlite_file_is_checked_as_the_rules_say(ask, tmp_path, table):
    with closing(sqlite3.connect(other := tmp_path / "other.sqlite")) as connection:
        connection.execute(f"CREATE TABLE `{table}` AS SELECT 7 AS id")
    assert ask(query("SELECT id FROM {table_name}", 7), name=table, on=other).code == 0
    assert "lacks the column 'name'" in ask(name=table, required_columns=["id", "name"], on=other).text


@pytest.mark.parametrize("comparison", COMPARISONS)
def test_comparisons(ask, comparison):
    for expected in (4, 5.0, 6):
        holds = COMPARISONS[comparison](5, expected)
        assert ask(query("SELECT 5", expected, comparison=comparison)).code == (0 if holds else 65)


@pytest.mark.parametrize(
    ("table", "code"),
    [
        ({"min_rows": 120}, 0),
        ({"min_rows": 121}, 65),
        ({"min_rows": 10**30}, 65),
        ({"name": "kernels"}, 65),
        ({"name": "kernels", "min_rows": 0}, 0),
        ({"name": "Regions"}, 65),
        ({"name_prefix": "rocpd_regio"}, 0),
        ({"name_prefix": "rocpd_r_gion"}, 65),
        ({"name_prefix": "rocpd_info_"}, 65),
        ({"required_columns": ["name", "start"]}, 0),
        ({"required_columns": ["Name"]}, 65),
    ],
)
def test_table_rules(ask, table, code):
    assert ask(**table).code == code


def test_the_value_is_the_column_named_count_or_else_the_first(ask):
    text = query("SELECT value FROM rocpd_metadata WHERE tag = 'schema_version'", "3")
    assert ask(query("SELECT 1, 2 AS count", 2), query("SELECT 1, 2", 1), text).code == 0


@pytest.mark.parametrize(("flags", "code"), [([], 65), (["radeon"], 65), (["radeon", "apu"], 0)])
def test_gpu_category_to_skip(ask, flags, code):
    outcome = ask(query("SELECT 1", gpu_category_to_skip=["apu"]), flags=["--gpu-category-to-skip", *flags])
    assert outcome.code == code
    assert ("Skipped: held: the query is left out by --gpu-category-to-skip apu" in outcome.text) == (code == 0)


def test_a_repeated_or_shortened_flag_drops_no_file(database, tmp_path):
    bad, good = write_rules(tmp_path / "bad.json", min_rows=999), write_rules(tmp_path / "good.json")
    assert validate_rocpd("--data", database, "--validation-rules", bad, "-r", good).code == 65


def test_a_plain_view_and_its_table_share_one_query(ask, monkeypatch):
    asked, real = [], Sql.query
    monkeypatch.setattr(Sql, "query", lambda sql, text, *more: asked.append(text) or real(sql, text, *more))
    outcome = ask(query("SELECT MAX(id) FROM {table_name} AS r"), name_prefix="rocpd_region")
    assert outcome.text.count("Got: 120") == 2
    assert sum("MAX(id)" in text for text in asked) == 1


def test_a_view_is_asked_itself_when_that_can_matter(ask, tmp_path):
    named = query("SELECT type FROM sqlite_master WHERE name = '{table_name}'", "view")
    assert ask(named, name="rocpd_region").code == 0
    narrowed = ("DROP VIEW rocpd_region", "CREATE VIEW rocpd_region AS SELECT * FROM rocpd_region@ WHERE id < 8")
    on = write_database(tmp_path / "rocpd.db", *narrowed, polls=0)
    assert ask(query("SELECT COUNT(*) FROM {table_name}", 7), name="rocpd_region", on=on).code == 0


def test_the_default_rules_want_kernels():
    outcome = validate_rocpd("-db", TRACES / "gpu-connect-legacy/rocpd.db")
    assert outcome.code == 65
    assert "row in 'kernels', found 0" in outcome.text


def databases():
    return sorted(path for kind in ("real", "recorded") for path in (DATA / kind).rglob("*.db"))


@needs_shared
def test_the_default_rules_give_the_verdicts_of_upstreams():
    ours = [validate_rocpd("-db", path).code for path in databases()]
    assert ours == [0 if holds(UPSTREAM / "default-rules.json", path) else 65 for path in databases()]
    assert 0 in ours


@needs_shared
@pytest.mark.parametrize(("case", "code"), [("gpu-connect-legacy", 0), ("clean-legacy", 65)])
def test_upstreams_gpu_connect_files(case, code):
    files = (UPSTREAM / "gpu-connect").glob("*.json")
    assert validate_rocpd("-db", DATA / "recorded" / case / "rocpd.db", "-r", *files).code == code


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize("path", databases(), ids=lambda path: f"{path.parent.name}/{path.name}")
def test_every_upstream_file_gives_the_plain_loops_verdict_and_changes_nothing(path):
    before = path.read_bytes(), sorted(path.parent.iterdir())
    for rules in sorted(UPSTREAM.rglob("*.json")):
        outcome = validate_rocpd("-db", path, "-r", rules)
        assert outcome.code == (0 if holds(rules, path) else 65), rules
    assert (path.read_bytes(), sorted(path.parent.iterdir())) == before


def holds(rules: Path, database: Path):
    """The documented meaning of a rule file, with nothing but sqlite3."""
    with closing(sqlite3.connect(f"{database.as_uri()}?immutable=1", uri=True)) as connection:
        names = [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type != 'index'")]
        for rule in json.loads(rules.read_text())["required_tables"]:
            matches = [n for n in names if (n == rule["name"] if "name" in rule else n.startswith(rule["name_prefix"]))]
            if not matches or not all(table_holds(connection, rule, name) for name in matches):
                return False
    return True


def table_holds(connection, rule, name):
    def answer_holds(asked):
        row = connection.execute(asked["query"].replace("{table_name}", name)).fetchone()
        return row and COMPARISONS[asked.get("comparison", "equals")](row[0], asked["expected_result"])

    columns = {row[1] for row in connection.execute(f"PRAGMA table_info({name})")}
    [[rows]] = connection.execute(f"SELECT COUNT(*) FROM {name}")
    shaped = columns >= set(rule["required_columns"]) and rows >= rule.get("min_rows", 1)
    return shaped and all(map(answer_holds, rule.get("validation_queries", ())))
