"""Asks the HIP runtime which GPUs it sees.

The query runs in a child process, because a faulty driver can make it hang or crash.
"""

import json
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from msgspec import Struct

from harness.launch.machine import Machine
from harness.launch.process import ToolError, ask, python_main

TIMEOUT = 30
_NO_DEVICE = 100


class Runtime(Struct, frozen=True):
    gpus: list[str] | None
    """The PCI addresses of the GPUs, in HIP's order, or None if the runtime gave no answer."""
    trouble: str | None = None


def ask_runtime(env: Mapping[str, str]) -> Runtime:
    if not find_spec("hip"):
        return Runtime(None, "was not queried, because hip-python is not installed (install rocprof-harness[hip])")
    try:
        answer = ask(python_main(__name__), timeout=TIMEOUT, env=env)
        return Runtime(json.loads(answer.strip().rpartition("\n")[2]))  # the runtime may print first
    except (ToolError, ValueError) as error:
        return Runtime(None, f"gave no answer: the query process {error}")


def disagreements(runtime: Runtime, machine: Machine) -> list[str]:
    if runtime.gpus is None:
        return []
    expected = [node.pci for node in machine.visible]
    found = [f"sysfs shows {pci} as usable, but HIP does not see it" for pci in expected if pci not in runtime.gpus]
    found += [f"HIP sees {pci}, which sysfs does not show as usable" for pci in runtime.gpus if pci not in expected]
    if not found and runtime.gpus != expected:
        return [
            f"HIP lists the GPUs in the order {', '.join(runtime.gpus)}, "
            f"but sysfs and the device masks give {', '.join(expected)}"
        ]
    return found


def main() -> None:
    from hip import hip

    def checked(status: Any, value: Any) -> Any:
        if int(status):
            raise SystemExit(f"HIP returned {getattr(status, 'name', status)}")
        return value

    def address_of(device: int) -> bytes:
        try:
            return bytes(checked(*hip.hipDeviceGetPCIBusId(32, device)))
        except TypeError:  # older releases of hip-python write the address into a buffer
            address = bytearray(32)
            [status] = hip.hipDeviceGetPCIBusId(address, len(address), device)
            return bytes(checked(status, address))

    status, count = hip.hipGetDeviceCount()
    devices = range(0 if int(status) == _NO_DEVICE else checked(status, count))
    addresses = [address_of(device) for device in devices]
    print(json.dumps([address.partition(b"\0")[0].decode().lower() for address in addresses]))
