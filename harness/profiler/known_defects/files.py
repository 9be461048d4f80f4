"""The known defects in how the launcher treats the environment, and in how the output files are named and merged."""

from harness.profiler.known_defects.defect import Defect, Reproduction

DEFECTS = (
    Defect(
        id="flag-joined-to-variable",
        last="1.6",
        summary="a launcher flag does not override its environment variable, because the two values are joined. For "
        "example, `--trace=false` with ROCPROFSYS_TRACE=ON gives ROCPROFSYS_TRACE=false:ON",
        evidence="The defect was seen in a run of 1.4.0. In that run, the profiler wrote a trace despite "
        "`--trace=false`. `environment.hpp:498` joins the new value and the old one. Commit 1388b15912 fixed that "
        "late in the development of 1.6",
        workaround="unset the variable, by giving it the value null in the rule set's `env`",
        reproduction=Reproduction(
            "ROCPROFSYS_TRACE=ON rocprof-sys-run --trace=false -- sleep 0",
            "The profiler writes no trace",
            "The profiler writes a trace",
        ),
    ),
    Defect(
        id="variables-rewritten",
        last="1.8",
        summary="the launcher splits every environment variable at its colons, and drops the parts that repeat",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0. The bug is at `environment.hpp:498`. It affects "
        "none of the variables that the built-in rule sets use",
        reproduction=Reproduction(
            "X=a:b:a rocprof-sys-run -- printenv X", "The command prints `a:b:a`", "The command prints `a:b`"
        ),
    ),
    Defect(
        id="output-path-rewritten",
        last="1.8",
        summary="the profiler removes every non-ASCII character from the output path",
        evidence="The defect was seen in runs of 1.4.0 and 1.8.0. The cause is in timemory. The harness avoids the "
        "defect by giving the profiler a symbolic link with an ASCII name",
        reproduction=Reproduction(
            "ROCPROFSYS_OUTPUT_PATH=$PWD/café rocprof-sys-run -- sleep 0",
            "The files are in the folder `café`",
            "The files are in the folder `caf`",
        ),
    ),
    Defect(
        id="cached-merge-broken",
        since="1.4",
        last="1.4",
        summary="the cached traces of MPI ranks are merged incorrectly",
        evidence="The profiler's changelog mentions the defect",
        workaround="open each rank's own trace",
    ),
    Defect(
        id="stray-byte",
        tool="omnitrace",
        last="1.11",
        summary="the trace has a stray zero byte between two packets, so Perfetto may reject the file",
        evidence="Two public traces from omnitrace 1.11.2 show the defect",
    ),
)
