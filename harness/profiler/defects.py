"""The profiler's known defects."""

from typing import NamedTuple

from msgspec import Struct

from harness.profiler.versions import older

EMULATOR, SDK = "rocjitsu", "rocprofiler-sdk"


class Shown(NamedTuple):
    """By a command that needs no GPU."""

    command: str
    expected: str
    seen: str


class Defect(Struct, frozen=True, kw_only=True):
    id: str
    summary: str
    evidence: str
    since: str | None = None
    last: str
    """The last version in which it was seen or read. `1.4` includes 1.4.2. It excuses nothing in a later one."""
    tool: str = "rocprof-sys"
    workaround: str | None = None
    shown: Shown | None = None
    aborts_writing: str | None = None
    """The format whose writer it can abort. The run's other files are still judged."""

    def affects(self, version: str) -> bool:
        return not (self.since and older(version, self.since)) and not self.ended_before(version)

    def ended_before(self, version: str) -> bool:
        return older(self.last, ".".join(version.split(".")[: self.last.count(".") + 1]))


_USE_LEGACY = "ROCPROFSYS_TRACE_LEGACY=ON avoids it, and the database is right"
_VIRTUAL = "--simulate --launcher rocprof-sys-run"

_ROWS = (
    Defect(
        id="threads-on-one-track",
        since="1.4",
        last="1.6",
        summary="a cached trace puts all threads on one track, so overlapping regions get wrong ends and depths",
        evidence="Seen with 1.4.0. `perfetto_processor.cpp` writes each region to the track of the finishing thread."
        " Fixed in 3e9664b2dd",
        workaround=_USE_LEGACY,
        shown=Shown("validate --rules cpu/threads", "regions on 203 threads", "all on the main thread"),
    ),
    Defect(
        id="memory-use-scaled",
        since="1.4",
        last="1.4",
        summary="a cached trace shows a millionth of a GPU's memory use",
        evidence="Seen with 1.4.0. `amd_smi.cpp:703` and `perfetto_processor.cpp:1059` both turn bytes into MB. "
        "Fixed in 95fb547a25",
        workaround=_USE_LEGACY,
        shown=Shown(f"validate --rules sdma {_VIRTUAL}", "301 MB, as in the database", "0.000301"),
    ),
    Defect(
        id="xgmi-labelled-bytes",
        since="1.4",
        last="1.5",
        summary="a cached trace labels XGMI data as bytes, though the numbers are KB",
        evidence="Seen with 1.4.0: the database has the same numbers, labelled KB, as the driver gives them. Fixed "
        "in 5e28f59012",
        workaround=_USE_LEGACY,
        shown=Shown(f"validate --rules gpu-connect-cached {_VIRTUAL}", "the unit KB", "bytes"),
    ),
    Defect(
        id="recursion-stored-once",
        since="1.2.1",
        last="1.6",
        summary="when a region is nested in itself, the database and a cached trace keep only the innermost one",
        evidence="Seen with 1.4.0. `category_region.hpp:93` keeps one start time for each name. Fixed late in 1.6, "
        "in d1150f8caf",
        workaround="the legacy trace has every level of the recursion",
        shown=Shown("validate --rules cpu/python", "9 calls of known_recursion", "3, the innermost ones"),
    ),
    Defect(
        id="identical-gpus-lose-counters",
        since="1.2.1",
        last="1.4",
        summary="with several GPUs of the same model, the database keeps the hardware counters of only the first",
        evidence="Seen with 1.4.0. `rocpd_processor.cpp:345` looks a GPU up by the id of its model. Fixed in "
        "18f778977d",
        workaround="the trace has the counters of every GPU. You can also use a single GPU, with --gpus 0",
        shown=Shown(
            "validate --rules transferbench launches/counters-two-gpus",
            "counters of two GPUs in the database",
            "those of the first",
        ),
    ),
    Defect(
        id="counter-fraction-dropped",
        since="1.2.1",
        last="1.8",
        summary="the database drops the fraction of a hardware counter's value",
        evidence="Read in the source of 1.4.0: `counters.cpp:124` stores the value in an integer. Read in 1.8.0 too",
    ),
    Defect(
        id="rccl-bytes-uncached",
        last="1.4",
        summary="the database and a cached trace lack the bytes of RCCL's calls",
        evidence="Read in the source of 1.4.0: `rccl.cpp` writes them to the legacy trace alone. 1.8.0 stores them",
        workaround="the legacy trace has the missing data",
    ),
    Defect(
        id="rccl-totals-mixed",
        since="1.5",
        last="1.8",
        summary="in the database and a cached trace, RCCL Comm Send and RCCL Comm Recv both show the sum of the bytes "
        "that a GPU has sent and received",
        evidence="Seen with 1.8.0 on the emulator, and read in 1.5.0. `rccl.cpp:207` keeps one total for each GPU",
    ),
    Defect(
        id="mpi-extra-end",
        last="1.8",
        summary="the legacy trace of an MPI rank ends its main region twice",
        evidence="Seen with 1.4.0 and 1.8.0, under Open MPI",
        shown=Shown("validate --rules cpu/mpi-legacy", "an end for each beginning", "one end more"),
    ),
    Defect(
        id="children-unrecorded",
        last="1.8",
        summary="a child process is recorded only if it starts HIP, and not if its parent made it with fork()",
        evidence="Seen with 1.4.0 and 1.8.0. `fork_gotcha.cpp` ends profiling in the child, "
        "and removes the profiler from "
        "`LD_PRELOAD`",
        workaround="launch the child's program directly under the profiler",
        shown=Shown(
            "validate --rules cpu/fork", "files from a parent and its two children", "files from the parent alone"
        ),
    ),
    Defect(
        id="ended-thread-named",
        since="1.2.1",
        last="1.8",
        summary="the database and a cached trace attribute a thread's regions to an earlier thread that has ended",
        evidence="Seen with 1.4.0 and 1.8.0. `category_region.hpp:112` identifies a thread "
        "by `std::thread::id`, which is reused",
        workaround="the legacy trace and the profile are right",
        shown=Shown(
            "validate --rules cpu/threads", "one region on each of 200 threads", "200 regions on the first of them"
        ),
    ),
    Defect(
        id="kokkos-outer-region-cut",
        last="1.8",
        summary="the open Kokkos regions end early when a region or a deep copy is first nested 2, 3 or 5 deep. "
        "In a legacy trace, each then ends a second time, and so ends the region around it",
        evidence="Seen with 1.4.0 and 1.8.0, built with the timemory of February 2025. `kokkosp.cpp:494` keeps the "
        "running regions in a vector, and when that grows, the destructor of each old element stops its region",
        workaround="at startup, push and pop empty regions as deeply as the program will ever nest them",
        shown=Shown("validate --rules cpu/kokkos", "`inner` within `outer`", "`inner` after `outer`"),
    ),
    Defect(
        id="kokkos-copy-misnamed",
        since="1.5",
        last="1.8",
        summary="the name of a Kokkos deep copy shows its destination as the source, and omits the real source",
        evidence="Seen with 1.8.0. Since 956a73c4c8, the format at `kokkosp.cpp:588` has "
        "three placeholders for five values",
        shown=Shown("validate --rules cpu/kokkos", "`saved <- sums`", "`Host <- saved`"),
    ),
    Defect(
        id="kokkos-bytes-lost",
        last="1.8",
        summary="the profile `kokkos_memory` has 0 bytes for every deep copy",
        evidence="Seen with 1.4.0 and 1.8.0, built with the timemory of February 2025. `kokkosp.cpp:596` calls an "
        "overload of `store` that timemory lacks, which then does nothing",
        shown=Shown("validate --rules cpu/kokkos", "32,000 bytes", "0"),
    ),
    Defect(
        id="shmem-reductions-unrecorded",
        since="1.5",
        last="1.8",
        summary="OpenSHMEM's reductions are not recorded, though they are traced by default",
        evidence="Seen with 1.8.0. `shmem_gotcha.hpp:358` wraps names such as `shmem_sum_to_all64`, and OpenSHMEM's "
        "are like `shmem_long_sum_to_all`",
        shown=Shown("validate --rules cpu/shmem", "a call of `shmem_long_sum_to_all`", "none"),
    ),
    Defect(
        id="shmem-arguments-unrecorded",
        since="1.5",
        last="1.8",
        summary="no file has the size or the peer of an OpenSHMEM call, which the profiler's manual promises",
        evidence="Seen with 1.8.0. The `audit` at `shmem_gotcha.hpp:191` drops its arguments",
        shown=Shown("validate --rules cpu/shmem", "the size and the peer of each put and get", "no argument"),
    ),
    Defect(
        id="openmp-needs-gpu",
        since="1.2.0",
        last="1.4",
        summary="on a machine with no GPU, no OpenMP region is recorded",
        evidence="Seen with 1.4.0. `config.cpp:1193` then turns off rocprofiler-sdk, which is how OMPT is traced. "
        "1.5.0 leaves it on",
        workaround="use a machine with a GPU, or --emulator",
        shown=Shown("validate --rules cpu/openmp", "162 regions", "none"),
    ),
    Defect(
        id="openmp-parallel-id-late",
        since="1.2.1",
        last="1.8",
        summary="an OpenMP parallel region gets its id from its end callback in the database and a cached trace, but "
        "from its begin callback in a legacy trace",
        evidence="Seen with 1.4.0 and 1.8.0. `rocprofiler-sdk.cpp:1150` stores the record of the second callback",
        workaround="only the id differs, so match the regions by their names, threads and times",
    ),
    Defect(
        id="ucx-calls-left-open",
        since="1.4",
        last="1.6",
        summary="a UCX call that returns nothing never ends. The database and a cached trace lack it, and the profile "
        "and a legacy trace put what follows within it",
        evidence="Seen with 1.4.0, and read in 1.6.0: `ucx_gotcha.hpp:105` has no outgoing `audit` for such calls. "
        "1.7.0 has one",
        shown=Shown("validate --rules cpu/ucx", "a call of `ucp_cleanup` in each file", "one in the profile alone"),
    ),
    Defect(
        id="ucx-bytes-not-stored",
        since="1.4",
        last="1.4",
        summary="the database lacks the counters of UCX's bytes",
        evidence="Seen with 1.4.0. `ucx_gotcha.cpp:254` does not register their tracks. 1.5.0 does",
        workaround="the trace has these counters",
    ),
    Defect(
        id="ucx-arguments-uncached",
        since="1.4",
        last="1.6",
        summary="the database and a cached trace lack the arguments of UCX's calls, and so their sizes and endpoints",
        evidence="Seen with 1.4.0, and read in 1.6.0: `category_region.hpp:311` caches only the name. 1.7.0 caches "
        "the arguments too",
        workaround="the legacy trace has the missing data",
    ),
    Defect(
        id="cpu-counters-mislabelled",
        since="1.2.0",
        last="1.5",
        summary="the database has the process's memory in bytes labelled MB, and its CPU time in ns labelled seconds",
        evidence="Seen with 1.4.0. `rocpd_processor.cpp:601` stores the raw readings. Fixed in 19466879f0",
        workaround="a cached trace is right",
        shown=Shown("validate --rules cpu/resources", "161 MB and 0.79 s", "161,169,408 MB and 792,574,000 s"),
    ),
    Defect(
        id="cpu-counters-whole",
        last="1.5",
        summary="a legacy trace cuts the process's CPU time down to whole seconds",
        evidence="Seen with 1.4.0. `cpu_freq.cpp:401` divides integers. d192aa1e21 removed those tracks",
        workaround="a cached trace is right",
        shown=Shown("validate --rules cpu/resources-legacy", "0.67 s of user time", "0 s"),
    ),
    Defect(
        id="cpu-time-scaled",
        since="1.6",
        last="1.8",
        summary="the database and a cached trace show a thousandth of the process's CPU time",
        evidence="Seen with 1.8.0. Since d192aa1e21, `procfs/backend.hpp:305` gives microseconds, and "
        "`rocpd_processor.cpp:672` takes them for nanoseconds",
        workaround="multiply the user time and the kernel time by 1,000",
        shown=Shown("validate --rules cpu/resources", "0.88 s of user time", "0.00088 s"),
    ),
    Defect(
        id="legacy-lacks-process-counters",
        since="1.6",
        last="1.8",
        summary="a legacy trace has no counters of the process's memory, CPU time, page faults or context switches",
        evidence="Seen with 1.8.0. Since d192aa1e21, `cpu/perfetto_policy.hpp` writes only the cores' tracks",
        workaround="the database and a cached trace have these counters",
        shown=Shown("validate --rules cpu/resources-legacy", "7 counters, as in the database", "none"),
    ),
    Defect(
        id="thread-limit-stalls",
        since="1.3",
        last="1.8",
        summary="past the build's limit on threads, each new thread holds up its parent for 0.5 s and is not sampled",
        evidence="Seen with 1.8.0, built for 128 threads. `pthread_create_gotcha.cpp:178` returns without telling "
        "the parent, which waits until its timeout. Threads that have ended count too",
        workaround="build the profiler with a larger ROCPROFSYS_MAX_THREADS",
        shown=Shown("validate --rules cpu/threads", "200 threads in about a second", "40 s"),
    ),
    Defect(
        id="program-region-left-open",
        last="1.8",
        summary="the region around the whole program ends too late, while the files are written. This affects a "
        "program that is instrumented, or that calls exit() and is either sampled or launched by its path",
        evidence="Seen with 1.4.0 and 1.8.0. `rocprof-sys-instrument.cpp:2171` finalizes as `main` returns,"
        " before the pop at `dl.cpp:1522`, and `library.cpp:1058` ends the region after the samples are "
        "processed",
        workaround="the profile has the region's correct duration",
        shown=Shown(
            "validate --rules cpu/functions --mode rewrite", "every region stopped", "`functions.inst` was not stopped"
        ),
    ),
    Defect(
        id="region-start-corrupted",
        since="1.2.1",
        last="1.5",
        summary="a host region can get a wrong start time, such as the boot time, in the database and a cached trace",
        evidence="Seen with 1.4.0 on the emulator, and read in 1.5.0: `cache_stop` in `category_region.hpp` reads a "
        "map entry that it has erased. The sources of 1.6.0 and 1.8.0 do not",
        workaround="the legacy trace and the profile are right",
    ),
    Defect(
        id="names-demangled",
        last="1.8",
        summary="the profile takes a name such as `w` or `f` for a mangled C++ type, and shows `wchar_t` or `float`",
        evidence="Seen with 1.4.0. timemory's `decode.hpp` demangles every label. Seen with 1.8.0 too",
        workaround="the trace and the database have the right name",
    ),
    Defect(
        id="stream-ids-shared",
        since="1.2.0",
        last="1.6",
        summary="when a stream's handle is reused, rocprofiler-sdk gives that stream and the next new one the same id",
        evidence="Read in the SDK's `hip/stream.cpp` from August 2025 to June 2026, which is ROCm 7.1 to 7.13 and "
        "profiler 1.2.0 to 1.6. The SDK beside 1.8.0 counts correctly",
        workaround="keep streams until the program ends, or use ROCm 7.14 or later",
    ),
    Defect(
        id="no-cpu-agent",
        since="1.2.0",
        last="1.8",
        summary="with no amdgpu driver, a build for ROCm aborts as it stores CPU counters in the database",
        evidence="Seen with 1.4.0 over a stub of rocprofiler-sdk that lists no agent, as the SDK's source does "
        "there. `library.cpp:566` finds CPUs only in builds without ROCm, and `rocpd_processor.cpp:594` "
        "needs one. Seen with 1.8.0 over the real SDK, where the cached trace is lost too",
        aborts_writing="rocpd",
        workaround="--env ROCPROFSYS_USE_ROCPD=OFF checks the trace alone",
        shown=Shown(
            "validate --rules cpu/resources", "a database, also with no driver", "`Agent not found`, SIGABRT, 0 bytes"
        ),
    ),
    Defect(
        id="quote-aborts-database",
        since="1.5",
        last="1.8",
        summary="a double quote in the program's arguments aborts the profiler as it writes the database",
        evidence="Seen with 1.8.0. Since 14f7ebb7c8, `library.cpp:381` puts the command line into SQL unescaped",
        workaround="keep double quotes out of the arguments; or --env ROCPROFSYS_USE_ROCPD=OFF checks the trace alone",
        shown=Shown("""validate --rules integrity -- echo '"'""", "a trace and a database", "SIGABRT, and neither"),
        aborts_writing="rocpd",
    ),
    Defect(
        id="flag-joined-to-variable",
        last="1.6",
        summary="a launcher's flag is joined to the variable that it should replace, as in ROCPROFSYS_TRACE=false:ON",
        evidence="Seen with 1.4.0, where `--trace=false` then writes a trace. `environment.hpp:498` joins the two. "
        "Fixed late in 1.6, in 1388b15912",
        workaround="unset the variable, by giving it the value null in the rule set's `env`",
        shown=Shown("ROCPROFSYS_TRACE=ON rocprof-sys-run --trace=false -- sleep 0", "no trace", "a trace"),
    ),
    Defect(
        id="regions-left-open",
        last="1.8",
        summary="a region that is running when tracing stops never ends in the trace",
        evidence="Seen with 1.4.0, under `ROCPROFSYS_TRACE_DURATION` and with a detached thread. 1.7's changelog "
        "lists it as a known issue, and it was seen with 1.8.0",
        shown=Shown("validate --rules cpu/window-legacy", "an end for the last region, as in the database", "none"),
    ),
    Defect(
        id="end-without-its-start",
        last="1.8",
        summary="a legacy trace has the end of a region that was running when tracing began, and not its start",
        evidence="Seen with 1.4.0, under `ROCPROFSYS_TRACE_DELAY`. `tracing.hpp:281` lets every pop through once "
        "tracing is on. Seen with 1.8.0 too",
        workaround="the cached trace, the database and the profile leave the region out",
        shown=Shown("validate --rules cpu/window-legacy", "an end for each beginning", "one end more"),
    ),
    Defect(
        id="gpu-range-excludes-end",
        last="1.5",
        summary="a range in ROCPROFSYS_SAMPLING_GPUS leaves out its last GPU",
        evidence="Seen with 1.4.0: `0-3` samples three GPUs. `amd_smi.cpp:1198`. Fixed in 5e28f59012",
        workaround="list the GPUs, as in 0,1,2,3",
        shown=Shown(
            f"validate --rules gpu-connect {_VIRTUAL} --env ROCPROFSYS_SAMPLING_GPUS=0-3", "samples of GPU 3", "none"
        ),
    ),
    Defect(
        id="output-path-rewritten",
        last="1.8",
        summary="the output path loses every character that is not ASCII",
        evidence="Seen with 1.4.0 and 1.8.0. A launch gives the profiler a link with a plain name, so no check meets "
        "it. The cause is in timemory",
        shown=Shown("ROCPROFSYS_OUTPUT_PATH=$PWD/café rocprof-sys-run -- sleep 0", "files in `café`", "files in `caf`"),
    ),
    Defect(
        id="variables-rewritten",
        last="1.8",
        summary="the launcher splits every variable at its colons, and drops the parts that repeat",
        evidence="Seen with 1.4.0 and 1.8.0. `environment.hpp:498`. No built-in rule set has such a variable",
        shown=Shown("X=a:b:a rocprof-sys-run -- printenv X", "`a:b:a`", "`a:b`"),
    ),
    Defect(
        id="frees-not-stored",
        last="1.8",
        summary="neither the trace nor the database records when GPU memory is freed",
        evidence="Seen with 1.4.0 and 1.8.0 on the emulator. rocprofiler-sdk gives a free no agent, and "
        "`rocpd_processor.cpp:234` and `perfetto_processor.cpp` drop each record that has none",
        workaround="rocprofv3 records the frees",
    ),
    Defect(
        id="samples-in-another-order",
        last="1.8",
        summary="where KFD and AMD SMI order the GPUs differently, a GPU's kernels and samples get different GPU ids",
        evidence="Seen with 1.4.0 on virtual GPUs. `rocpd_processor.cpp:369`. No check joins kernels to samples. "
        "Read in 1.8.0 too",
    ),
    Defect(
        id="cached-merge-broken",
        since="1.4",
        last="1.4",
        summary="the cached traces of MPI ranks are merged incorrectly",
        evidence="The profiler's changelog",
        workaround="open each rank's own trace",
    ),
    Defect(
        id="database-lacks-xgmi-links",
        since="1.6",
        last="1.9",
        summary="the database has no XGMI data for single links",
        evidence="Seen with 1.8.0. Since 5e28f59012, `rocpd_processor.cpp:471` writes to names that "
        "`cache_policy.hpp` never registered. The first builds of 1.9 abort, and pull request 10987 fixed it",
        workaround="--env ROCPROFSYS_USE_ROCPD=OFF checks the trace alone",
        aborts_writing="rocpd",
    ),
    Defect(
        id="database-lacks-regions",
        last="1.2.0",
        summary="the database has no host, MPI, OpenMP or VA-API regions",
        evidence="The changelog of 1.2.1, and public databases from a W7800 and an MI308X",
    ),
    Defect(
        id="database-lacks-counters",
        last="1.2.0",
        summary="the database has no hardware counters",
        evidence="The changelog of 1.2.1",
    ),
    Defect(
        id="database-lacks-busy",
        last="1.1",
        summary="the database lacks the GFX and UMC load",
        evidence="A public database from a W7800, written by a build between 1.1 and 1.2",
    ),
    Defect(
        id="copy-agents-equal",
        last="1.1",
        summary="the database names one agent as both ends of every copy",
        evidence="Public databases from a W7800 and an MI308X, written before 1.2. The source of 1.2.0 stores "
        "both ends, and 1.4.0 was seen to be right",
    ),
    Defect(
        id="python-database-crash",
        since="1.2.0",
        last="1.2",
        summary="rocprof-sys-python crashes when it is asked for a database",
        evidence="The changelog of 1.3. No built-in rule set uses that tool",
    ),
    Defect(
        id="roctx-start-lost",
        since="1.4",
        last="1.4",
        summary="in the database and a cached trace, a ROCTx range lasts only as long as the call that ends it",
        evidence="Seen with 1.4.0 on the emulator. `rocprofiler-sdk.cpp:887` stores the start of the call in place "
        "of the range's. 1.5.0 does not",
        workaround="the legacy trace is right",
    ),
    Defect(
        id="roctx-pause-ignored",
        last="1.5",
        summary="roctxProfilerPause does not pause the profiler",
        evidence="Seen with 1.4.0 on the emulator. `rocprofiler-sdk.cpp:2478` never starts the context that listens "
        "for it. The changelog adds it in 1.6",
    ),
    Defect(
        id="roctx-stop-ignores-id",
        last="1.8",
        summary="roctxRangeStop ends the newest range of its own thread, whatever id it is given, so ranges that "
        "overlap get each other's ends, and one that another thread stops is lost",
        evidence="Seen with 1.4.0, which aborts on the second thread, and with 1.8.0. `roctx_client.cpp:215` takes the "
        "range from the top of a thread-local stack",
        workaround="stop ranges on the thread that started them, newest first, or use rocprofv3's database",
        shown=Shown(
            "validate --rules cpu/roctx-overlap", "a second range that outlasts the first", "one that ends first"
        ),
    ),
    Defect(
        id="roctx-ends-profiled",
        since="1.6",
        last="1.8",
        summary="each end of a ROCTx range opens a row of the profile that never closes, and all later regions of "
        "the thread are nested deeper",
        evidence="Seen with 1.8.0, and read in 1.6.0. Since cf99f755dc, `roctx_client.cpp:152` pushes roctxRangePop "
        "and roctxRangeStop as regions, and nothing pops them",
        workaround="the trace and the database are right",
        shown=Shown("validate --rules cpu/roctx", "`solve` 6 times in one row of the profile", "6 rows, each deeper"),
    ),
    Defect(
        id="roctx-overlap-on-one-track",
        tool=SDK,
        last="1.3",
        summary="rocprofv3's trace puts ROCTx ranges that overlap on one track, where they get each other's ends",
        evidence="Seen with 1.3.2. `generatePerfetto.cpp:401` writes each range to its thread's track, where an end "
        "closes the newest slice",
        workaround="the database and the annotation `end_ns` are right",
    ),
    Defect(
        id="roctx-range-split",
        since="1.1",
        last="1.1.0",
        summary="a ROCTx range shows as two events",
        evidence="The changelog of 1.1.1",
    ),
    Defect(
        id="stray-byte",
        tool="omnitrace",
        last="1.11",
        summary="the trace has a zero byte between two packets, for which Perfetto may reject it",
        evidence="Two public traces of omnitrace 1.11.2",
    ),
    Defect(
        id="sample-before-zero",
        tool="rocprofv3",
        last="0.6",
        summary="some counter samples have a time below zero, and Perfetto drops them",
        evidence="Public traces. The earliest time started at 0 until 908862e45e",
    ),
    Defect(
        id="main-thread-unnamed",
        since="1.7",
        last="1.8",
        summary="a cached trace puts the main thread's regions on a track that belongs to no thread",
        evidence="Seen with 1.8.0. Since 3e9664b2dd, `perfetto_processor.cpp:517` describes only the other threads. "
        "It also leaves out those whose start the profiler missed, such as HSA's own",
        workaround="the database and the legacy trace name the thread",
    ),
    Defect(
        id="hip-unloaded",
        last="1.5",
        summary="the profiler loads HIP and unloads it again, so a Python program that loads it later crashes in mbind",
        evidence="Seen with 1.4.0 on the emulator, over a HIP that can be unloaded. `library.cpp:517` closes the "
        "library while `numa_gotcha` keeps libnuma's address. 1.6.0 no longer opens it",
        workaround="--env ROCPROFSYS_ROCTRACER_LIBAMDHIP64=libc.so.6 keeps the profiler from loading HIP",
    ),
    Defect(
        id="peer-copies-mislabelled",
        tool=SDK,
        since="1.3",
        last="1.3",
        summary="rocprofiler-sdk labels each copy that an engine makes between two GPUs as a copy to or from the host",
        evidence="Seen with 1.3.2 on the emulator, under both profilers. Since 1be36e764d, `async_copy.cpp:632` takes "
        "memory for the host's unless the destination GPU owns it",
        workaround="the copy's source and destination agents are right",
    ),
    Defect(
        id="quote-in-name-aborts",
        since="1.2.1",
        last="1.8",
        summary="a double quote in the name of a region aborts the profiler as it writes the database",
        evidence="Seen with 1.4.0 and 1.8.0. `insert_query_builders.hpp:47` puts each string into SQL unescaped",
        workaround="rename the region, or turn ROCPROFSYS_USE_ROCPD off",
        aborts_writing="rocpd",
    ),
    Defect(
        id="empty-name-ends-another",
        last="1.8",
        summary="a region with an empty name is not recorded, but a legacy trace gets its end, which closes the "
        "enclosing region",
        evidence="Seen with 1.4.0 and 1.8.0. `category_region.hpp:565` ignores the start, but not the stop",
        workaround="give the region a name",
    ),
    Defect(
        id="user-overlap-on-one-track",
        last="1.8",
        summary="the trace puts regions of the user API that overlap on one track, where they get each other's ends",
        evidence="Seen with 1.4.0 and 1.8.0. `perfetto_processor.cpp:828` and the legacy trace both end the newest "
        "slice of the thread's track, whatever region was popped",
        workaround="the database is right",
    ),
    Defect(
        id="sample-buffer-aborts",
        last="1.8",
        summary="the profiler can abort and write no files if a sampled thread ends just as the program does",
        evidence="Seen with 1.8.0 in 2 launches of 5 on a busy machine, and read in 1.4.0. The thread still writes its "
        "samples to the temporary file at `sampling.cpp:678` after `sampling.cpp:710` has closed that file to read it",
        workaround="join each thread before the program ends",
    ),
    Defect(
        id="lock-tracing-deadlocks",
        since="1.4",
        last="1.8",
        summary="with ROCPROFSYS_TRACE_THREAD_LOCKS on, a ROCTx range or a HIP call hangs the program",
        evidence="Seen with 1.4.0 and 1.8.0. The SDK's callbacks do not mark their thread as internal, so the lock at "
        "`buffer_storage.hpp:174` is itself traced, and storing that record takes the same lock again",
        workaround="turn ROCPROFSYS_TRACE_THREAD_LOCKS off",
    ),
    Defect(
        id="thread-exit-crashes",
        last="1.4",
        summary="with lock tracing and several profile components, the profiler can crash as a thread ends",
        evidence="Seen once with 1.4.0, built with the timemory of February 2025. timemory takes a lock while it "
        "destroys the thread's profile. `pthread_mutex_gotcha.cpp:255` lets that lock be traced, and its region is "
        "added to the destroyed profile",
        workaround="turn ROCPROFSYS_TRACE_THREAD_LOCKS or ROCPROFSYS_PROFILE off",
    ),
    Defect(
        id="signal-handler-deadlocks",
        tool=SDK,
        last="1.3",
        summary="rocprofv3 writes its files after SIGINT, but a program that uses a GPU then hangs",
        evidence="Seen with 1.3.2 on the emulator. `tool.cpp:3919` calls the handler that it replaced from inside "
        "`std::call_once`. When that handler raises the signal again, rocprofv3 waits for its own call to finish",
        workaround="the files are complete, so the program can be killed",
    ),
    Defect(
        id="kernel-given-to-other-thread",
        tool=SDK,
        last="1.3",
        summary="a kernel can get the call and the stream of another thread, if their streams share a hardware queue",
        evidence="Seen with 1.3.2 under rocprof-sys 1.8.0 on the emulator, with 40 threads on a busy machine. The "
        "thread that rings a queue's doorbell handles all waiting packets, and `queue_interposition.cpp:535` gives "
        "them that thread's correlation id",
        workaround="set GPU_MAX_HW_QUEUES to at least the number of streams",
    ),
    Defect(
        id="fork-repeats-parent",
        tool=SDK,
        last="1.3",
        summary="rocprofv3's files for a forked child repeat the parent's earlier records, and give every record the "
        "parent's thread id",
        evidence="Seen with 1.3.2. Nothing clears the buffers at a fork, `tool.cpp:3144` reads the process id only at "
        "the start, and `utility.hpp:63` caches the thread id",
        workaround="the parent's files are correct, and so are those of a child that calls exec",
    ),
    Defect(
        id="emulator-starts-early",
        tool=EMULATOR,
        last="0.2",
        summary="the emulator stamps a kernel's start when it fetches the packet, so queued kernels seem to overlap",
        evidence="Seen with 0.2.0 under both profilers. `command_processor.cpp` takes the time before the dispatch",
        workaround="the profiler is not at fault",
    ),
)
DEFECTS = {defect.id: defect for defect in _ROWS}
