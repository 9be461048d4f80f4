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
import threading
import time
from array import array
from collections import Counter, defaultdict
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

Labels = tuple[tuple[str, str], ...]


class Failure(Exception):
    pass


class Skip(Exception):
    pass


class Interrupt:
    """Handles Ctrl-C by letting the current iteration finish, as `apps/common/interrupt.hpp` does."""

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


def now() -> int:
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


class Table:
    """The events of one kind and name. `count` and `bytes` include those for which there was no room."""

    def __init__(self) -> None:
        self.words = array("q")
        self.rows = self.count = self.bytes = 0


class Ledger:
    """The workload's own record of what it did, in the format of `apps/common/ledger.hpp`."""

    def __init__(self, megabytes: int) -> None:
        self.room = megabytes * 2**20
        self.thread = threading.get_native_id()
        self.gpus: set[str] = set()
        self.tables: dict[tuple[str, str, Labels, tuple[str, ...]], Table] = defaultdict(Table)
        self.readings = (0, 0)
        """The clock readings around the latest HIP call. A kernel or copy is recorded with those of its call."""

    def record(self, kind: str, name: str, fields: dict[str, int], result: int = 0, **labels: str) -> None:
        table = self.tables[kind, name, tuple(labels.items()), tuple(fields)]
        table.count += 1
        table.bytes += fields.get("bytes", 0)
        row = (self.thread, *self.readings, result, *fields.values())
        self.room -= len(row) * table.words.itemsize
        if self.room >= 0:
            table.words.extend(row)
            table.rows += 1

    def contents(self) -> dict[str, Any]:
        calls, kernels, kernels_by_gpu = (Counter[str]() for _ in range(3))
        copies, events = [], []
        for (kind, name, pairs, fields), table in self.tables.items():
            labels, rows = dict(pairs), {"rows": table.rows, "left_out": table.count - table.rows}
            events.append({"kind": kind, "name": name, "labels": labels, "fields": fields, **rows})
            if kind == "call":
                calls[name] += table.count
            elif kind == "kernel":
                kernels[name] += table.count
                kernels_by_gpu[labels["gpu"]] += table.count
            elif kind == "copy":
                ends = {end: labels[end] for end in ("source", "destination")}
                copies.append({**ends, "by": name, "count": table.count, "bytes": table.bytes})
        totals = {"calls": calls, "kernels": kernels, "kernels_by_gpu": kernels_by_gpu, "copies": copies}
        return {**totals, "events": events}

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
            **self.contents(),
            "libraries": ["hiprtc"],  # hiprtc makes its own HIP calls to query the device
        }
        path = folder / f"ledger-{host}-{os.getpid()}.json"
        with path.with_suffix(".bin").open("wb") as file:
            file.writelines(table.words for table in self.tables.values())
        draft = path.with_name(f".{path.name}.part")
        draft.write_text(json.dumps(document, indent=2) + "\n")
        draft.replace(path)


def checked(name: str, status: Any, *outputs: Any) -> Any:
    """Raises `Failure` if a hip-python call failed, and otherwise returns its first output.

    hip-python returns a status, followed by the values that the C function returns through pointers.
    """
    if status != 0:
        raise Failure(f"{name} failed: {status.name}")
    return outputs[0] if outputs else None


class Runtime:
    """Calls HIP and hiprtc, and checks for errors. Only the HIP calls go into the ledger, as hiprtc is not traced."""

    def __init__(self, ledger: Ledger) -> None:
        if "HARNESS_HOST_DEVICES" in os.environ and "ROCJITSU_RUNTIME_DIR" not in os.environ:
            raise Skip("no HIP runtime for Python: simulated GPUs exist only in the C++ workloads")
        try:
            from hip import hip, hiprtc

            self.hip, self.hiprtc, self.ledger = hip, hiprtc, ledger
            status, self.device_count = self.attempt("hipGetDeviceCount")
        except ImportError as error:
            raise Skip(f"no HIP runtime for Python: {error}. Install rocprof-harness[hip]") from error
        except RuntimeError as error:
            raise Skip(f"no HIP runtime for Python: {error}") from error
        if status == hip.hipError_t.hipErrorNoDevice:
            raise Skip("the HIP runtime finds no GPU")
        checked("hipGetDeviceCount", status)

    def attempt(self, name: str, *arguments: Any, **by_value: Any) -> Any:
        """Makes a HIP call, records it in the ledger, and returns its result unchecked.

        `by_value` repeats the arguments to record, under HIP's names for them.
        """
        function, start = getattr(self.hip, name), now()
        answer = function(*arguments)
        self.ledger.readings = (start, now())
        self.ledger.record("call", name, {key: int(value) for key, value in by_value.items()}, int(answer[0]))
        return answer

    def call(self, name: str, *arguments: Any, **by_value: Any) -> Any:
        return checked(name, *self.attempt(name, *arguments, **by_value))

    def rtc(self, name: str, *arguments: Any) -> Any:
        return checked(name, *getattr(self.hiprtc, name)(*arguments))

    def pci_address(self, device: int) -> str:
        text = bytearray(32)
        try:
            text[:] = bytes(self.call("hipDeviceGetPCIBusId", len(text), device, device=device))
        except TypeError:  # earlier releases fill the caller's buffer
            self.call("hipDeviceGetPCIBusId", text, len(text), device, device=device)
        return text.partition(b"\0")[0].decode().lower()

    def allocate(self, size: int, gpu: str, cleanup: ExitStack) -> int:
        address = int(self.call("hipMalloc", size, size=size))
        block = {"bytes": size, "address": address}
        self.ledger.record("allocation", "allocate", block, gpu=gpu)

        @cleanup.callback
        def free() -> None:
            self.call("hipFree", address, ptr=address)
            self.ledger.record("allocation", "free", block, gpu=gpu)

        return address

    def copy(self, to: int, start: int, size: int, source: str, destination: str) -> None:
        kinds = self.hip.hipMemcpyKind
        kind = kinds.hipMemcpyHostToDevice if source == "host" else kinds.hipMemcpyDeviceToHost
        self.call("hipMemcpy", to, start, size, kind, dst=to, src=start, sizeBytes=size, kind=kind)
        fields = {"bytes": size, "source_address": start, "destination_address": to, "stream": 0}
        gpu = destination if source == "host" else source
        self.ledger.record("copy", "runtime", fields, source=source, destination=destination, gpu=gpu)

    def launch(self, kernel: Any, blocks: int, arguments: tuple[Any, ...], gpu: str) -> None:
        sizes = {"gridDimX": blocks, "gridDimY": 1, "gridDimZ": 1, "blockDimX": BLOCK_SIZE, "blockDimY": 1}
        sizes |= {"blockDimZ": 1, "sharedMemBytes": 0}
        self.call("hipModuleLaunchKernel", kernel, *sizes.values(), None, None, arguments, **sizes, stream=0)
        grid = {"grid.x": blocks * BLOCK_SIZE, "grid.y": 1, "grid.z": 1}
        workgroup = {"workgroup.x": BLOCK_SIZE, "workgroup.y": 1, "workgroup.z": 1}
        self.ledger.record("kernel", KERNEL, {**grid, **workgroup, "dynamic_lds": 0, "stream": 0}, gpu=gpu)

    def compile(self, source: str) -> bytearray:
        """Compiles a kernel with hiprtc, for the architecture of the current device."""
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
    runtime.call("hipSetDevice", options.device, deviceId=options.device)
    gpu = runtime.pci_address(options.device)
    print(f"GPU {options.device} at {gpu}", flush=True)
    module = runtime.call("hipModuleLoadData", runtime.compile(SOURCE))
    cleanup.callback(runtime.call, "hipModuleUnload", module, module=module)
    kernel = runtime.call("hipModuleGetFunction", module, KERNEL.encode(), module=module)

    sent = np.arange(options.size * 2**20 // 4, dtype=np.uint32)
    received = np.zeros_like(sent)
    words = runtime.allocate(sent.nbytes, gpu, cleanup)
    runtime.ledger.gpus.add(gpu)

    for iteration in range(options.iterations):
        runtime.copy(words, sent.ctypes.data, sent.nbytes, "host", gpu)
        arguments = (ctypes.c_void_p(words), ctypes.c_uint32(sent.size), ctypes.c_uint32(iteration))
        runtime.launch(kernel, sent.size // BLOCK_SIZE, arguments, gpu)
        runtime.copy(received.ctypes.data, words, sent.nbytes, gpu, "host")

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
    parser.add_argument("-s", "--size", type=between(1, 4096), default=16, help="the size of each copy, in MB (16)")
    parser.add_argument("-n", "--iterations", type=between(1, 10**6), default=20, help="the number of launches (20)")
    parser.add_argument("-d", "--device", type=between(0, 1023), default=0, help="the GPU to use (0)")
    options = parser.parse_args()

    megabytes = os.environ.get("HARNESS_LEDGER_MB") or "128"
    if not megabytes.isdecimal():
        parser.error(f"HARNESS_LEDGER_MB must be a whole number, not '{megabytes}'")

    ledger, interrupt, code = Ledger(int(megabytes)), Interrupt(), 0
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
