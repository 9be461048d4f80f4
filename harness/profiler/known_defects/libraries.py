"""The known defects in the tracing of RCCL, MPI, Kokkos, OpenSHMEM, OpenMP and UCX."""

from harness.profiler.known_defects.defect import Defect, Reproduction

DEFECTS = (
    Defect(
        id="rccl-bytes-uncached",
        last="1.4",
        summary="the database and a cached trace lack the byte counts of RCCL calls",
        evidence="The defect was found in the source of 1.4.0, where `rccl.cpp` writes the byte counts only to a "
        "legacy trace. 1.8.0 stores them",
        workaround="use a legacy trace, which has the missing data",
    ),
    Defect(
        id="rccl-totals-mixed",
        since="1.5",
        last="1.8",
        summary="in the database and a cached trace, RCCL Comm Send and RCCL Comm Recv both show the sum of the bytes "
        "that a GPU has sent and received",
        evidence="The defect was seen in a run of 1.8.0 on the emulator. The source of 1.5.0 has the same bug. "
        "`rccl.cpp:207` keeps a single total for each GPU, and adds both sent and received bytes to it",
    ),
    Defect(
        id="rccl-category-lost",
        since="1.4",
        last="1.8",
        summary="a cached trace puts RCCL calls in the category `rocm` instead of `rocm_rccl_api`",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0 on the emulator. The list of categories at "
        "`perfetto_processor.cpp:849` lacks `rocm_rccl_api`, so the calls get the fallback category",
        workaround="select the calls by name, or use the database, which has the correct category",
    ),
    Defect(
        id="mpi-extra-end",
        last="1.8",
        summary="the legacy trace of an MPI rank has two end events for the region around the whole program",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0 with Open MPI",
        reproduction=Reproduction(
            "validate --rules cpu/mpi-legacy",
            "The trace has as many end events as begin events",
            "The trace has one extra end event",
        ),
    ),
    Defect(
        id="kokkos-outer-region-cut",
        last="1.8",
        summary="Kokkos regions can end too early. The profiler ends all open regions when the nesting of regions and "
        "deep copies first reaches a depth of 2, 3 or 5. A legacy trace also gets the real end of each region, which "
        "then wrongly closes the enclosing region",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0, which were built with the timemory of February "
        "2025. `kokkosp.cpp:494` keeps the open regions in a vector. When the vector reallocates, the destructors of "
        "the old elements stop their regions",
        workaround="at startup, push empty regions down to the program's greatest nesting depth, and then pop them",
        reproduction=Reproduction(
            "validate --rules cpu/kokkos",
            "The region `inner` lies inside `outer`",
            "`inner` begins after `outer` has ended",
        ),
    ),
    Defect(
        id="kokkos-copy-misnamed",
        since="1.5",
        last="1.8",
        summary="the name of a Kokkos deep copy shows its destination as the source, and omits the real source",
        evidence="The defect was seen in a run of 1.8.0. Since commit 956a73c4c8, the format string at "
        "`kokkosp.cpp:588` has only three placeholders for five values",
        reproduction=Reproduction(
            "validate --rules cpu/kokkos",
            "The name of the copy contains `saved <- sums`",
            "The name contains `Host <- saved`",
        ),
    ),
    Defect(
        id="kokkos-bytes-lost",
        last="1.8",
        summary="the profile `kokkos_memory` has 0 bytes for every deep copy",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0, which were built with the timemory of February "
        "2025. `kokkosp.cpp:596` calls `store` with arguments that match none of timemory's overloads, and timemory "
        "ignores such a call",
        reproduction=Reproduction(
            "validate --rules cpu/kokkos", "The profile reports 32,000 bytes", "The profile reports 0 bytes"
        ),
    ),
    Defect(
        id="shmem-reductions-unrecorded",
        since="1.5",
        last="1.8",
        summary="OpenSHMEM reductions are not recorded, although they should be traced by default",
        evidence="The defect was seen in a run of 1.8.0. `shmem_gotcha.hpp:358` wraps function names such as "
        "`shmem_sum_to_all64`, but the real functions have names such as `shmem_long_sum_to_all`",
        reproduction=Reproduction(
            "validate --rules cpu/shmem",
            "The files have a call of `shmem_long_sum_to_all`",
            "The files have no call of that function",
        ),
    ),
    Defect(
        id="shmem-arguments-unrecorded",
        since="1.5",
        last="1.8",
        summary="no file has the size or the peer of an OpenSHMEM call, although the profiler's manual says that both "
        "are recorded",
        evidence="The defect was seen in a run of 1.8.0. The function `audit` at `shmem_gotcha.hpp:191` discards the "
        "arguments of each call",
        reproduction=Reproduction(
            "validate --rules cpu/shmem", "Each put and get has its size and its peer", "The calls have no arguments"
        ),
    ),
    Defect(
        id="openmp-needs-gpu",
        since="1.2.0",
        last="1.4",
        summary="on a machine with no GPU, no OpenMP region is recorded",
        evidence="The defect was seen in a run of 1.4.0. When it finds no GPU, the profiler turns off rocprofiler-sdk "
        "(`config.cpp:1193`), which it needs for tracing OpenMP. 1.5.0 leaves the SDK on",
        workaround="use a machine with a GPU, or --emulator",
        reproduction=Reproduction(
            "validate --rules cpu/openmp", "The files have 162 OpenMP regions", "The files have no OpenMP regions"
        ),
    ),
    Defect(
        id="openmp-parallel-id-late",
        since="1.2.1",
        last="1.8",
        summary="an OpenMP parallel region has a different correlation id in a legacy trace than in the database and "
        "a cached trace",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0. A legacy trace takes the id from the region's begin "
        "callback. For the other files, `rocprofiler-sdk.cpp:1150` stores the record of the end callback",
        workaround="only the id differs, so match the regions by their names, threads and times",
    ),
    Defect(
        id="openmp-worker-regions-lost",
        last="1.8",
        summary="the database and a cached trace lack the OpenMP regions that are still open on a worker thread when "
        "the program exits",
        evidence="The defect was seen in a run of 1.8.0. LLVM's OpenMP runtime leaves a worker's last implicit task "
        "and barrier open until the program exits. The profiler keeps open regions in thread-local storage "
        "(`rocprofiler-sdk.cpp:1047`), and saves only those of the finalizing thread (line 1156). The source of 1.4.0 "
        "has the same bug",
        workaround="take the number of calls from the profile, which counts these regions",
    ),
    Defect(
        id="ucx-calls-left-open",
        since="1.4",
        last="1.6",
        summary="a call of a UCX function that returns void never ends. The database and a cached trace lack the "
        "call, and the profile and a legacy trace nest all later regions inside it",
        evidence="The defect was seen in a run of 1.4.0. `ucx_gotcha.hpp:105` has no `audit` overload that runs after "
        "a void function returns. The source of 1.6.0 also lacks that overload, and 1.7.0 has it",
        reproduction=Reproduction(
            "validate --rules cpu/ucx", "Each file has a call of `ucp_cleanup`", "Only the profile has the call"
        ),
    ),
    Defect(
        id="ucx-bytes-not-stored",
        since="1.4",
        last="1.4",
        summary="the database lacks the counters of the bytes that UCX sends and receives",
        evidence="The defect was seen in a run of 1.4.0. `ucx_gotcha.cpp:254` does not register the tracks of these "
        "counters. 1.5.0 registers them",
        workaround="use the trace, which has these counters",
    ),
    Defect(
        id="ucx-arguments-uncached",
        since="1.4",
        last="1.6",
        summary="the database and a cached trace lack the arguments of UCX calls, including their sizes and endpoints",
        evidence="The defect was seen in a run of 1.4.0. `category_region.hpp:311` caches only the name of each call. "
        "The source of 1.6.0 has the same bug, and 1.7.0 also caches the arguments",
        workaround="use a legacy trace, which has the missing data",
    ),
)
