"""Generates the benchmark's input files, and caches them in .cache/bench."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
CACHE = ROOT / ".cache/bench"
PYTHON = Path(sys.executable)
VALIDATE = PYTHON.with_name("validate")
HARNESS = PYTHON.with_name("rocprof-harness")
RECORDING = ROOT / "traces/gpu-connect-legacy"


def _made(name: str, make: Callable[[Path], object]) -> Path:
    path, done = CACHE / name, CACHE / f"{name}.done"
    if not done.exists():
        print(f"Making {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        _run("rm", "-rf", path)
        make(path)
        done.touch()
    return path


def _run(*command: object) -> None:
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)


def size(path: Path) -> str:
    files = path.iterdir() if path.is_dir() else [path]
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    return f"{megabytes:,.{1 if megabytes < 10 else 0}f} MB"


def trace(slices: int, shape: str) -> Path:
    return _made(f"{shape}-{slices}.pftrace", lambda path: _run(PYTHON, HERE / "make_trace.py", path, slices, shape))


def _simulated(name: str, *flags: str) -> Path:
    return _made(name, lambda path: _run(VALIDATE, "--simulate", "--timeout", 3000, "--out", path, *flags))


def transfers(iterations: int) -> Path:
    return _simulated(f"transfers-{iterations}", "--rules", "transferbench", "--env", f"NUM_ITERATIONS={iterations}")


def samples(polls: int) -> Path:
    short = _simulated("eight-gpus", "--rules", "gpu-connect", "--simulate-gpus", "8")
    return _made(f"polls-{polls}", lambda path: _run(PYTHON, HERE / "make_samples.py", path, short, polls))


def runs(count: int) -> list[Path]:
    def copy(folder: Path) -> None:
        for number in range(count):
            shutil.copytree(RECORDING, folder / f"run-{number}")

    return sorted(_made(f"runs-{count}", copy).iterdir())


def history(rows: int) -> Path:
    return _made(f"history-{rows}.db", lambda path: _run(PYTHON, HERE / "make_history.py", path, rows))
