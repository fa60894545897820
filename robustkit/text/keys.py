"""Keys that stand for texts in sets and tables, so that no table keeps a long text alive."""

import hashlib

from robustkit.text.words import Fields

LONG_TEXT = 4096
"""In characters. A search tries thousands of copies of a row, and keeps none longer than this."""

Key = Fields | bytes


def is_long(fields: Fields) -> bool:
    return sum(map(len, fields)) > LONG_TEXT


def text_key(fields: Fields) -> Key:
    """Equal for equal texts: a short text itself, or the SHA-256 of a long one."""
    if not is_long(fields):
        return fields
    digest = hashlib.sha256(repr([len(field) for field in fields]).encode())
    for field in fields:
        digest.update(field.encode("utf-8", "surrogatepass"))
    return digest.digest()
