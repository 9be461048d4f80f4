"""Reads the rocpd databases of rocprof-sys and rocprofv3."""

from pathlib import Path

from harness.profiler.format import Format, Member, OtherFile, Progress
from harness.profiler.formats.rocpd.file import MAGIC
from harness.profiler.formats.rocpd.members import members_of
from harness.profiler.formats.rocpd.other_databases import identify_other_database
from harness.profiler.formats.rocpd.reader import read_database
from harness.profiler.recording import Recording


class Rocpd(Format):
    name = "rocpd"
    title = "rocpd database"
    noun = "database"
    file_names = r"(.*rocpd.*|.*_results)\.db"
    signature = MAGIC
    suffix = ".db"
    switch = "ROCPROFSYS_USE_ROCPD"

    def claims(self, path: Path, head: bytes) -> bool:
        return head.startswith(MAGIC)

    def identify_other(self, path: Path) -> OtherFile | None:
        return identify_other_database(path)

    def read(self, path: Path, progress: Progress | None, *, columns: bool) -> Recording:
        return read_database(path, columns=columns)

    def members(self, path: Path) -> list[Member]:
        return members_of(path)

    def read_member(self, path: Path, member: Member, *, columns: bool) -> Recording:
        return read_database(path, member.key, columns=columns)
