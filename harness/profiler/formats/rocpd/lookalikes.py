"""Identifies SQLite files that are not rocpd databases."""

import sqlite3
from pathlib import Path

from harness.profiler.format import Lookalike
from harness.profiler.formats.rocpd.file import DatabaseFile
from harness.profiler.formats.rocpd.tables import Tables


def what_else(path: Path) -> Lookalike | None:
    """Describes a valid SQLite file that is not a rocpd database. Returns None for a rocpd or unreadable file."""
    try:
        tables = Tables(DatabaseFile(path))
    except sqlite3.Error:
        return None
    # This comes first, since both schemas have a rocpd_string.
    if {"rocpd_op", "rocpd_api"} <= set(tables.names) and not any(tables.suffixes):
        what = "a database of rocmProfileData (rpd), which is a different format from rocpd"
        return Lookalike(what, of_a_profiler=True, certain=True)
    if tables.suffixes:
        return None
    listed = f"tables {', '.join(tables.names[:6])}" if tables.names else "no tables"
    if {"HSA", "HIP", "KERN", "COPY", "OPS"} & set(tables.names):
        return Lookalike(f"a database of rocprof v1 ({listed}), not rocpd", of_a_profiler=True)
    return Lookalike(f"a SQLite database with {listed}, not rocpd")
