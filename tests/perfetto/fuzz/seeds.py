"""Fills a folder with the fuzzer's first inputs."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from random_traces import RandomTrace
from trace_bytes import REAL, trace

folder = Path(sys.argv[1])
(folder / "real").write_bytes(REAL[:4000])
(folder / "nested").write_bytes(trace({"compressed_packets": REAL[:1000]}))
for seed in range(40):
    (folder / f"random-{seed}").write_bytes(trace(*RandomTrace(seed).packets(40)))
for rows in range(1, 14, 2):
    with closing(sqlite3.connect(folder / f"database-{rows}")) as connection, connection:
        connection.executescript("PRAGMA page_size = 512; CREATE TABLE t (id INTEGER PRIMARY KEY, text, real, whole)")
        values = [("x" * 5 * row**2, row / 2, 100**row % 2**63) for row in range(rows)]
        connection.executemany("INSERT INTO t VALUES (NULL, ?, ?, ?)", values)
