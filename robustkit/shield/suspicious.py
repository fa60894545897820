"""The suspicious reading: where a text is no ordinary writing, the words that it most likely hides.

An evader disguises the words that the model reacts to, so those are expected more than others.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from functools import cached_property, lru_cache
from itertools import groupby, pairwise
from math import log10
from typing import NamedTuple

from robustkit.repair.language import foreign_words
from robustkit.repair.spelling import BILLION, LONGEST_WORD, Speller
from robustkit.shield.letters import UNSPACED, Alphabet, Cell, is_unspaced
from robustkit.shield.likeliest import Found, Kept, WordSearch


class Tampering(StrEnum):
    """How a word was disguised."""

    HIDDEN = "hidden or encoded text"
    INVISIBLE = "invisible characters"
    LOOK_ALIKE = "look-alike letters"
    JUNK = "junk inside a word"
    DIGITS = "digits or signs for letters"
    SPLIT = "a split word"
    GLUED = "missing spaces"
    ADDED = "added letters"
    MISSPELLED = "a misspelling"


OFTEN_HONEST = (Tampering.MISSPELLED, Tampering.ADDED, Tampering.SPLIT, Tampering.GLUED)
"""Hasty writing has these too, and code and hashtags have many."""
_OF_SPELLING = (*OFTEN_HONEST, Tampering.LOOK_ALIKE)


class Sign(NamedTuple):
    at: int
    """Where the word starts in the reading."""
    kind: Tampering
    typed: str
    word: str


class View(NamedTuple):
    """One reading of a text."""

    text: str
    signs: Sequence[Sign] = ()


_RAREST_FOUND = (BILLION, 5.0, 4.8, 3.5, 2.8)  # the Zipf value, for each length of a word
_USUAL_SPELLING = 3.0  # the Zipf value from which a spelling that no dictionary has is ordinary
_ORDINARY_WATCHED = 5.0  # the least Zipf value of a watched word that has all its letters
_ALWAYS_MEANT = 4.6  # the Zipf value from which a word is never taken for another
_NUMBER_COST, _DIGIT_COST = 2.2, 0.25
_CHEAPEST, _AS_TYPED = (
    2.4,
    0.5,
)  # the cost of the commonest words, and the bonus of a listed spelling
_SURELY_FOUND = 4  # letters; a shorter word stands in many a name by chance
_BY_RANK = 0.9  # how much less a watched word is expected, if its rank is ten times as high
_REACH = 3  # neighbours that may be parts of a disguised word
_ONLY_JUNK = 8  # characters, from which a run without a word is dropped
_FILLERS, _FILLER_GAP = 4, 4  # times that a filler recurs, each within so many words
_LONGEST_KEPT, _LONGEST_RUN = 400, 2000  # characters
_OWN_VOTE = -0.5  # of a word that is no likelier in another language
_SURELY_DISGUISED = 2  # words in one run, which seems foreign
_FOREIGN = 1.0  # how much likelier a spelling is in another language, as a logarithm
_EXPLAINED = 0.55  # of a run's letters, or else it is in another language or no text at all

_OPENING, _CLOSING = "\"'([“‘", ".,!?;:)]\"'”’…"
_CONTRACTION = re.compile(r"(?:n['’]t|['’](?:s|m|d|re|ve|ll))$")
_DIGIT_RUN = re.compile(r"[$£€]?\d(?:[\d.,:/-]*\d)?")
_ADDRESS = re.compile(r"(?:https?://|www\.)\S{4}|\w@\w+\.\w", re.IGNORECASE)
_USUAL_JOINT = re.compile(r"(?<=\w)[-'’‘\x92/&](?=\w)")
_LETTERS_ONLY = re.compile(r"[^\W\d_]+")
_ATTACHED = re.compile(r"\w[^\w\s'’]")
_ASIDE = re.compile(r" \([^()]{1,60}\)(?= )")
_SENTENCE_MARK = re.compile(r"[.,!?;:](?= )")
_CLOSE_UP = re.compile(f"(?<=[{UNSPACED}]) (?=[{UNSPACED}])")


class Suspicion:
    """`watched` are the words that the model reacts to, the strongest first. The first is taken to
    have the Zipf value `expected`, so a higher one takes more misspellings for them, and 0 none.
    `own` gives the Zipf values of further words, for a language that `speller` does not know.
    """

    def __init__(
        self,
        speller: Speller,
        alphabet: Alphabet,
        watched: Sequence[str],
        expected: float,
        own: Mapping[str, float],
    ) -> None:
        self._speller, self._alphabet, self._own = speller, alphabet, own
        self._watched = {
            word: _cost(expected - _BY_RANK * log10(rank)) for rank, word in enumerate(watched, 1)
        }
        self._expected = expected
        self._holed = {f"{w[:at]} {w[at + 1 :]}" for w in watched for at in range(1, len(w) - 1)}
        self._starts = {word[:end] for word in watched for end in range(1, len(word))}
        self._near = {near for word in watched for near in _with_one_less(word)}
        self._parts = {w[a:b] for w in watched for b in range(len(w) + 1) for a in range(b)}
        self._is_odd = lru_cache(100_000)(self._find_if_odd)
        self._remembered = lru_cache(20_000)(self._reread)

    @cached_property
    def _search(self) -> WordSearch:
        common = {
            word: _cost(zipf)
            for word, zipf in self._speller.words.items()
            if zipf >= _RAREST_FOUND[min(len(word), 4)] and (len(word) > 1 or word in "aiu")
        }
        common |= {word: _cost(zipf) for word, zipf in self._own.items()}
        for word, cost in self._watched.items():
            common[word] = min(cost, _cost(max(self.zipf(word), _ORDINARY_WATCHED)))
        return WordSearch(common, self._watched if self._expected else {})

    def zipf(self, spelling: str) -> float:
        """How common a spelling in lower case is. It is 0 for one that no list has."""
        speller = self._speller
        known = speller.words.get(spelling, speller.seen.get(spelling, self._own.get(spelling)))
        return known or float(speller.is_correct(spelling))

    def __call__(self, text: str) -> View:
        """Reread a text whose words are parted by single spaces."""
        pieces: list[str] = []
        signs: list[Sign] = []
        length, tokens = 0, self._without_fillers(text).split()
        foreign = foreign_words([self._vote(token) for token in tokens])
        for at, is_odd, run in self._runs(tokens):
            view = View(run)
            if is_odd:
                view = (self._remembered if len(run) < _LONGEST_KEPT else self._reread)(run)
            if foreign[at]:  # there, accents and odd spellings are no disguise
                own = [sign for sign in view.signs if sign.kind not in _OF_SPELLING]
                view = (
                    View(view.text, own)
                    if len(view.signs) >= _SURELY_DISGUISED or own
                    else View(run)
                )
            signs += [sign._replace(at=length + sign.at) for sign in view.signs]
            if view.text:
                pieces.append(view.text)
                length += len(view.text) + 1
        return View(" ".join(pieces), signs)

    def _vote(self, token: str) -> float:
        core = _core(token)
        vote = self._speller.votes.get(core, _OWN_VOTE if core in self._speller.words else 0.0)
        return vote if len(core) > 2 else min(vote, 0.0)  # the parts of split words look foreign

    def _without_fillers(self, text: str) -> str:
        """A filler stands between the other words again and again, as asides in brackets may, or is
        attached to several, as `.com` may be."""
        if len(_ASIDE.findall(text)) >= _FILLERS - 1:
            text = _ASIDE.sub(" ", text)
        places: defaultdict[str, list[tuple[int, re.Match[str]]]] = defaultdict(list)
        for number, match in enumerate(_LETTERS_ONLY.finditer(text)):
            places[match[0].lower()].append((number, match))
        dropped: set[tuple[int, int]] = set()
        for word, own in places.items():
            if len(own) < _FILLERS - 1 or len(word) < 2 or word in self._watched:
                continue
            attached = [
                m.span() for _, m in own if _ATTACHED.match(text, max(m.start() - 2, 0), m.start())
            ]
            dropped.update(attached if len(attached) >= _FILLERS - 1 else ())
            for at in range(len(own) - _FILLERS + 1):
                run = own[at : at + _FILLERS]
                if run[-1][0] - run[0][0] <= (_FILLERS - 1) * _FILLER_GAP:
                    dropped.update(match.span() for _, match in run)
        edges = [0, *(at for span in sorted(dropped) for at in span), len(text)]
        return " ".join(text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))

    def _runs(self, tokens: list[str]) -> Iterator[tuple[int, bool, str]]:
        """The runs of odd tokens, with the neighbours that may belong to them, and the rest. Each
        comes with the number of its first token, and whether it is odd."""
        odd = [len(token) > _LONGEST_KEPT or self._is_odd(token) for token in tokens]
        cores = [_core(token) for token in tokens]
        for at in range(1, len(cores)):
            if len(cores[at - 1]) < 2 and len(cores[at]) < 2:  # as when a word is spread out
                odd[at - 1 : at + 1] = True, True
        for start, end in self._splits(cores):
            odd[start:end] = [True] * (end - start)
        for _ in range(_REACH if any(odd) else 0):
            beside = zip([False, *odd], odd, [*odd[1:], False], cores, strict=False)
            odd = [own or ((a or b) and self._may_be_part(core)) for a, own, b, core in beside]
        for is_odd, group in groupby(range(len(tokens)), odd.__getitem__):
            first, *others = group
            run, start = " ".join(tokens[first : first + 1 + len(others)]), 0
            while is_odd and len(run) - start > _LONGEST_RUN:
                end = start + _LONGEST_RUN
                cut = run.rfind(" ", end - _LONGEST_RUN // 2, end) + 1 or end
                yield first, is_odd, run[start:cut].rstrip()
                start = cut
            yield first, is_odd, run[start:]

    def _may_be_part(self, core: str) -> bool:
        return len(core) < 3 or core in self._parts

    def _splits(self, cores: list[str]) -> Iterator[tuple[int, int]]:
        """The runs of words that spell a watched word, or lack only one letter between them, and
        are not a usual phrase."""
        for start, pair in enumerate(map(" ".join, pairwise(cores))):
            if pair in self._holed and pair not in self._speller.pairs:
                yield start, start + 2
        for start, joined in enumerate(cores):
            end = start + 1
            while joined in self._starts and end < min(start + LONGEST_WORD, len(cores)):
                joined, end = joined + cores[end], end + 1
                if (
                    joined in self._watched
                    and " ".join(cores[start:end]) not in self._speller.pairs
                ):
                    yield start, end

    def _find_if_odd(self, token: str) -> bool:
        """Whether it is neither a number nor a word that is best taken as it is."""
        core = _core(token)
        zipf = self.zipf(core)
        if len(core) < 2 or _DIGIT_RUN.fullmatch(core) or zipf >= _ALWAYS_MEANT:
            return len(core) == 1 and not core.isascii()
        if core not in self._speller.words and zipf < _USUAL_SPELLING:
            return True
        is_near = core not in self._watched and not self._near.isdisjoint(_with_one_less(core))
        return is_near and self._reread(token).text != token

    def _reread(self, run: str) -> View:
        cells = self._alphabet.cells(run)
        found = self._search(cells, dict(self._meant(run, cells)))
        words = [each for each in found if each.word != ""]
        spans = [(cells[each.start].start, cells[each.end - 1].end) for each in words]
        edges = [0, *(at for span in spans for at in span), len(run)]
        gaps = [run[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        text, signs, uncovers = "", [], False
        for number, (each, (start, end)) in enumerate(zip(words, spans, strict=True)):
            typed = run[start:end]
            is_first, is_last = not number, number == len(words) - 1
            beside = " " * is_first + gaps[number], gaps[number + 1] + " " * is_last
            if each.word and (kind := self._tampering(typed, each.word, *beside)):
                signs.append(Sign(len(text), kind, typed, each.word))
                uncovers |= each.word in self._watched
            is_dressed = bool(_touching(*beside).strip(_OPENING + _CLOSING + "-"))
            uncovers |= is_dressed and each.word in self._watched
            mark = _SENTENCE_MARK.match(beside[1])
            text += _as_written(typed, each.word) + (mark[0] if mark else "") + " "
        if _ADDRESS.search(run) or not self._is_explained(run, words):
            signs = []
        if not run.isascii():  # what cannot be read may still be plainly disguised
            patched = filter(self._alphabet.is_patchwork, run.split())
            signs = max(
                signs, [Sign(0, Tampering.LOOK_ALIKE, t, t.lower()) for t in patched], key=len
            )
            if not signs and words and not re.search("[a-zA-Z]", run) and self._speller.words:
                return View(run)
        has_only_junk = not words and len(run) > _ONLY_JUNK
        if not (signs or uncovers or has_only_junk or any(" " in g.strip() for g in gaps)):
            return View(run)
        return View(_CLOSE_UP.sub("", text.rstrip()), signs)

    def _is_explained(self, run: str, words: Sequence[Found]) -> bool:
        """Whether it is mostly words of the language. In a foreign one, accents are no disguise."""
        votes = self._speller.votes
        own = (each for each in words if each.word and votes.get(each.word, 0) <= _FOREIGN)
        explained = sum(min(len(each.word or ""), each.end - each.start) for each in own)
        return explained >= _EXPLAINED * sum(map(str.isalpha, run))

    def _meant(self, run: str, cells: Sequence[Cell]) -> Iterator[tuple[int, Kept]]:
        """The numbers and the listed spellings, as `WordSearch` takes them."""
        starts = {cell.start: number for number, cell in enumerate(cells)}
        ends = {cell.end: number for number, cell in enumerate(cells, 1)}
        numbers = [(m, _NUMBER_COST + _DIGIT_COST * len(m[0])) for m in _DIGIT_RUN.finditer(run)]
        spellings = re.finditer(r"[^\W_]+(?:['’][a-zA-Z]{1,2}\b)?", run)
        listed = [(m, _cost(z) - _AS_TYPED) for m in spellings if (z := self.zipf(_core(m[0])))]
        for match, cost in (*numbers, *listed):
            if match.start() in starts and match.end() in ends:
                word = match[0].lower() if match[0].isalpha() else None
                yield ends[match.end()], Kept(starts[match.start()], cost, word)

    def _tampering(self, typed: str, word: str, before: str, after: str) -> Tampering | None:
        lower, is_watched = typed.lower(), word in self._watched
        if not is_watched and (len(word) < _SURELY_FOUND or re.search(r"\d{3}", typed)):
            return None
        if _USUAL_JOINT.sub("", lower, 1) != word or (lower != word and is_watched):
            is_loan = not lower.isascii() and self.zipf(lower) and not is_watched
            return None if is_loan else self._inside(lower, word)
        if any(map(str.isalpha, _touching(before, after))):
            return Tampering.ADDED
        joints = ("'", "’", *([] if is_watched else ["-"]), *([""] if is_unspaced(word) else []))
        is_glued = any(" " not in gap and gap not in joints for gap in (before, after))
        return Tampering.GLUED if is_glued else None

    def _inside(self, typed: str, word: str) -> Tampering:
        if self._alphabet.unseen.search(typed):
            return Tampering.INVISIBLE
        if " " in typed:
            return Tampering.SPLIT
        others = {c for c in _USUAL_JOINT.sub("", typed, 1) if c not in word}
        if any(not c.isascii() and unicodedata.category(c)[0] in "LM" for c in others):
            return Tampering.LOOK_ALIKE
        if all(map(str.isalpha, others)):
            return Tampering.MISSPELLED
        is_whole = "".join(filter(str.isalpha, typed)) == word
        return Tampering.JUNK if is_whole else Tampering.DIGITS


def _cost(zipf: float) -> float:
    """The commonest words are short, and would otherwise be found everywhere."""
    return max(BILLION - zipf, _CHEAPEST)


def _with_one_less(word: str) -> list[str]:
    return [word[:at] + word[at + 1 :] for at in range(len(word) + 1)]


def _touching(before: str, after: str) -> str:
    """What stands on either side of a word without a space."""
    return before.rpartition(" ")[2] + after.partition(" ")[0]


def _core(token: str) -> str:
    """A token in lower case, without the punctuation that ordinary writing puts around a word."""
    if token.isalpha():
        return token.lower()
    bare = token.lstrip(_OPENING).rstrip(_CLOSING).lower()
    return _CONTRACTION.sub("", bare) or bare


def _as_written(typed: str, word: str | None) -> str:
    if word is None or typed.lower() == word:
        return typed
    return word.upper() if typed.isupper() else word.capitalize() if typed.istitle() else word
