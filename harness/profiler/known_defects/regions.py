"""The known defects that give host regions a wrong start, end or name, or that lose them."""

from harness.profiler.known_defects.defect import Defect, Reproduction

DEFECTS = (
    Defect(
        id="recursion-stored-once",
        since="1.2.1",
        last="1.6",
        summary="when a region is nested in itself, the database and a cached trace keep only the innermost one",
        evidence="The defect was seen in a run of 1.4.0. The profiler keeps only one start time for each region name "
        "(`category_region.hpp:93`). Commit d1150f8caf fixed that late in the development of 1.6",
        workaround="use a legacy trace, which has every level of the recursion",
        reproduction=Reproduction(
            "validate --rules cpu/python",
            "The files have 9 calls of `known_recursion`",
            "The files have only the 3 innermost calls",
        ),
    ),
    Defect(
        id="program-region-left-open",
        last="1.8",
        summary="the region that covers the whole program ends too late, when the profiler is already writing its "
        "files. Instrumented programs are affected. So is a program that calls exit(), if it is sampled or is started "
        "by a path such as ./app",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0. An instrumented program finalizes the profiler when "
        "`main` returns (`rocprof-sys-instrument.cpp:2171`), which is before `dl.cpp:1522` would end the region. The "
        "profiler then ends the region only after it has processed the samples (`library.cpp:1058`)",
        workaround="take the region's duration from the profile, which is correct",
        reproduction=Reproduction(
            "validate --rules cpu/functions --mode rewrite",
            "The profiler stops every region",
            "The log says that `functions.inst` was not stopped",
        ),
    ),
    Defect(
        id="region-start-corrupted",
        since="1.2.1",
        last="1.5",
        summary="a host region can get a wrong start time, such as the boot time, in the database and a cached trace",
        evidence="The defect was seen in a run of 1.4.0 on the emulator. The function `cache_stop` in "
        "`category_region.hpp` uses a map entry after erasing it. The source of 1.5.0 has the same bug, and the "
        "sources of 1.6.0 and 1.8.0 do not have it",
        workaround="use a legacy trace or the profile, which are correct",
    ),
    Defect(
        id="names-demangled",
        last="1.8",
        summary="the profile mistakes a name such as `w` or `f` for a mangled C++ type, and shows `wchar_t` or `float`",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0. The cause is that timemory demangles every label, "
        "in `decode.hpp`",
        workaround="the trace and the database have the correct name",
    ),
    Defect(
        id="regions-left-open",
        last="1.8",
        summary="a region that is running when tracing stops never ends in the trace",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0. Under 1.4.0, both `ROCPROFSYS_TRACE_DURATION` and a "
        "detached thread caused it. The changelog of 1.7 lists it as a known issue",
        reproduction=Reproduction(
            "validate --rules cpu/window-legacy",
            "The last region ends in the trace, as it does in the database",
            "The trace has no end event for that region",
        ),
    ),
    Defect(
        id="end-without-its-start",
        last="1.8",
        summary="a legacy trace has the end of a region that was running when tracing began, but not its start",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0. It appears when `ROCPROFSYS_TRACE_DELAY` is set. "
        "Once tracing is on, `tracing.hpp:281` writes every end event, even if the begin event was not written",
        workaround="use the cached trace, the database or the profile, which leave the region out",
        reproduction=Reproduction(
            "validate --rules cpu/window-legacy",
            "The trace has as many end events as begin events",
            "The trace has one extra end event",
        ),
    ),
    Defect(
        id="empty-name-ends-another",
        last="1.8",
        summary="a region with an empty name is not recorded, but a legacy trace gets its end, which closes the "
        "enclosing region",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0. The profiler ignores the start of a region with an "
        "empty name (`category_region.hpp:565`), but does not ignore its end",
        workaround="give the region a name",
    ),
    Defect(
        id="user-overlap-on-one-track",
        last="1.8",
        summary="when two regions of the user API overlap, the trace puts them on one track and swaps their end times",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0. Both the cached trace "
        "(`perfetto_processor.cpp:828`) and the legacy trace end the newest slice on the thread's track, whichever "
        "region the program ended",
        workaround="use the database, which is correct",
    ),
    Defect(
        id="database-lacks-regions",
        last="1.2.0",
        summary="the database has no host, MPI, OpenMP or VA-API regions",
        evidence="The changelog of 1.2.1 mentions the defect, and public databases from a W7800 and an MI308X show it",
    ),
)
