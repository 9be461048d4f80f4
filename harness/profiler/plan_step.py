"""Defines one step of a plan. A plan is a small program that the workloads `plan` and `cpu/plan` interpret."""

from typing import Annotated, Literal

from msgspec import Struct

from harness.rule_keys import Natural, Positive, about

FILE_NAME = "plan.json"

# fmt: off
Action = Literal[
    "region", "overlap", "roctx-range", "roctx-start-stop", "roctx-overlap", "roctx-handover", "roctx-mark",
    "thread", "detached-thread", "lock", "traced-lock", "spin",
    "print", "fork", "exec", "pause", "leave-thread", "exit", "raise",
    "kernel", "template-kernel", "graph", "built-graph",
    "wait", "wait-for-gpu", "wait-for-event", "join-streams", "destroy-stream",
    "copy-to-gpu", "copy-to-host", "copy-within-gpu", "copy-to-peer", "copy-from-pageable", "copy-to-pageable",
    "copy-2d-to-gpu", "copy-2d-to-host", "copy-2d-within-gpu", "blocking-copy-to-gpu", "blocking-copy-to-host",
    "memset", "allocate", "allocate-pinned", "allocate-fine-grained",
    "fail-device", "fail-allocation", "fail-free", "fail-launch",
]
# fmt: on
NamedStream = Literal["blocking", "null"]
"""The streams that a plan selects by name: the GPU's null stream, and a stream that synchronises with it."""
Size = tuple[Positive, Positive, Positive]


class PlanStep(Struct, frozen=True, omit_defaults=True):
    """One step of a plan. A step ignores the keys that its action does not use.

    The defaults are the same as in `apps/plan/reader.hpp`.
    """

    do: Action
    """The action that the step performs."""
    name: str = "region"
    """The name of the region that the step records."""
    times: Positive = 1
    """How many times the step is performed, one after another."""
    count: Positive = 1
    """How many threads start together, or how many times a graph is launched."""
    microseconds: Natural = 100
    """The CPU time that a `spin`, `lock` or `overlap` step takes."""
    status: Annotated[Natural, about(maximum=255)] = 0
    """The program's exit status, for the step `exit`."""
    gpu: Natural = 0
    """The HIP device id of the GPU that the step uses."""
    peer: Natural = 1
    """The HIP device id of the destination GPU, for the step `copy-to-peer`."""
    stream: Natural | NamedStream = 0
    """The stream to use: an index among this thread's streams on this GPU, or a name.

    The name `null` (a string) selects the GPU's null stream. `blocking` selects a stream that synchronises with the
    null stream.
    """
    bytes: Positive = 65536
    """The size of a copy, a memset or an allocation, or of one row of a 2D copy."""
    rows: Positive = 4
    """The number of rows in a 2D copy."""
    blocks: Size = (1, 1, 1)
    """The size of a kernel's grid along x, y and z, in blocks."""
    threads: Size = (1, 1, 1)
    """The size of a kernel's block along x, y and z, in threads."""
    steps: tuple["PlanStep", ...] = ()
    """The steps that are performed inside this step, such as the work of a thread or the kernels of a graph."""
