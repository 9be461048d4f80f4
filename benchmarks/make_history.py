"""Writes a history file of a fleet's nightly runs, in format 1. The content is the same every time.

Usage: make_history.py OUT ROWS
"""

import random
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timedelta
from itertools import count, product
from pathlib import Path

HOSTS = [f"node{number:02}" for number in range(1, 49)]
CHECKS = {"gpu-connect": 46, "transferbench": 52, "stress": 38}
START = datetime(2025, 1, 6, 1)
DAYS_PER_RELEASE = 60

# These are the tables of release 0.1.0. They stay the same when the harness's own schema changes.
SCHEMA = f"""
    pragma application_id = {int.from_bytes(b"rphh", "big")};
    pragma user_version = 1;
    create table results (id integer primary key, recorded text, verdict text, errors text);
    create table runs (
        id integer primary key, result integer, time text, simulated integer,
        path text, host text, profiler_version text, rocm_version text);
    create table checks (run integer, rules text, id text, status text, reason text, message text);
    create index idx_runs_host on runs (host);
    create index idx_checks_run_rules on checks (run, rules);
"""
FINDINGS = {
    "pass": (None, None),
    "fail": ("flat", "GPU 2: expected the XGMI read totals to grow, but all 8 links stayed flat for 46 samples"),
    "warn": ("sentinel", "GPU 0: none of the 46 samples of the memory temperature has a valid reading"),
    "skip": ("unsupported", "this GPU has no XGMI counters"),
}


def statuses(rng: random.Random, host: int, checks: int, release: int, broken: set[int]) -> Iterator[str]:
    """Yields the status of each check of one run. The checks in `broken` keep failing until the host is repaired."""
    if rng.random() < 0.01:
        broken.add(rng.randrange(checks))
    if rng.random() < 0.1:
        broken.clear()
    for check in range(checks):
        flaky = check == 7 and host % 6 == 0
        if check == 3 or (check in (20, 21, 22, 23) and host % 4 == 0):  # all hosts skip check 3, and old hosts 4 more
            yield "skip"
        elif check in broken or rng.random() < (0.2 if flaky else 0.0005):
            yield "fail"
        elif (check == 11 and release >= 1) or (check == 12 and host % 5 == 0) or rng.random() < 0.002:
            yield "warn"
        else:
            yield "pass"


def write(path: Path, rows: int) -> None:
    rng = random.Random(1)
    broken: dict[tuple[int, str], set[int]] = {key: set() for key in product(range(len(HOSTS)), CHECKS)}
    nights = ((day, host, rules) for day in count() for host, rules in broken)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript(SCHEMA)
        for run, (day, host, rules) in enumerate(nights, 1):
            if rows <= 0:
                break
            time = str(START + timedelta(days=day, seconds=run % len(broken) * 30))
            release = day // DAYS_PER_RELEASE
            own = list(statuses(rng, host, CHECKS[rules], release, broken[host, rules]))
            checks = [(run, rules, f"{rules}-check-{n}", status, *FINDINGS[status]) for n, status in enumerate(own)]
            facts = f"/runs/{run}", HOSTS[host], f"1.{release + 2}.0", f"7.{release // 2}.0"
            verdict = "fail" if "fail" in own else "pass"
            connection.execute("insert into results values (?, ?, ?, null)", (run, time, verdict))
            connection.execute("insert into runs values (?, ?, ?, 0, ?, ?, ?, ?)", (run, run, time, *facts))
            connection.executemany("insert into checks values (?, ?, ?, ?, ?, ?)", checks)
            rows -= len(checks)


if __name__ == "__main__":
    if len(sys.argv) != 3 or not sys.argv[2].isdigit():
        sys.exit(__doc__)
    if Path(sys.argv[1]).exists():
        sys.exit(f"{sys.argv[1]} already exists")
    write(Path(sys.argv[1]), int(sys.argv[2]))
