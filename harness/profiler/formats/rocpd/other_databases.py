"""Identifies SQLite files that are not rocpd databases."""

import sqlite3
from pathlib import Path

from harness.profiler.format import OtherFile
from harness.profiler.formats.rocpd.file import DatabaseFile
from harness.profiler.formats.rocpd.tables import Tables


def identify_other_database(path: Path) -> OtherFile | None:
    """Describes a valid SQLite file that is not a rocpd database. Returns None for a rocpd or unreadable file."""
    try:
        tables = Tables(DatabaseFile(path))
    except sqlite3.Error:
        return None
    # This comes first, since both schemas have a rocpd_string.
    if {"rocpd_op", "rocpd_api"} <= set(tables.names) and not any(tables.suffixes):
        what = "a database of rocmProfileData (rpd), which is a different format from rocpd"
        return OtherFile(what, is_profiler_output=True, certain=True)
    if tables.suffixes:
        return None
    listed = f"tables {', '.join(tables.names[:6])}" if tables.names else "no tables"
    if {"HSA", "HIP", "KERN", "COPY", "OPS"} & set(tables.names):
        return OtherFile(f"a database of rocprof v1 ({listed}), not rocpd", is_profiler_output=True)
    return OtherFile(f"a SQLite database with {listed}, not rocpd")
