"""Characters that a reader cannot tell apart, takes for a letter, or cannot see."""

import unicodedata
from functools import cache, lru_cache

from robustkit.lexicon.tables import table

ZERO_WIDTH = "\u200b"
LEETSPEAK = {"a": "4@", "b": "8", "e": "3", "g": "96", "i": "1!¡", "l": "1", "o": "0", "s": "5$"}
LEETSPEAK |= {"t": "7"}

# Each Latin letter with the Cyrillic and Greek ones that common fonts draw the same.
_ALIKE = """aа cс eе hһ iі jј oоο pр sѕ xх yу AАΑ BВΒ CС EЕΕ HНΗ IІΙ JЈ KКΚ MМΜ NΝ OОΟ PРΡ SЅ TТΤ
    XХΧ YΥ ZΖ"""
_RADICALS, _COMPATIBILITY = range(0x2F00, 0x2FD6), range(0xF900, 0xFA6E)


def homoglyphs(character: str) -> str:
    """Return the other characters that look the same as this one."""
    return _homoglyph_table().get(character, "")


def look_alikes(letter: str) -> str:
    """Return the letters that Unicode lists as confusable with an ASCII letter, apart from its
    homoglyphs. A reader who looks closely can tell these from the letter."""
    confusable = table("confusables.tsv.gz").get(letter, "")
    return "".join(other for other in confusable if other not in homoglyphs(letter))


@lru_cache(maxsize=4096)
def letters_for(symbol: str) -> str:
    """Return the letters that a digit or a symbol may stand for, the likeliest first. A reader
    also knows a few that are too rare for an attack to write."""
    usual = "".join(letter for letter, symbols in LEETSPEAK.items() if symbol in symbols)
    return usual + {"2": "z", "9": "q", "|": "il", "+": "t"}.get(symbol, "")


@cache
def _homoglyph_table() -> dict[str, str]:
    found = {one: group.replace(one, "") for group in _ALIKE.split() for one in group}
    # Unicode encodes some Chinese characters twice. NFKC maps the duplicate to the usual one.
    for duplicate in map(chr, (*_COMPATIBILITY, *_RADICALS)):
        if (usual := unicodedata.normalize("NFKC", duplicate)) != duplicate:
            found[usual] = duplicate
    return found
