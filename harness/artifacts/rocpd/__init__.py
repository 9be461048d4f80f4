"""rocpd databases, from rocprof-sys and rocprofv3."""

from harness.artifacts.rocpd.file import MAGIC
from harness.artifacts.rocpd.reader import read_database, what_else

__all__ = ["MAGIC", "read_database", "what_else"]
