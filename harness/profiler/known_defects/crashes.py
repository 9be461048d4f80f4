"""The known defects that crash or hang the profiler."""

from harness.profiler.known_defects.defect import SDK, Defect, Reproduction

DEFECTS = (
    Defect(
        id="no-cpu-agent",
        since="1.2.0",
        last="1.8",
        summary="on a machine with no amdgpu driver, a profiler that was built for ROCm aborts when it stores CPU "
        "counters in the database",
        evidence="Without a driver, rocprofiler-sdk lists no agents. `rocpd_processor.cpp:594` needs a CPU agent, but "
        "`library.cpp:566` adds one only in builds without ROCm. The defect was seen in a run of 1.8.0 with the real "
        "SDK, which also lost its cached trace, and in a run of 1.4.0 with a stub SDK that lists no agents",
        workaround="to check only the trace, pass --env ROCPROFSYS_USE_ROCPD=OFF",
        aborts_writing="rocpd",
        reproduction=Reproduction(
            "validate --rules cpu/resources",
            "The profiler writes a database even with no driver",
            "The profiler aborts with `Agent not found`, and leaves an empty database",
        ),
    ),
    Defect(
        id="quote-aborts-database",
        since="1.5",
        last="1.8",
        summary="a double quote in the program's arguments aborts the profiler as it writes the database",
        evidence="The defect was seen in a run of 1.8.0. Since commit 14f7ebb7c8, `library.cpp:381` puts the command "
        "line into an SQL statement without escaping it",
        workaround="keep double quotes out of the arguments. Or, to check only the trace, pass --env "
        "ROCPROFSYS_USE_ROCPD=OFF",
        aborts_writing="rocpd",
        reproduction=Reproduction(
            """validate --rules integrity -- echo '"'""",
            "The profiler writes a trace and a database",
            "The profiler aborts, and writes no files",
        ),
    ),
    Defect(
        id="quote-in-name-aborts",
        since="1.2.1",
        last="1.8",
        summary="a double quote in the name of a region aborts the profiler as it writes the database",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0. `insert_query_builders.hpp:47` puts each string "
        "into an SQL statement without escaping it",
        workaround="rename the region, or turn ROCPROFSYS_USE_ROCPD off",
        aborts_writing="rocpd",
    ),
    Defect(
        id="python-database-crash",
        since="1.2.0",
        last="1.2",
        summary="rocprof-sys-python crashes if it is asked to write a database",
        evidence="The changelog of 1.3 mentions the defect. No built-in rule set uses rocprof-sys-python",
    ),
    Defect(
        id="hip-unloaded",
        last="1.5",
        summary="the profiler loads the HIP library and unloads it again, so a Python program that loads HIP later "
        "crashes in mbind",
        evidence="The defect was seen in a run of 1.4.0 on the emulator, with a build of HIP that can be unloaded. "
        "`library.cpp:517` closes the HIP library, but `numa_gotcha` keeps an address in libnuma, which is unloaded "
        "with it. 1.6.0 no longer opens the HIP library",
        workaround="pass --env ROCPROFSYS_ROCTRACER_LIBAMDHIP64=libc.so.6, which keeps the profiler from loading HIP",
    ),
    Defect(
        id="sample-buffer-aborts",
        last="1.8",
        summary="the profiler can abort and write no files if a sampled thread ends just as the program does",
        evidence="The defect was seen in 2 of 5 runs of 1.8.0 on a busy machine, and the source of 1.4.0 has the same "
        "bug. The profiler closes its temporary file of samples in order to read it (`sampling.cpp:710`), while the "
        "thread can still write to that file (`sampling.cpp:678`)",
        workaround="join each thread before the program ends",
    ),
    Defect(
        id="lock-tracing-deadlocks",
        since="1.4",
        last="1.8",
        summary="with ROCPROFSYS_TRACE_THREAD_LOCKS on, a ROCTx range or a HIP call hangs the program",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0. The SDK callbacks do not mark their thread as "
        "internal, so the profiler traces its own lock at `buffer_storage.hpp:174`. To store that trace record, it "
        "takes the same lock again",
        workaround="turn ROCPROFSYS_TRACE_THREAD_LOCKS off",
    ),
    Defect(
        id="thread-exit-crashes",
        last="1.8",
        summary="the profiler can crash as a thread ends, if it traces locks and writes a timemory profile",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0, which were built with the timemory of February "
        "2025. timemory takes locks while it destroys a thread's data. If the profiler missed the thread's start "
        "(`concurrent-threads-missed`), it still traces those locks (`pthread_mutex_gotcha_policy.hpp:53`), and adds "
        "their regions to the destroyed profile",
        workaround="turn ROCPROFSYS_TRACE_THREAD_LOCKS or ROCPROFSYS_PROFILE off",
    ),
    Defect(
        id="signal-handler-deadlocks",
        tool=SDK,
        last="1.3",
        summary="rocprofv3 writes its files after SIGINT, but a program that uses a GPU then hangs",
        evidence="The defect was seen in a run of 1.3.2 on the emulator. rocprofv3's signal handler calls the "
        "previous handler from inside `std::call_once` (`tool.cpp:3919`). If the previous handler raises the signal "
        "again, rocprofv3 waits for its own call to finish",
        workaround="the files are complete, so you can kill the program",
    ),
)
