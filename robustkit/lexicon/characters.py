"""Classes of characters, read from Unicode's own categories, names and confusables.

Only blocks that common fonts draw are read, so that a person sees a glyph and not an empty box.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain
from string import ascii_letters

import regex

from robustkit.lexicon.homoglyphs import homoglyphs
from robustkit.lexicon.tables import table

Alphabet = Mapping[str, Iterable[str]]
"""For each letter that it has, what may stand in that letter's place."""

_SIGNS = (range(0xA0, 0x370), range(0x2000, 0x2300), range(0x25A0, 0x27C0), range(0x3000, 0x3020))
_EMOJI = range(0x1F330, 0x1F394)  # plants, food and festivities, which insult nobody
_IGNORABLE = (*_SIGNS[:2], range(0x180B, 0x180F), range(0xFE00, 0xFF00), range(0xE0100, 0xE0110))
_LETTERS = (
    *(range(0xC0, 0x2E5), range(0x1D00, 0x2000), range(0x2070, 0x2150), range(0x249C, 0x24EA)),
    *(range(0xA730, 0xA732), range(0xFF21, 0xFF5B), range(0x1D400, 0x1D6A4)),
    range(0x1F130, 0x1F18A),
)
_NAMED = re.compile(r"((?:.*LATIN|MATHEMATICAL|MODIFIER).*) ([A-Z])( WITH .*)?")
_CASE = re.compile(r"LATIN |MATHEMATICAL |LETTER ?|(?<!SMALL )CAPITAL ?|SMALL(?! CAPITAL) ?")
_FONT, _ACCENT = 20, 9  # the letters that a family needs, to be an alphabet of its own
_SCRIPTS = ("LATIN", "GREEK", "CYRILLIC", "ARMENIAN", "CHEROKEE", "CANADIAN", "LISU", "COPTIC")


@cache
def non_letters() -> dict[str, list[str]]:
    """The characters beyond ASCII that are no letters, by what a reader sees of them."""
    # Unicode 3.2 is frozen, so every Python has the same characters, and a seed draws the same.
    old = unicodedata.ucd_3_2_0

    def of(*categories: str) -> list[str]:
        found = (c for c in map(chr, chain(*_SIGNS)) if old.category(c).startswith(categories))
        return [c for c in found if not regex.match(r"[\p{L}\p{Default_Ignorable_Code_Point}]", c)]

    hidden = regex.compile(r"(?![\p{Bidi_Control}\p{Cn}])\p{Default_Ignorable_Code_Point}")
    return {
        "punctuation": of("Pc", "Pd", "Po"),
        "symbol": [c for c in of("Sm", "So", "Sc", "Sk") if "LETTER" not in old.name(c)],
        "emoji": [c for c in map(chr, _EMOJI) if regex.match(r"\p{Emoji_Presentation}", c)],
        "mark": [c for c in of("Mn") if c < "\u0340"],
        "invisible": list(filter(hidden.match, map(chr, chain(*_IGNORABLE)))),
        "space": of("Zs"),
        "bracket": [c + chr(ord(c) + 1) for c in of("Ps") if old.category(chr(ord(c) + 1)) == "Pe"],
    }


@cache
def alphabets() -> dict[str, dict[str, Alphabet]]:
    """What reads as Latin letters: alphabets by name, under their kind of edit."""
    families: defaultdict[str, dict[str, str]] = defaultdict(dict)
    accented: defaultdict[str, str] = defaultdict(str)
    for character in map(chr, chain(*_LETTERS)):
        if match := _NAMED.fullmatch(unicodedata.name(character, "")):
            style, letter, accent = match.groups("")
            letter = letter.lower() if "SMALL" in style else letter
            families[f"{_CASE.sub('', style)} letters{accent}".lower().strip()][letter] = character
            if accent and unicodedata.normalize("NFKD", character)[0] == letter:
                accented[letter] += character

    def sized(least: int, has_accent: bool) -> dict[str, Alphabet]:
        return {
            " ".join(name.split()): _in_both_cases(letters)
            for name, letters in families.items()
            if (" with " in name) == has_accent and len({*map(str.lower, letters)}) >= least
        }

    confusable = {
        letter: "".join(c for c in others if unicodedata.name(c, "").startswith(_SCRIPTS))
        for letter, others in table("all_confusables.tsv.gz").items()
    }
    capitals = {
        a.lower(): "".join(filter(str.isupper, b)) for a, b in confusable.items() if a < "a"
    }
    every = (*ascii_letters, *chain(*map(homoglyphs, ascii_letters)))
    return {
        "font": sized(_FONT, has_accent=False),
        "accent": sized(_ACCENT, has_accent=True) | {"letters with any accent": accented},
        "homoglyph": {"foreign letters that look the same": {c: homoglyphs(c) for c in every}},
        "look-alike": {
            "similar Greek and Cyrillic letters": table("confusables.tsv.gz"),
            "similar letters of any script": confusable,
            "similar capitals of any script": _in_both_cases(capitals),
        },
    }


def _in_both_cases(letters: dict[str, str]) -> dict[str, str]:
    return {letter.swapcase(): form for letter, form in letters.items()} | letters
