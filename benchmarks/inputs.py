"""What the benchmark works on, and what it compares with. Each is made once, in .cache/bench."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
SHARED = ROOT.parent / "shared"
CACHE = ROOT / ".cache"
PYTHON = Path(sys.executable)
VALIDATE = PYTHON.with_name("validate")
RELEASE = "618fa49"
RECORDING = ROOT / "traces/gpu-connect-legacy"


def _made(name: str, make: Callable[[Path], object]) -> Path:
    path, done = CACHE / "bench" / name, CACHE / "bench" / f"{name}.done"
    if not done.exists():
        print(f"Making {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        _run("rm", "-rf", path)
        make(path)
        done.touch()
    return path


def _run(*command: object) -> None:
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)


def _install(source: object, folder: Path) -> Path:
    _run(PYTHON, "-m", "venv", "--clear", folder)
    _run(folder / "bin/pip", "install", "--quiet", source)
    return folder


def released(command: str) -> Path:
    return _made(f"release-{RELEASE}", partial(_install, f"git+{ROOT.as_uri()}@{RELEASE}")) / "bin" / command


@cache
def _checkout() -> Path:
    return _install(ROOT, CACHE / "bench/checkout")


def installed(command: str) -> Path:
    """This checkout's, installed as the release is."""
    return _checkout() / "bin" / command


def oracle() -> Path | None:
    shell, setup = CACHE / "oracle/trace_processor_shell", SHARED / "tools/oracle/setup.sh"
    if not (setup.exists() and shutil.which("node")):
        return None
    if not shell.exists():
        subprocess.run(["bash", setup, shell.parent], env={**os.environ, "PYTHON": sys.executable}, check=True)
    return shell


def trace(slices: int, shape: str) -> Path:
    script = SHARED / "tools/make_big_trace.py"
    if shape == "bare" and script.exists():
        return _made(f"shared-{slices}.pftrace", lambda path: _run(PYTHON, script, path, "--slices", slices))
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
    """The release writes it, since it cannot open a later format."""
    return _made(f"history-{rows}.db", lambda path: _run(released("python"), HERE / "make_history.py", path, rows))
