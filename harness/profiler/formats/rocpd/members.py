"""Lists the processes in a database.

`rocpd merge` copies each process's tables into one file, keeping their suffixes.
"""

import sqlite3
from collections import Counter
from pathlib import Path

from harness.profiler.format import Member
from harness.profiler.formats.rocpd.file import DatabaseFile
from harness.profiler.formats.rocpd.tables import Tables


def members_of(path: Path) -> list[Member]:
    """Returns the processes in a database.

    The list is empty if the file is too damaged to show them. The damage is reported later, when the file is read.
    """
    try:
        file = DatabaseFile(path)
        suffixes = [] if file.truncation() else Tables(file).suffixes
    except (sqlite3.Error, UnicodeDecodeError):
        return []
    if len(suffixes) < 2:
        return list(map(Member, suffixes))
    owners = [_owner(Tables(file, suffix)) for suffix in suffixes]
    pids, on_hosts = Counter(pid for pid, _ in owners), Counter(owners)
    members = []
    for suffix, (pid, host) in zip(suffixes, owners, strict=True):
        title = f"process {pid}" if pids[pid] == 1 else f"process {pid} on {host}"
        members.append(Member(suffix, title if pid and on_hosts[pid, host] == 1 else f"tables *{suffix}", pid, host))
    return sorted(members, key=lambda member: (member.host or "", member.pid or 0))


def _owner(tables: Tables) -> tuple[int | None, str | None]:
    try:
        pids = tables.rows("info_process", "pid", where="typeof(pid) = 'integer'")
        hosts = tables.rows("info_node", "CAST(hostname AS TEXT)")
    except sqlite3.Error:
        return None, None
    return pids[0][0] if pids else None, hosts[0][0] if hosts else None
