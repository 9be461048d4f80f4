"""Defines faults in a run's exit status or log. The profiler's files stay valid, but the run must not pass."""

import signal

from harness.run.record import Ending
from harness.simulate.faults.specimen import Edit, Fault, Need, Specimen

_PREFIX = "[12:00:00.000][P:1 T:1][simulated]"


def _ends(ending: Ending) -> Edit:
    def edit(specimen: Specimen) -> None:
        specimen.ending = ending

    return edit


def _logs(name: str, description: str, line: str, warning_is_enough: bool = False) -> Fault:
    def edit(specimen: Specimen) -> None:
        specimen.log_lines.append(line)

    return Fault(name, description, "logged-error crashed", edit, None, Need.LOG, warning_is_enough)


# fmt: off
LAUNCH = (
    Fault("crash", "The profiler crashes with SIGSEGV at exit", "crashed",
          _ends(Ending("signalled", int(signal.SIGSEGV))), needs=Need.RECORD),
    Fault("hang", "The profiler never exits", "timeout", _ends(Ending("timeout", 300)), needs=Need.RECORD),
    Fault("exit-3", "The run exits with status 3", "crashed", _ends(Ending("exited", 3)), needs=Need.RECORD),
    _logs("log-signal", "The log reports a fatal signal",
          "### ERROR ### [rocprof-sys][PID=1][TID=0] signal=11 (SIGSEGV)"),
    _logs("log-signal-after-nuls", "The log reports a fatal signal after NUL bytes",
          "\0" * 64 + "### ERROR ### [rocprof-sys][PID=1][TID=0] signal=11 (SIGSEGV)"),
    _logs("log-exception", "The log reports an uncaught exception",
          "terminate called after throwing an instance of 'std::runtime_error'"),
    _logs("log-unknown-metric", "The log reports an unknown metric name",
          f"{_PREFIX}[critical] Unsupported amd-smi metric: sdma_usage"),
    _logs("log-unregistered-counter", "The log reports that a counter value could not be stored",
          f"{_PREFIX}[warning] Insert PMC event failed! Error: PMC Info not registered"),
    _logs("log-sample-refused", "The log reports that a sample could not be stored",
          f"{_PREFIX}[warning] Insert sample failed! Error: Unexisting track"),
    _logs("log-not-permitted", "The log reports a lack of permission to read hardware counters",
          f"{_PREFIX}[warning] Failed to lock the device: Operation not permitted", warning_is_enough=True),
    _logs("log-no-hip-library", "The log reports that a program could not load HIP",
          "child: error while loading shared libraries: libamdhip64.so.7: cannot open shared object file",
          warning_is_enough=True),
)
# fmt: on
