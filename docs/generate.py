"""Rewrites the table of known defects in profiler.md, and the tables of invariants.md."""

from pathlib import Path

from harness.checks.invariants import OF_SOURCE, OF_TABLE, OF_WORK
from harness.files import shipped_json
from harness.model.domains import DOMAINS
from harness.model.schema import TABLES
from harness.profiler.defects import DEFECTS, Defect

PAGE = Path(__file__).with_name("profiler.md")
INVARIANTS = Path(__file__).parent / "reference/invariants.md"
MARK = "<!-- python docs/generate.py -->\n"
HOW_TO_SHOW = """\
No command needs a GPU, and `validate` names the defect in its output. The last column is what version 1.4.0 gives,
or 1.8.0 for a defect that came later.
The archives in [traces/](../traces/README.md) have the folder `launches`, and a recording of each rule set that is
launched here. For the other defects, the evidence above says where they were seen or read."""

HOW_FIELDS_ARE_NAMED = """\
[Two sources are compared](verdicts.md#one-source-against-another) on each event's name, start and end, on the arguments
of calls and regions, and on the fields below. The invariant's name is made of the domain and the field, as in
`kernel-lds-size-equal`. For an event that one source lacks, it is made of the domain and that source,
as in `rccl-in-database`."""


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


def invariants_page() -> str:
    checks = {
        check.get("health") or check.get("cause"): check["id"]
        for check in shipped_json("integrity/rules.json")["checks"]
    }
    checks |= {"agree": "*-agree", "places": checks["kernels"]}
    rows = sorted((*OF_SOURCE.rows, *OF_TABLE.rows, *OF_WORK.rows), key=lambda row: list(checks).index(row.aspect))
    lines = ["| Check | Invariant | It expects | Reason |", "|---|---|---|---|"]
    for row in rows:
        for name, expectation in {row.name: row.expectation, **row.also}.items():
            lines.append(f"| `{checks[row.aspect]}` | `{name}` | {expectation} | `{row.reason}` |")
    lines += ["", "## Compared fields", "", HOW_FIELDS_ARE_NAMED, "", "| Domains | Further fields |", "|---|---|"]
    for table, fields in TABLES.items():
        domains = ", ".join(f"`{domain.name}`" for domain in DOMAINS if domain.table == table)
        lines.append(f"| {domains} | {', '.join(field.title for field in fields)} |")
    return INVARIANTS.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
    INVARIANTS.write_text(invariants_page())
