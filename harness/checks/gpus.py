"""Enough GPUs took part."""

from harness.checks.finding import Findings, counted, failed, listed, passed
from harness.checks.participants import chosen_devices, participants
from harness.checks.scope import Scope
from harness.result import Reason
from harness.ruleset.model import GpusCheck


def check_gpus(rule: GpusCheck, scope: Scope) -> Findings:
    """`--gpus` says which GPUs to judge, and proves nothing about how many the recording has."""
    took_part = participants(scope.run, scope.recordings, scope.host_ledgers, None)
    listed_gpus = {agent.index for recording in scope.recordings for agent in recording.agents}
    listed_gpus |= {one.gpu for recording in scope.recordings for one in recording.series if one.gpu is not None}
    if listed_gpus:
        gpus = [gpu for gpu in took_part.gpus if gpu in listed_gpus]
    else:
        gpus = list(took_part.gpus[: len(chosen_devices(scope.recordings))])
    names = f" ({listed(gpus, 8)})" if gpus else ""
    seen = f"{counted(len(gpus), 'GPU')}{names} took part, going {took_part.source}"
    if len(gpus) >= rule.gpus:
        yield scope.participants.doubt or passed(seen)
    elif listed_gpus:
        yield failed(Reason.FLAT, f"{seen}; expected at least {rule.gpus}")
    else:
        yield failed(Reason.MISSING, f"no GPU is listed or sampled; expected at least {rule.gpus} to take part")
