"""Finds out whether this machine has the hardware features that the rules require, such as XGMI.

The answer comes from the run's `run.json` if it is recorded there, and otherwise from `amd-smi`.
"""

import os
from pathlib import Path

from harness.checks.check import RuleSet
from harness.checks.kinds.table import TableCheck
from harness.profiler.recording import Recording
from harness.run.run import Run


def missing_capabilities(rules: RuleSet, run: Run, recording: Recording) -> dict[str, str]:
    """Returns the capabilities that the rules require and this machine lacks, each with an explanation.

    The result is empty if the run was simulated or was made on another host, because this machine's hardware is then
    irrelevant.
    """
    record = run.record
    if (record.host if record else recording.host) != os.uname().nodename or (record and record.simulated):
        return {}
    queries = [query for rule in rules.checks if isinstance(rule, TableCheck) for query in rule.validation_queries]
    required = {rule.requires for rule in rules.checks} | {query.requires for query in queries}
    decided = {*record.lacks, *(["xgmi"] if record.gpus else [])} if record else set()
    undecided = {name for name in required - decided if name}
    return _missing_in_amd_smi(undecided) if undecided else {}


def _missing_in_amd_smi(capabilities: set[str]) -> dict[str, str]:
    from harness.launch.smi import not_shown  # these import psutil, which is slow to load
    from harness.launch.tools import find_tool

    if not (amd_smi := find_tool("amd-smi", Path("/"), os.environ)):
        return {}
    cause = "the run was made on this machine, and `amd-smi {}` does not report this metric here"
    return {name: cause.format(command) for name, command in not_shown(amd_smi, capabilities).items()}
