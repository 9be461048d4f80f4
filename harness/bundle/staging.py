"""Finds the private texts in a run's files, and writes copies of the files with those texts erased."""

import mmap
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness.bundle import compression, database, stored
from harness.bundle.contents import Entry, Kind
from harness.bundle.eraser import Eraser
from harness.bundle.privacy import Privacy, Private, in_free_text
from harness.bundle.stored import Command, Stored
from harness.journal import pending_changes
from harness.run.unpacking import NOWHERE

PLACEHOLDER = "rocprof-harness left this file out of the bundle.\n"
_EVENTS = (Kind.DATABASE, Kind.TRACE, Kind.RECORDS)


class Stage:
    """Fills a folder with the bundle's files. It can be filled again with a different set of texts erased."""

    def __init__(self, folder: Path, entries: Sequence[Entry], privacy: Privacy) -> None:
        self.folder, self._entries, self._privacy = folder, entries, privacy
        self.private: dict[str, Private] = {}
        self.blanked: set[Path] = set()
        """The databases that are too damaged to be searched for secrets, and are overwritten with zeros."""
        self._texts_by_run: dict[Path | None, set[str]] = {}
        self._gzip_ends: dict[Path, compression.GzipEnd | None] = {}
        self._has_raw_copies = False

    def find_private_texts(self) -> None:
        self._copy_all()
        for entry in self._entries:
            self.add_private(self._private_in(entry), entry.run)

    def add_private(self, found: Iterator[Private], run: Path | None = None) -> None:
        for one in found:
            if one.text not in self.private or one.is_certain:
                self.private[one.text] = one
            self._texts_by_run.setdefault(run, set()).add(one.text)

    def write(self, texts: set[str]) -> set[str]:
        """Writes the bundle's copies of the run's files, with the strings in `texts` erased.

        It returns those strings that also occurred outside environments and command lines, for example in a kernel's
        name. Erasing those strings may change the results of the checks.
        """
        if not self._has_raw_copies:
            self._copy_all()
        self._has_raw_copies = False
        everywhere = Eraser(self._privacy, texts)
        # Searching each recording for every node's texts would take time quadratic in the number of nodes.
        common = self._texts_by_run.get(None, set())
        by_run = {run: Eraser(self._privacy, (own | common) & texts) for run, own in self._texts_by_run.items()}
        for entry in self._entries:
            self._erase(entry, by_run.get(entry.run, everywhere) if entry.kind in _EVENTS else everywhere)
        for entry in sorted(self._entries, key=lambda entry: -len(entry.name.parts)):
            if (name := everywhere.erased_text(entry.name.name)) != entry.name.name and len(entry.name.parts) > 1:
                (path := self.folder / entry.name).rename(path.with_name(name))
        return everywhere.found.union(*(eraser.found for eraser in by_run.values()))

    def _copy_all(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        for entry in self._entries:
            copy = self.folder / entry.name
            (copy if entry.kind is Kind.FOLDER else copy.parent).mkdir(parents=True, exist_ok=True)
            self._copy(entry, copy)
        self._has_raw_copies = True

    def _copy(self, entry: Entry, copy: Path) -> None:
        if entry.kind is Kind.UNREADABLE:
            copy.symlink_to(NOWHERE)
        elif entry.kind is Kind.UNKNOWN:
            copy.write_text(PLACEHOLDER if entry.source.stat().st_size else "")
        elif entry.kind is Kind.TRACE:
            self._gzip_ends[entry.name] = compression.copy_inflated(entry.source, copy)
            with _mapped(copy) as content:
                is_compressed = compression.has_compressed_packets(content)
            if is_compressed:
                compression.inflate_packets(copy, entry.source)
        elif entry.kind is Kind.DATABASE:
            for suffix, file in {"": entry.source, **pending_changes(entry.source)}.items():
                shutil.copyfile(file, f"{copy}{suffix}")
            if not database.apply_journal(copy):
                self._blank(entry)
        elif entry.kind is not Kind.FOLDER:
            shutil.copyfile(entry.source, copy)

    def _blank(self, entry: Entry) -> None:
        database.blank(self.folder / entry.name)
        self.blanked.add(entry.name)

    def _private_in(self, entry: Entry) -> Iterator[Private]:
        copy = self.folder / entry.name
        found: list[Stored] = []
        if entry.kind is Kind.DATABASE and entry.name not in self.blanked:
            self._privacy.format_texts.add(database.schema_of(copy))
            found = database.stored_in(copy)
        elif entry.kind in (Kind.TRACE, Kind.RECORDS, Kind.TEXT):
            with _mapped(copy) as content:
                found = _stored_in(content, entry)
                if entry.kind is Kind.TEXT:
                    found += stored.in_lines(content)
                    text, origin = stored.decoded(content[:]), f"a text in {entry.name.name}"
                    yield from in_free_text(text, origin, with_short_ones=entry.name.suffix != ".json")
        for one in found:
            if isinstance(one, Command):
                yield from self._privacy.in_command(one.arguments)
            else:
                yield from self._privacy.in_variable(one.name, one.text.value)

    def _erase(self, entry: Entry, eraser: Eraser) -> None:
        copy = self.folder / entry.name
        if entry.kind is Kind.DATABASE and entry.name not in self.blanked and not database.erase_rows(copy, eraser):
            self._blank(entry)
        if entry.kind in (*_EVENTS, Kind.TEXT):
            with _mapped(copy) as content:
                eraser.erase(content, [] if entry.kind is Kind.DATABASE else _stored_in(content, entry))
        if end := self._gzip_ends.get(entry.name):
            compression.deflate(copy, end)


def _stored_in(content: mmap.mmap | bytearray, entry: Entry) -> list[Stored]:
    return list(stored.in_trace(content) if entry.kind is Kind.TRACE else stored.in_json(content))


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap | bytearray]:
    with path.open("r+b") as file:
        if not os.fstat(file.fileno()).st_size:
            yield bytearray()
            return
        with mmap.mmap(file.fileno(), 0) as content:
            yield content
