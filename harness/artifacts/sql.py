"""Users' SQL on a recording: read-only, and bounded in time and size."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Sql:
    connect: Callable[[str], sqlite3.Connection]
    """Gives a new connection, which holds at least the tables that this statement reads."""
