"""The variables that hide GPUs from a program, read as the ROCm and HIP runtimes read them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from harness.launch.topology import Node

ROCR, HIP, CUDA = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"


def in_force(env: Mapping[str, str]) -> dict[str, str]:
    """In the order in which they apply. HIP reads the CUDA variable only when its own is not set."""
    return {name: env[name] for name in (ROCR, HIP if HIP in env else CUDA) if name in env}


def without(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in (ROCR, HIP, CUDA)}


def visible(nodes: Sequence[Node], env: Mapping[str, str]) -> tuple[Node, ...]:
    for mask in in_force(env).values():
        nodes = _apply(mask, nodes)
    return tuple(nodes)


def spelt(env: Mapping[str, str]) -> str:
    return " and ".join(f"{name}={mask!r}" for name, mask in in_force(env).items())


def _apply(mask: str, nodes: Sequence[Node]) -> list[Node]:
    left: list[Node] = []
    for entry in map(str.strip, mask.upper().split(",")):
        if entry.startswith("GPU-"):
            named = [node for node in nodes if node.uuid and node.uuid.upper().startswith(entry)]
        else:
            named = [node for position, node in enumerate(nodes) if entry == str(position)]
        if len({node.uuid for node in named}) != 1 or named[0] in left:
            break  # a bad or repeated entry ends the list
        left.append(named[0])
    return left
