"""A record and a ledger to write around one of the recordings in traces/."""

import json

from msgspec import to_builtins
from msgspec.structs import replace

from harness.run.ledger import Copies, Ledger
from harness.run.record import Ending, Gpu, RunRecord

PCI = [f"0000:{bus:02x}:00.0" for bus in (0x05, 0x27, 0x47, 0x65)]
GPUS = [Gpu(pci, "gfx942", card, card, xgmi_peers=[*({0, 1, 2, 3} - {card})]) for card, pci in enumerate(PCI)]
RECORD = RunRecord("gpu-connect", "node01", "2026-01-01T00:00:00", Ending("exited", 0), gpus=GPUS)
CALLS = {"hipSetDevice": 60, "hipMemcpyAsync": 60, "hipStreamSynchronize": 60}
SENT = 7 * 15_728_640 * 1024 // 3
NO_TRANSFERS = "Error: No valid transfers created. Check GPU count\n"


def all_to_all(size=SENT, gpus=PCI):
    return [Copies(a, b, "kernel", 60, size) for a in gpus for b in gpus if a != b]


def furnish(folder, record=RECORD, log=None, **ledger):
    if record:
        record.save(folder)
    truth = replace(Ledger("transferBench", "node01", 5, None, True, PCI, CALLS, {}, all_to_all(), []), **ledger)
    (folder / "ledger-node01-5.json").write_text(json.dumps({"format": 1, **to_builtins(truth)}))
    if log is not None:
        (folder / "console.log").write_text(log)
    return folder
