"""The log lines that are shown with a failed launch."""

from harness.run.log import last_messages

LOG = r"""loading the input
     ____   ___   ____ __  __   ______   ______ _____ _____ __  __ ____
    |  _ \ / _ \ / ___|  \/  | / ___\ \ / / ___|_   _| ____|  \/  / ___|
    |  _ <| |_| | |___| |  | |  ___) || |  ___) || | | |___| |  | |___) |

[solver.cpp:12] step 3 did not converge
Backtrace:
[PID=7][TID=0][0/2] _Z5solvev +0x82
/proc/7/maps:
    7f7f0f525000-7f7f0f526000 rw-p 00004000 fe:00 1487669    /usr/lib/libc.so.6
Backtrace (lineinfo):
[PID=7][TID=0][0/2]
    [/usr/lib/libc.so.6:?] nanosleep
    [solver.cpp:40] main
""".splitlines()


def test_the_banner_and_a_backtrace_do_not_hide_the_last_messages():
    assert last_messages(LOG, 5) == ["loading the input", "[solver.cpp:12] step 3 did not converge"]
    assert last_messages(LOG, 1) == ["[solver.cpp:12] step 3 did not converge"]
