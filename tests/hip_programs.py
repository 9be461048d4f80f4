"""Small HIP programs, told call by call, and written out by the mock profiler."""

from msgspec.structs import replace

from harness.simulate.activity import Activity, Event
from harness.simulate.capture import Capture, numbered_streams
from harness.simulate.database import write_database
from harness.simulate.machines import MACHINES
from harness.simulate.trace import write_trace

MACHINE = MACHINES["mi300x"]
MS, MIB, PID = 10**6, 1 << 20, 100
START = 10**12
BLOCK = "{z=1, y=1, x=256}"


class Program:
    """Each call takes a millisecond, unless it waits."""

    def __init__(self):
        self.now, self.ids, self.done = START + MS, 0, Activity()
        self.busy_until = {}

    def call(self, name, until=0, tid=PID, **arguments):
        self.ids += 1
        texts = {key: str(value) for key, value in arguments.items()}
        call = Event(self.now, max(self.now + MS, until + 1000), tid, name, self.ids, texts)
        self.done.calls.append(call)
        self.now = call.end + 1000
        return call

    def work(self, call, length=5 * MS, **fields):
        stream = call.args.get("stream")
        start = max(call.start + 20_000, self.busy_until.get(stream, 0) + 1000)
        self.busy_until[stream] = start + length
        event = Event(start, start + length, call.tid, call=call.call, **fields)
        (self.done.kernels if "gpu" in fields else self.done.copies).append(event)
        return event

    def kernel(self, call, name="scale", gpu=0, **fields):
        return self.work(call, name=name, gpu=MACHINE.gpus[gpu], grid=(1024, 1, 1), workgroup=(256, 1, 1), **fields)

    def launch(self, stream="0x10", gpu=0, runs=True, block=BLOCK, **call):
        sizes = {"numBlocks": "{z=1, y=1, x=4}", "dimBlocks": block, "sharedMemBytes": 0}
        made = self.call("hipLaunchKernel", function_address="0x5000", stream=stream, **sizes, **call)
        return self.kernel(made, gpu=gpu) if runs else None

    def copy(self, kind="HostToDevice", size=4 * MIB, pieces=((None, 0, 4 * MIB),), name="hipMemcpyAsync"):
        made = self.call(name, sizeBytes=size, kind=kind, stream="0x10")
        for source, destination, moved in pieces:
            ends = [None if end is None else MACHINE.gpus[end] for end in (source, destination)]
            self.work(made, source=ends[0], destination=ends[1], bytes=moved)
        return made

    def wait(self, stream="0x10"):
        return self.call("hipStreamSynchronize", self.busy_until.get(stream, 0), stream=stream)

    def some_work(self):
        self.call("hipSetDevice", deviceId=0)
        self.copy()
        for _ in range(3):
            self.launch()
        self.wait()
        return self

    def move(self, event, nanoseconds):
        events = self.done.kernels if event.gpu else self.done.copies
        events[events.index(event)] = replace(event, start=event.start + nanoseconds, end=event.end + nanoseconds)

    def write(self, folder, dialect="cached"):
        folder.mkdir(exist_ok=True)
        life = Event(START, max(self.now, *self.busy_until.values()) + 500 * MS, PID, "program")
        streams = numbered_streams(self.done.calls)
        capture = Capture(MACHINE, dialect, ["program"], PID, self.done, life, False, None, [], streams, {}, set())
        write_trace(capture, folder / "perfetto-trace.proto")
        write_database(capture, folder / "rocpd.db")
        return folder
