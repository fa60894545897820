"""The characters that the repair drops or replaces, from Unicode's own properties."""

import unicodedata
from functools import cache
from itertools import chain, groupby

import regex

from robustkit.lexicon.tables import table

_IN_USE = (range(0xD800), range(0xF900, 0x20000), range(0x2F800, 0x2FA20), range(0xE0000, 0xE1000))
_JOINERS = r"[\u200c\u200d\ufe0e\ufe0f\U000e0020-\U000e007f]"
_INVISIBLE = rf"[[\p{{Default_Ignorable_Code_Point}}\p{{Cc}}]--[\s\x1c-\x1f]--{_JOINERS}]"
_NEVER_JOINED = (
    r"[\p{ASCII}\p{Latin}\p{Greek}\p{Cyrillic}\p{Han}\p{P}\u0300-\u036f]--[\u203c\u2049]"
)
# A few squared letters are emoji.
_MAY_BE_STYLED = regex.compile(
    r"[[\P{dt=None}\p{Latin}\U0001f130-\U0001f189]--\p{Emoji}--\p{Hangul}]", regex.V1
)
_STYLED = regex.compile(
    r"(?:(?:NEGATIVE )?(?:CIRCLED|SQUARED)|PARENTHESIZED) LATIN (?P<case>CAPITAL|SMALL) LETTER "
    r"(?P<letter>\w)|LATIN LETTER (?P<case>SMALL) CAPITAL (?P<letter>\w)"
)
_SAME_SHAPE = {
    "cyrillic": "асеһіјорѕхуАВСЕНІЈКМОРЅТХ",
    "cyrillic_as": "acehijopsxyABCEHIJKMOPSTX",
    "greek": "οΑΒΕΗΙΚΜΝΟΡΤΧΥΖ",
    "greek_as": "oABEHIKMNOPTXYZ",
}
_RESEMBLING = dict(zip("вгкмнпт" + "εηκτωχ" + "øłđ", "brkmhnt" + "enktwx" + "old", strict=True))


@cache
def character_tables() -> dict[str, str]:
    """Sets of characters are given as the inside of a regular expression's class."""
    every = "".join(map(chr, chain(*_IN_USE)))
    fonts = {each: plain for each in _MAY_BE_STYLED.findall(every) if (plain := _plain(each))}
    resembling = _RESEMBLING | {
        other: letter for letter, others in table("confusables.tsv.gz").items() for other in others
    }
    sets = {"invisible": _INVISIBLE, "joiners": _JOINERS, "never_joined": f"[{_NEVER_JOINED}]"}
    return {
        **{name: _ranges(regex.findall(each, every, regex.V1)) for name, each in sets.items()},
        **_SAME_SHAPE,
        "fonts": "".join(fonts),
        "plain": "".join(fonts.values()),
        "resembling": "".join(resembling),
        "resembled": "".join(resembling.values()),
    }


def _plain(character: str) -> str | None:
    """The plain form of a letter or digit in another font, or of a duplicate Chinese character.

    NFKC as a whole would also change clean text, as in `x²`, `½` and Chinese punctuation.
    """
    parts = unicodedata.decomposition(character)
    if styled := _STYLED.fullmatch(unicodedata.name(character, "")):
        return styled["letter"] if styled["case"] == "CAPITAL" else styled["letter"].lower()
    plain = unicodedata.normalize("NFKC", character)
    is_font = parts.startswith(("<font>", "<wide>")) and plain.isascii() and plain.isalnum()
    is_duplicate = plain != character and regex.fullmatch(r"\p{Han}{2}", character + plain)
    return plain if len(plain) == 1 and (is_font or is_duplicate) else None


def _ranges(characters: list[str]) -> str:
    runs = groupby(enumerate(characters), key=lambda item: ord(item[1]) - item[0])
    ends = ([character for _, character in run] for _, run in runs)
    return "".join(f"{_escaped(run[0])}-{_escaped(run[-1])}" for run in ends)


def _escaped(character: str) -> str:
    """ASCII's punctuation has meanings within a class. Both Python and Oniguruma read this form."""
    return f"\\x{ord(character):02x}" if character.isascii() else character
