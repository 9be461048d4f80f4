"""Sweeps a sample of a recording's generated faults, since a complete sweep takes minutes."""

import random

from harness import ruleset
from harness.checks.policy import Policy
from harness.options import Options
from harness.simulate.score import SURVIVING
from harness.simulate.sweep.trials import sweep


def swept(rules, folder, choose):
    return sweep(ruleset.load([rules]), folder, choose, None, Policy(Options()), lambda *_: None)


def survivors_in_a_sample(rules, folder, size):
    """Returns the unexplained survivors among `size` faults, which are the same faults in every test run.

    Faults that have an explanation are left out of the sample, because they could not fail the test.
    """

    def choose(explanations):
        names = [name for name, explanation in explanations.items() if not explanation]
        assert len(names) >= size
        return sorted(names, key=lambda name: random.Random(folder.name + name).random())[:size]

    return [trial.fault for trial in swept(rules, folder, choose).having(*SURVIVING)]
