"""Run folders of nodes with four GPUs, whose ledgers hold given measurements."""

import json

from support import TRACES

import harness

PCI = [f"0000:{bus:02x}:00.0" for bus in (5, 6, 7, 8)]
RULES = "figures"


def link(source, destination, value, **labels):
    ends = {"source": PCI[source], "destination": PCI[destination]}
    return {"name": "link_bandwidth", "value": value, "unit": "GB/s", "labels": {**ends, "executor": "DMA", **labels}}


def of_gpu(name, gpu, value, unit, **labels):
    return {"name": name, "value": value, "unit": unit, "labels": {"gpu": PCI[gpu], **labels}}


def all_links(speed=lambda pair: 48, count=4, **labels):
    return [link(a, b, speed({a, b}), **labels) for a in range(count) for b in range(count) if a != b]


def node(folder, measurements, host="node01", arch="gfx942", xgmi=True, rating=lambda pair: 0):
    """A launch that leaves no recording, with these figures in its ledger."""
    folder.mkdir(parents=True)
    gpus = []
    for card, pci in enumerate(PCI):
        peers = [peer for peer in range(4) if peer != card and xgmi]
        ratings = [rating({card, peer}) for peer in peers]
        gpus.append(
            {"pci": pci, "arch": arch, "card": card, "index": card, "xgmi_peers": peers, "xgmi_ratings": ratings}
        )
    record = {"rules": RULES, "host": host, "started": "2026-01-01T00:00:00+00:00", "gpus": gpus, "formats": []}
    ledger = {"workload": "bench", "host": host, "pid": 1, "rank": None, "verified": True, "gpus": PCI}
    ledger |= {"calls": {}, "kernels": {}, "copies": [], "libraries": [], "measurements": measurements}
    (folder / "run.json").write_text(json.dumps({"format": 1, **record, "ending": {"how": "exited", "code": 0}}))
    (folder / "ledger-node-1.json").write_text(json.dumps({"format": 1, **ledger}))
    (folder / "console.log").write_text("done\n")
    return folder


def judged(path, **options):
    return harness.validate(TRACES.parent / "rules/figures.json", path, **options)


def site(tmp_path, **profile):
    (path := tmp_path / "site.json").write_text(json.dumps(profile))
    return path


def fleet(tmp_path, speeds):
    for number, speed in enumerate(speeds, 1):
        node(tmp_path / f"fleet/{number}", all_links(lambda pair, speed=speed: speed), host=f"gpu0{number}")
    return tmp_path / "fleet"
