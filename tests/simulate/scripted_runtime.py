"""Stands for a program built for `host`, with a call log whose totals are easy to work out.

Each of 60 rounds sends 1 MiB from every GPU to the next by a copy engine. Then GPU 0 gets 4 MiB and 64 bytes from the
host, copies 1 MiB within itself, and runs a kernel that writes 2 MiB to the last GPU.

    scripted_runtime.py SECONDS [EXIT STATUS | -SIGNAL | wait]
"""

import json
import os
import sys
import time

MIB = 1 << 20
ROUNDS = 60
calls = 0


def timed(kind, seconds=0.0001, **fields):
    global calls
    calls += kind == "call"
    start = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    time.sleep(seconds)
    end = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    with open(os.environ["HARNESS_HOST_CALLS"], "a") as log:  # noqa: PTH123
        entry = {"type": kind, "tid": os.getpid(), "call": calls, "start": start, "end": end, **fields}
        print(json.dumps(entry), file=log)


def copy(source, destination, size, seconds=0.0001):
    timed("call", name="hipMemcpyAsync", args={"sizeBytes": str(size), "stream": "(nil)"})
    timed("copy", seconds, source=source, destination=destination, bytes=size)


gpus = [device.split(",")[0].replace("-", ":") for device in os.environ["HARNESS_HOST_DEVICES"].split(";")]
for _ in range(ROUNDS):
    for index, gpu in enumerate(gpus):
        timed("call", name="hipSetDevice", args={"deviceId": str(index)})
        copy(gpu, gpus[(index + 1) % len(gpus)], MIB, float(sys.argv[1]) / ROUNDS / len(gpus))
timed("call", name="hipSetDevice", args={"deviceId": "0"})
timed("allocate", gpu=gpus[0], bytes=100_000_000)
copy("host", gpus[0], 4 * MIB)
copy("host", gpus[0], 64)
copy(gpus[0], gpus[0], MIB)
timed("call", name="hipLaunchKernel", args={})
timed("kernel", 0.05, name="scatter", gpu=gpus[0], grid=[1024, 1, 1], workgroup=[256, 1, 1])
timed("traffic", source=gpus[0], destination=gpus[-1], bytes=2 * MIB)

print("worked", flush=True)
ending = sys.argv[2] if len(sys.argv) > 2 else "0"
if ending == "wait":
    import signal

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    print("waiting as", os.getpid(), flush=True)
    signal.pause()
if int(ending) < 0:
    os.kill(os.getpid(), -int(ending))
sys.exit(int(ending))
