"""The known defects that lose a thread or a child process, or that attribute its events to another."""

from harness.profiler.known_defects.defect import SDK, Defect, Reproduction

DEFECTS = (
    Defect(
        id="threads-on-one-track",
        since="1.4",
        last="1.6",
        summary="a cached trace puts all threads on one track, so overlapping regions get wrong ends and depths",
        evidence="The defect was seen in a run of 1.4.0. `perfetto_processor.cpp` writes every region to the track of "
        "the thread that finalizes the profiler. Commit 3e9664b2dd fixed that",
        workaround="set ROCPROFSYS_TRACE_LEGACY=ON, or use the database, which is correct",
        reproduction=Reproduction(
            "validate --rules cpu/threads", "The trace has regions on 203 threads", "All regions are on the main thread"
        ),
    ),
    Defect(
        id="main-thread-unnamed",
        since="1.7",
        last="1.8",
        summary="a cached trace puts the main thread's regions on a track that belongs to no thread",
        evidence="The defect was seen in a run of 1.8.0. Since commit 3e9664b2dd, `perfetto_processor.cpp:517` writes "
        "a track descriptor for worker threads only. It also writes none for a thread that the profiler did not see "
        "start, such as HSA's internal threads",
        workaround="use the database or a legacy trace, which identify the thread",
    ),
    Defect(
        id="ended-thread-named",
        since="1.2.1",
        last="1.8",
        summary="the database and a cached trace attribute a thread's regions to an earlier thread that has ended",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0. `category_region.hpp:112` identifies a thread by "
        "its `std::thread::id`, and a new thread can reuse the id of a thread that has ended",
        workaround="use a legacy trace or the profile, which are correct",
        reproduction=Reproduction(
            "validate --rules cpu/threads",
            "Each of 200 threads has one region",
            "The first of those threads has all 200 regions",
        ),
    ),
    Defect(
        id="concurrent-threads-missed",
        last="1.8",
        summary="the profiler misses a pthread_create call that is made while another thread is in pthread_create. A "
        "cached trace may then put the new thread's events on a track that belongs to no thread. The new thread's "
        "lock calls are lost until it begins another region",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0, which were built with the timemory of February "
        "2025. In a program that started 20 threads, 1.8.0 recorded 12 calls of `pthread_create`. RCCL on two GPUs "
        "also triggers it. timemory guards the wrapper against recursion with one flag for all threads "
        "(`gotcha/components.cpp:871`), so a concurrent call bypasses the wrapper. "
        "`pthread_mutex_gotcha_policy.hpp:53` then ignores the locks of the unknown thread",
        workaround="start all threads from one thread if you trace locks. The database has the correct thread for each "
        "HIP call",
    ),
    Defect(
        id="thread-limit-stalls",
        since="1.3",
        last="1.8",
        summary="once a program has started more threads than the profiler was built for, each new thread blocks its "
        "parent for 0.5 s and is not sampled",
        evidence="The defect was seen in a run of 1.8.0, which was built for 128 threads. Threads that have ended "
        "also count towards that limit. The new thread does not signal that it has started "
        "(`pthread_create_gotcha.cpp:178`), so its parent waits for a timeout",
        workaround="build the profiler with a larger ROCPROFSYS_MAX_THREADS",
        reproduction=Reproduction(
            "validate --rules cpu/threads", "The program starts 200 threads in about a second", "The program takes 40 s"
        ),
    ),
    Defect(
        id="children-unrecorded",
        last="1.8",
        summary="the profiler misses most child processes. It never records a child that was made with fork(), and it "
        "records any other child only if that child starts HIP",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0. `fork_gotcha.cpp` ends profiling in the child "
        "process, and removes the profiler from `LD_PRELOAD`",
        workaround="launch the child's program directly under the profiler",
        reproduction=Reproduction(
            "validate --rules cpu/fork",
            "The parent and its two children each write files",
            "Only the parent writes files",
        ),
    ),
    Defect(
        id="fork-repeats-parent",
        tool=SDK,
        last="1.3",
        summary="rocprofv3's files for a forked child repeat the parent's earlier records, and give every record the "
        "parent's thread id",
        evidence="The defect was seen in a run of 1.3.2. rocprofv3 does not clear its buffers at a fork. It reads the "
        "process id only at startup (`tool.cpp:3144`), and it caches the thread id (`utility.hpp:63`)",
        workaround="the parent's files are correct, and so are those of a child that calls exec",
    ),
)
