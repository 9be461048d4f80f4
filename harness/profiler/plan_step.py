"""A step of a plan, which is a program for the workloads `plan` and `cpu/plan` to follow."""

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
"""The GPU's null stream, and a created one whose work and the null stream's wait for each other."""
Size = tuple[Positive, Positive, Positive]


class PlanStep(Struct, frozen=True, omit_defaults=True):
    """The defaults are those of `apps/plan/reader.hpp`. A step ignores the keys that it has no use for."""

    do: Action
    name: Annotated[str, about("Of a region.")] = "region"
    times: Annotated[Positive, about("How often the step is taken, in turn.")] = 1
    count: Annotated[Positive, about("How many threads start together, or how often a graph is launched.")] = 1
    microseconds: Annotated[Natural, about("The CPU time of a spin, a lock or an overlap.")] = 100
    status: Annotated[Natural, about("Of an exit.", maximum=255)] = 0
    gpu: Annotated[Natural, about("HIP's number for it.")] = 0
    peer: Annotated[Natural, about("The GPU that a copy to a peer goes to.")] = 1
    stream: Annotated[Natural | NamedStream, about("Among those of this thread on this GPU.")] = 0
    bytes: Annotated[Positive, about("Of a copy, a memset or an allocation, or of one row of a 2D copy.")] = 65536
    rows: Annotated[Positive, about("Of a 2D copy.")] = 4
    blocks: Annotated[Size, about("A kernel's grid, in blocks.")] = (1, 1, 1)
    threads: Annotated[Size, about("A kernel's block.")] = (1, 1, 1)
    steps: Annotated[tuple["PlanStep", ...], about("What is done inside this step.")] = ()
