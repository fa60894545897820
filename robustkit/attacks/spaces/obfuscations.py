"""Simple obfuscations that people use to evade filters, each in a light and a heavy form."""

from collections.abc import Callable, Iterator, Sequence
from random import Random

from robustkit.attacks.model_requests import Steps, at_once
from robustkit.attacks.spaces.base import Candidates, Space
from robustkit.attacks.spaces.typos import neighbouring_keys
from robustkit.lexicon import chinese
from robustkit.lexicon.homoglyphs import ZERO_WIDTH, homoglyphs
from robustkit.text import Edit, Text
from robustkit.text.languages import is_chinese
from robustkit.text.words import Word, graphemes

_LEET = str.maketrans("aeiostAEIOST", "431057431057")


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


def _between(units: list[str], mark: str) -> list[str]:
    """Insert `mark` in the middle (the light form), and between all letters (the heavy form)."""
    half = len(units) // 2
    return [mark.join(["".join(units[:half]), "".join(units[half:])]), mark.join(units)][: 2 * half]


def _letter_by_letter(units: list[str], changed: list[str]) -> list[str]:
    """Change only the first letter that differs (the light form), and all (the heavy form)."""
    at = next((at for at, unit in enumerate(units) if changed[at] != unit), 0) + 1
    return ["".join(changed[:at] + units[at:]), "".join(changed)]


OBFUSCATIONS: dict[str, Callable[[list[str], Random], list[str]]] = {
    "case": _case,
    "keyboard": _keyboard,
    "spacing": _spacing,
    "leetspeak": _leetspeak,
    "homoglyph": _homoglyph,
    "zero-width": _zero_width,
}


class Obfuscations(Space):
    """Proposes every kind of obfuscation, lightest form first. Numbers and emoji are not edited."""

    IDENTITY = "Tricks()"

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        return at_once(
            {position: list(_edits(text.words[position], rng)) for position in positions}
        )


def _edits(word: Word, rng: Random) -> Iterator[Edit]:
    if any(map(str.isalpha, word.text)):
        for kind, obfuscate in OBFUSCATIONS.items():
            yield from (Edit.of(word, new, kind) for new in obfuscate(graphemes(word.text), rng))
