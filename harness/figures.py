"""What the labels of a measurement mean, and how a figure is put into words."""

from collections.abc import Iterable

from harness.result import Measured, Measurement

PLACES = ("gpu", "source", "destination", "rank")
"""The labels that say where a figure is from. Figures that differ in no other are peers."""

_TELLING = ("executor", "precision", "mode")
_COSTS = ("s", "ms", "µs", "us", "ns", "x")

Key = tuple[str, str, tuple[tuple[str, str], ...]]


def identity(figure: Measurement) -> Key:
    """The same for that figure in any run."""
    return figure.name, figure.unit, tuple(sorted(figure.labels.items()))


def kind(figure: Measurement) -> Key:
    """The same for its peers."""
    return figure.name, figure.unit, tuple(sorted(item for item in figure.labels.items() if item[0] not in PLACES))


def is_peak(figure: Measurement) -> bool:
    """GPUs that rest between rounds drop their clocks, so such a run says little about their speed."""
    return figure.labels.get("load") != "resting"


def higher_is_better(figure: Measurement) -> bool:
    return figure.unit not in _COSTS


def usual(values: Iterable[float]) -> float:
    """What healthy ones reach: the upper quartile. One slow GPU of three slows most links, and so the median."""
    ordered = sorted(values)
    return ordered[len(ordered) * 3 // 4]


def title(figure: Measurement) -> str:
    """`link_bandwidth (DMA)`."""
    telling = ", ".join(figure.labels[label] for label in _TELLING if label in figure.labels)
    return f"{figure.name} ({telling})" if telling else figure.name


def amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}".rstrip() if abs(value) >= 1000 else f"{value:.3g} {unit}".rstrip()


def place(figure: Measured) -> str:
    """`GPU 2 to GPU 3`, `GPU 2`, `rank 1` or nothing. A GPU with no number goes by its PCI address."""

    def end(label: str, gpu: int | None) -> str:
        return figure.labels.get(label, "") if gpu is None else f"GPU {gpu}"

    if "source" in figure.labels:
        return f"{end('source', figure.gpu)} to {end('destination', figure.peer)}"
    return end("gpu", figure.gpu) or (f"rank {figure.labels['rank']}" if "rank" in figure.labels else "")
