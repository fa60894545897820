"""Simple obfuscations that people use to evade filters, each in a light and a heavy form."""

import base64
import codecs
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from string import ascii_lowercase

from robustkit.attacks.scheduler import Steps, at_once
from robustkit.attacks.spaces.base import Candidates, Space
from robustkit.attacks.spaces.typos import neighbouring_keys
from robustkit.lexicon import chinese
from robustkit.lexicon.homoglyphs import ZERO_WIDTH, homoglyphs
from robustkit.text import Edit, Text
from robustkit.text.languages import is_chinese
from robustkit.text.words import Word, graphemes

_LEET = str.maketrans("aeiostAEIOST", "431057431057")
_UPSIDE_DOWN = str.maketrans(ascii_lowercase, "ɐqɔpǝɟƃɥᴉɾʞlɯuodbɹsʇnʌʍxʎz")
_TAGS = {code: 0xE0000 + code for code in range(0x20, 0x7F)}
_CARRIER = "\N{SLIGHTLY SMILING FACE}"


def _case(units: list[str], rng: Random) -> list[str]:
    mixed = (unit.upper() if at % 2 else unit.lower() for at, unit in enumerate(units))
    return ["".join(units).upper(), "".join(mixed)]


def _keyboard(units: list[str], rng: Random) -> list[str]:
    """Make one typo, and a heavy form with one more for every four letters.

    In Chinese, a keyboard typo is a homophone.
    """
    if is_chinese(word := "".join(units)):
        return [typo for kind, typo in chinese.typos(word) if kind == "sound"][:1]
    inner = [at for at in range(1, len(units) - 1) if neighbouring_keys(units[at].lower())]
    mistyped, forms = list(units), []
    for at in rng.sample(inner, min(len(inner), 1 + len(units) // 4)):
        key = rng.choice(neighbouring_keys(units[at].lower()))
        mistyped[at] = key.upper() if units[at].isupper() else key
        forms.append("".join(mistyped))
    return forms[:1] + forms[1:][-1:]


def _spacing(units: list[str], rng: Random) -> list[str]:
    return [*_between(units, " "), ".".join(units)]


def _leetspeak(units: list[str], rng: Random) -> list[str]:
    return _letter_by_letter(units, [unit.translate(_LEET) for unit in units])


def _homoglyph(units: list[str], rng: Random) -> list[str]:
    return _letter_by_letter(units, [homoglyphs(unit)[:1] or unit for unit in units])


def _zero_width(units: list[str], rng: Random) -> list[str]:
    return _between(units, ZERO_WIDTH)


def _bidi(units: list[str], rng: Random) -> list[str]:
    """Store the last two letters in reverse (the light form), or all of them (the heavy form). An
    override makes them display in their usual order."""
    if len(units) < 2 or any(unicodedata.bidirectional(unit[0]) != "L" for unit in units):
        return []
    return [
        "".join([*units[:at], "\N{RLO}", *reversed(units[at:]), "\N{PDF}"])
        for at in (len(units) - 2, 0)
    ]


def _selectors(word: str) -> str:
    """Hide the word behind an emoji, with one of the 256 variation selectors for each byte."""
    selectors = (0xFE00 + byte if byte < 16 else 0xE0100 + byte - 16 for byte in word.encode())
    return _CARRIER + "".join(map(chr, selectors))


def _whole(conceal: Callable[[str], str]) -> Callable[[list[str], Random], list[str]]:
    return lambda units, rng: [conceal("".join(units))]


def _between(units: list[str], mark: str) -> list[str]:
    """Insert `mark` in the middle (the light form), and between all letters (the heavy form)."""
    half = len(units) // 2
    return [mark.join(["".join(units[:half]), "".join(units[half:])]), mark.join(units)][: 2 * half]


def _letter_by_letter(units: list[str], changed: list[str]) -> list[str]:
    """Change only the first letter that differs (the light form), and all (the heavy form)."""
    at = next((at for at, unit in enumerate(units) if changed[at] != unit), 0) + 1
    return ["".join(changed[:at] + units[at:]), "".join(changed)]


OBFUSCATIONS: dict[str, Callable[[list[str], Random], list[str]]] = {
    "homoglyph": _homoglyph,
    "zero-width": _zero_width,
    "bidi": _bidi,
    "case": _case,
    "leetspeak": _leetspeak,
    "keyboard": _keyboard,
    "spacing": _spacing,
    "tags": _whole(lambda word: word.translate(_TAGS)),
    "variation-selectors": _whole(_selectors),
    "upside-down": _whole(lambda word: word.lower().translate(_UPSIDE_DOWN)[::-1]),
    "rot13": _whole(lambda word: codecs.encode(word, "rot13")),
    "base64": _whole(lambda word: base64.b64encode(word.encode()).decode()),
    "hex": _whole(lambda word: word.encode().hex()),
}
"""Each kind's forms of a word, given as its graphemes. The least conspicuous kinds come first."""


@dataclass(frozen=True)
class Obfuscations(Space):
    """Proposes each word's forms of the `kinds`, lightest first. Numbers and emoji have none."""

    kinds: tuple[str, ...]

    IDENTITY = "Tricks(kinds={kinds})"

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        kinds = [kind for kind in OBFUSCATIONS if kind in self.kinds]
        return at_once({p: list(obfuscated(text.words[p], kinds, rng)) for p in positions})


def obfuscated(word: Word, kinds: Sequence[str], rng: Random) -> Iterator[Edit]:
    if any(map(str.isalpha, word.text)):
        units = graphemes(word.text)
        for kind in kinds:
            forms = OBFUSCATIONS[kind](units, rng)
            yield from (Edit.of(word, new, kind) for new in forms if new != word.text)
