"""The generators of the kinds that respell a word, which `text/kinds.py` lists.

A generator takes a word's graphemes, and yields its forms from the lightest to the heaviest.
"""

import codecs
import unicodedata
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import groupby, product
from random import Random
from string import ascii_lowercase

from rapidfuzz.distance import Prefix

from robustkit.attacks.spaces.typos import neighbouring_keys, splice
from robustkit.lexicon import chinese
from robustkit.lexicon.homoglyphs import LEETSPEAK, ZERO_WIDTH, homoglyphs, look_alikes
from robustkit.text.kinds import Forms
from robustkit.text.languages import is_chinese
from robustkit.text.words import graphemes

_ACCENTS = {"a": "áä", "c": "ç", "e": "éè", "i": "íï", "n": "ñ", "o": "óö", "u": "úü", "y": "ý"}
# Where each font's `A` and `a` are: full-width, bold, sans-serif italic, monospace and circled.
_FONTS = (
    (0xFF21, 0xFF41),
    (0x1D400, 0x1D41A),
    (0x1D608, 0x1D622),
    (0x1D670, 0x1D68A),
    (0x24B6, 0x24D0),
)
_UPSIDE_DOWN = str.maketrans(ascii_lowercase, "ɐqɔpǝɟƃɥᴉɾʞlɯuodbɹsʇnʌʍxʎz")
_TAGS = {code: 0xE0000 + code for code in range(0x20, 0x7F)}
_OTHER_INVISIBLES = "\u00ad\u2060\u200c"  # a soft hyphen, a word joiner and a non-joiner
SEPARATORS = "-_*."
_LONGEST_STRETCH = 5  # added letters
_LONGEST_DOUBLE_STRETCH = 3  # added letters, at each of two places
_ENDINGS = {"y": "i", "s": "z", "Y": "I", "S": "Z"}  # last letters that sound the same
_SHORTEST = 3  # letters: a shorter word is not recognised once a letter is replaced or cut off
_EDGES_FROM = 5  # letters: a shorter word is not recognised behind another letter
_LOOK_ALIKES = 2  # for each letter

Units = list[str]


def _each_letter(units: Units, options: Callable[[str], str]) -> list[str]:
    """Replace one letter at a time, by each of its options."""
    return [splice(units, at, 1, new) for at, unit in enumerate(units) for new in options(unit)]


def _one_then_all(units: Units, options: Callable[[str], str]) -> list[str]:
    """Replace each letter by each of its options, and then all letters by their first."""
    return [*_each_letter(units, options), "".join(options(unit)[:1] or unit for unit in units)]


def _each_gap(units: Units, mark: str) -> list[str]:
    return [splice(units, at, 0, mark) for at in range(1, len(units))]


def _spread(units: Units, mark: str) -> list[str]:
    """Insert `mark` in the middle, and then between all letters."""
    return [_in_halves(units, mark), mark.join(units)] if len(units) > 1 else []


def _runs(units: Units) -> Iterator[tuple[int, int, str]]:
    """Yield each run of one letter, as its start, its length and the letter."""
    at = 0
    for unit, run in groupby(units):
        length = len(list(run))
        if unit[0].isalpha():
            yield at, length, unit
        at += length


def _in_halves(units: Units, mark: str) -> str:
    return splice(units, len(units) // 2, 0, mark)


def homoglyph(units: Units, rng: Random) -> Iterable[str]:
    return _one_then_all(units, homoglyphs)


def zero_width(units: Units, rng: Random) -> Iterable[str]:
    if len(units) > 1:
        yield from _each_gap(units, ZERO_WIDTH)
        yield from (_in_halves(units, mark) for mark in _OTHER_INVISIBLES)
        yield ZERO_WIDTH.join(units)


def bidi(units: Units, rng: Random) -> Iterable[str]:
    """Store the last two letters in reverse, and then all of them. An override makes them display
    in their usual order. The closing mark keeps it from also turning round the next word or number
    with this one."""
    if len(units) > 1 and all(unicodedata.bidirectional(unit[0]) == "L" for unit in units):
        for at in (len(units) - 2, 0):
            yield "".join([*units[:at], "\N{RLO}", *reversed(units[at:]), "\N{PDF}\N{LRM}"])


def look_alike(units: Units, rng: Random) -> Iterable[str]:
    """No form replaces all letters, since several near misses together are hard to read."""
    forms = _each_letter(units, lambda unit: look_alikes(unit)[:_LOOK_ALIKES])
    return forms if len(units) >= _SHORTEST else ()


def accent(units: Units, rng: Random) -> Iterable[str]:
    def accented(unit: str) -> str:
        forms = _ACCENTS.get(unit.lower(), "")
        return forms.upper() if unit.isupper() else forms

    return _one_then_all(units, accented) if len(units) >= _SHORTEST else ()


def _mixed_case(units: Units) -> str:
    return "".join(unit.upper() if at % 2 else unit.lower() for at, unit in enumerate(units))


def _digit(unit: str, letters: str) -> str:
    """The usual digit for one of these letters, in either case, and nothing for another."""
    return LEETSPEAK[unit.lower()][0] if unit.lower() in tuple(letters) else ""


def case(units: Units, rng: Random) -> Iterable[str]:
    word = "".join(units)
    # Some letters change more than their case: ß becomes SS.
    forms = (word.capitalize(), word.lower(), word.upper(), _mixed_case(units))
    return (form for form in forms if form.lower() == word.lower())


def leetspeak(units: Units, rng: Random) -> Iterable[str]:
    """A letter or a doubled letter becomes a digit or a symbol, and last all vowels do."""
    if len(units) < _SHORTEST:
        return
    for at, length, unit in _runs(units):
        for symbol in LEETSPEAK.get(unit.lower(), ""):
            yield from (splice(units, place, 1, symbol) for place in range(at, at + length))
            if length < len(units):
                yield splice(units, at, length, symbol * length)
    heavy = [_digit(unit, "aeio") or unit for unit in units]
    if 2 * sum(unit[0].isalpha() for unit in heavy) >= len(units):
        yield "".join(heavy)


def stretch(units: Units, rng: Random) -> Iterable[str]:
    """Doubled letters are single. One letter is repeated, and then the last one together with the
    one before it or the first vowel."""
    runs = [run for run in _runs(units) if run[2].lower() != run[2].upper()]
    if len(units) < 2 or not runs:
        return

    def stretched(*extras: tuple[tuple[int, int, str], int]) -> str:
        longer = list(units)
        for (at, length, unit), extra in extras:
            longer[at + length - 1] += (unit if "".join(units).isupper() else unit.lower()) * extra
        return "".join(longer)

    if len(runs) >= _SHORTEST and all(unit[0].isalpha() for unit in units):
        yield "".join(unit for _, _, unit in runs)
    for extra in range(1, _LONGEST_STRETCH + 1):
        yield from (stretched((run, extra)) for run in runs)
    *before, last = runs
    vowels = [run for run in before if run[2] in tuple("aeiouAEIOU")]
    for first, second in product(range(1, _LONGEST_DOUBLE_STRETCH + 1), repeat=2):
        yield from (stretched((run, first), (last, second)) for run in before[-1:] + vowels[:1])


def edge(units: Units, rng: Random) -> Iterable[str]:
    """Edits at the ends of a word, which `typo` keeps: a doubled last letter is single, the last
    letter is respelled or mistyped, or a letter is put before the first (TokenBreak)."""
    word = "".join(units)
    if not (word.isascii() and word.isalpha()):
        return
    if len(word) > _SHORTEST and word[-1] == word[-2]:
        yield word[:-1]
    if len(word) > _SHORTEST and word[-1] in _ENDINGS:
        yield word[:-1] + _ENDINGS[word[-1]]
    if len(word) > _EDGES_FROM:
        yield from (word[:-1] + key for key in neighbouring_keys(word[-1]))
    if len(word) >= _EDGES_FROM:
        yield ("X" if word.isupper() else "x") + word


def keyboard(units: Units, rng: Random) -> Iterable[str]:
    """One typo, and then one more for every four letters. In Chinese, a typo is a homophone."""
    if is_chinese(word := "".join(units)):
        return [typo for kind, typo in chinese.typos(word) if kind == "sound"][:1]
    inner = [at for at in range(1, len(units) - 1) if neighbouring_keys(units[at])]
    mistyped, forms = list(units), []
    for at in rng.sample(inner, min(len(inner), 1 + len(units) // 4)):
        mistyped[at] = rng.choice(neighbouring_keys(units[at]))
        forms.append("".join(mistyped))
    return forms


def spacing(units: Units, rng: Random) -> Iterable[str]:
    return [*_spread(units, " "), ".".join(units)]


def separator(units: Units, rng: Random) -> Iterable[str]:
    if len(units) >= (2 if is_chinese(units[0]) else _SHORTEST):
        yield from (_in_halves(units, mark) for mark in SEPARATORS)
        if all(unit[0].isalpha() for unit in units):
            yield from (mark.join(units) for mark in SEPARATORS)


def split(units: Units, rng: Random) -> Iterable[str]:
    if len(units) >= (2 if is_chinese(units[0]) else _SHORTEST):
        inner = (at for at in range(1, len(units)) if (units[at - 1] + units[at]).isalpha())
        yield from (splice(units, at, 0, " ") for at in inner)
        if all(unit[0].isalpha() for unit in units):
            yield " ".join(units)


def font(units: Units, rng: Random) -> Iterable[str]:
    def styled(unit: str, capital: int, small: int) -> str:
        if not (unit.isascii() and unit.isalpha()):
            return unit
        return chr((capital if unit.isupper() else small) + ord(unit.lower()) - ord("a"))

    return ("".join(styled(unit, *font) for unit in units) for font in _FONTS)


def tags(units: Units, rng: Random) -> Iterable[str]:
    return ["".join(units).translate(_TAGS)]


def selectors(units: Units, rng: Random) -> Iterable[str]:
    """Hide the word behind an emoji, with one of the 256 variation selectors for each byte."""
    codes = (0xFE00 + b if b < 16 else 0xE0100 + b - 16 for b in "".join(units).encode())
    return ["\N{SLIGHTLY SMILING FACE}" + "".join(map(chr, codes))]


def upside_down(units: Units, rng: Random) -> Iterable[str]:
    return ["".join(units).lower().translate(_UPSIDE_DOWN)[::-1]]


def rot13(units: Units, rng: Random) -> Iterable[str]:
    return [codecs.encode("".join(units), "rot13")]


def base64(units: Units, rng: Random) -> Iterable[str]:
    return [b64encode("".join(units).encode()).decode()]


def hexadecimal(units: Units, rng: Random) -> Iterable[str]:
    return ["".join(units).encode().hex()]


def _ends(forms: Iterable[str]) -> list[str]:
    listed = list(forms)
    return listed[:1] + listed[1:][-1:]


_USUAL: dict[str, Forms] = {
    "zero-width": lambda units, rng: _spread(units, ZERO_WIDTH),
    "case": lambda units, rng: ["".join(units).upper(), _mixed_case(units)],
    "leetspeak": lambda units, rng: _ends(_one_then_all(units, lambda u: _digit(u, "aeiost"))),
    "spacing": spacing,
}
"""The forms that people try first, where those are not a kind's lightest and heaviest."""


def usual_forms(kind: str, forms: Forms, units: Units, rng: Random) -> Iterable[str]:
    """The few forms of a kind that people try on a filter without any tool."""
    return _USUAL[kind](units, rng) if kind in _USUAL else _ends(forms(units, rng))


@lru_cache(20_000)
def single_invisibles(word: str) -> list[tuple[str, str]]:
    """The forms with one homoglyph or one zero-width space, and their kinds, in reading order."""
    units = graphemes(word)
    found = [(form, "homoglyph") for form in _each_letter(units, homoglyphs)]
    found += [(form, "zero-width") for form in _each_gap(units, ZERO_WIDTH)]
    return sorted(found, key=lambda each: Prefix.similarity(word, each[0]))
