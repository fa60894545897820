"""How much evidence a correction needs: the more it would change, the more.

The figures were tuned on the design rows that `defenses/repair_study.py` names.
"""

import math
import re
from collections import Counter

from robustkit.repair.spelling import STRETCH, Speller
from robustkit.repair.typing_errors import is_one_error, typing_cost, without_repeats

_MODEL_NUMBER = re.compile(r"[a-z]+\d\d+")
_LONG_STRETCH = re.compile(r"(.)\1{3}")
_SOUNDED = {"4": ("for", "fore"), "2": ("to",), "8": ("ate", "eat")}  # as in `4ward` and `l8r`
_SLIP, _LONG = 0.3, 6
_PER_SHARE, _FREE = 8.0, 1.7  # for the errors' cost for each letter, and what needs no evidence
_REAL_SPELLING, _ABBREVIATED, _SILENT_E, _CLIPPED = 0.3, 14.0, 2.0, 2.0
_USUAL_ACCENTS = 2.3  # the Zipf value from which a spelling such as `rosé` is meant


def evidence_needed(speller: Speller, typed: str, word: str) -> float:
    """By how much the word's score must beat that of leaving the spelling as it is."""
    if not (typed.isascii() and typed.isalpha()):  # symbols and accents are plain disguises
        return math.inf if _has_an_honest_reading(speller, typed, word) else 0.0
    has_its_letters = not Counter(word) - Counter(typed)
    if has_its_letters and (
        len(typed) == len(word) or without_repeats(typed) == without_repeats(word)
    ):
        return 0.0 if STRETCH.search(typed) else _SLIP + (typed[0] != word[0])
    if not has_its_letters and _LONG_STRETCH.search(typed):
        return math.inf  # `waaaat` is no `watt`
    if word in speller.rude or _drops_a_word(typed, word):
        return math.inf
    cost = typing_cost(STRETCH.sub(r"\1\1", typed), word)
    needed = _PER_SHARE * cost / len(typed) - _FREE
    if typed in speller.seen:
        needed += _REAL_SPELLING * cost
    # People leave out vowels and last letters on purpose, as in `frm`, `hav` and `missin`.
    if len(typed) < len(word) and _consonants(typed) == _consonants(word):
        needed += _ABBREVIATED * (len(word) - len(typed)) / len(typed)
    if len(typed) < min(len(word), _LONG) and typed.replace("e", "") == word.replace("e", ""):
        needed += _SILENT_E
    if word in (typed + "g", typed.removesuffix("ng") + "ing"):
        needed += _CLIPPED
    return max(needed, 0.0) * (1 - speller.boldness if is_one_error(typed, word) else 1)


def _has_an_honest_reading(speller: Speller, typed: str, word: str) -> bool:
    """Whether a spelling with accents, digits or symbols may be meant as it stands."""
    if typed.isalpha():
        return speller.seen.get(typed, 0) >= _USUAL_ACCENTS or len(word) > len(typed)
    sounded = (typed.replace(digit, each) for digit in _SOUNDED for each in _SOUNDED[digit])
    is_model_number = word in speller.rude and _MODEL_NUMBER.fullmatch(typed) is not None
    return is_model_number or any(each in speller.words for each in sounded)


def _drops_a_word(typed: str, word: str) -> bool:
    """Whether the spelling is the word and more, as `atraumatic`, `anidiot` and `deliveroo` are."""
    rest = typed.removesuffix(word) if typed.endswith(word) else typed.removeprefix(word)
    if rest == typed:
        return False
    return len(rest) > 1 or (rest in "aiu" and typed == rest + word)


def _consonants(word: str) -> str:
    return re.sub("[aeiou]", "", word)
