"""Generates a random plan. Each step creates the resources it needs, so a plan stays valid when any step is removed."""

from collections.abc import Collection, Sequence
from random import Random

from msgspec.structs import replace

from harness.fuzz import plans
from harness.fuzz.plans import Plan
from harness.profiler.plan_step import Action, NamedStream, PlanStep

MANGLED_NAMES = ("w", "f", "_Z5solvev")
AWKWARD_NAMES = (
    *("two words", " padded ", "", "it's", 'say "hello"', "100%s%n", "{0} {}", "left,right;both", "one|two:three"),
    *("src/io\\file.cpp:42", "tab\there", "two\nlines", "größe_数据_🚀", "<html> & </html>", "[rank 0]", "long_" * 250),
    *("operator<<(std::ostream&, Matrix const&)", "Kokkos::View<double**>::init [grid]", "aten::conv2d, seq = 12"),
    *MANGLED_NAMES,
)
MAX_EXECUTIONS, MAX_GPU_EXECUTIONS = 1500, 60
"""The limits on how many steps a generated program executes: in total, and of the steps that call HIP.

The second limit is much lower because HIP calls are slow on the emulator.
"""

_MAX_DEPTH = 4
_OUTERMOST_ONLY = (*plans.CHILDREN, "pause", "graph", "leave-thread")
_HAVE_NESTED_STEPS = (*plans.RANGES, *plans.THREADS, *plans.CHILDREN, *plans.GPU_FEATURES["allocations"])
_KERNELS = plans.GPU_FEATURES["kernels"]
_SMALL_COPIES = (1, 100, 4096)
"""Sizes for the copies that HIP performs with a kernel, which are small copies and all copies within one GPU.

The emulator runs that kernel at only 0.6 MB/s.
"""
_LARGE_COPIES = (65536, 1 << 20, (1 << 20) + 4)
_ROW_WIDTHS = (1, 101, 1025)
"""Row widths for 2D copies.

They are odd numbers so that HIP avoids the copy engine's rectangle packet, which the emulator does not implement.
"""


def generate(random: Random, features: Collection[str], gpus: int) -> Plan:
    """Returns a random plan that uses only the given features and the features that they depend on."""
    generator = _StepGenerator(random, features, gpus if "multi-gpu" in features else 1)
    actions = list(dict.fromkeys(action for name, own in plans.FEATURES.items() if name in features for action in own))
    endings = [action for action in actions if action in plans.ENDINGS]
    plan = generator.steps([*(action for action in actions if action not in endings), "spin"], (), most=6)
    if endings and random.random() < 0.5:
        ending = random.choice(endings)
        plan += (PlanStep(ending, status=random.choice((0, 0, 3)) if ending == "exit" else 0),)
    return plan


def is_quick(plan: Plan) -> bool:
    on_gpu = sum(one.runs for one in plans.steps_of(plan, plans.ON_GPU))
    return sum(one.runs for one in plans.walk(plan)) <= MAX_EXECUTIONS and on_gpu <= MAX_GPU_EXECUTIONS


class _StepGenerator:
    def __init__(self, random: Random, features: Collection[str], gpus: int) -> None:
        self.random, self.features, self.gpus = random, features, gpus

    def steps(self, actions: Sequence[Action], around: Plan, most: int) -> Plan:
        count = self.random.randint(1, most)
        return tuple(self._step(self.random.choice(actions), actions, around) for _ in range(count))

    def _step(self, action: Action, actions: Sequence[Action], around: Plan) -> PlanStep:
        choose = self.random.choice
        step = PlanStep(action, times=choose((1, 1, 1, 2, 3)))
        if action in plans.REGIONS:
            step = replace(step, name=self._name(around), times=choose((1, 1, 2, 5, 40)))
        elif action in plans.THREADS:
            step = replace(step, count=choose((1, 8, 40, 150) if "many-threads" in self.features else (1, 1, 2, 3)))
        elif action == "spin":
            step = replace(step, microseconds=100 if around else choose((100, 2000, 30_000)))
        elif action in plans.ON_GPU:
            step = self._on_gpu(step, around)
        if inner := self._actions_inside(action, actions, len(around)):
            step = replace(step, steps=self.steps(inner, (*around, step), most=3))
        return step

    def _actions_inside(self, action: Action, actions: Sequence[Action], depth: int) -> Sequence[Action]:
        if action in plans.GRAPHS:
            return _KERNELS
        if action == "pause":  # not every profiler version pauses the regions of the user API
            return ["roctx-range", *(one for one in actions if one in (*_KERNELS, "copy-to-gpu"))]
        may_be_empty = action not in plans.THREADS
        if action not in _HAVE_NESTED_STEPS or depth >= _MAX_DEPTH or (may_be_empty and self.random.random() < 0.4):
            return ()
        barred = {*_OUTERMOST_ONLY, *(plans.ON_GPU if action in plans.CHILDREN else ())}
        return [one for one in actions if one not in barred]

    def _name(self, around: Plan) -> str:
        outer = [step.name for step in around if step.do in plans.REGIONS]
        if outer and "recursion" in self.features and self.random.random() < 0.5:
            return self.random.choice(outer)
        names = AWKWARD_NAMES if "names" in self.features and self.random.random() < 0.5 else plans.PLAIN_NAMES
        return self.random.choice([name for name in names if name not in outer])

    def _on_gpu(self, step: PlanStep, around: Plan) -> PlanStep:
        choose, action = self.random.choice, step.do
        if not (around and around[-1].do in plans.GRAPHS):
            step = replace(step, gpu=self.random.randrange(self.gpus), stream=self._stream(action))
        if action in _KERNELS:
            blocks = choose(((1, 1, 1), (3, 1, 1), (2, 1, 3)))
            return replace(step, blocks=blocks, threads=choose(((1, 1, 1), (64, 1, 1), (65, 1, 1), (4, 3, 2))))
        if action in plans.GRAPHS:
            return replace(step, count=choose((1, 2, 3)))
        if action == "copy-to-peer":
            peer = choose([gpu for gpu in range(self.gpus) if gpu != step.gpu])
            return replace(step, peer=peer, bytes=choose((4096, *_LARGE_COPIES)))
        if action.startswith("copy-2d"):
            return replace(step, bytes=choose(_ROW_WIDTHS), rows=choose((1, 3, 8)))
        if action in ("copy-within-gpu", "memset"):
            return replace(step, bytes=choose(_SMALL_COPIES))
        if action.endswith("pageable"):  # HIP may do a small pageable copy on the CPU, which leaves no record
            return replace(step, bytes=choose(_LARGE_COPIES))
        if action.startswith(("copy", "blocking-copy", "allocate")):
            return replace(step, bytes=choose((*_SMALL_COPIES, *_LARGE_COPIES)))
        return step

    def _stream(self, action: Action) -> int | NamedStream:
        streams: list[int | NamedStream] = [0, 0, 1, 2]
        if "null-stream" in self.features:
            streams += ["blocking"] if action in ("graph", "destroy-stream") else ["blocking", "null", "null"]
        return self.random.choice(streams)
