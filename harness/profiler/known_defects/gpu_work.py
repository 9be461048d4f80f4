"""The known defects in the recording of kernel dispatches, copies, streams and allocations."""

from harness.profiler.known_defects.defect import EMULATOR, SDK, Defect

DEFECTS = (
    Defect(
        id="stream-ids-shared",
        since="1.2.0",
        last="1.6",
        summary="two streams can get the same id from rocprofiler-sdk. If a new stream reuses the handle of a "
        "destroyed stream, it shares its id with the next stream that is created",
        evidence="The defect was found in the source of the SDK, in `hip/stream.cpp`. It was there from August 2025 "
        "to June 2026, which covers ROCm 7.1 to 7.13 and profiler 1.2.0 to 1.6. The SDK that comes with 1.8.0 numbers "
        "streams correctly",
        workaround="keep streams until the program ends, or use ROCm 7.14 or later",
    ),
    Defect(
        id="frees-not-stored",
        last="1.8",
        summary="neither the trace nor the database records when GPU memory is freed",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0 on the emulator. rocprofiler-sdk reports a free "
        "without an agent. Both `rocpd_processor.cpp:234` and `perfetto_processor.cpp` drop every record that has no "
        "agent",
        workaround="use rocprofv3, which records the frees",
    ),
    Defect(
        id="copy-agents-equal",
        last="1.1",
        summary="the database gives the same agent as the source and the destination of every copy",
        evidence="Public databases from a W7800 and an MI308X show the defect, and were written before 1.2. The "
        "source of 1.2.0 stores both agents, and a run of 1.4.0 recorded them correctly",
    ),
    Defect(
        id="peer-copies-mislabelled",
        tool=SDK,
        since="1.3",
        last="1.3",
        summary="when a copy engine copies between two GPUs, rocprofiler-sdk labels that as a copy to or from the host",
        evidence="The defect was seen in a run of 1.3.2 on the emulator, under both profilers. Since commit "
        "1be36e764d, `async_copy.cpp:632` treats all memory as host memory unless the destination GPU owns it",
        workaround="use the copy's source and destination agents, which are correct",
    ),
    Defect(
        id="kernel-given-to-other-thread",
        tool=SDK,
        last="1.3",
        summary="a kernel can be attributed to another thread's HIP call and stream, if the two threads' streams "
        "share a hardware queue",
        evidence="The defect was seen in a run of 1.3.2 under rocprof-sys 1.8.0 on the emulator, with 40 threads on a "
        "busy machine. The thread that rings a queue's doorbell handles all waiting packets, and "
        "`queue_interposition.cpp:535` gives them that thread's correlation id",
        workaround="set GPU_MAX_HW_QUEUES to at least the number of streams",
    ),
    Defect(
        id="emulator-starts-early",
        tool=EMULATOR,
        last="0.2",
        summary="the emulator records a kernel's start time when it fetches the packet, so queued kernels seem to "
        "overlap",
        evidence="The defect was seen in runs of 0.2.0 under both profilers. `command_processor.cpp` reads the clock "
        "before the kernel is dispatched",
        workaround="the profiler is not at fault",
    ),
)
