"""The repair's tables: the general ones, and those fitted to training texts."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

from robustkit.lexicon.tables import lines
from robustkit.repair.spelling import LONGEST_WORD, Speller
from robustkit.repair.texts import Repair
from robustkit.repair.unicode_tables import character_tables
from robustkit.text.languages import ENGLISH, OTHER

ENGLISH_TABLES = "english.json.gz"

Tables = dict[str, Any]

_WORD = re.compile(r"(?<![\w@/])(?<!\w['’.])[a-z\d]*[a-z][a-z\d]*(?![\w@/]|['’]t|\.\w)")
CYRILLIC_OR_GREEK = ("be", "bg", "el", "kk", "ky", "mk", "mn", "ru", "sr", "tg", "uk", OTHER)
_HALF_TRUSTED = 20_000  # words of training text
_MOST_TRUST = 0.8
_BOLDNESS = 1.5
_TEXTS = 2  # in which a new word or a pair must occur, so that no one text's secret is stored
_OUTNUMBERED = 20  # times, by its correction, for a spelling of the training texts to be a typo
_STRONGEST_PAIR = 3.0


@cache
def general_repair(language: str) -> Repair:
    """The repair that needs no training text."""
    return repair_of(_without_words(language))


def repair_of(tables: Tables) -> Repair:
    """The repair with these tables, on top of the general English ones if they are for English."""
    general = map(json.loads, lines(ENGLISH_TABLES)) if tables["language"] == ENGLISH else ()
    return Repair([*general, tables])


def fit_tables(texts: Sequence[str], language: str) -> Tables:
    """What the texts add to the general tables: their own words, frequencies and word pairs."""
    if language != ENGLISH:
        return _without_words(language)
    general, characters = general_repair(ENGLISH).speller, general_repair("und")
    rows = [_WORD.findall(characters(text).lower()) for text in dict.fromkeys(texts)]
    counts = Counter(word for row in rows for word in row)
    spread = Counter(word for row in rows for word in set(row))
    words: dict[str, float] = {}
    seen: dict[str, float] = {}
    weight = _MOST_TRUST / (counts.total() + _HALF_TRUSTED)
    for word, count in counts.items():
        known = general.words.get(word, general.seen.get(word))
        is_own = spread[word] >= _TEXTS and len(word) <= LONGEST_WORD
        if (is_own or word in general.words) and not _is_typo(word, general, counts):
            # One occurrence overstates a rare word's frequency, so half of one is discounted.
            billionths = weight * (count - 0.5) * 1e9 + (0 if known is None else 10**known)
            is_word = word in general.words or (is_own and word.isalpha())
            (words if is_word else seen)[word] = math.log10(billionths)
    pairs: dict[str, float] = {}
    total = counts.total()
    for (a, b), count in Counter(pair for row in rows for pair in set(pairwise(row))).items():
        if a in words and b in words and count >= _TEXTS:
            strength = pair_strength(count * total / (counts[a] * counts[b]))
            if strength > general.pairs.get(f"{a} {b}", 0):
                pairs[f"{a} {b}"] = strength
    own = {"words": words, "seen": seen, "pairs": pairs}
    # A spelling that many texts of this kind never use is less likely to be meant.
    boldness = {"boldness": round(_BOLDNESS * weight * total, 2)}
    return (
        _without_words(language) | boldness | {name: by_value(each) for name, each in own.items()}
    )


def pair_strength(lift: float) -> float:
    """The bonus of two words that were seen together `lift` times as often as chance would have it.
    It is counted from a pair that was never seen."""
    return round(2 * min(max(0.7 + math.log10(lift), 0), _STRONGEST_PAIR)) / 2


def by_value(values: Mapping[str, float]) -> dict[str, str]:
    """Group entries by their value to one decimal, which is far smaller than a mapping."""
    groups: dict[str, list[str]] = {}
    for entry in sorted(values):
        groups.setdefault(f"{values[entry]:.1f}", []).append(entry)
    return {value: ",".join(groups[value]) for value in sorted(groups)}


def _without_words(language: str) -> Tables:
    script = "other" if language in CYRILLIC_OR_GREEK else "latin"
    return {"language": language, "script": script, "characters": character_tables()}


def _is_typo(word: str, general: Speller, counts: Mapping[str, int]) -> bool:
    if word in general.words or len(word) < 3:
        return False
    corrections = general.corrections(word, general.own_score(word))
    return any(counts[other] >= _OUTNUMBERED * counts[word] for other in corrections)
