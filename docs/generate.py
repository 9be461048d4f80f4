"""Rewrites the table of known defects in profiler.md."""

from pathlib import Path

from harness.profiler.defects import DEFECTS, Defect

PAGE = Path(__file__).with_name("profiler.md")
MARK = "<!-- python docs/generate.py -->\n"
HOW_TO_SHOW = """\
No command needs a GPU, and `validate` names the defect in its output. The last column is what version 1.4.0 gives,
or 1.8.0 for a defect that came later.
The archives in [traces/](../traces/README.md) have the folder `launches`, and a recording of each rule set that is
launched here. For the other defects, the evidence above says where they were seen or read."""


def versions(defect: Defect) -> str:
    if defect.since == defect.last:
        return f"{defect.tool} {defect.last}"
    return f"{defect.tool} {defect.since} to {defect.last}" if defect.since else f"{defect.tool} until {defect.last}"


def page() -> str:
    lines = ["| Id | Versions | What goes wrong | Evidence |", "|---|---|---|---|"]
    for defect in DEFECTS.values():
        summary = defect.summary[0].upper() + defect.summary[1:]
        lines.append(f"| `{defect.id}` | {versions(defect)} | {summary} | {defect.evidence} |")
    lines += ["", "## Showing a defect", "", HOW_TO_SHOW, ""]
    lines += ["| Defect | Command | Expected | Found |", "|---|---|---|---|"]
    for defect in DEFECTS.values():
        if shown := defect.shown:
            lines.append(f"| `{defect.id}` | `{shown.command}` | {shown.expected} | {shown.seen} |")
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
