"""The known defects in the recording of ROCTx ranges and pauses."""

from harness.profiler.known_defects.defect import SDK, Defect, Reproduction

DEFECTS = (
    Defect(
        id="roctx-start-lost",
        since="1.4",
        last="1.4",
        summary="in the database and a cached trace, a ROCTx range lasts only as long as the call that ends it",
        evidence="The defect was seen in a run of 1.4.0 on the emulator. `rocprofiler-sdk.cpp:887` stores the start "
        "time of the call that ends the range, instead of the start time of the range. The source of 1.5.0 does not "
        "have the bug",
        workaround="use a legacy trace, which is correct",
    ),
    Defect(
        id="roctx-pause-ignored",
        last="1.5",
        summary="roctxProfilerPause does not pause the profiler",
        evidence="The defect was seen in a run of 1.4.0 on the emulator. The profiler never starts the SDK context "
        "that would receive the pause call (`rocprofiler-sdk.cpp:2478`). According to the changelog, 1.6 adds support "
        "for pausing",
    ),
    Defect(
        id="roctx-stop-ignores-id",
        last="1.8",
        summary="roctxRangeStop ignores its id and ends the newest range of the calling thread. Overlapping ranges "
        "therefore swap their end times, and a range that another thread stops is lost",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0. `roctx_client.cpp:215` takes the range from the top "
        "of a thread-local stack. 1.4.0 also aborts when another thread stops a range",
        workaround="stop each range on the thread that started it, newest first, or use rocprofv3's database",
        reproduction=Reproduction(
            "validate --rules cpu/roctx-overlap",
            "The second range ends after the first",
            "The second range ends before the first",
        ),
    ),
    Defect(
        id="roctx-ends-profiled",
        since="1.6",
        last="1.8",
        summary="in the profile, each call that ends a ROCTx range starts a new region that never ends. All later "
        "regions of that thread therefore appear nested inside it",
        evidence="The defect was seen in a run of 1.8.0. The source of 1.6.0 has the same bug. Since commit "
        "cf99f755dc, `roctx_client.cpp:152` starts a region for each call of roctxRangePop and roctxRangeStop, and "
        "nothing ends those regions",
        workaround="use the trace or the database, which are correct",
        reproduction=Reproduction(
            "validate --rules cpu/roctx",
            "The profile has one row for the 6 calls of `solve`",
            "The profile has 6 rows, each deeper than the last",
        ),
    ),
    Defect(
        id="roctx-overlap-on-one-track",
        tool=SDK,
        last="1.3",
        summary="when two ROCTx ranges overlap, rocprofv3's trace puts them on one track and swaps their end times",
        evidence="The defect was seen in a run of 1.3.2. `generatePerfetto.cpp:401` writes each range to its thread's "
        "track, where an end event always closes the newest slice",
        workaround="take the end time from the database, or from the slice's annotation `end_ns`",
    ),
    Defect(
        id="roctx-range-split",
        since="1.1",
        last="1.1.0",
        summary="a ROCTx range is recorded as two separate events",
        evidence="The changelog of 1.1.1 mentions the defect",
    ),
)
