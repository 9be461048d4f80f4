"""Writes a failure's folder: a rule file that replays it, a standalone C++ reproducer, a report and the failed run."""

import hashlib
import json
import re
import shlex
import shutil
from pathlib import Path, PurePath

from harness.files import write_atomically
from harness.fuzz import plans
from harness.fuzz.causes import Case
from harness.fuzz.program import Target, exit_status
from harness.fuzz.relations import RELATIONS
from harness.fuzz.reproducer import reproducer
from harness.fuzz.runner import RULE_FILE, RUN_FOLDER, symptom_of
from harness.launch.folders import plain_name
from harness.options import Options
from harness.profiler.known_defects import DEFECTS, Defect
from harness.profiler.tool import DEFAULT_TOOL
from harness.redaction import Secrets
from harness.run.record import RunRecord
from harness.run.run import open_run
from harness.text import counted, plain


def write_case(case: Case, out: Path, seed: int, options: Options, target: Target) -> Path:
    """Writes the folder for one fuzzing case, and returns its path.

    The name is derived from the case, so finding the same case again replaces the folder.
    """
    assert case.outcome.folder
    text = (case.outcome.folder / RULE_FILE).read_text()
    folder = out / f"{plain_name(case.symptom)}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
    shutil.rmtree(folder / RUN_FOLDER, ignore_errors=True)
    shutil.copytree(case.outcome.folder / RUN_FOLDER, folder / RUN_FOLDER, symlinks=True)
    document = {"description": f"Shows {case.symptom}. Found by rocprof-harness fuzz", **json.loads(text)}
    record = open_run(folder / RUN_FOLDER).record
    assert record
    write_atomically(folder / RULE_FILE, json.dumps(document, indent=2, ensure_ascii=False) + "\n")
    write_atomically(folder / "repro.cpp", reproducer(case.outcome.program.plan))
    write_atomically(folder / "report.md", _report(case, record, seed, options, target))
    return folder


def simulation_note(record: RunRecord, target: Target) -> str:
    """Returns a note that says which parts of the run were simulated or emulated, or an empty string."""
    if record.emulated:
        return "the GPUs were emulated, so this is no evidence about AMD hardware"
    if record.virtual_gpus:
        return "the profiler was real, and the GPUs, HIP and rocprofiler-sdk were simulated"
    return "simulated: the mock profiler wrote the output, so this is no evidence about the real one" * target.is_mock


def recurrence_text(case: Case) -> str:
    if case.launches == 1:
        return "the program was not launched again or shrunk"
    rate = f"the failure recurred in {case.shown} of {case.launches} further launches"
    return rate + ("" if case.is_reduced else ", and the program is not fully shrunk")


def _report(case: Case, record: RunRecord, seed: int, options: Options, target: Target) -> str:
    outcome, plan = case.outcome, case.outcome.program.plan
    own = (fault for fault in outcome.faults if fault.defect in (None, case.defect))
    faults = sorted(own, key=lambda fault: symptom_of(fault) != case.symptom)
    found = [f"{symptom_of(one)}, in {one.artifact or 'the run'}: {one.message}" for one in faults]
    others = sorted({symptom for one in case.failures for symptom in one.symptoms} - {*outcome.symptoms, *DEFECTS})
    expected = (
        "The profiler records each region, HIP call, kernel and copy of `repro.cpp` that its settings ask for, with "
        f"the right name, thread and times. The program's exit status is {exit_status(plan)}."
    )
    if case.symptom.startswith(RELATIONS) and outcome.program.relation:
        relation, setting = outcome.program.relation
        expected += (
            " The expected event counts come from another launch of the same program, which differs only in "
            f"`ROCPROFSYS_{setting}` (the relation `{relation}`)."
        )
    length = f"The program has {counted(plans.size(plan), 'step')}."
    replay = Secrets(options.env).shell_command(["validate", "--rules", RULE_FILE, *options.flags()])
    paragraphs = [
        f"# {record.collector}: {case.symptom}",
        f"**{_sentence(note)}**" if (note := simulation_note(record, target)) else "",
        _about(DEFECTS[case.defect]) if case.defect else "",
        f"{length} {'The failure is flaky. ' * case.is_flaky}{_sentence(recurrence_text(case))}",
        f"With seed {seed}, {counted(len(case.failures), 'generated program')} failed for this reason.",
        f"Some of those programs also failed these checks: {', '.join(others)}." if others and not case.defect else "",
        *("## Command", _block("sh", _commands(record, bool(plans.gpus_needed(plan))))),
        *("## Expected", expected),
        *("## Actual", _block("text", [line for text in found for line in text.splitlines()])),
        f"The launch {record.ending}. `{RUN_FOLDER}/` has its log and the profiler's files. The fuzzer did not "
        "launch `repro.cpp` itself. It launched an interpreter that makes the same calls and records them in a ledger.",
        *("## Versions", _block("text", [f"{tool} {version}" for tool, version in record.versions.items() if version])),
        *("## Replay with rocprof-harness", _block("sh", [replay])),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _about(defect: Defect) -> str:
    """Returns a paragraph on a known defect: what goes wrong, where in the profiler's source, and any workaround."""
    workaround = f" {_sentence(defect.workaround)}" if defect.workaround else ""
    return f"This is a known defect: {defect.summary}. {defect.evidence}.{workaround}"


def _commands(record: RunRecord, uses_hip: bool) -> list[str]:
    """Returns shell commands that build and profile the reproducer without the harness.

    rocprof-sys gets its settings as environment variables, and rocprofv3 gets them as flags.
    """
    output = record.environment.get("ROCPROFSYS_OUTPUT_PATH", "")
    launcher = record.command[: record.command.index("--") + 1] if "--" in record.command else []
    words = [PurePath(word).name if at == 0 else "out" if word == output else word for at, word in enumerate(launcher)]
    exports = [
        f"export {name}=" + ('"$PWD/out"' if value == output else shlex.quote(value))
        for name, value in record.environment.items()
        if name.startswith("ROCPROFSYS_") and record.collector == DEFAULT_TOOL
    ]
    compiler = "hipcc" if uses_hip else "c++"
    return [f"{compiler} -std=c++17 -pthread repro.cpp -o repro -ldl", *exports, shlex.join([*words, "./repro"])]


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _block(language: str, lines: list[str]) -> str:
    text = "\n".join(map(plain, lines))
    fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
    return f"{fence}{language}\n{text}\n{fence}"
