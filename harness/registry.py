"""Discovers the classes for formats, tools and kinds of check, so that a new module needs no registration."""

import pkgutil
from importlib import import_module
from typing import TypeVar

T = TypeVar("T")


def classes_in(package: str, base: type[T]) -> list[type[T]]:
    """Returns the subclasses of `base` that the package's modules define, ordered by module name."""
    found = []
    for name in sorted(entry.name for entry in pkgutil.iter_modules(import_module(package).__path__)):
        module = import_module(f"{package}.{name}")
        for member in vars(module).values():
            if isinstance(member, type) and member.__module__ == module.__name__ and issubclass(member, base):
                found.append(member)
    return found
