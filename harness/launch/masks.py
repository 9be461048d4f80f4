"""Interprets device masks, such as HIP_VISIBLE_DEVICES, in the same way as ROCr and HIP."""

from collections.abc import Mapping, Sequence

from harness.launch.topology import Node

ROCR, HIP, CUDA = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"


def in_force(env: Mapping[str, str]) -> dict[str, str]:
    """Returns the device masks that are in effect, in the order in which they are applied.

    HIP reads CUDA_VISIBLE_DEVICES only if HIP_VISIBLE_DEVICES is empty or unset.
    """
    masks = {ROCR: env[ROCR]} if ROCR in env else {}
    hip = HIP if env.get(HIP) else CUDA
    return {**masks, hip: env[hip]} if env.get(hip) else masks


def without(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in (ROCR, HIP, CUDA)}


def visible(nodes: Sequence[Node], env: Mapping[str, str]) -> tuple[Node, ...]:
    for name, mask in in_force(env).items():
        nodes = _apply_rocr(mask, nodes) if name == ROCR else _apply_hip(mask, nodes)
    return tuple(nodes)


def as_text(env: Mapping[str, str]) -> str:
    return " and ".join(f"{name}={mask!r}" for name, mask in in_force(env).items())


def _apply_hip(mask: str, nodes: Sequence[Node]) -> list[Node]:
    """Returns the GPUs that a HIP mask selects.

    HIP skips a repeated entry. It stops reading the mask at an invalid entry, or at an entry with a space.
    """
    left: list[Node] = []
    for entry in mask.split(","):
        if "GPU-" in entry:
            named = [node for node in nodes if entry in (node.uuid or "")]
        else:
            named = [node for position, node in enumerate(nodes) if entry == str(position)]
        if not named:
            break
        if named[0] not in left:
            left.append(named[0])
    return left


def _apply_rocr(mask: str, nodes: Sequence[Node]) -> list[Node]:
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
