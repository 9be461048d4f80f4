"""A cached property for objects that threads work on side by side, and whose columns may not fit in memory."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

from harness.memory import Spilled, is_too_large

T = TypeVar("T")


class cached_property(Generic[T]):
    """Before Python 3.12, that of `functools` holds one lock for all objects of a class while it computes."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return cast(T, self)
        name, known = self._compute.__name__, instance.__dict__
        if spilled := known.get(f"{name} in a file"):
            return cast(T, spilled.mapped())
        value: Any = self._compute(instance)
        if is_too_large(value):
            known[f"{name} in a file"] = Spilled(value)
        else:
            known[name] = value  # found there before this method, from now on
        return cast(T, value)
