"""One row for each host of a fleet: its verdict, the cause, and the layer at fault."""

from harness.grouping import grouped
from harness.result import Node, Result, Status, verdict_of


def nodes(result: Result) -> list[Node]:
    """Returns a row for each host, in the order of the runs. A result of one host has one row."""
    by_host = grouped(result.checks, lambda check: result.runs[check.run].host or "unknown host")
    return [
        Node(host, verdict_of(checks), next((check.sentence for check in checks if check.status == Status.FAIL), ""))
        for host, checks in by_host.items()
    ]
