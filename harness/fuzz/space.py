"""Finds out which features can be tested on this machine, and generates each program from the seed and its number."""

from collections.abc import Collection, Sequence
from random import Random

from msgspec import Struct
from msgspec.structs import replace

from harness.errors import UsageError
from harness.fuzz import generator, plans, relations, settings
from harness.fuzz.avoidance import TRIGGERS, is_allowed
from harness.fuzz.program import Program, Settings, Target, rule_file
from harness.fuzz.runner import Runner
from harness.fuzz.settings import Factors
from harness.profiler.plan_step import Action, PlanStep
from harness.profiler.preset import DEFAULT_MODE, Preset
from harness.result import Verdict
from harness.run.facts import Facts
from harness.run.run import Run

_MODES = (DEFAULT_MODE, "sample")
"""The default launch modes. Instrumenting takes minutes per launch, so it is used only if `--mode` asks for it."""
_MAX_GPUS, _MAX_DRAWS = 4, 300
_SHARE_WITH_A_RELATION = 0.2


class Family(Struct, frozen=True):
    """The programs that use a GPU, or the programs that do not. Each family has its own combinations of settings."""

    on_gpu: bool
    features: tuple[str, ...]
    factors: Factors
    rows: Sequence[Settings]


class Space(Struct, frozen=True):
    seed: int
    target: Target
    families: Sequence[Family]

    @classmethod
    def of(
        cls, seed: int, target: Target, features: Collection[str], modes: Sequence[str] = (DEFAULT_MODE,)
    ) -> "Space":
        """Builds the set of programs that the fuzzer can generate from the given features.

        The mock profiler records nothing for a program that uses no GPU. With the mock, CPU-only programs are therefore
        generated only if the user selected no GPU feature.
        """
        families: list[Family] = []
        for on_gpu, own in ((True, plans.GPU_FEATURES), (False, plans.CPU_FEATURES)):
            if not own.keys().isdisjoint(features) and not (families and target.is_mock):
                factors = settings.factors(
                    target, [None if one == DEFAULT_MODE else one for one in modes], on_gpu=on_gpu
                )
                simplest = (PlanStep("kernel" if on_gpu else "region"),)
                rows = settings.pairwise(
                    Random(seed),
                    factors,
                    lambda row: is_allowed(Program(simplest, row), target),  # noqa: B023 (it is called at once)
                )
                usable = tuple(name for name in (plans.FEATURES if on_gpu else own) if name in features)
                families.append(Family(on_gpu, usable, factors, rows))
        return cls(seed, target, families)

    def family_of(self, number: int) -> Family:
        return self.families[number % len(self.families)]

    def program(self, number: int) -> Program:
        """Generates the campaign's program with the given number.

        Each program uses only a random subset of the features, so that each chosen feature occurs often in it.
        """
        random, family = Random(f"{self.seed}/{number}"), self.family_of(number)
        for draw in range(_MAX_DRAWS):
            # With some settings, no plan of the chosen features avoids the known defects.
            row = family.rows[(number // len(self.families) + draw // 30) % len(family.rows)]
            features = random.sample(family.features, random.randint(1, min(len(family.features), 8)))
            if family.on_gpu:
                features.append(random.choice([name for name in family.features if name in plans.GPU_FEATURES]))
            program = Program(generator.generate(random, features, min(self.target.gpus, _MAX_GPUS)), row)
            fits = bool(plans.gpus_needed(program.plan)) == family.on_gpu and generator.is_quick(program.plan)
            if fits and plans.features_of(program.plan) and is_allowed(program, self.target):
                is_related = random.random() < _SHARE_WITH_A_RELATION
                return replace(program, relation=relations.draw(random, program, self.target) if is_related else None)
        raise UsageError(
            f"--features {','.join(family.features)}: every program with these features triggers a known defect or "
            "gives the profiler nothing to record; add the feature regions or kernels, or pass --include-known-defects"
        )


class Survey(Struct):
    """The result of probing the machine with a few one-step programs."""

    left_out: dict[str, str]
    """The features and launch modes that cannot be tested here, each with the reason."""
    run: Run | None = None
    """The output of the first probe program that could be launched, or None if all were skipped."""


def survey(runner: Runner, features: Collection[str], modes: Sequence[str]) -> tuple[Survey, list[str]]:
    """Probes the machine with one-step programs, and returns the result and the launch modes that work.

    As side effects, it builds the plan interpreter and sets `bench.target`.
    """
    found, modes = Survey({}), list(modes or _MODES)

    def attempt(action: Action, names: Collection[str], mode: str = modes[0]) -> None:
        if wanted := [name for name in names if name in (*features, *modes) and name not in found.left_out]:
            run, result = runner.launch(rule_file(Program((PlanStep(action),), (("mode", mode),)), runner.target))
            if result.verdict is Verdict.SKIP:
                found.left_out |= dict.fromkeys(wanted, result.checks[0].text.removeprefix("Skipped: "))
            elif not found.run:
                found.run, runner.target = run, _target(run, result.simulated, runner)

    attempt("kernel", plans.GPU_FEATURES)
    has_gpu = bool(found.run)
    if not runner.target.is_mock:
        attempt("region", plans.CPU_FEATURES)
    if found.run and found.run.record:
        if runner.target.gpus < 2:
            found.left_out.setdefault("multi-gpu", "it needs 2 GPUs")
        if runner.target.is_mock or (found.run.record.simulated and not found.run.record.emulated):
            found.left_out |= dict.fromkeys(plans.NEED_ROCTX, "simulated GPUs have no rocprofiler-sdk to record ROCTx")
        attempt("roctx-range", plans.NEED_ROCTX)
        for mode in modes[1:]:
            attempt("kernel" if has_gpu else "region", [mode], mode)
    found.left_out = {name: cause for name, cause in found.left_out.items() if name in (*features, *modes)}
    return found, [mode for mode in modes if mode not in found.left_out]


def _target(run: Run, is_simulated: bool, runner: Runner) -> Target:
    """Returns a description of the profiler and the machine that produced a run.

    The mock profiler is recognised by its output files, which are marked as simulated. The option `--simulate` is not
    enough to go by, because the user can also select the mock with `--launcher`.
    """
    assert run.record
    record, facts = run.record, Facts(run, Preset(), runner.options, {})
    return Target(
        record.collector,
        facts.version,
        is_mock=is_simulated and not record.virtual_gpus,
        gpus=sum(gpu.usable for gpu in record.gpus),
        avoided=frozenset(() if runner.reports_known_defects else filter(facts.may_have, TRIGGERS)),
    )
