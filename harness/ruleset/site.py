"""A site profile: what a kind of machine must have, and which failures are known there."""

from __future__ import annotations

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from harness.ruleset.source import Source

SCHEMA = Path(__file__).with_name("site.schema.json")


@dataclass(frozen=True)
class KnownFailure:
    check: str
    reason: str
    rules: str = "*"
    host: str | None = None
    gpu: int | None = None


@dataclass(frozen=True)
class Site:
    name: str
    gpus: int = 0
    arch: str | None = None
    xgmi_peers: int = 0
    profiler: str | None = None
    rocm: str | None = None
    capabilities: tuple[str, ...] = ()
    known_failures: tuple[KnownFailure, ...] = ()


def load_site(path: Path) -> Site:
    source = Source.read(path)
    source.hold_to(SCHEMA)
    stated = _fields_of(Site, source.document)
    if not any(stated.values()) and "gpus" not in stated:
        raise source.error((), "the profile demands nothing; `rocprof-harness doctor --write-site FILE` starts one")
    stated["capabilities"] = tuple(stated.get("capabilities", ()))
    known = stated.get("known_failures", ())
    stated["known_failures"] = tuple(KnownFailure(**_fields_of(KnownFailure, entry)) for entry in known)
    return Site(path.name, **stated)


def _fields_of(kind: type, document: dict[str, Any]) -> dict[str, Any]:
    return {field.name: document[field.name] for field in fields(kind) if field.name in document}
