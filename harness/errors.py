"""What stops the harness, as opposed to what fails a check. Each message names the file and the cause."""

INTERRUPTED = 130
"""The exit code after Ctrl-C."""


class HarnessError(Exception):
    """The harness could not work: the build failed, the disk is full."""

    exit_code = 3


class UsageError(HarnessError):
    """A wrong call: a bad flag, a bad rule file, no such path."""

    exit_code = 2
