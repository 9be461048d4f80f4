"""Enough GPUs took part."""

from harness.checks.finding import Findings, counted, failed, listed, passed
from harness.checks.scope import Scope
from harness.result import Reason
from harness.ruleset.model import GpusCheck


def check_gpus(rule: GpusCheck, scope: Scope) -> Findings:
    took_part = scope.participants
    names = f" ({listed(took_part.gpus, 8)})" if took_part.gpus else ""
    seen = f"{counted(len(took_part.gpus), 'GPU')}{names} took part, going {took_part.source}"
    if len(took_part.gpus) >= rule.gpus:
        yield took_part.doubt or passed(seen)
    elif any(r.agents or any(series.gpu is not None for series in r.series) for r in scope.recordings):
        yield failed(Reason.FLAT, f"{seen}; expected at least {rule.gpus}")
    else:
        yield failed(Reason.MISSING, f"no GPU is listed or sampled; expected at least {rule.gpus} to take part")
