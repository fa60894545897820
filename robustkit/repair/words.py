"""Reading the words of a piece of text that has no white space, without looking beyond it."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from robustkit.repair.spelling import LONGEST_WORD, Speller

_ENDINGS = "com|net|org|edu|gov|biz|info|co|uk|io|tv|us|ly|de|ru|eu|html?|php|pdf|txt|exe|py|js"
_ALPHANUMERIC = r"(?:[^\W_]|[\u0300-\u036f])+"
_PARTS = re.compile(
    rf"""(?:[a-z][a-z\d+]{{1,15}}://|www\.)\S*
    | [\w.+-]{{1,64}}@[\w-]{{1,63}}\.\w[\w.-]*
    | (?:[\w-]{{1,63}}\.){{1,6}}(?:{_ENDINGS})\b\S*
    | [\w-]{{1,63}}\.[a-z]{{2,6}}/\S*
    | (?:</?|[#&\\]|--(?<!\w--))\w+(?:;s\b)? | (?<!\w)(?:~|\.{{0,2}})(?:/[\w.-]+){{2,}}
    | \w{{1,63}}(?:\(\)|=) | [a-z]{{0,8}}n['’]t\b | (?<=\w)['’]\w+
    | ['’](?:s|d|m|t|re|ve|ll|em)\b
    | (?P<word>[@$!¡]?{_ALPHANUMERIC}(?:[@$!¡|€*_]{{1,3}}{_ALPHANUMERIC})*[$@]{{0,2}})""",
    re.VERBOSE | re.IGNORECASE,
)
_QUANTITY = re.compile(r"[$@!¡]?\d+(?:st|nd|rd|th|[ap]m|[a-z]|ppm|[kmg]b|min|hrs?)?[$@]*")
_PUNCTUATION = re.compile(r"([!¡|€*$]+)")
_MOST_OPTIONS = 3
_JOINED_FROM = 2.5  # the Zipf value of the rarest word that parts are joined to
_TITLE, _ACRONYM, _UPPER, _CAMEL = 1.6, 2.0, 0.9, 3.0  # bonuses for keeping a spelling, by its case
_EDGE = 1.0  # the cost of a symbol beside a word, which is then no letter of it
_CORE = re.compile(r"[@$!¡]?([a-z]{3,})\d?[$@]*")


class Option(NamedTuple):
    """A word that a spelling may stand for."""

    text: str
    key: str
    """The word in lower case."""
    deficit: float = 0.0
    """How far its score is behind that of the best option."""


class Reading(NamedTuple):
    """All that the rest of the repair learns about a word."""

    options: tuple[Option, ...]
    part: str
    """What it contributes if it is joined to its neighbours."""
    score: float
    """Its score if it is not."""


Token = str | Reading
"""A string stands for itself: punctuation, a link, code or a number."""


class WordReading:
    def __init__(self, speller: Speller) -> None:
        self._speller = speller

    def tokens(self, piece: str) -> Iterator[Token]:
        at = 0
        for match in _PARTS.finditer(piece):
            if match["word"]:
                yield piece[at : match.start()]
                yield from self._word_tokens(match["word"])
                at = match.end()
        yield piece[at:]

    def _word_tokens(self, typed: str) -> Iterator[Token]:
        lower = typed.lower()
        is_identifier = "_" in typed and all(
            len(part) > 2 and part in self._speller.words for part in lower.split("_")
        )
        if is_identifier or _QUANTITY.fullmatch(lower):
            yield typed
            return
        reading = self._read(typed, lower)
        if typed.isalpha() or reading.options[0].text != typed:
            yield reading
        elif typed[0] != "@" and len(parts := _PUNCTUATION.split(typed)) > 1:
            # The symbols were no letters, so they are punctuation between words.
            yield from (self._read(p, p.lower()) if p.isalpha() else p for p in parts)
        else:
            yield typed

    def _read(self, typed: str, lower: str) -> Reading:
        speller = self._speller
        if speller.is_settled(lower):
            text = lower if _is_alternating(typed) else typed
            return Reading((Option(text, lower),), text, speller.words[lower])
        own = speller.own_score(lower)
        bar = own + _name_bonus(typed)
        if (core := _CORE.fullmatch(lower)) and core[1] != lower and core[1] in speller.words:
            bar = max(bar, speller.prior(core[1]) - _EDGE)
        if len(lower) < 3 or not (found := speller.corrections(lower, bar, not typed.istitle())):
            return Reading(
                (Option(typed, lower),),
                typed,
                speller.words.get(lower, speller.seen.get(lower, own)),
            )
        ranked = sorted(found, key=lambda word: (-found[word], word))[:_MOST_OPTIONS]
        best = found[ranked[0]]
        options = tuple(
            Option(in_case_of(typed, word), word, round(2 * (best - found[word])) / 2)
            for word in ranked
        )
        if lower in self.beginnings or lower in self.endings:
            return Reading(options, typed, round(best))
        # Nothing is kept of the typo, so all typos of a word read alike unless one is ambiguous.
        return Reading(options, options[0].text, speller.words[ranked[0]])

    def _joinable(self) -> Iterator[str]:
        return (word for word, zipf in self._speller.words.items() if zipf >= _JOINED_FROM)

    @cached_property
    def beginnings(self) -> set[str]:
        return {word[:end] for word in self._joinable() for end in range(1, len(word) + 1)}

    @cached_property
    def endings(self) -> set[str]:
        return {word[start:] for word in self._joinable() for start in range(1, len(word))}


def in_case_of(typed: str, word: str) -> str:
    """Give a word all capitals or a first capital, if the typed spelling has them."""
    if typed.isupper() and sum(map(str.isalpha, typed)) > 1:
        return word.upper()
    return word.capitalize() if typed[0].isupper() else word


def _is_alternating(typed: str) -> bool:
    return 3 < len(typed) <= LONGEST_WORD and typed[::2].islower() and typed[1::2].isupper()


def _name_bonus(typed: str) -> float:
    """Capitals make it likelier that a spelling is a name, an acronym or code."""
    if typed.islower() or not typed.isalpha() or re.search(r"(?i)(.)\1\1", typed):
        return 0.0
    if typed.isupper():
        return _ACRONYM if len(typed) < 5 else _UPPER
    return _TITLE if typed.istitle() else _CAMEL
