"""What a check yields. The engine adds the check's id and the file."""

from collections.abc import Iterable, Iterator
from typing import Any

from harness.result import CheckResult, Reason, Status

Findings = Iterator[CheckResult]


def passed(message: str) -> CheckResult:
    return CheckResult("", Status.PASS, message)


def failed(reason: Reason, message: str, **where: Any) -> CheckResult:
    return CheckResult("", Status.FAIL, message, reason, **where)


def warned(reason: Reason, message: str, **where: Any) -> CheckResult:
    return CheckResult("", Status.WARN, message, reason, **where)


def skipped(reason: Reason, message: str, **where: Any) -> CheckResult:
    return CheckResult("", Status.SKIP, message, reason, **where)


def faults_or(faults: Iterable[CheckResult], otherwise: str | None) -> Findings:
    """With nothing to say of a pass, the check looked at nothing and is not applied."""
    yield from list(faults) or ([passed(otherwise)] if otherwise else [])


def number(value: float, unit: str = "") -> str:
    exact = abs(value) < 2**53 and value == int(value)
    return f"{f'{int(value):,}' if exact else f'{value:,.6g}'} {unit}".rstrip()


def counted(count: float, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + ("es" if noun.endswith(("s", "ch")) else "s")
    return f"{count:,.0f} {noun if count == 1 else plural}"


def seconds(nanoseconds: float) -> str:
    return f"{nanoseconds / 1e9:,.2f} s" if abs(nanoseconds) >= 1e8 else f"{nanoseconds / 1e6:.3g} ms"


def listed(items: Iterable[object], most: int = 4) -> str:
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")
