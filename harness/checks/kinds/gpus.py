"""The `gpus` check: the program used enough GPUs."""

from harness.checks.check import ProcessCheck
from harness.result import Findings, Reason, failed, passed
from harness.rule_keys import Positive
from harness.run.facts import Facts
from harness.run.participants import chosen_devices, participants
from harness.text import counted, listed


class GpusCheck(ProcessCheck, frozen=True, kw_only=True):
    """Checks that the program used at least a given number of GPUs."""

    key = "gpus"

    gpus: Positive
    """The minimum number of GPUs that the program must have used."""

    def of_process(self, facts: Facts) -> Findings:
        """Counts the GPUs that the program used.

        `--gpus` is ignored here, because naming a GPU on the command line does not prove that it exists.
        """
        used = participants(facts.run, facts.recordings, facts.host_ledgers, None)
        listed_gpus = {agent.index for recording in facts.recordings for agent in recording.agents}
        listed_gpus |= {one.gpu for recording in facts.recordings for one in recording.series if one.gpu is not None}
        if listed_gpus:
            gpus = [gpu for gpu in used.gpus if gpu in listed_gpus]
        else:
            gpus = list(used.gpus[: len(chosen_devices(facts.recordings))])
        names = f": {listed(gpus, 8)}" if gpus else ""
        used_gpus = f"{counted(len(gpus), 'GPU')}{names} (counted {used.source})"
        if len(gpus) >= self.gpus:
            yield facts.participants.warning or passed(f"The program used {used_gpus}")
        elif listed_gpus:
            yield failed(
                Reason.FLAT,
                f"Expected the program to use at least {counted(self.gpus, 'GPU')}, but it used {used_gpus}",
                "enough-gpus",
            )
        else:
            message = (
                f"Expected the program to use at least {counted(self.gpus, 'GPU')}, but no GPU is listed or sampled"
            )
            yield failed(Reason.MISSING, message, "gpus-listed")
