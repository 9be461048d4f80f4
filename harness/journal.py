"""Makes sure that SQLite can safely open the journal and WAL files beside a database.

A rollback journal can end with the path of a super-journal, which is a file that coordinates a transaction over several
databases. After a rollback, SQLite deletes the file at that path, wherever it is. No profiler writes a journal that
names a super-journal.
"""

import os
import stat
from pathlib import Path

from harness.errors import UsageError
from harness.files import why_not_to_read

_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")
_MAGIC_BY_SUFFIX = {"-wal": (b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83"), "-journal": (_JOURNAL_MAGIC,)}


def pending_changes(database: Path) -> dict[str, Path]:
    """Returns the journal and WAL files that SQLite would apply to the database, keyed by their suffixes."""
    real, found = database.resolve(), {}
    for suffix, magics in _MAGIC_BY_SUFFIX.items():
        if os.path.isfile(path := Path(f"{real}{suffix}")):  # noqa: PTH113 (Path.is_file raises on an over-long name)
            with path.open("rb") as file:
                if not file.read(len(_JOURNAL_MAGIC)).startswith(magics):
                    continue
            if cause := why_not_to_read(path, real.parent):
                raise UsageError(f"{path}: {cause}")
            found[suffix] = path
    return found


def forget_super_journal(copy: Path) -> None:
    """Removes any reference to a super-journal from the journal of a copied database.

    Otherwise, opening the copy would make SQLite delete the file that the journal refers to.
    """
    if _names_a_super_journal(journal := Path(f"{copy}-journal")):
        with journal.open("r+b") as file:
            file.seek(-len(_JOURNAL_MAGIC), os.SEEK_END)
            file.write(bytes(len(_JOURNAL_MAGIC)))


def refuse_unsafe_journals(database: Path) -> None:
    """Raises UsageError if opening the database in place could make SQLite write or delete an unrelated file."""
    real = os.path.realpath(database)
    for path in (Path(real + suffix) for suffix in ("-journal", "-wal", "-shm")):
        try:
            status = path.lstat()
        except OSError:
            continue
        if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
            raise UsageError(f"{path}: expected a regular file, found a symbolic link, a hard link or a special file")
    if _names_a_super_journal(journal := Path(f"{real}-journal")):
        raise UsageError(
            f"{journal}: this journal names another file, which SQLite would delete on opening {database}. "
            "The database was therefore not opened. The journal was not written by rocprof-harness"
        )


def _names_a_super_journal(journal: Path) -> bool:
    try:
        with journal.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - len(_JOURNAL_MAGIC), 0))
            return file.read(len(_JOURNAL_MAGIC)) == _JOURNAL_MAGIC
    except OSError:  # SQLite cannot read it either
        return False
