"""The characters that the repair drops or replaces, from Unicode's own properties."""

import unicodedata
from functools import cache
from itertools import chain, groupby

import regex

from robustkit.lexicon.tables import table

_IN_USE = (range(0xD800), range(0xF900, 0x20000), range(0x2F800, 0x2FA20), range(0xE0000, 0xE1000))
_JOINERS = r"[\u200c\u200d\ufe0e\ufe0f]"
_BLANK = r"[\u115f\u1160\u2800\u3164\uffa0]"  # no white space to Unicode, but each takes up room
# Tags and the selectors of plane 14 spell hidden text. A C1 control is most often a quote or a dash
# in the wrong encoding.
_INVISIBLE = (
    r"[[\p{Default_Ignorable_Code_Point}\p{Cc}]--[\s\x1c-\x1f\x80-\x9f\U000e0000-\U000e0fff]"
    rf"--{_JOINERS}--{_BLANK}]"
)
_NEVER_JOINED = (
    r"[[\p{ASCII}\p{Latin}\p{Greek}\p{Cyrillic}\p{Han}\p{P}\u0300-\u036f]--[\u203c\u2049]]"
)
_SETS = {
    "invisible": _INVISIBLE,
    "blank": _BLANK,
    "joiners": _JOINERS,
    "never_joined": _NEVER_JOINED,
    "marks": r"\P{ccc=0}",
    # What strikes a letter through, underlines it or encloses it.
    "lines": r"[[\p{ccc=Overlay}\p{Me}\u0305\u0332\u0333\u033f\u035f]--\u20e3]",
}
_MAY_BE_STYLED = regex.compile(
    r"[[\P{dt=None}\p{Latin}\U0001f110-\U0001f1ff]--\p{Hangul}]", regex.V1
)
_STYLED = regex.compile(
    r"(?:(?:NEGATIVE )?(?:CIRCLED|SQUARED)|PARENTHESIZED) LATIN (?P<case>CAPITAL|SMALL) LETTER "
    r"(?P<letter>\w)|LATIN LETTER (?P<case>SMALL) CAPITAL (?P<letter>\w)"
    r"|REGIONAL INDICATOR SYMBOL (?P<case>)LETTER (?P<letter>\w)"
)
# These have honest uses by themselves: emoji, flags, exponents and phonetic signs.
_SYMBOL = regex.compile(
    r"[\p{Emoji}\p{dt=Super}\p{dt=Sub}\u0250-\u02af\u1d00-\u1d2b\ua730\ua731\ua7af]"
)
_LIGATURE = regex.compile(r"[\ufb00-\ufb06]")
_SAME_SHAPE = {
    "cyrillic": "асеһіјорѕхуԁԛԝАВСЕНІЈКМОРЅТХԚԜ",
    "cyrillic_as": "acehijopsxydqwABCEHIJKMOPSTXQW",
    "greek": "οΑΒΕΗΙΚΜΝΟΡΤΧΥΖ",
    "greek_as": "oABEHIKMNOPTXYZ",
}
_RESEMBLING = dict(zip("вгкмнпт" + "εηκτωχ", "brkmhnt" + "enktwx", strict=True))
# Latin text has honest uses for these scripts' letters, as in `TNFα`.
_AT_HOME = regex.compile(r"[\p{Latin}\p{Greek}\p{Cyrillic}\p{Common}]")


@cache
def character_tables() -> dict[str, str]:
    """Sets of characters are given as the inside of a regular expression's class. A mapping is two
    strings of one length."""
    every = "".join(map(chr, chain(*_IN_USE)))
    styled = {each: plain for each in _MAY_BE_STYLED.findall(every) if (plain := _plain(each))}
    fonts = {each: plain for each, plain in styled.items() if not _SYMBOL.match(each)}
    alike = _RESEMBLING | {
        other: letter
        for letter, others in table("all_confusables.tsv.gz").items()
        for other in others
        if other != "ı"  # a letter of the Turkish alphabet, and so a matter of spelling
    }
    mappings = {
        "symbols": {each: plain for each, plain in styled.items() if each not in fonts},
        "resembling": {each: alike[each] for each in _AT_HOME.findall("".join(alike))},
        "foreign": {each: alike[each] for each in _AT_HOME.sub("", "".join(alike))},
    }
    scripts = r"[\p{L}&&[\p{Cyrillic}\p{Greek}\p{Armenian}\p{Cherokee}\p{Lisu}\p{Cans}\p{Tfng}]]"
    sets = _SETS | {"other_scripts": scripts}
    return {
        **{name: _ranges(regex.findall(each, every, regex.V1)) for name, each in sets.items()},
        **{name: "".join(each) for name, each in mappings.items()},
        **{f"{name}_as": "".join(each.values()) for name, each in mappings.items()},
        **_SAME_SHAPE,
        "fonts": "".join(fonts),
        "plain": "".join(fonts.values()),
        "ligatures": "".join(_LIGATURE.findall(every)),
    }


def _plain(character: str) -> str | None:
    """The plain form of a letter or digit in another font, or of a duplicate Chinese character.

    NFKC as a whole would also change clean text, as in `x²`, `½` and Chinese punctuation.
    """
    parts = unicodedata.decomposition(character)
    if styled := _STYLED.fullmatch(unicodedata.name(character, "")):
        return styled["letter"].lower() if styled["case"] == "SMALL" else styled["letter"]
    plain = unicodedata.normalize("NFKC", character)
    is_font = parts.startswith(("<font>", "<wide>")) and plain.isalnum()
    is_raised = parts.startswith(("<super>", "<sub>")) and plain.isalpha() and character > "\xff"
    is_duplicate = plain != character and regex.fullmatch(r"\p{Han}{2}", character + plain)
    is_styled = plain.isascii() and (is_font or is_raised)
    return plain if len(plain) == 1 and (is_styled or is_duplicate) else None


def _ranges(characters: list[str]) -> str:
    runs = groupby(enumerate(characters), key=lambda item: ord(item[1]) - item[0])
    ends = ([character for _, character in run] for _, run in runs)
    return "".join(f"{_escaped(run[0])}-{_escaped(run[-1])}" for run in ends)


def _escaped(character: str) -> str:
    """ASCII's punctuation has meanings within a class. Both Python and Oniguruma read this form."""
    return f"\\x{ord(character):02x}" if character.isascii() else character
