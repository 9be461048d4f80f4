"""Writes the history of a fleet's nightly runs in format 1, the same each time: make_history.py OUT ROWS"""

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
DAYS_A_RELEASE = 60

# As release 0.1.0 made them, whatever the harness writes today.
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
    "fail": ("flat", "GPU 2: XGMI read stayed flat on all 8 links, over 46 samples; it should grow"),
    "warn": ("sentinel", "GPU 0: 46 of 46 samples of the memory's temperature hold no reading"),
    "skip": ("unsupported", "this GPU has no XGMI counters"),
}


def statuses(chance: random.Random, host: int, checks: int, release: int, broken: set[int]) -> Iterator[str]:
    """One run. `broken` holds the checks that fail on this host until somebody mends them."""
    if chance.random() < 0.01:
        broken.add(chance.randrange(checks))
    if chance.random() < 0.1:
        broken.clear()
    for check in range(checks):
        flaky = check == 7 and host % 6 == 0
        if check == 3 or (check in (20, 21, 22, 23) and host % 4 == 0):  # no host can, and older ones cannot
            yield "skip"
        elif check in broken or chance.random() < (0.2 if flaky else 0.0005):
            yield "fail"
        elif (check == 11 and release >= 1) or (check == 12 and host % 5 == 0) or chance.random() < 0.002:
            yield "warn"
        else:
            yield "pass"


def write(path: Path, rows: int) -> None:
    chance = random.Random(1)
    broken: dict[tuple[int, str], set[int]] = {key: set() for key in product(range(len(HOSTS)), CHECKS)}
    nights = ((day, host, rules) for day in count() for host, rules in broken)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript(SCHEMA)
        for run, (day, host, rules) in enumerate(nights, 1):
            if rows <= 0:
                break
            time = str(START + timedelta(days=day, seconds=run % len(broken) * 30))
            release = day // DAYS_A_RELEASE
            own = list(statuses(chance, host, CHECKS[rules], release, broken[host, rules]))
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
        sys.exit(f"{sys.argv[1]} exists already")
    write(Path(sys.argv[1]), int(sys.argv[2]))
