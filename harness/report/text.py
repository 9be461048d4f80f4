"""Users' text, kept as text."""


def plain(text: str) -> str:
    """One printable line: control characters, terminal escapes and invalid UTF-8 are spelt out, as `\\x1b`."""
    return text if text.isprintable() else "".join(c if c.isprintable() else _spelt(c) for c in text)


def _spelt(character: str) -> str:
    undecoded_byte = 0xDC80 <= ord(character) <= 0xDCFF
    return f"\\x{ord(character) & 0xFF:02x}" if undecoded_byte else ascii(character)[1:-1]
