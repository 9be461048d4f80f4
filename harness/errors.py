"""Defines the errors that stop the harness. A failed check is not an error, and raises no exception."""

INTERRUPTED = 130
"""The exit code after Ctrl-C."""


class HarnessError(Exception):
    """The harness could not do its job, for example because the build failed or the disk is full."""

    exit_code = 3


class UsageError(HarnessError):
    """The command was used wrongly, for example with a bad flag, a bad rule file or a path that does not exist."""

    exit_code = 2
