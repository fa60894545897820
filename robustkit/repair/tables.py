"""The repair's tables, general or fitted to training texts, and what they change in clean text."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from rapidfuzz.distance import Indel

from robustkit.core.hashing import fingerprint
from robustkit.lexicon.tables import lines
from robustkit.repair.spelling import LONGEST_WORD, Layers, Speller
from robustkit.repair.texts import Repair
from robustkit.repair.unicode_tables import character_tables
from robustkit.text.languages import ENGLISH, OTHER

ENGLISH_TABLES = "english.json.gz"

Tables = dict[str, Any]

_WORD = re.compile(r"(?<![\w@/])(?<!\w['’.])[a-z\d]*[a-z][a-z\d]*(?![\w@/]|['’]t|\.\w)")
CYRILLIC_OR_GREEK = ("be", "bg", "el", "kk", "ky", "mk", "mn", "ru", "sr", "tg", "uk", OTHER)
_HALF_TRUSTED = 20_000  # words of training text
_MOST_TRUST = 0.8
_BOLDEST_FROM, _STEP = 40_000, 0.25  # words of training text, and a step of boldness
_CALIBRATED_ON, _MOST_CHANGED = 400_000, 0.0015  # characters, and the share of their words
_SHORTEST_NEW = 5  # letters
SHARED_BY = 5  # texts
_ANNOUNCED = re.compile(
    r"\b(?:pass(?:word|code|phrase|wd)?|pwd?|pin|secret|token|key|code|login|user(?:name)?)\b"
    r"(?:\W{1,3}(?:is|was|to)\b)?\W{1,4}(?=([a-z]+))"
)
_RANDOM = -1.7  # the logarithm of a letter's mean probability, in a string of random letters
_OUTNUMBERED = 20  # times, by its correction, for a spelling of the training texts to be a typo
_STRONGEST_PAIR = 3.0


@cache
def general_repair(language: str) -> Repair:
    """The repair that needs no training text."""
    return repair_of(general_tables(language))


@cache
def general_checksum() -> str:
    """Changes whenever the general tables do."""
    return fingerprint(_english_lines(), character_tables())


@cache
def _english_lines() -> list[str]:
    return lines(ENGLISH_TABLES)


def repair_of(tables: Tables) -> Repair:
    """The repair with these tables, on top of the general English ones if they are for English."""
    return Repair(_layers(tables))


def _layers(tables: Tables) -> Layers:
    general = map(json.loads, _english_lines()) if tables["language"] == ENGLISH else ()
    return [*general, tables]


def fit_tables(texts: Sequence[str], language: str) -> Tables:
    """What the texts add to the general tables: their own words, frequencies and word pairs.

    The tables are deployed, so they hold only what many texts share, and no likely secret.
    """
    if language != ENGLISH:
        return general_tables(language)
    general, texts = general_repair(ENGLISH), list(dict.fromkeys(texts))
    speller, plain = general.speller, [general.characters(text).lower() for text in texts]
    rows = list(map(_WORD.findall, plain))
    counts = Counter(word for row in rows for word in row)
    total, secrets = counts.total(), {word for text in plain for word in _ANNOUNCED.findall(text)}
    weight = _MOST_TRUST / (total + _HALF_TRUSTED)
    words: dict[str, float] = {}
    seen: dict[str, float] = {}
    for (word,) in _shared(rows, 1):
        if word in speller.words or not (
            word in secrets or _looks_secret(word, speller) or _is_typo(word, speller, counts)
        ):
            known = speller.words.get(word, speller.seen.get(word))
            billionths = weight * counts[word] * 1e9 + (0 if known is None else 10**known)
            # Any typo is near some short word, so a new one is kept but is no correction.
            is_correction = word in speller.words or len(word) >= _SHORTEST_NEW
            (words if is_correction else seen)[word] = math.log10(billionths)
    pairs: dict[str, float] = {}
    for (a, b), count in _shared(rows, 2).items():
        if a in words and b in words:
            strength = pair_strength(count * total / (counts[a] * counts[b]))
            if strength > speller.pairs.get(f"{a} {b}", 0):
                pairs[f"{a} {b}"] = strength
    own = {"words": words, "seen": seen, "pairs": pairs}
    tables = general_tables(language) | {name: by_value(each) for name, each in own.items()}
    return tables | {"boldness": _boldness(tables, texts, min(total / _BOLDEST_FROM, 1))}


def _shared(rows: Sequence[Sequence[str]], size: int) -> dict[tuple[str, ...], int]:
    """The runs of `size` words that many texts share, and the number of those texts.

    A run must also stand between many different neighbours. So a message counts once, however often
    it is quoted or forwarded.
    """
    texts: Counter[tuple[str, ...]] = Counter()
    settings: defaultdict[tuple[str, ...], set[tuple[str, str]]] = defaultdict(set)
    for row in rows:
        padded = ["", *row, ""]
        places = {tuple(row[at : at + size]): at for at in range(len(row) - size + 1)}
        texts.update(places.keys())
        for run, at in places.items():
            if len(settings[run]) < SHARED_BY:
                settings[run].add((padded[at], padded[at + size + 1]))
    return {run: count for run, count in texts.items() if len(settings[run]) == SHARED_BY}


def _looks_secret(word: str, general: Speller) -> bool:
    """Whether a word has digits, or letters in an order that no word or name has."""
    if not word.isalpha() or len(word) > LONGEST_WORD:
        return True
    return word not in general.seen and general.letters_score(word) / (len(word) + 1) < _RANDOM


class _AdjustableRepair(Repair):
    """Keeps its indices of words, which are slow to build, from one boldness to the next."""

    def set_boldness(self, boldness: float) -> None:
        self.speller.boldness = boldness
        self._remembered.cache_clear()


def _boldness(tables: Tables, texts: Sequence[str], most: float) -> float:
    """How much more readily the repair corrects a spelling that texts of this kind never use.

    Edited prose allows more than chat does, so the training texts decide: the greatest boldness is
    taken that changes few of their words.
    """
    if most < _STEP:
        return 0.0
    stride = sum(map(len, texts)) // _CALIBRATED_ON + 1
    sample, repair = [(text,) for text in texts[::stride]], _AdjustableRepair(_layers(tables))
    for step in range(int(most / _STEP), 0, -1):
        repair.set_boldness(step * _STEP)
        found = changed_words(repair, sample)
        if found.changed <= _MOST_CHANGED * found.words:
            return step * _STEP
    return 0.0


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


def general_tables(language: str) -> Tables:
    script = "other" if language in CYRILLIC_OR_GREEK else "latin"
    return {"language": language, "script": script, "characters": character_tables()}


def _is_typo(word: str, general: Speller, counts: Mapping[str, int]) -> bool:
    if general.is_correct(word) or len(word) < 3:
        return False
    corrections = general.corrections(word, general.own_score(word))
    return any(counts[other] >= _OUTNUMBERED * counts[word] for other in corrections)


_PUNCTUATION = ".,;:!?\"'()"


class ChangedWords(NamedTuple):
    changed_rows: int
    words: int
    changed: int
    """Of the words. Three parts that are joined count as three."""
    changes: Counter[tuple[str, str]]
    """How often each spelling became each other one."""


def changed_words(repair: Callable[[str], str], rows: Iterable[Sequence[str]]) -> ChangedWords:
    """A row is the fields of one text."""
    changes: Counter[tuple[str, str]] = Counter()
    changed_rows = words = changed = 0
    for row in rows:
        before, after = " ".join(row).split(), " ".join(map(repair, row)).split()
        words += len(before)
        changed_rows += before != after
        for old, new in _differences(before, after):
            changed += len(old)
            pairs = (
                zip(old, new, strict=True) if len(old) == len(new) else [map(" ".join, (old, new))]
            )
            changes.update(_bare(*pair) for pair in pairs)
    return ChangedWords(changed_rows, words, changed, changes)


def _differences(before: list[str], after: list[str]) -> Iterable[tuple[list[str], list[str]]]:
    """The runs of words that differ, between those that are the same."""
    if before == after:
        return
    old = new = 0
    for same in Indel.opcodes(before, after).as_matching_blocks():
        if (same.a, same.b) != (old, new):
            yield before[old : same.a], after[new : same.b]
        old, new = same.a + same.size, same.b + same.size


def _bare(old: str, new: str) -> tuple[str, str]:
    """A change without the punctuation around it, unless that is what changed."""
    bare = old.strip(_PUNCTUATION), new.strip(_PUNCTUATION)
    return bare if bare[0] != bare[1] else (old, new)
