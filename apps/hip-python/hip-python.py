#!/usr/bin/env python3
"""Copies to a GPU, runs a kernel that hiprtc compiles, copies back and checks the result: all through hip-python.

Example: hip-python.py --size 64 --iterations 100
Exit: 0 verified, 1 failed, 2 bad argument, 77 no hip-python, HIP runtime or GPU
"""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import re
import signal
import socket
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

KERNEL = "scale_and_add_kernel"
SOURCE = f"""
extern "C" __global__ void {KERNEL}(unsigned* words, unsigned count, unsigned addend) {{
    unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) words[index] = words[index] * 3 + addend;
}}
"""
BLOCK_SIZE = 256
# Slurm comes last: mpirun inside a job inherits one SLURM_PROCID for all its ranks.
RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID", "SLURM_PROCID")


class Failure(Exception):
    pass


class Skip(Exception):
    pass


class Interrupt:
    """Ctrl-C asks for the iteration to be finished, as in apps/common/interrupt.hpp."""

    SAME_REQUEST_SECONDS = 1

    def __init__(self) -> None:
        self.first: float | None = None
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self.note)

    def note(self, *_: object) -> None:
        if self.first is None:
            self.first = time.monotonic()
        elif time.monotonic() - self.first > self.SAME_REQUEST_SECONDS:
            self.die()

    def die(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)


class Ledger:
    def __init__(self) -> None:
        self.gpus: set[str] = set()
        self.calls: Counter[str] = Counter()
        self.kernels: Counter[str] = Counter()
        self.kernels_by_gpu: Counter[str] = Counter()
        self.copies: dict[tuple[str, str], list[int]] = {}

    def write(self, folder: Path, verified: bool) -> None:
        host = re.sub(r"[^A-Za-z0-9.-]", "_", socket.gethostname())
        ranks = [os.environ.get(name, "") for name in RANK_VARIABLES]
        document = {
            "format": 1,
            "workload": "hip-python",
            "host": host,
            "pid": os.getpid(),
            "rank": next((int(rank) for rank in ranks if rank.isdecimal()), None),
            "verified": verified,
            "gpus": sorted(self.gpus),
            "calls": self.calls,
            "kernels": self.kernels,
            "kernels_by_gpu": self.kernels_by_gpu,
            "copies": [
                {"source": source, "destination": to, "by": "runtime", "count": len(sizes), "bytes": sum(sizes)}
                for (source, to), sizes in self.copies.items()
            ],
            "libraries": ["hiprtc"],  # it asks the runtime about the device
        }
        path = folder / f"ledger-{host}-{os.getpid()}.json"
        draft = path.with_name(f".{path.name}.part")
        draft.write_text(json.dumps(document, indent=2) + "\n")
        draft.replace(path)


def checked(name: str, status: Any, *outputs: Any) -> Any:
    """hip-python returns a status, and then what C returns through pointers."""
    if status != 0:
        raise Failure(f"{name} failed: {status.name}")
    return outputs[0] if outputs else None


class Runtime:
    """Checked calls of HIP, which go into the ledger, and of hiprtc, which no profiler traces."""

    def __init__(self, ledger: Ledger) -> None:
        if "HARNESS_HOST_DEVICES" in os.environ and "ROCJITSU_RUNTIME_DIR" not in os.environ:
            raise Skip("no HIP runtime for Python: simulated GPUs exist only in the C++ workloads")
        try:
            from hip import hip, hiprtc

            status, self.device_count = hip.hipGetDeviceCount()
        except ImportError as error:
            raise Skip(f"no HIP runtime for Python: {error}. Install rocprof-harness[hip]") from error
        except RuntimeError as error:
            raise Skip(f"no HIP runtime for Python: {error}") from error
        self.hip, self.hiprtc, self.ledger = hip, hiprtc, ledger
        ledger.calls["hipGetDeviceCount"] += 1
        if status == hip.hipError_t.hipErrorNoDevice:
            raise Skip("the HIP runtime finds no GPU")
        checked("hipGetDeviceCount", status)

    def call(self, name: str, *arguments: Any) -> Any:
        answer = getattr(self.hip, name)(*arguments)
        self.ledger.calls[name] += 1
        return checked(name, *answer)

    def rtc(self, name: str, *arguments: Any) -> Any:
        return checked(name, *getattr(self.hiprtc, name)(*arguments))

    def pci_address(self, device: int) -> str:
        text = bytearray(32)
        try:
            text[:] = bytes(self.call("hipDeviceGetPCIBusId", len(text), device))
        except TypeError:  # earlier releases fill the caller's buffer
            self.call("hipDeviceGetPCIBusId", text, len(text), device)
        return text.partition(b"\0")[0].decode().lower()

    def copy(self, to: Any, source: Any, size: int, route: tuple[str, str]) -> None:
        kinds = self.hip.hipMemcpyKind
        self.call(
            "hipMemcpy",
            to,
            source,
            size,
            kinds.hipMemcpyHostToDevice if route[0] == "host" else kinds.hipMemcpyDeviceToHost,
        )
        self.ledger.copies.setdefault(route, []).append(size)

    def compile(self, source: str) -> bytearray:
        """With no architecture named, hiprtc builds for the current device."""
        program = self.rtc("hiprtcCreateProgram", source.encode(), b"kernel.hip", 0, [], [])
        try:
            self.rtc("hiprtcCompileProgram", program, 1, [b"-O3"])
            code = bytearray(self.rtc("hiprtcGetCodeSize", program))
            self.rtc("hiprtcGetCode", program, code)
            return code
        except Failure as error:
            log = bytearray(self.rtc("hiprtcGetProgramLogSize", program) + 1)
            self.rtc("hiprtcGetProgramLog", program, log)
            raise Failure(f"{error}\n{log.rstrip(bytes(1)).decode(errors='replace')}") from error
        finally:
            self.rtc("hiprtcDestroyProgram", program.createRef())


def run(runtime: Runtime, options: argparse.Namespace, cleanup: ExitStack, interrupt: Interrupt) -> None:
    runtime.call("hipSetDevice", options.device)
    gpu = runtime.pci_address(options.device)
    print(f"GPU {options.device} at {gpu}", flush=True)
    module = runtime.call("hipModuleLoadData", runtime.compile(SOURCE))
    cleanup.callback(runtime.call, "hipModuleUnload", module)
    kernel = runtime.call("hipModuleGetFunction", module, KERNEL.encode())

    sent = np.arange(options.size * 2**20 // 4, dtype=np.uint32)
    received = np.zeros_like(sent)
    words = runtime.call("hipMalloc", sent.nbytes)
    cleanup.callback(runtime.call, "hipFree", words)
    runtime.ledger.gpus.add(gpu)

    grid, block = (sent.size // BLOCK_SIZE, 1, 1), (BLOCK_SIZE, 1, 1)
    for iteration in range(options.iterations):
        runtime.copy(words, sent, sent.nbytes, ("host", gpu))
        arguments = (words, ctypes.c_uint32(sent.size), ctypes.c_uint32(iteration))
        runtime.call("hipModuleLaunchKernel", kernel, *grid, *block, 0, None, None, arguments)
        runtime.ledger.kernels[KERNEL] += 1
        runtime.ledger.kernels_by_gpu[gpu] += 1
        runtime.copy(received, words, sent.nbytes, (gpu, "host"))

        expected = sent * np.uint32(3) + np.uint32(iteration)
        if (wrong := np.flatnonzero(received != expected)).size:
            index = wrong[0]
            raise Failure(f"wrong result at index {index}: expected {expected[index]}, got {received[index]}")
        if interrupt.first:
            break
    print(f"Kernel: {KERNEL}, {iteration + 1} launches, each with {options.size} MB copied in and out")


def between(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least} to {most}, not {text}")
        return int(text)

    return number


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-s", "--size", type=between(1, 4096), default=16, help="of each copy, in MB (16)")
    parser.add_argument("-n", "--iterations", type=between(1, 10**6), default=20, help="launches (20)")
    parser.add_argument("-d", "--device", type=between(0, 1023), default=0, help="the GPU (0)")
    options = parser.parse_args()

    ledger, interrupt, code = Ledger(), Interrupt(), 0
    try:
        runtime = Runtime(ledger)
        if options.device >= runtime.device_count:
            parser.error(f"--device must be from 0 to {runtime.device_count - 1}, not {options.device}")
        with ExitStack() as cleanup:
            run(runtime, options, cleanup, interrupt)
        if interrupt.first:
            code = 130
    except Skip as reason:
        print(f"Skipped: {reason}")
        code = 77
    except (Failure, RuntimeError) as error:
        print(f"Error: {error}", file=sys.stderr)
        code = 1

    if folder := os.environ.get("HARNESS_LEDGER_DIR"):
        try:
            ledger.write(Path(folder), verified=code == 0)
        except OSError as error:
            print(f"Error: cannot write the ledger into {folder}: {error.strerror}", file=sys.stderr)
            code = 1
    if code == 130:
        print("Result: INTERRUPTED", flush=True)
        interrupt.die()
    if code != 77:
        print(f"Result: {'FAILED' if code else 'PASSED'}")
    return code


if __name__ == "__main__":
    sys.exit(main())
