"""The least that Python can do with a database: baselines.py DATABASE [RULE_FILE...]

With no rule file it iterates over the counter values and their times. With some, it runs their queries in turn.
"""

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
    scans = ["SELECT value FROM rocpd_pmc_event", "SELECT timestamp FROM rocpd_sample"]
    for query in rule_queries(connection, rule_files) if rule_files else scans:
        for _ in connection.execute(query):
            pass
