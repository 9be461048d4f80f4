"""Columns that are taken from a database's pages equal those that SQLite gives."""

import random
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hip_programs import Program
from support import edit_database, said

from harness import validate
from harness.profiler.formats.rocpd import part
from harness.profiler.formats.rocpd.arguments import read_arguments
from harness.profiler.formats.rocpd.file import DatabaseFile
from harness.profiler.formats.rocpd.tables import NULL, Tables

EDGES = [sign * 2**bits + step for bits in (7, 15, 23, 31, 47, 62) for sign in (1, -1) for step in (-1, 0)]
NUMBERS = [None, 0, 1, 2**63 - 1, -(2**63), *EDGES, 0.5, -2.75, 1e30, -1e30]
TEXTS = ["12 apples", "-7", "pears", "", b"34"]
LAYOUTS = [
    "id INTEGER PRIMARY KEY, filler TEXT, n, r REAL, t TEXT",
    "filler, N INTEGER, twice AS (n * 2), id integer, R, T, PRIMARY KEY (id)",
    "id INT PRIMARY KEY, half AS (id / 2) STORED, filler BLOB, t TEXT, r NUMERIC, n BIGINT",
]


def written(path, seed, page_size, layout, rows=600, plain=True):
    """With deleted rows, and with values that spill onto other pages ahead of the columns that are read."""
    draw, values = random.Random(seed), NUMBERS if plain else NUMBERS + TEXTS
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"PRAGMA page_size = {page_size}")
        connection.execute(f"CREATE TABLE rocpd_event ({layout})")
        for id in draw.sample(range(-1000, 10**12), rows):
            filler = "x" * draw.choice([0, 20, page_size - draw.randrange(100), draw.randrange(3 * page_size)])
            row = id, filler, draw.choice(values), draw.choice(values), draw.choice(["a", "ü", "", None, filler])
            connection.execute("INSERT INTO rocpd_event (id, filler, n, r, t) VALUES (?, ?, ?, ?, ?)", row)
        connection.execute("DELETE FROM rocpd_event WHERE id % 3 = 0")
        connection.execute("ALTER TABLE rocpd_event ADD COLUMN later DEFAULT 7")
        connection.execute("UPDATE rocpd_event SET later = id WHERE ? OR id % 2 = 0", [plain])
    return path


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("page_size", "rows"), [(512, 3000), (4096, 600), (65536, 60)])
def test_columns_equal_those_of_a_query(tmp_path, monkeypatch, page_size, rows, layout, plain):
    monkeypatch.setattr(part, "_PAGES_AT_ONCE", 7)
    read = Tables(DatabaseFile(written(tmp_path / "db", 1, page_size, layout, rows, plain)))

    def asked(terms):
        return read.query(f"SELECT {terms} FROM rocpd_event ORDER BY rowid")

    for name, column in read.integers("event", "id", "n", "later").items():
        assert [(value,) for value in column.tolist()] == asked(f"ifnull(CAST({name} AS INTEGER), {NULL})")
    reals = np.concatenate([reals for reals, _ in read.with_reals("event", "r")])
    numbers = asked("CASE WHEN typeof(r) IN ('real', 'integer') THEN r WHEN r = '-7' THEN -7 END")
    np.testing.assert_array_equal(reals, np.array(numbers, float).ravel())
    texts, codes = read.texts("event", "t", "later")
    assert [texts[code] for code in codes] == asked("t, CAST(later AS TEXT)") and len(set(texts)) == len(texts)


@pytest.mark.parametrize(
    ("column", "verdict", "words"),
    [
        ("grid_size_z DEFAULT 1", "pass", ""),
        ("grid_size_z AS (1)", "pass", ""),
        ("grid_size_z DEFAULT 2", "fail", "1024x1x2 threads instead of 1024x1x1"),
        ("other", "fail", "rocpd.db: a part of the database cannot be read: no such column: grid_size_z"),
    ],
)
def test_a_column_that_no_row_stores(tmp_path, column, verdict, words):
    path = Program().some_work().write(tmp_path) / "rocpd.db"
    rename = "PRAGMA legacy_alter_table = ON; ALTER TABLE {kernel_dispatch} RENAME grid_size_z TO unused"
    result = validate("integrity", edit_database(path, f"{rename}; ALTER TABLE {{kernel_dispatch}} ADD {column}"))
    assert result.verdict == verdict and words in said(result)


def test_a_row_that_is_lost_from_its_page_is_damage(tmp_path):
    content = bytearray(written(tmp_path / "db", 4, 4096, LAYOUTS[0], 60).read_bytes())
    counts = (4096 * (page - 1) + 4 for page in DatabaseFile(tmp_path / "db").pages.leaves(2))
    content[next(count for count in counts if content[count] > 1)] -= 1
    (tmp_path / "db").write_bytes(content)
    with pytest.raises(sqlite3.DatabaseError, match="does not account for its bytes"):
        Tables(DatabaseFile(tmp_path / "db")).integers("event", "id")


def test_a_changed_byte_gives_rows_or_a_database_error(tmp_path):
    content, draw = written(tmp_path / "db", 2, 512, LAYOUTS[0], 60).read_bytes(), random.Random(3)
    outcomes = set()
    for _ in range(300):
        damaged = bytearray(content)
        damaged[512 * draw.randrange(1, len(content) // 512) + draw.choice([*range(16), *range(480, 512)])] ^= 0xFF
        (tmp_path / "damaged").write_bytes(damaged)
        try:
            Tables(DatabaseFile(tmp_path / "damaged")).integers("event", "id", "n")
            outcomes.add("rows")
        except sqlite3.DatabaseError:
            outcomes.add("error")
    assert outcomes == {"rows", "error"}


def test_a_page_that_is_written_over_another_is_damage(tmp_path):
    content = bytearray(written(tmp_path / "db", 4, 512, LAYOUTS[0], 60).read_bytes())
    first, second, *_ = (512 * (page - 1) for page in DatabaseFile(tmp_path / "db").pages.leaves(2))
    content[second : second + 512] = content[first : first + 512]
    (tmp_path / "db").write_bytes(content)
    with pytest.raises(sqlite3.DatabaseError, match="has rows out of order"):
        Tables(DatabaseFile(tmp_path / "db")).integers("event", "id")


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le"])
def test_each_event_gets_its_own_arguments_back(tmp_path, encoding):
    draw = random.Random(5)
    counts = {event: draw.choice([0, 1, 2, 3, 40]) for event in range(1, 200)}
    rows = [(event, f"a{n}", draw.choice(["0", "ü", None])) for event in counts for n in range(counts[event])]
    rows += [(event, f"a{n}", "0" if n < 39 else str(event)) for event in (300, 301) for n in range(40)]
    draw.shuffle(rows)
    with closing(sqlite3.connect(tmp_path / "db")) as connection, connection:
        connection.execute(f"PRAGMA encoding = '{encoding}'")
        connection.executescript("CREATE TABLE rocpd_event (id); CREATE TABLE rocpd_arg (event_id, name, value)")
        connection.executemany("INSERT INTO rocpd_arg VALUES (?, ?, ?)", rows)
    read, events = Tables(DatabaseFile(tmp_path / "db")), np.array([*counts, 300, 301, 999])
    table = read_arguments(read, read.integers("arg", "event_id")["event_id"], events)
    expected = [{name: value for owner, name, value in rows if owner == event} for event in events]
    assert table.of_spans(np.arange(len(events))) == expected
