"""Programs and settings from fixed seeds. Nothing is launched."""

import json
from itertools import combinations, product
from random import Random
from typing import get_args

import pytest
from msgspec.structs import replace
from support import rule_file as users_rule_file
from support import run

from harness import ruleset
from harness.errors import UsageError
from harness.fuzz import plans
from harness.fuzz.avoidance import TRIGGERS
from harness.fuzz.program import Program, Target, rule_file
from harness.fuzz.settings import pairwise
from harness.fuzz.space import Space
from harness.profiler.known_defects import DEFECTS
from harness.profiler.plan_step import Action
from harness.profiler.plan_step import PlanStep as Step

EVERYTHING = Target(gpus=4)
OF_1_4 = Target(gpus=4, avoided=frozenset(name for name in TRIGGERS if DEFECTS[name].affects("1.4.0")))


def programs(target, count, seed=1, features=plans.FEATURES):
    return list(map(Space.of(seed, target, features).program, range(count)))


@pytest.fixture(scope="module")
def unrestricted():
    return programs(EVERYTHING, 600)


def test_a_seed_fixes_the_programs(unrestricted):
    assert programs(EVERYTHING, 20) == unrestricted[:20]
    assert not set(programs(EVERYTHING, 20, seed=2)) & set(unrestricted)


def test_every_feature_and_step_is_generated(unrestricted):
    assert set().union(*(plans.features_of(one.plan) for one in unrestricted)) == set(plans.FEATURES)
    actions = {placed.step.do for one in unrestricted for placed in plans.walk(one.plan)}
    assert actions == set(get_args(Action)) - {"traced-lock"}  # a rule file has it in place of `lock`


@pytest.mark.parametrize("features", [{"regions", "locks"}, {"copies", "events"}])
def test_only_the_chosen_features_are_used(features):
    assert set().union(*(plans.features_of(one.plan) for one in programs(EVERYTHING, 40, 1, features))) == features


def test_known_defects_are_provoked_only_on_request(unrestricted):
    def provoked(some):
        return {name for name in OF_1_4.avoided for one in some if TRIGGERS[name](one, OF_1_4)}

    # One needs a machine with no GPU, and the other needs four settings at once, which pairs do not promise.
    assert provoked(unrestricted) >= OF_1_4.avoided - {"no-cpu-agent", "xgmi-labelled-bytes"}
    avoiding = programs(OF_1_4, 600)
    assert provoked(avoiding) == set()
    recursive = [one for one in avoiding if plans.is_recursive(one.plan)]
    assert recursive and all(one.is_on("TRACE_LEGACY") and one.formats == ["perfetto"] for one in recursive)


MARKED_THREAD = Step("thread", steps=(Step("region"),))
GPU_THREADS = {count: Step("thread", count=count, steps=(Step("kernel"),)) for count in (3, 4)}
LOCKING_THREADS = Step("thread", count=3, steps=(Step("lock"),))
TRACED_LOCKS = (("TRACE_THREAD_LOCKS", "ON"), ("PROFILE", "ON"))


@pytest.mark.parametrize(
    ("defect", "provoking", "harmless"),
    [
        ("threads-on-one-track", Program((MARKED_THREAD,)), Program((MARKED_THREAD,), (("TRACE_LEGACY", "ON"),))),
        ("ended-thread-named", Program((MARKED_THREAD,) * 2), Program((replace(MARKED_THREAD, count=2),))),
        ("thread-limit-stalls", Program((Step("thread", count=40, times=3),)), Program((Step("thread", count=40),))),
        ("children-unrecorded", Program((Step("fork", steps=(Step("region"),)),)), Program((Step("fork"),))),
        ("kernel-given-to-other-thread", Program((GPU_THREADS[4],)), Program((GPU_THREADS[3],))),
        *((defect, Program((Step("thread", steps=(LOCKING_THREADS,)),), TRACED_LOCKS),
           Program((LOCKING_THREADS,), TRACED_LOCKS))
          for defect in ("concurrent-threads-missed", "thread-exit-crashes")),
        ("names-demangled", Program((Step("region", "w"),)), Program((Step("region", "w"),), (("PROFILE", "OFF"),))),
    ],
)  # fmt: skip
def test_a_defects_workaround_stays_in_the_campaign(defect, provoking, harmless):
    assert TRIGGERS[defect](provoking, OF_1_4) and not TRIGGERS[defect](harmless, OF_1_4)


def test_every_two_values_meet_unless_they_are_forbidden_together():
    factors = {name: [None, "1", "2"] for name in "ABCDEF"}
    forbidden = {("A", "1"), ("B", "2")}
    rows = [dict(row) for row in pairwise(Random(1), factors, lambda row: not forbidden <= set(row))]
    for first, second in combinations(factors, 2):
        expected = set(product(factors[first], factors[second])) - ({("1", "2")} if first + second == "AB" else set())
        assert {(row.get(first), row.get(second)) for row in rows} == expected
    assert len(rows) < 25  # of 729 combinations


def test_features_that_cannot_give_a_program_are_a_wrong_call():
    with pytest.raises(UsageError, match="add the feature regions or kernels"):
        programs(Target("rocprofv3"), 1, features=["locks"])


def test_a_rule_file_carries_its_plan(tmp_path, unrestricted):
    for program in unrestricted[:12]:
        (tmp_path / "rules.json").write_text(json.dumps(rule_file(program, EVERYTHING)))
        [rules] = ruleset.load([tmp_path / "rules.json"])
        assert plans.size(rules.preset.plan) == plans.size(program.plan)
        assert rules.preset.workload == ("plan" if plans.gpus_needed(program.plan) else "cpu/plan")


def test_a_wrong_step_in_a_rule_file_is_named(tmp_path):
    plan = [{"do": "thread", "steps": [{"do": "kernal"}]}]
    with pytest.raises(UsageError, match=r'run.plan\[0\].steps\[0\].do: unknown value "kernal"; did you mean "kernel"'):
        ruleset.load([users_rule_file(tmp_path, run={"workload": "plan", "plan": plan}, include=["integrity"])])


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--features kernals", 'did you mean "kernels"'), ("--count 1 --time 1", "either --count or --time")],
)
def test_a_wrong_call(flags, message):
    done = run("rocprof-harness", "fuzz", *flags.split())
    assert done.returncode == 2 and message in done.stderr
