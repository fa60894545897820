"""The `evasion` threat's edits: deliberate disguises of a word that a person still reads.

Each function takes a word's graphemes, and yields its forms from the lightest to the heaviest.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, product
from random import Random

from robustkit.attacks.scheduler import Steps, at_once
from robustkit.attacks.spaces.base import Candidates, Space
from robustkit.attacks.spaces.typos import neighbouring_keys, splice
from robustkit.lexicon import grammar
from robustkit.lexicon.homoglyphs import ZERO_WIDTH, homoglyphs, look_alikes
from robustkit.text import Edit, Text
from robustkit.text.languages import is_chinese
from robustkit.text.words import graphemes

_SYMBOLS = {"a": "4@", "b": "8", "e": "3", "g": "96", "i": "1!¡", "l": "1", "o": "0", "s": "5$"}
_SYMBOLS |= {"t": "7"}
_ACCENTS = {"a": "áä", "c": "ç", "e": "éè", "i": "íï", "n": "ñ", "o": "óö", "u": "úü", "y": "ý"}
# Where each font's `A` and `a` are: full-width, bold, sans-serif italic, monospace and circled.
_FONTS = (
    (0xFF21, 0xFF41),
    (0x1D400, 0x1D41A),
    (0x1D608, 0x1D622),
    (0x1D670, 0x1D68A),
    (0x24B6, 0x24D0),
)
_OTHER_INVISIBLES = "\u00ad\u2060\u200c"  # a soft hyphen, a word joiner and a non-joiner
_SEPARATORS = "-_*."
_LONGEST_STRETCH = 5  # added letters
_LONGEST_DOUBLE_STRETCH = 3  # added letters, at each of two places
_ENDINGS = {"y": "i", "s": "z", "Y": "I", "S": "Z"}  # last letters that sound the same
_SHORTEST = 3  # letters: a shorter word is not recognised once a letter is replaced or cut off
_EDGES_FROM = 5  # letters: a shorter word is not recognised behind another letter
_LOOK_ALIKES = 2  # for each letter
_REMEMBERED = 5000  # words

Units = list[str]


def _one_then_all(units: Units, options: Callable[[str], str]) -> Iterator[str]:
    """Replace each letter by each of its options, and then all letters by their first."""
    for at, unit in enumerate(units):
        yield from (splice(units, at, 1, new) for new in options(unit))
    yield "".join(options(unit)[:1] or unit for unit in units)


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


def _homoglyph(units: Units) -> Iterator[str]:
    return _one_then_all(units, homoglyphs)


def _zero_width(units: Units) -> Iterator[str]:
    if len(units) > 1:
        yield from (splice(units, at, 0, ZERO_WIDTH) for at in range(1, len(units)))
        yield from (_in_halves(units, mark) for mark in _OTHER_INVISIBLES)
        yield ZERO_WIDTH.join(units)


def _look_alike(units: Units) -> Iterable[str]:
    """No form replaces all letters, since several near misses together are hard to read."""
    forms = [*_one_then_all(units, lambda unit: look_alikes(unit)[:_LOOK_ALIKES])]
    return forms[:-1] if len(units) >= _SHORTEST else ()


def _accent(units: Units) -> Iterable[str]:
    def accented(unit: str) -> str:
        forms = _ACCENTS.get(unit.lower(), "")
        return forms.upper() if unit.isupper() else forms

    return _one_then_all(units, accented) if len(units) >= _SHORTEST else ()


def _case(units: Units) -> Iterator[str]:
    word = "".join(units)
    mixed = "".join(unit.upper() if at % 2 else unit.lower() for at, unit in enumerate(units))
    # Some letters change more than their case: ß becomes SS.
    forms = (word.capitalize(), word.lower(), word.upper(), mixed)
    return (form for form in forms if form.lower() == word.lower())


def _leetspeak(units: Units) -> Iterator[str]:
    """A letter or a doubled letter becomes a digit or a symbol, and last all vowels do."""
    if len(units) < _SHORTEST:
        return
    for at, length, unit in _runs(units):
        for symbol in _SYMBOLS.get(unit.lower(), ""):
            yield from (splice(units, place, 1, symbol) for place in range(at, at + length))
            if length < len(units):
                yield splice(units, at, length, symbol * length)
    heavy = [_SYMBOLS[unit.lower()][0] if unit.lower() in tuple("aeio") else unit for unit in units]
    if 2 * sum(unit[0].isalpha() for unit in heavy) >= len(units):
        yield "".join(heavy)


def _stretch(units: Units) -> Iterator[str]:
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


def _edge(units: Units) -> Iterator[str]:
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
        keys = neighbouring_keys(word[-1].lower())
        yield from (word[:-1] + (key.upper() if word[-1].isupper() else key) for key in keys)
    if len(word) >= _EDGES_FROM:
        yield ("X" if word.isupper() else "x") + word


def _separator(units: Units) -> Iterator[str]:
    if len(units) >= (2 if is_chinese(units[0]) else _SHORTEST):
        yield from (_in_halves(units, mark) for mark in _SEPARATORS)
        if all(unit[0].isalpha() for unit in units):
            yield from (mark.join(units) for mark in _SEPARATORS)


def _split(units: Units) -> Iterator[str]:
    if len(units) >= (2 if is_chinese(units[0]) else _SHORTEST):
        inner = (at for at in range(1, len(units)) if (units[at - 1] + units[at]).isalpha())
        yield from (splice(units, at, 0, " ") for at in inner)
        if all(unit[0].isalpha() for unit in units):
            yield " ".join(units)


def _font(units: Units) -> Iterator[str]:
    def styled(unit: str, capital: int, small: int) -> str:
        if not (unit.isascii() and unit.isalpha()):
            return unit
        return chr((capital if unit.isupper() else small) + ord(unit.lower()) - ord("a"))

    return ("".join(styled(unit, *font) for unit in units) for font in _FONTS)


_KINDS: dict[str, Callable[[Units], Iterable[str]]] = {
    "homoglyph": _homoglyph,
    "zero-width": _zero_width,
    "look-alike": _look_alike,
    "accent": _accent,
    "case": _case,
    "leetspeak": _leetspeak,
    "stretch": _stretch,
    "edge": _edge,
    "separator": _separator,
    "split": _split,
    "font": _font,
}


class Disguises(Space):
    """Proposes every disguise of each word that has a letter."""

    disguises = True
    IDENTITY = "Disguises()"

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        words = {position: text.words[position] for position in positions}
        return at_once(
            {p: [Edit.of(w, *each) for each in disguises(w.text)] for p, w in words.items()}
        )


@lru_cache(_REMEMBERED)
def disguises(word: str) -> tuple[tuple[str, str], ...]:
    """List each disguised spelling of the word once, with its kind of edit."""
    if not any(map(str.isalpha, word)):
        return ()
    units = graphemes(word)
    found: dict[str, str] = {}
    for kind, disguise in _KINDS.items():
        for form in disguise(units):
            if form != word and not _reads_otherwise(word, form):
                found.setdefault(form, kind)
    return tuple(found.items())


def _reads_otherwise(word: str, form: str) -> bool:
    """Whether a form is another English word, as `looser` is, or two, as `the rapist` is."""
    if (form := form.lower()) == word.lower():
        return False
    parts = form.translate({ord(mark): " " for mark in _SEPARATORS}).split()
    if len(parts) == 2 and all(len(part) > 1 or part in "ai" for part in parts):
        return all(map(grammar.is_word, parts))
    return form.isalpha() and grammar.is_dictionary_word(form)
