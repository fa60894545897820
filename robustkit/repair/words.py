"""Reading the words of a piece of text that has no white space, without looking beyond it."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from robustkit.repair.bidi import BIDI_CONTROL
from robustkit.repair.evidence import evidence_needed
from robustkit.repair.links import LINK, MAY_HOLD_LINK
from robustkit.repair.spelling import LONGEST_WORD, Speller
from robustkit.repair.typing_errors import FIRST_LETTER

DECISIVE = 0.5
"""How far a correction must lead every other word, in its context."""

_ALPHANUMERIC = r"(?:[^\W_]|[\u0300-\u036f])+"
_PARTS = re.compile(
    rf"""(?:</?|[#&\\]|--(?<!\w--))\w+(?:;s\b)? | (?<!\w)(?:~|\.{{0,2}})(?:/[\w.-]+){{2,}}
    | \w{{1,63}}(?:\(\)|=) | [a-z]{{0,8}}n['’\x92]t\b | (?<=\w)['’\x92]\w+
    | ['’](?:s|d|m|t|re|ve|ll|em)\b | [a-z]{{2,30}}in['’](?!\w)
    | (?P<word>[@$!¡]?{_ALPHANUMERIC}(?:[@$!¡|€*_]{{1,3}}{_ALPHANUMERIC})*[$@]{{0,2}})""",
    re.VERBOSE | re.IGNORECASE,
)
# Quantities, model numbers and postcodes, such as `2nd`, `50ft`, `A55`, `PS5` and `T1T`.
_NUMBERED = re.compile(
    r"""[$@!¡]? (?: (?i: \d\d+[a-z]* | \d(?:[a-z]{0,2}|ppm|min|hrs) | [a-z]\d+ | [a-z]{2}\d )
    | [A-Z]\d[A-Z] ) [$@]*""",
    re.VERBOSE,
)
_HIDDEN = re.compile(f"{BIDI_CONTROL.pattern}|[\U000e0000-\U000e0fff]")
_PUNCTUATION = re.compile(r"([!¡|€*$]+)")
_MOST_OPTIONS = 3
_JOINED_FROM = 2.5  # the Zipf value of the rarest word that parts are joined to
_TITLE, _ACRONYM, _UPPER, _CAMEL = 1.6, 2.0, 0.9, 3.0  # bonuses for keeping a spelling, by its case
_ACCENTED_NAME = 2.5
_EDGE = 1.0  # the cost of a symbol beside a word, which is then no letter of it
_PLAIN_WORD = 3.5  # a Zipf value
_CORE = re.compile(r"[@$!¡\d]?([a-z]{3,})\d?[$@]*")
_ENGLISH_VOTE, _SEEN_VOTE, _UNKNOWN_VOTE = -0.5, 1.0, 2.0


class Option(NamedTuple):
    """What a spelling may be passed on as."""

    text: str
    key: str
    """The word in lower case."""
    deficit: float = 0.0
    """How far its score is behind that of the best option."""


@dataclass(frozen=True, slots=True)
class Reading:
    """All that the rest of the repair learns about a word."""

    options: tuple[Option, ...]
    part: str
    """What it contributes if it is joined to its neighbours."""
    score: float
    """Its score if it is not."""
    vote: float
    """How much likelier it is in another language than in English."""
    typed: str = field(compare=False)
    """What stays in a foreign passage. In English, all typos of one word can read alike."""


Token = str | Reading
"""A string stands for itself: punctuation, a link, code or a number."""


class WordReading:
    def __init__(self, speller: Speller) -> None:
        self._speller = speller

    def tokens(self, piece: str) -> Iterator[Token]:
        if _HIDDEN.search(piece):  # what a person sees of it may not be the whole word
            yield piece
            return
        at = 0
        for link in LINK.finditer(piece) if MAY_HOLD_LINK.search(piece) else ():
            if not link["bare"] or link[0].replace(".", "").lower() not in self._speller.words:
                yield from self._prose_tokens(piece[at : link.start()])
                yield link[0]
                at = link.end()
        yield from self._prose_tokens(piece[at:])

    def _prose_tokens(self, prose: str) -> Iterator[Token]:
        at = 0
        for match in _PARTS.finditer(prose):
            if match["word"]:
                yield prose[at : match.start()]
                yield from self._word_tokens(match["word"])
                at = match.end()
        yield prose[at:]

    def _word_tokens(self, typed: str) -> Iterator[Token]:
        lower = typed.lower()
        is_identifier = "_" in typed and all(
            len(part) > 2 and part in self._speller.words for part in lower.split("_")
        )
        if is_identifier or _NUMBERED.fullmatch(typed):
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
        if speller.is_correct(lower):
            text = lower if _is_alternating(typed) else typed
            vote = self.vote(lower)
            return Reading((Option(text, lower),), text, speller.zipf(lower), vote, typed)
        if not (options := self._options(typed, lower)):
            unknown = _SEEN_VOTE if lower in speller.seen else _UNKNOWN_VOTE
            vote = speller.votes.get(lower, unknown if typed.islower() else unknown / 2)
            return Reading((Option(typed, lower),), typed, speller.zipf(lower), vote, typed)
        best = options[0]
        vote = speller.votes.get(lower, self.vote(best.key))
        if lower.isascii() and not lower.isalpha():  # no language is written in leetspeak
            return Reading(options, best.text, speller.words[best.key], vote, best.text)
        if lower in self.beginnings or lower in self.endings:
            return Reading(options, typed, round(speller.zipf(lower)), vote, typed)
        return Reading(options, best.text, speller.words[best.key], vote, typed)

    def vote(self, word: str) -> float:
        """How much likelier a correct English word is in another language."""
        if len(word) == 1:  # `u` and `r` are a sign of chat, which is spelled as its writer likes
            return 0.0 if word in "ai" else _UNKNOWN_VOTE
        return self._speller.votes.get(word, _ENGLISH_VOTE)

    def _options(self, typed: str, lower: str) -> tuple[Option, ...]:
        """The corrections, the best first, or none if the spelling stays. Where several are close,
        the last option is the spelling as it is. A rival that lacks evidence has that text too."""
        speller = self._speller
        bar = speller.own_score(lower, typed.islower()) + _name_bonus(typed)
        if (core := _CORE.fullmatch(lower)) and core[1] != lower and core[1] in speller.words:
            if lower.startswith(core[1]) and speller.words[core[1]] >= _PLAIN_WORD:
                return ()  # `win$` and `Power5` are a word and a sign
            bar = max(bar, speller.prior(core[1]) - (0 if typed.istitle() else _EDGE))
        found = (
            speller.corrections(lower, bar - DECISIVE, not typed.istitle())
            if len(lower) > 2
            else {}
        )
        ranked = sorted(found, key=lambda word: (-found[word], word))[:_MOST_OPTIONS]
        allowed = [w for w in ranked if found[w] - evidence_needed(speller, lower, w) > bar]
        if not allowed:
            return ()

        def deficit(word: str) -> float:
            """That first letters are seldom mistyped does not rule out `wrong` for `srong`."""
            behind = found[ranked[0]] - found[word]
            if word[0] != lower[0] == ranked[0][0]:
                behind = max(behind - FIRST_LETTER, 0)
            return round(2 * behind) / 2

        options = tuple(
            Option(in_case_of(typed, word) if word in allowed else typed, word, deficit(word))
            for word in ranked
        )
        if all(is_same_word(ranked[0], word) for word in ranked):
            return options
        return (*options, Option(typed, "", math.inf))

    def _joinable(self) -> Iterator[str]:
        return (word for word, zipf in self._speller.words.items() if zipf >= _JOINED_FROM)

    @cached_property
    def beginnings(self) -> set[str]:
        return {word[:end] for word in self._joinable() for end in range(1, len(word) + 1)}

    @cached_property
    def endings(self) -> set[str]:
        return {word[start:] for word in self._joinable() for start in range(1, len(word))}


def is_same_word(one: str, other: str) -> bool:
    """Whether two words differ only in their endings, as `receive` and `received` do."""
    stem = max(min(len(one), len(other)) - 2, 5)
    return one == other or one[:stem] == other[:stem]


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
    if typed.istitle() and not typed.isascii():
        return _ACCENTED_NAME if len(typed) > 3 else math.inf
    if typed.isupper():
        return _ACRONYM if len(typed) < 5 else _UPPER
    return _TITLE if typed.istitle() else _CAMEL
