"""Overwrites private text with the same number of bytes, so that a file keeps its layout and any damage."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from mmap import mmap
from zlib import crc32

from harness.bundle.privacy import Privacy
from harness.bundle.stored import Command, Stored, decoded, encoded
from harness.redaction import MIN_SEARCHED_LENGTH

MASK = b"#"
"""The byte that replaces private text. An asterisk is not used, because it could break a rule's regular expression."""


class Eraser:
    def __init__(self, privacy: Privacy, texts: Iterable[str]) -> None:
        self._privacy = privacy
        spellings = {spelling: text for text in texts for spelling in _spellings(text)}
        self._spellings = sorted(spellings.items(), key=lambda item: (-len(item[0]), item[0]))
        self.found: set[str] = set()
        """The private strings that were also found outside environments and command lines, such as in a span name."""

    def erase(self, content: bytearray | mmap, stored: Sequence[Stored] = ()) -> None:
        spans = [span for one in stored for span in self._private_spans(one)]
        for spelling, text in self._spellings:
            end = 0
            while (start := content.find(spelling, end)) >= 0:
                end = start + len(spelling)
                content[start:end] = _mask(text, len(spelling))
                if text not in self.found and not any(first < end and start < last for first, last in spans):
                    self.found.add(text)
        for start, end in spans:
            content[start:end] = MASK * (end - start)

    def erased(self, raw: bytes, stored: Sequence[Stored] = ()) -> bytes:
        self.erase(content := bytearray(raw), stored)
        return bytes(content)

    def erased_text(self, text: str) -> str:
        return decoded(self.erased(encoded(text)))

    def _private_spans(self, stored: Stored) -> Iterator[tuple[int, int]]:
        if isinstance(stored, Command):
            offsets = self._privacy.private_parts([word.value for word in stored.words])
            for word, offset in zip(stored.words, offsets, strict=True):
                if offset is not None:
                    kept = word.value[:offset]
                    closes_a_quote = kept.count("'") % 2 and word.value.endswith("'")
                    yield word.start + len(encoded(kept)), word.end - closes_a_quote
        elif not self._privacy.allows_variable(stored.name, stored.text.value):
            yield stored.text.start, stored.text.end


def _mask(text: str, size: int) -> bytes:
    """Returns the bytes that replace a private string: a two-digit checksum padded with `#`, such as `###42###`.

    Without the checksum, two span names that differ only in a secret would become equal. Two digits are too few to
    reveal the secret.
    """
    return (b"%02d" % (crc32(encoded(text)) % 100)).center(size, MASK)


def _spellings(text: str) -> set[bytes]:
    """Returns the forms in which a file may store the text.

    The text may be verbatim, split into lines, quoted for a shell, or JSON-escaped once or twice.
    """
    forms = {text, text.replace("'", "'\"'\"'"), *map(str.strip, text.splitlines())}
    for _ in range(2):
        forms |= {json.dumps(form, ensure_ascii=ascii)[1:-1] for form in forms for ascii in (True, False)}
    forms |= {form.replace("/", "\\/") for form in forms}
    return {encoded(form) for form in forms if len(text) >= MIN_SEARCHED_LENGTH <= len(form) and re.search(r"\w", form)}
