"""Defines a fuzzed program (a plan with profiler settings), and builds the rule file that launches and checks it."""

from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from harness.fuzz import plans
from harness.fuzz.plans import Plan
from harness.profiler.preset import DEFAULT_MODE
from harness.profiler.settings import is_on
from harness.profiler.tool import DEFAULT_TOOL
from harness.profiler.versions import ASSUMED_VERSION, has

Document = dict[str, Any]
Settings = tuple[tuple[str, str], ...]
"""The settings that differ from `BASE`, named without `ROCPROFSYS_`. The setting `mode` is the launch mode."""

BASE = {
    "TRACE": "ON",
    "USE_ROCPD": "ON",
    "PROFILE": "ON",
    "USE_PID": "ON",
    "USE_SAMPLING": "OFF",
    "SAMPLING_FREQ": "100",
    "USE_PROCESS_SAMPLING": "OFF",
    "TREE_OUTPUT": "OFF",
    "TIMEMORY_COMPONENTS": "wall_clock",
    "ROCM_DOMAINS": "hip_runtime_api,marker_api,kernel_dispatch,memory_copy",
}
PRINTED = "A line of the plan"
_SDK_TURNED_OFF = "No ROCm devices were found: disabling rocm"
"""rocprof-sys 1.4 prints this line on a machine with no GPU, and then records no ROCTx calls."""
_TIMEOUT_SECONDS = 120
_ENDED_BY_SIGINT = 130


class Target(Struct, frozen=True):
    """Describes the profiler and the machine under test. It is filled in from the first launch of a campaign."""

    collector: str = DEFAULT_TOOL
    version: str = ASSUMED_VERSION
    is_mock: bool = False
    gpus: int = 0
    avoided: frozenset[str] = frozenset()
    """The ids of the known profiler defects that the fuzzer avoids triggering when it generates programs."""

    @property
    def is_rocprof_sys(self) -> bool:
        return self.collector == DEFAULT_TOOL


class Program(Struct, frozen=True):
    plan: Plan
    settings: Settings = ()
    relation: tuple[str, str] | None = None
    """The metamorphic test for this program, if it has one, as the relation's name and a setting's name.

    The test launches the program again with that setting changed, and compares the event counts (see `relations.py`).
    """

    def setting(self, name: str) -> str:
        return dict(self.settings).get(name, BASE.get(name, ""))

    def is_on(self, name: str) -> bool:
        return is_on(self.setting(name))

    @property
    def formats(self) -> list[str]:
        return [name for name, switch in (("perfetto", "TRACE"), ("rocpd", "USE_ROCPD")) if self.is_on(switch)]


def is_valid(program: Program, target: Target) -> bool:
    """True if the program is a meaningful test of the profiler.

    It is not meaningful if even a correct profiler would record nothing, or would give several processes the same
    output file.
    """
    plan = program.plan
    if not program.formats or (plans.steps_of(plan, plans.CHILDREN) and not program.is_on("USE_PID")):
        return False
    if any(one.step.gpu == one.step.peer for one in plans.steps_of(plan, ["copy-to-peer"])):
        return False
    return target.is_rocprof_sys or bool(plans.gpus_needed(plan) or plans.recorded_regions(plan))


def rule_file(program: Program, target: Target) -> Document:
    """Returns the rule file with which `validate --rules` launches and checks the program as the campaign does."""
    plan, gpus = program.plan, plans.gpus_needed(program.plan)
    # HIP, ROCTx and the profiler's handlers of signals and forks take locks of their own, which no ledger lists.
    has_other_locks = plans.uses_the_sdk(plan) or plans.steps_of(plan, ("raise", *plans.CHILDREN))
    if program.is_on("TRACE_THREAD_LOCKS") and not has_other_locks:
        plan = _with_traced_locks(plan)
    variables = {f"ROCPROFSYS_{name}": value for name, value in (BASE | dict(program.settings)).items()}
    run: Document = {
        "workload": "plan" if gpus else "cpu/plan",
        "plan": to_builtins(plan),
        "modes": [variables.pop("ROCPROFSYS_mode", DEFAULT_MODE)],
        "env": variables,
        "min_gpus": gpus,
        "all_gpus": gpus > 1,
        "timeout": _TIMEOUT_SECONDS,
        "skip_on": ["^Skipped: ", *([_SDK_TURNED_OFF] if plans.uses_the_sdk(plan) and not gpus else [])],
        "must_print": ["Result: PASSED"],
    }
    if status := exit_status(plan):
        run |= {"exit": status, "formats": program.formats}
    return {"format": 1, "include": ["integrity"], "run": run, "checks": _checks(replace(program, plan=plan), target)}


def exit_status(plan: Plan) -> int:
    """Returns the plan's expected exit status, as a shell reports it."""
    ending = next((step for step in plan if step.do in plans.ENDINGS), None)
    return 0 if not ending else ending.status if ending.do == "exit" else _ENDED_BY_SIGINT


def has_cached_trace(program: Program, target: Target) -> bool:
    return program.is_on("TRACE") and not program.is_on("TRACE_LEGACY") and has(target.version, "cached_trace")


def _checks(program: Program, target: Target) -> list[Document]:
    """Returns the checks that a fuzzed program needs in addition to the rule set `integrity`.

    They cover the program's output, regions and child processes. `integrity` already covers HIP calls, kernels and
    copies.
    """
    lines = sum(one.runs for one in plans.steps_of(program.plan, ["print"]))
    checks: list[Document] = [{"id": "output-undisturbed", "output": PRINTED, "count": lines}]
    if target.is_mock:  # the mock profiler writes no profile, and records neither regions nor child processes
        return checks
    if plans.recorded_regions(program.plan):
        checks.append({"id": "regions-match-ledger", "truth": "regions"})
    if target.is_rocprof_sys and program.is_on("PROFILE"):
        checks.append({"id": "profile-is-there", "files": ["timemory"], "modes": [DEFAULT_MODE]})
    if target.is_rocprof_sys and plans.has_regions_in_a_child(program.plan):
        checks.append({"id": "children-recorded", "truth": "children"})
    return checks


def _with_traced_locks(plan: Plan) -> Plan:
    return tuple(
        replace(step, do="traced-lock" if step.do == "lock" else step.do, steps=_with_traced_locks(step.steps))
        for step in plan
    )
