"""Shrinking, grouping and flake rates, under made-up profilers whose faults are functions of the program."""

from itertools import count

from harness.fuzz import causes, plans
from harness.fuzz.program import Program, Target
from harness.fuzz.runner import Outcome
from harness.fuzz.shrinker import shrink
from harness.fuzz.space import Space
from harness.profiler.plan_step import PlanStep as Step
from harness.result import Finding, Status

TARGET = Target(gpus=2)
PROGRAMS = list(map(Space.of(7, TARGET, plans.FEATURES).program, range(200)))
LOCK = Program((Step("lock"),))
LOCK_WITH_NO_DATABASE = Program(LOCK.plan, (("USE_ROCPD", "OFF"),))


def has_region_in_a_thread(program):
    return any(one.is_inside(plans.THREADS) for one in plans.steps_of(program.plan, ["region"]))


def has_legacy_lock(program):
    return program.is_on("TRACE_LEGACY") and bool(plans.steps_of(program.plan, ["lock"]))


def profiler(**faults):
    """Each symptom shows in the programs that its function accepts."""

    def test(program):
        shown = (name for name, shows in faults.items() if shows(program))
        return Outcome(program, tuple(Finding(name, Status.FAIL, "") for name in shown))

    return test


def cases_of(test, failures=None, target=TARGET, most=causes.MAX_REDUCTIONS):
    failures = failures or [outcome for outcome in map(test, PROGRAMS) if outcome.faults]
    return causes.group(failures, lambda chosen: [causes.reduce(*one, test, target) for one in chosen], most)


def test_each_failing_program_ends_as_the_smallest_one():
    for fails, smallest in (
        (has_region_in_a_thread, Program((Step("thread", steps=(Step("region"),)),))),
        (has_legacy_lock, Program((Step("lock"),), (("TRACE_LEGACY", "ON"),))),
        (lambda one: plans.is_recursive(one.plan), Program((Step("region", steps=(Step("region"),)),))),
    ):
        assert {shrink(program, fails) for program in filter(fails, PROGRAMS)} == {smallest}


def test_numbers_shrink_too():
    program = Program((Step("print"), Step("thread", count=150, steps=(Step("spin"),))))
    assert shrink(program, lambda one: plans.thread_count(one.plan) >= 38).plan == (Step("thread", count=38),)


def test_one_cause_with_two_symptoms_is_one_case():
    test = profiler(lost=has_legacy_lock, odd=lambda one: has_legacy_lock(one) and one.is_on("PROFILE"))
    [case] = cases_of(test)
    assert len(case.failures) == sum(map(has_legacy_lock, PROGRAMS)) > 5
    assert (case.is_reduced, case.is_flaky) == (True, False)


def test_one_check_that_fails_in_two_ways_on_one_plan_is_one_case():
    def test(program):
        invariant = "in-database" if program.is_on("USE_ROCPD") else "in-trace"
        lost = Finding("calls", Status.FAIL, "", invariant=invariant)
        return Outcome(program, (lost,) if plans.steps_of(program.plan, ["lock"]) else ())

    assert [case.outcome.program for case in cases_of(test, [test(one) for one in (LOCK, LOCK_WITH_NO_DATABASE)])] == [
        LOCK
    ]


def test_a_simpler_step_keeps_the_size_that_matters():
    def has_large_copy(program):
        return any(one.step.do.startswith("copy") and one.step.bytes > 10**6 for one in plans.walk(program.plan))

    program = Program((Step("copy-to-peer", bytes=2**20),))
    assert shrink(program, has_large_copy).plan == (Step("copy-to-gpu", bytes=2**20),)


def test_two_causes_with_one_symptom_are_two_cases():
    cases = cases_of(profiler(crash=lambda one: has_legacy_lock(one) or has_region_in_a_thread(one)))
    assert sorted(case.outcome.program.plan[0].do for case in cases) == ["lock", "thread"]


def test_a_known_defect_does_not_hide_a_new_failure_of_the_same_program():
    def test(program):
        known = Finding("regions", Status.FAIL, "", defect="recursion-stored-once")
        return Outcome(program, (known, *profiler(crash=has_legacy_lock)(program).faults))

    assert {case.symptom: case.defect for case in cases_of(test)} == {
        "recursion-stored-once": "recursion-stored-once",
        "crash": None,
    }


def test_shrinking_does_not_walk_into_a_known_defect():
    program = Program((Step("thread", steps=(Step("region"),)),), (("TRACE_LEGACY", "ON"), ("CI", "OFF")))
    test = profiler(crash=has_region_in_a_thread)
    [case] = cases_of(test, [test(program)], Target(avoided=frozenset({"threads-on-one-track"})))
    assert case.outcome.program.settings == (("TRACE_LEGACY", "ON"),)


def test_a_flaky_failure_is_shrunk_and_has_its_rate():
    launches = count()
    [case] = cases_of(profiler(crash=lambda one: has_legacy_lock(one) and next(launches) % 2))
    assert case.outcome.program.plan == (Step("lock"),)
    assert (case.is_flaky, case.shown, case.launches) == (True, 5, 10)


def test_a_failure_that_never_returns_is_still_reported():
    [case] = cases_of(profiler(), [profiler(crash=bool)(PROGRAMS[0])])
    assert (case.outcome.program, case.shown, case.launches, case.is_reduced) == (PROGRAMS[0], 0, 10, False)


def test_past_the_limit_each_symptom_is_reported_as_it_is():
    cases = cases_of(profiler(lost=has_legacy_lock, crash=has_region_in_a_thread), most=1)
    assert {case.symptom for case in cases} == {"lost", "crash"}
    assert [case.is_reduced for case in cases] == [True, False]
