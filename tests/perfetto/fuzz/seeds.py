"""Fills a folder with the fuzzer's first inputs."""

import sys
from pathlib import Path

from random_traces import RandomTrace
from trace_bytes import REAL, trace

folder = Path(sys.argv[1])
(folder / "real").write_bytes(REAL[:4000])
(folder / "nested").write_bytes(trace({"compressed_packets": REAL[:1000]}))
for seed in range(40):
    (folder / f"random-{seed}").write_bytes(trace(*RandomTrace(seed).packets(40)))
