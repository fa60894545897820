"""The suspicious reading: where a text is no ordinary writing, the words that it most likely hides.

An evader disguises the words that the model reacts to, so those are expected more than others. One
best guess can be misled, so the bold reading puts in each strong word that fits nearly as well.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import compress, groupby, islice, pairwise
from math import log, log10
from typing import NamedTuple

from robustkit.repair.language import foreign_words
from robustkit.repair.spelling import BILLION, LONGEST_WORD, Speller
from robustkit.shield.fillers import without_fillers
from robustkit.shield.letters import UNSPACED, Alphabet, Cell, is_unspaced
from robustkit.shield.likeliest import Found, Kept, WordSearch
from robustkit.shield.signs import OFTEN_HONEST, Sign, Tampering, View, joined


class Daring(NamedTuple):
    """How readily a spelling is taken for a watched word."""

    expected: float = 0.0
    """The Zipf value that the first watched word is taken to have. With 0, none is misspelled."""
    bonus: float = 0.0
    """How much likelier it is still in the bold reading, as a logarithm."""
    doubts_words: bool = False
    """Whether that bonus also counts against an ordinary word."""


class WatchList(NamedTuple):
    watched: Sequence[str]
    """The words that the model reacts to, the strongest first."""
    words: Mapping[str, float] = {}
    """The Zipf values of further words, for a language that the repair does not know."""
    daring: Daring = Daring()


_OF_SPELLING = (*OFTEN_HONEST, Tampering.LOOK_ALIKE)
_RAREST_FOUND = (BILLION, 5.0, 4.8, 3.5, 2.8)  # the Zipf value, for each length of a word
_USUAL_SPELLING = 3.0  # the Zipf value from which a spelling that no dictionary has is ordinary
_ORDINARY_WATCHED = 5.0  # the least Zipf value of a watched word that has all its letters
_ALWAYS_MEANT = 4.6  # the Zipf value from which a word is never taken for another
_NUMBER_COST, _DIGIT_COST = 2.2, 0.25
_CHEAPEST, _AS_TYPED = 2.4, 0.5  # the cost of the commonest words, and a listed spelling's bonus
_STRONG, _DEAREST_LETTER = 100, 1.1  # the words that are spotted, and the most that a letter saves
_SURELY_FOUND = 4  # letters; a shorter word stands in many a name by chance
_BY_RANK = 0.9  # how much less a watched word is expected, if its rank is ten times as high
_REACH = 3  # neighbours that may be parts of a disguised word
_ONLY_JUNK = 8  # characters, from which a run without a word is dropped
_LONGEST_KEPT, _LONGEST_RUN = 400, 2000  # characters
_OWN_VOTE = -0.5  # of a word that is no likelier in another language
_SURELY_DISGUISED, _SURELY_FOREIGN = 2, 5  # words in one run that seems foreign, and in a text
_FOREIGN = 1.0  # how much likelier a spelling is in another language, as a logarithm
_EXPLAINED = 0.55  # of a run's letters, or else it is in another language or no text at all

_OPENING, _CLOSING = "\"'([“‘", ".,!?;:)]\"'”’…"
_CONTRACTION = re.compile(r"(?:n['’]t|['’](?:s|m|d|re|ve|ll))$")
_DIGIT_RUN = re.compile(r"[$£€]?\d(?:[\d.,:/-]*\d)?")
_WITH_UNIT = re.compile(r"(?<!\w)\d{2,}[a-zA-Z]{1,3}\b")
_ADDRESS = re.compile(r"(?:https?://|www\.)\S{4}|\w@\w+\.\w", re.IGNORECASE)
_USUAL_JOINT = re.compile(r"(?<=\w)[-'’‘\x92/&](?=\w)")
_SENTENCE_MARK = re.compile(r"[.,!?;:](?= )")
_CLOSE_UP = re.compile(f"(?<=[{UNSPACED}]) (?=[{UNSPACED}])")


class Suspicion:
    """Gives the suspicious and the bold reading of a text with single spaces between its words."""

    def __init__(self, speller: Speller, alphabet: Alphabet, watch: WatchList) -> None:
        self._speller, self._alphabet = speller, alphabet
        watched, self._own, self._daring = watch
        self._watched = {
            word: _cost(self._daring.expected - _BY_RANK * log10(rank))
            for rank, word in enumerate(watched, 1)
        }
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
        return WordSearch(common, self._watched if self._daring.expected else {})

    @cached_property
    def _spotter(self) -> WordSearch:
        """The bonus falls with the rank, so that of two words that fit, the stronger is taken."""
        strong = enumerate(islice(self._watched.items(), _STRONG), 1)
        bonus = self._daring.bonus
        return WordSearch(
            {}, {w: cost - bonus * (1 - log(n, _STRONG) / 2) for n, (w, cost) in strong}
        )

    def zipf(self, spelling: str) -> float:
        """How common a spelling in lower case is. It is 0 for one that no list has."""
        speller = self._speller
        known = speller.words.get(spelling, speller.seen.get(spelling, self._own.get(spelling)))
        return known or float(speller.is_correct(spelling))

    def __call__(self, text: str) -> tuple[View, View]:
        tokens = without_fillers(text, self._watched).split()
        votes = list(map(self._vote, tokens))
        foreign = foreign_words(votes)
        is_foreign = sum(vote > 0 for vote in compress(votes, foreign)) >= _SURELY_FOREIGN
        runs: list[tuple[View, str]] = []
        for at, is_odd, run in self._runs(tokens):
            view, bold = View(run), run
            if is_odd:
                view, bold = (self._remembered if len(run) < _LONGEST_KEPT else self._reread)(run)
            if foreign[at]:  # there, accents and odd spellings are no disguise
                own = [sign for sign in view.signs if sign.kind not in _OF_SPELLING]
                is_disguised = own or len(view.signs) >= _SURELY_DISGUISED
                view = View(view.text, own) if is_disguised else View(run)
                bold = view.text if is_foreign else bold
            runs.append((view, bold))
        # A bold guess is no evidence of tampering, so that reading has the signs of the other.
        return joined(view for view, _ in runs), joined(View(bold, v.signs) for v, bold in runs)

    def _vote(self, token: str) -> float:
        if (core := _core(token)) in self._watched:
            return _OWN_VOTE
        vote = self._speller.votes.get(core, _OWN_VOTE if core in self._speller.words else 0.0)
        return vote if len(core) > 2 else min(vote, 0.0)  # the parts of split words look foreign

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
        for start, word in enumerate(cores):
            end = start + 1
            while word in self._starts and end < min(start + LONGEST_WORD, len(cores)):
                word, end = word + cores[end], end + 1
                if word in self._watched and " ".join(cores[start:end]) not in self._speller.pairs:
                    yield start, end

    def _find_if_odd(self, token: str) -> bool:
        """Whether it is neither a number nor a word that is best taken as it is."""
        core = _core(token)
        zipf = self.zipf(core)
        if len(core) < 2 or _DIGIT_RUN.fullmatch(core) or zipf >= _ALWAYS_MEANT:
            return len(core) == 1 and not core.isascii()
        if not self._is_ordinary(core):
            return True
        is_near = core not in self._watched and not self._near.isdisjoint(_with_one_less(core))
        return is_near and self._remembered(token) != (View(token), token)

    def _is_ordinary(self, spelling: str) -> bool:
        return spelling in self._speller.words or self.zipf(spelling) >= _USUAL_SPELLING

    def _reread(self, run: str) -> tuple[View, str]:
        """The likeliest reading of a run, and the text of the bold one."""
        cells = self._alphabet.cells(run)
        found = self._search(cells, dict(self._meant(run, cells)))
        if not self._speller.words:  # in a script without spaces, a lone character is a word
            found = [
                w._replace(word=None) if w.word == "" and is_unspaced(_typed(run, cells, w)) else w
                for w in found
            ]
        words = [each for each in found if each.word != ""]
        (text, signs), differs = self._written(run, cells, words)
        if _ADDRESS.search(run) or not self._is_explained(run, words):
            signs = []
        if not run.isascii():  # what cannot be read may still be plainly disguised
            patched = filter(self._alphabet.is_patchwork, run.split())
            alike = [Sign(0, Tampering.LOOK_ALIKE, t, t.lower()) for t in patched]
            signs = max(signs, alike, key=len)
            if not signs and words and not re.search("[a-zA-Z]", run) and self._speller.words:
                return View(run), run
        view = View(text, signs) if signs or differs else View(run)
        if self._daring.bonus and (bolder := self._bolder(run, cells, found)) != words:
            return view, self._written(run, cells, bolder)[0].text
        is_respelled = any(w.word and w.word != _typed(run, cells, w).lower() for w in words)
        return view, text if is_respelled else view.text

    def _bolder(self, run: str, cells: Sequence[Cell], found: Sequence[Found]) -> list[Found]:
        """The likeliest words, but for those whose letters a strong word explains about as well."""
        saved: list[float] = []
        for each in found:
            typed, letters = _core(_typed(run, cells, each)), each.end - each.start
            cost = min(each.cost, _DEAREST_LETTER * letters)
            if not self._daring.doubts_words and letters > 2 and self._is_ordinary(typed):
                cost -= self._daring.bonus
            saved += [cost / letters] * letters
        spotted = self._spotter.spot(cells, found, saved)
        known = {each[:3]: each for each in found}
        taken = {at for each in spotted for at in range(each.start, each.end)}
        kept = (w for w in found if w.word != "" and taken.isdisjoint(range(w.start, w.end)))
        return sorted([*kept, *(known.get(each[:3], each) for each in spotted)])

    def _written(
        self, run: str, cells: Sequence[Cell], words: Sequence[Found]
    ) -> tuple[View, bool]:
        """The words as a text, and whether that shows the model what the run does not."""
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
        has_only_junk = not words and len(run) > _ONLY_JUNK
        differs = uncovers or has_only_junk or any(" " in gap.strip() for gap in gaps)
        return View(_CLOSE_UP.sub("", text.rstrip()), signs), differs

    def _is_explained(self, run: str, words: Sequence[Found]) -> bool:
        """Whether it is mostly words of the language. In a foreign one, accents are no disguise."""
        own = (each for each in words if each.word and self._vote(each.word) <= _FOREIGN)
        explained = sum(min(len(each.word or ""), each.end - each.start) for each in own)
        return explained >= _EXPLAINED * sum(map(str.isalpha, run))

    def _meant(self, run: str, cells: Sequence[Cell]) -> Iterator[tuple[int, Kept]]:
        """The numbers and the listed spellings, as `WordSearch` takes them."""
        starts = {cell.start: number for number, cell in enumerate(cells)}
        ends = {cell.end: number for number, cell in enumerate(cells, 1)}
        amounts = (*_DIGIT_RUN.finditer(run), *_WITH_UNIT.finditer(run))
        numbers = [(m, _NUMBER_COST + _DIGIT_COST * len(m[0])) for m in amounts]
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


def _typed(run: str, cells: Sequence[Cell], word: Found) -> str:
    return run[cells[word.start].start : cells[word.end - 1].end]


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
