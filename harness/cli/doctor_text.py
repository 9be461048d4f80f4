"""Formats the findings of `doctor`, as an overview that fits on one screen or in full."""

import textwrap
from collections.abc import Iterator, Sequence

from harness.cli.common import SCREEN_LINES, wrapped
from harness.grouping import grouped
from harness.launch.diagnosis import Document
from harness.launch.tools import LAUNCHER
from harness.report.table import aligned
from harness.text import counted, listed, ranges

_MAX_NAMES_PER_FOLDER = 3


def overview(found: Document) -> list[str]:
    """Returns a report that fits on one screen.

    Identical cards share a row. If there are many different reasons why rule sets cannot run, the rarest are left out.
    """
    lines = [_gpu_title(found), *_merged_gpu_table(found)]
    if "tools" in found:
        lines += wrapped("Access: " + "; ".join(_access_in_brief(found)))
        lines += wrapped("Tools: " + "; ".join(_tools_in_brief(found["tools"])))
        if missing := [name for name, cause in found["gates"].items() if cause]:
            lines += wrapped(f"Missing prerequisites: {', '.join(missing)}")
    lines += [_rule_sets_title(found)]
    entries = found["rule_sets"]
    for status, group in grouped((entry for entry in entries if entry["can_run"]), _short_status).items():
        lines += wrapped(f"{_names(group, entries)} {status}", "  ", "      ")
    ending = [*_cpu_advice(found), "Add --verbose for every GPU, tool path, prerequisite and rule set."]
    by_reason = grouped((entry for entry in entries if not entry["can_run"]), _status)
    blocked = sorted(by_reason.values(), key=len, reverse=True)
    paragraphs = [wrapped(f"{_names(group, entries)} {_status(group[0])}", "  ", "      ") for group in blocked]
    shown, room = len(blocked), SCREEN_LINES - len(lines) - len(ending)
    others: list[str] = []
    while shown > 1 and sum(map(len, paragraphs[:shown])) + len(others) > room:
        shown -= 1
        others = [f"  {sum(map(len, blocked[shown:]))} more cannot run, for other reasons"]
    return [*lines, *(line for paragraph in paragraphs[:shown] for line in paragraph), *others, *ending]


def details(found: Document) -> Iterator[str]:
    yield _gpu_title(found)
    yield from _gpu_table(found)
    if "tools" in found:
        yield from ("", "Access", *aligned(_access_rows(found), indent="  "))
        yield from ("", "Tools", *aligned([(name, _tool(tool)) for name, tool in found["tools"].items()], indent="  "))
        gates = [(gate, f"missing: {cause}" if cause else "met") for gate, cause in found["gates"].items()]
        yield from ("", "Prerequisites", *aligned(gates, indent="  "))
    yield from ("", _rule_sets_title(found))
    for status, entries in grouped(found["rule_sets"], _status).items():
        names = ", ".join(entry["name"] for entry in entries)
        yield from (f"  {line}" for line in textwrap.wrap(names, 108, break_on_hyphens=False))
        yield f"      {status}"
    if advice := _cpu_advice(found):
        yield from ("", *advice)


def _rule_sets_title(found: Document) -> str:
    return "Rule sets" if "tools" in found else "Rule sets (only their GPU requirements were checked)"


def _cpu_advice(found: Document) -> list[str]:
    if "tools" in found and found["tools"][LAUNCHER]["path"] and not found["cards"]:
        return ["With no GPU, `validate --rules 'cpu/*'` still tests the profiler's CPU features."]
    return []


def _gpu_title(found: Document) -> str:
    gpus, cards = found["gpus"], found["cards"]
    title = "Simulated GPUs" if found.get("simulated") else "GPUs"
    title += f" in {found['saved_topology']}" if "saved_topology" in found else ""
    count = counted(cards, "card") if cards else "none"
    count += f" in {len(gpus)} partitions" if len(gpus) > cards else ""
    count += f", and {found['denied']} more that this job may not use" if found["denied"] else ""
    return f"{title}: {count}"


def _cards(found: Document) -> list[list[Document]]:
    """Groups the GPUs by physical card, in PCI order. A partitioned card has several GPUs."""
    gpus = sorted(found["gpus"], key=lambda gpu: (gpu["card"], gpu["pci"]))
    return list(grouped(gpus, lambda gpu: gpu["card"]).values())


def _gpu_table(found: Document) -> list[str]:
    rows = [("card", "GPU", "arch", "PCI", "partitions", "APU", "XGMI to cards", "metrics", "HIP device")]
    for parts in _cards(found):
        first = parts[0]
        rows.append(
            (
                str(first["card"]),
                _indices(parts),
                first["arch"],
                first["pci"],
                str(len(parts)),
                "yes" if first["apu"] else "no",
                ranges([peer for gpu in parts for peer in gpu["xgmi_peers"]]) or "none",
                first["metrics_revision"] or "-",
                _hip_devices(parts),
            )
        )
    return list(aligned(rows, indent="  ")) if found["cards"] else []


def _merged_gpu_table(found: Document) -> list[str]:
    """Returns a table with one row for each kind of card, so that a card that differs from the others stands out."""

    def traits(parts: Sequence[Document]) -> tuple[str, str, str, str, bool, bool]:
        first, peers = parts[0], {peer for gpu in parts for peer in gpu["xgmi_peers"]}
        arch = first["arch"] + " APU" * first["apu"]
        is_visible = any(gpu["visible"] for gpu in parts)
        return arch, str(len(parts)), str(len(peers)), first["metrics_revision"] or "-", is_visible, first["accessible"]

    rows = [("card", "GPU", "arch", "partitions", "XGMI peers", "metrics", "HIP device")]
    for kind, cards in grouped(_cards(found), traits).items():
        gpus = [gpu for parts in cards for gpu in parts]
        rows.append((ranges(gpu["card"] for gpu in gpus), _indices(gpus), *kind[:4], _hip_devices(gpus)))
    return list(aligned(rows, indent="  ")) if found["cards"] else []


def _indices(gpus: Sequence[Document]) -> str:
    return ranges(gpu["index"] for gpu in gpus if gpu["index"] is not None) or "-"


def _hip_devices(gpus: Sequence[Document]) -> str:
    why_none = "hidden by a mask" if gpus[0]["accessible"] else "does not open"
    return ranges(gpu["hip_index"] for gpu in gpus if gpu["visible"]) or why_none


def _access_rows(found: Document) -> list[tuple[str, str]]:
    runtime, masks = found["runtime"], " ".join(f"{name}={mask}" for name, mask in found["masks"].items())
    visible, accessible = (sum(gpu[state] for gpu in found["gpus"]) for state in ("visible", "accessible"))
    agreement = "" if runtime["disagreements"] else ", which agrees with sysfs"
    return [
        ("/dev/kfd", "opens" if found["kfd"]["opens"] else f"does not open: {found['kfd']['cause']}"),
        ("masks", f"{masks} leaves {visible} of {accessible} GPUs" if masks else "none"),
        ("HIP runtime", runtime["trouble"] or f"sees {len(runtime['gpus'])} GPUs{agreement}"),
        *(("disagreement", text) for text in runtime["disagreements"]),
    ]


def _access_in_brief(found: Document) -> Iterator[str]:
    for topic, text in _access_rows(found):
        if topic in ("/dev/kfd", "HIP runtime"):
            yield f"{topic} {text}"
        elif text != "none":
            yield text


def _tools_in_brief(tools: Document) -> Iterator[str]:
    present = {name: tool for name, tool in tools.items() if tool["version"] or tool["path"]}
    if present:
        yield ", ".join(f"{name} {tool['version'] or ''}".rstrip() for name, tool in present.items())
    yield from (f"{name}: {tool['trouble']}" for name, tool in tools.items() if tool.get("trouble"))
    if absent := [name for name in tools if name not in present]:
        yield f"not found: {', '.join(absent)}"


def _names(group: Sequence[Document], entries: Sequence[Document]) -> str:
    """Lists the names of a group of rule sets. Many names from one folder are shortened to `cpu/*` or `30 of cpu/*`."""

    def folder_of(entry: Document) -> str:
        return str(entry["name"].rpartition("/")[0])

    names, everything = [], grouped(entries, folder_of)
    for folder, members in grouped(group, folder_of).items():
        if folder and len(members) > _MAX_NAMES_PER_FOLDER:
            names.append(f"{folder}/*" if members == everything[folder] else f"{len(members)} of {folder}/*")
        else:
            names += [entry["name"] for entry in members]
    return listed(names, 10)


def _short_status(entry: Document) -> str:
    return "can run, but some checks skip" if entry["skips"] else _status(entry)


def _tool(tool: Document) -> str:
    return "  ".join(filter(None, (tool["version"], tool.get("trouble") or tool["path"]))) or "not found"


def _status(entry: Document) -> str:
    if not entry["launches"]:
        return "can check existing output, or run a command of yours"
    if not entry["can_run"]:
        return f"cannot run: {entry['why_not']}"
    return "can run" + "".join(f"; its {name} checks skip: {cause}" for name, cause in entry["skips"].items())
