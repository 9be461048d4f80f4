"""The known defects that lose or corrupt hardware counters, GPU metrics and the process's CPU counters."""

from harness.profiler.known_defects.defect import Defect, Reproduction

DEFECTS = (
    Defect(
        id="identical-gpus-lose-counters",
        since="1.2.1",
        last="1.4",
        summary="if several GPUs are of the same model, the database keeps the hardware counters of only the first GPU",
        evidence="The defect was seen in a run of 1.4.0. `rocpd_processor.cpp:345` looks up a GPU by the id of its "
        "model, which is the same for all of them. Commit 18f778977d fixed that",
        workaround="the trace has the counters of every GPU. You can also use a single GPU, with --gpus 0",
        reproduction=Reproduction(
            "validate --rules transferbench launches/counters-two-gpus",
            "The database has counters for two GPUs",
            "The database has counters only for the first GPU",
        ),
    ),
    Defect(
        id="counter-fraction-dropped",
        since="1.2.1",
        last="1.8",
        summary="the database drops the fractional part of a hardware counter's value",
        evidence="The defect was found in the sources of 1.4.0 and 1.8.0. `counters.cpp:124` stores the value in an "
        "integer",
    ),
    Defect(
        id="database-lacks-counters",
        last="1.2.0",
        summary="the database has no hardware counters",
        evidence="The changelog of 1.2.1 mentions the defect",
    ),
    Defect(
        id="memory-use-scaled",
        since="1.4",
        last="1.4",
        summary="a cached trace shows a millionth of a GPU's memory use",
        evidence="The defect was seen in a run of 1.4.0. The value is converted from bytes to MB twice, at "
        "`amd_smi.cpp:703` and at `perfetto_processor.cpp:1059`. Commit 95fb547a25 fixed that",
        workaround="set ROCPROFSYS_TRACE_LEGACY=ON, or use the database, which is correct",
        reproduction=Reproduction(
            "validate --rules sdma --simulate --launcher rocprof-sys-run",
            "The trace shows 301 MB, as the database does",
            "The trace shows 0.000301 MB",
        ),
    ),
    Defect(
        id="xgmi-labelled-bytes",
        since="1.4",
        last="1.5",
        summary="a cached trace labels XGMI data as bytes, although the values are in KB",
        evidence="The defect was seen in a run of 1.4.0. The driver reports these values in KB, and the database has "
        "the same values with the unit KB. Commit 5e28f59012 fixed the trace's unit",
        workaround="set ROCPROFSYS_TRACE_LEGACY=ON, or use the database, which is correct",
        reproduction=Reproduction(
            "validate --rules gpu-connect-cached --simulate --launcher rocprof-sys-run",
            "The unit of the XGMI tracks is KB",
            "The unit is bytes",
        ),
    ),
    Defect(
        id="database-lacks-xgmi-links",
        since="1.6",
        last="1.9",
        summary="the database has no XGMI data for individual links",
        evidence="The defect was seen in a run of 1.8.0. Since commit 5e28f59012, `rocpd_processor.cpp:471` writes "
        "the data under counter names that `cache_policy.hpp` never registered. The first builds of 1.9 abort at that "
        "point, and pull request 10987 fixed the bug",
        workaround="to check only the trace, pass --env ROCPROFSYS_USE_ROCPD=OFF",
        aborts_writing="rocpd",
    ),
    Defect(
        id="database-lacks-busy",
        last="1.1",
        summary="the database has no samples of GFX or UMC utilisation",
        evidence="A public database from a W7800 shows the defect. It was written by a build between 1.1 and 1.2",
    ),
    Defect(
        id="gpu-range-excludes-end",
        last="1.5",
        summary="a range in ROCPROFSYS_SAMPLING_GPUS leaves out its last GPU",
        evidence="The defect was seen in a run of 1.4.0. The range `0-3` sampled only three GPUs. The bug is at "
        "`amd_smi.cpp:1198`, and commit 5e28f59012 fixed it",
        workaround="list the GPUs one by one, as in 0,1,2,3",
        reproduction=Reproduction(
            "validate --rules gpu-connect --simulate --launcher rocprof-sys-run --env ROCPROFSYS_SAMPLING_GPUS=0-3",
            "The files have samples of GPU 3",
            "The files have no samples of GPU 3",
        ),
    ),
    Defect(
        id="samples-in-another-order",
        last="1.8",
        summary="if KFD and AMD SMI list the GPUs in different orders, one GPU's kernels and samples get different "
        "GPU ids",
        evidence="The defect was seen in a run of 1.4.0 on virtual GPUs. The bug is at `rocpd_processor.cpp:369`, and "
        "the source of 1.8.0 still has it",
    ),
    Defect(
        id="sample-before-zero",
        tool="rocprofv3",
        last="0.6",
        summary="some counter samples have a negative timestamp, and Perfetto drops them",
        evidence="Public traces show the defect. Until commit 908862e45e, rocprofv3 initialised its earliest "
        "timestamp to 0",
    ),
    Defect(
        id="cpu-counters-mislabelled",
        since="1.2.0",
        last="1.5",
        summary="the database stores the process's memory in bytes but labels it MB, and stores its CPU time in ns "
        "but labels it seconds",
        evidence="The defect was seen in a run of 1.4.0. `rocpd_processor.cpp:601` stores the readings without "
        "converting them. Commit 19466879f0 fixed that",
        workaround="use a cached trace, which is correct",
        reproduction=Reproduction(
            "validate --rules cpu/resources",
            "The database shows 161 MB and 0.79 s",
            "The database shows 161,169,408 MB and 792,574,000 s",
        ),
    ),
    Defect(
        id="cpu-counters-whole",
        last="1.5",
        summary="a legacy trace rounds the process's CPU time down to whole seconds",
        evidence="The defect was seen in a run of 1.4.0. `cpu_freq.cpp:401` converts the time with an integer "
        "division. Commit d192aa1e21 removed the affected tracks",
        workaround="use a cached trace, which is correct",
        reproduction=Reproduction(
            "validate --rules cpu/resources-legacy",
            "The trace shows 0.67 s of user time",
            "The trace shows 0 s of user time",
        ),
    ),
    Defect(
        id="cpu-time-scaled",
        since="1.6",
        last="1.8",
        summary="the database and a cached trace show a thousandth of the process's CPU time",
        evidence="The defect was seen in a run of 1.8.0. Since commit d192aa1e21, `procfs/backend.hpp:305` returns "
        "microseconds, but `rocpd_processor.cpp:672` treats them as nanoseconds",
        workaround="multiply the user time and the kernel time by 1,000",
        reproduction=Reproduction(
            "validate --rules cpu/resources",
            "The files show 0.88 s of user time",
            "The files show 0.00088 s of user time",
        ),
    ),
    Defect(
        id="legacy-lacks-process-counters",
        since="1.6",
        last="1.8",
        summary="a legacy trace has no counters of the process's memory, CPU time, page faults or context switches",
        evidence="The defect was seen in a run of 1.8.0. Since commit d192aa1e21, `cpu/perfetto_policy.hpp` writes "
        "only the tracks of the CPU cores",
        workaround="use the database or a cached trace, which have these counters",
        reproduction=Reproduction(
            "validate --rules cpu/resources-legacy",
            "The trace has the same 7 counters as the database",
            "The trace has none of the 7 counters",
        ),
    ),
)
