"""Runs rule files' queries with nothing but sqlite3: queries_in_turn.py DATABASE RULE_FILE..."""

import json
import sqlite3
import sys
from collections.abc import Iterator


def rule_queries(database: sqlite3.Connection, files: list[str]) -> Iterator[str]:
    names = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")]
    for file in files:
        with open(file, "rb") as text:  # noqa: PTH123 (importing pathlib would slow the baseline)
            tables = json.load(text)["required_tables"]
        for table in tables:
            prefix = table.get("name_prefix")
            for name in [name for name in names if name.startswith(prefix)] if prefix else [table["name"]]:
                yield f"SELECT COUNT(*) FROM {name}"
                yield from (rule["query"].replace("{table_name}", name) for rule in table.get("validation_queries", ()))


if __name__ == "__main__":
    path, *rule_files = sys.argv[1:]
    connection = sqlite3.connect(path)
    for query in rule_queries(connection, rule_files):
        for _ in connection.execute(query):
            pass
