"""Enough GPUs took part."""

from harness.checks.check import ProcessCheck
from harness.result import Findings, Reason, failed, passed
from harness.rule_keys import Positive
from harness.run.facts import Facts
from harness.run.participants import chosen_devices, participants
from harness.text import counted, listed


class GpusCheck(ProcessCheck, frozen=True, kw_only=True):
    """At least so many GPUs took part."""

    key = "gpus"

    gpus: Positive

    def of_process(self, facts: Facts) -> Findings:
        """`--gpus` says which GPUs to judge, and proves nothing about how many the recording has."""
        took_part = participants(facts.run, facts.recordings, facts.host_ledgers, None)
        listed_gpus = {agent.index for recording in facts.recordings for agent in recording.agents}
        listed_gpus |= {one.gpu for recording in facts.recordings for one in recording.series if one.gpu is not None}
        if listed_gpus:
            gpus = [gpu for gpu in took_part.gpus if gpu in listed_gpus]
        else:
            gpus = list(took_part.gpus[: len(chosen_devices(facts.recordings))])
        names = f" ({listed(gpus, 8)})" if gpus else ""
        seen = f"{counted(len(gpus), 'GPU')}{names} took part, going {took_part.source}"
        if len(gpus) >= self.gpus:
            yield facts.participants.doubt or passed(seen)
        elif listed_gpus:
            yield failed(Reason.FLAT, f"{seen}; expected at least {self.gpus}", "enough-gpus")
        else:
            message = f"no GPU is listed or sampled; expected at least {self.gpus} to take part"
            yield failed(Reason.MISSING, message, "gpus-listed")
