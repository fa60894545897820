"""What an edited text changes in its original, apart from the spelling of words."""

import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import NamedTuple

import regex
from rapidfuzz.distance import OSA

from robustkit.lexicon import chinese, grammar, wordnet
from robustkit.lexicon.homoglyphs import homoglyphs, letters_for
from robustkit.lexicon.protected import is_negation
from robustkit.text import Text
from robustkit.text.languages import chinese_frequency, is_chinese
from robustkit.text.words import LONGEST_WORD, graphemes

_CENSORED = "*"
_LETTERS_PER_TYPO = 4


def bare(string: str) -> str:
    """Drop a string's fonts, and the accents on its Latin letters."""
    if string.isascii():
        return string
    kept: list[str] = []
    for character in unicodedata.normalize("NFKD", string):
        # Elsewhere a mark is a vowel or a tone, and makes another word.
        if not (unicodedata.combining(character) and kept and kept[-1].isascii()):
            kept.append(character)
    return unicodedata.normalize("NFC", "".join(kept))


def pieces_that_spell(word: str, pieces: Iterable[str]) -> int:
    """Count the leading `pieces` that together spell `word` in disguise, or return 0.

    Each letter may be repeated or replaced by a look-alike, and anything other than a letter or a
    digit may come between the letters.
    """
    letters = [_readings(c) if c.isalpha() else {c} for c in bare(word) if _is_spelled(c)]
    reached = {0}  # the numbers of letters that the characters so far can spell
    for count, piece in enumerate(pieces, 1):
        for character in bare(piece):
            reads = _readings(character)
            ahead = {
                n + 1
                for n in reached
                if n < len(letters)
                and (letters[n] & reads or (character == _CENSORED and 0 < n < len(letters) - 1))
            }
            skipped = not _is_spelled(character)
            reached = ahead | {
                n
                for n in reached
                if n and (skipped or any(map(str.isalpha, letters[n - 1] & reads)))
            }
            if not reached:
                return 0
        if len(letters) in reached:
            return count
    return 0


def is_other_word(word: str, form: str) -> bool:
    """Whether a form is an English word with other letters, as `loose` is for `lose`."""
    word, form = bare(word).lower(), bare(form).lower()
    return form.isalpha() and form != "".join(filter(str.isalpha, word)) and grammar.is_word(form)


def is_typo(word: str, form: str, english: bool) -> bool:
    """Whether a form is a mistyped `word`, and no word of its own.

    Without a dictionary, only the `typo` threat's edits and a foreign character count: another
    first or last letter too often makes another word, as in `ein` and `kein`.
    """
    word, form = bare(word).lower(), bare(form).lower()
    if len(word) < 2 or any(map(str.isdigit, word)):
        return False
    is_inner = word[0] == form[0] and word[-1] == form[-1]
    most = 1 + len(word) // _LETTERS_PER_TYPO if english and is_inner else 1
    distance = OSA.distance(word, form, score_cutoff=most)
    if distance > most or abs(len(word) - len(form)) > 1:  # `retroverted` is no typo of `reverted`
        return False
    if not english:
        return is_inner or word.isascii() != form.isascii()
    read = "".join(letters_for(character)[:1] or character for character in form)
    if grammar.is_word(read):
        return False
    return (is_inner and distance == 1) or not (wordnet.has_synonyms(read) or is_negation(read))


def is_chinese_typo(word: str, form: str) -> bool:
    """Whether a form has a character of similar sound or shape, and is no word of its own."""
    alike = len(word) > 1 and any(form == typo for _, typo in chinese.typos(word))
    return alike and not chinese_frequency(form)


def _is_spelled(character: str) -> bool:
    return unicodedata.category(character)[0] in "LNM"


@lru_cache(maxsize=4096)
def _readings(character: str) -> frozenset[str]:
    """The lower-case characters that a reader may take this one for."""
    alike = character + homoglyphs(character) + letters_for(character)
    return frozenset(alike.casefold())


_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Cc}--\s]", regex.V1)
_RIGHT_TO_LEFT = regex.compile(r"\u202e([^\u202c\u202e]*)\u202c")
_BLANKS = regex.compile(r"[^\S\n]+")
_RUN = r"[[\p{L}\p{N}\p{M}]--\p{Han}]+"
# A word, or else one character. Chinese goes by characters, since an edit can move word breaks.
_TOKEN = regex.compile(rf"{_RUN}(?:['’_\-‐‑]{_RUN})*|\S", regex.V1)
_ANCHOR = 3  # letters: a shorter token may be a piece of a split word
_ADJACENT = 3  # the most swaps in a row; a longer stretch of new words is a rewrite
# How many tokens of each text to pass over in search of the next match. Swaps come first.
_SKIPS = sorted(product(range(5), repeat=2), key=lambda s: sum(s) + 1.5 * abs(s[0] - s[1]))


class Token(NamedTuple):
    start: int
    end: int
    text: str


class WordSwap(NamedTuple):
    """A word of the original, and the word that stands in its place."""

    old: Token
    new: str


@dataclass(frozen=True)
class Changes:
    """Two texts, and how they differ. Neither has invisible characters."""

    original: str
    edited: str
    """The edited text, with each misspelt or disguised word as the original spells it."""
    swaps: tuple[WordSwap, ...] = ()
    before: str = ""
    after: str = ""
    """What was added before and after the original. `edited` holds neither."""
    is_rewrite: bool = False
    """Whether `edited` differs in more than words swapped one for one. `swaps` is then empty."""


def words_of(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if token[0].isalnum()]


def find_changes(original: str, edited: str, english: bool) -> Changes:
    """Compare two texts, in time that is close to linear in their length."""
    original, edited = _as_shown(original), _as_shown(edited)
    if original == edited:
        return Changes(original, edited)
    if added := _added(original, edited):
        return Changes(original, original, before=added[0], after=added[1])
    alignment = _Alignment(original, edited, english)
    gaps = list(alignment.gaps())
    restored = alignment.restored(gaps)
    if added := _added(original, restored):
        return Changes(original, original, before=added[0], after=added[1])

    inner = [gap for gap in gaps if gap.old or 0 < gap.start < len(original)]
    swaps = [swap for gap in inner for swap in _swaps(gap)]
    moved = {swap.old.text.lower() for swap in swaps} & {swap.new.lower() for swap in swaps}
    changed_places = len(inner) <= 2 and moved
    if changed_places or not all(map(_swaps, inner)):
        return Changes(original, restored, is_rewrite=True)
    outer = {gap.start: gap.text for gap in gaps if not gap.old}
    before, after = outer.get(0, ""), outer.get(len(original), "")
    return Changes(original, alignment.restored(inner), tuple(swaps), before, after)


def _as_shown(text: str) -> str:
    """The text as a reader sees it, with each run of blanks as one space."""
    text = _RIGHT_TO_LEFT.sub(lambda match: "".join(reversed(graphemes(match[1]))), text)
    return _BLANKS.sub(" ", _INVISIBLE.sub("", text)).strip()


def _added(original: str, edited: str) -> tuple[str, str] | None:
    """Return what stands before and after the original in `edited`, if it is there whole."""
    start = edited.find(original)
    if start < 0 or not original:
        return None
    end = start + len(original)
    cuts = (t.start() < at < t.end() for t in _TOKEN.finditer(edited) for at in (start, end))
    return None if any(cuts) else (edited[:start], edited[end:])


class _Gap(NamedTuple):
    """A span of the original between two matched tokens, and the `text` that replaces it."""

    start: int
    end: int
    text: str
    old: list[Token]
    new: list[Token]


def _swaps(gap: _Gap) -> list[WordSwap]:
    """Pair the words of a gap, or return none if it does not replace word for word."""
    words = (t.text[0].isalnum() and len(t.text) <= LONGEST_WORD for t in (*gap.old, *gap.new))
    if len(gap.old) == len(gap.new) <= _ADJACENT and all(words):
        return [WordSwap(old, new.text) for old, new in zip(gap.old, gap.new, strict=True)]
    return []


class _Alignment:
    """Matches each token of the original with the edited tokens that spell it.

    Words that occur once in each text are matched first, as in a patience diff. The tokens between
    them are matched from left to right, looking a few tokens ahead.
    """

    def __init__(self, original: str, edited: str, english: bool) -> None:
        self._original, self._edited, self._english = original, edited, english
        self._old, self._new = (
            [Token(*match.span(), match[0]) for match in _TOKEN.finditer(text)]
            for text in (original, edited)
        )

    def restored(self, gaps: list[_Gap]) -> str:
        """Return the original with the gaps replaced."""
        parts, at = [], 0
        for gap in gaps:
            parts += [self._original[at : gap.start], gap.text]
            at = gap.end
        return "".join([*parts, self._original[at:]])

    def gaps(self) -> Iterator[_Gap]:
        old, new = self._old, self._new
        i = j = 0  # the first tokens after the last match
        for next_i, next_j, count in [*self._matches(), (len(old), len(new), 0)]:
            if (i, j) != (next_i, next_j):
                start, end = _between(old, i, next_i, len(self._original))
                text = self._edited[slice(*_between(new, j, next_j, len(self._edited)))]
                yield _Gap(start, end, text, old[i:next_i], new[j:next_j])
            i, j = next_i + 1, next_j + count

    def _matches(self) -> Iterator[tuple[int, int, int]]:
        """Yield the index of an original token, of its first edited token, and their number."""
        i = j = 0
        for end_i, end_j in [*self._anchors(), (len(self._old), len(self._new))]:
            while i < end_i and j < end_j:
                ahead = ((i + a, j + b) for a, b in _SKIPS if i + a < end_i and j + b < end_j)
                found = ((a, b, count) for a, b in ahead if (count := self._spelled(a, b, end_j)))
                if match := next(found, None):
                    yield match
                i, j = (match[0] + 1, match[1] + match[2]) if match else (i + 1, j + 1)
            if end_i < len(self._old):
                yield end_i, end_j, 1
            i, j = end_i + 1, end_j + 1

    def _anchors(self) -> list[tuple[int, int]]:
        """The longest sequence of words that occur once in each text, and in the same order."""
        old, new = (Counter(token.text for token in each) for each in (self._old, self._new))
        places = {token.text: j for j, token in enumerate(self._new)}
        ends: list[int] = []  # for each length, the earliest place at which a sequence ends
        pairs = []
        for i, (_, _, word) in enumerate(self._old):
            if len(word) >= _ANCHOR and old[word] == new[word] == 1:
                rank = bisect_left(ends, places[word])
                ends[rank : rank + 1] = [places[word]]
                pairs.append((rank, i, places[word]))
        chosen: list[tuple[int, int]] = []
        for rank, i, j in reversed(pairs):
            if rank == len(ends) - 1 - len(chosen):
                chosen.append((i, j))
        return chosen[::-1]

    def _spelled(self, i: int, j: int, end: int) -> int:
        """Count the edited tokens from `j` on that spell the original's token `i`, if any do."""
        word, form = self._old[i].text, self._new[j].text
        if word == form or bare(word) == bare(form):
            return 1
        if len(word) > LONGEST_WORD or not any(map(str.isalpha, word)):
            return 0
        following = self._new[j : min(j + 2 * len(word), end)]
        if count := pieces_that_spell(word, (token.text for token in following)):
            is_other = self._english and count == 1 and is_other_word(word, form)
            return 0 if is_other else count
        if is_chinese(word):
            return int(self._is_chinese_typo(self._old[i].start, form))
        # A symbol in place of a letter cuts the word into up to three tokens.
        for count in (3, 2, 1):
            form = self._edited[following[0].start : following[:count][-1].end]
            whole = len(following) >= count and " " not in form and form[-1].isalnum()
            if whole and is_typo(word, form, self._english):
                return count
        return 0

    def _is_chinese_typo(self, at: int, character: str) -> bool:
        words = (self._text.words[position] for position in self._text.positions(0, at, at + 1))
        return is_chinese(character) and any(
            is_chinese_typo(word, word[: at - start] + character + word[at - start + 1 :])
            for _, start, _, word in words
        )

    @cached_property
    def _text(self) -> Text:
        return Text((self._original,))


def _between(tokens: list[Token], first: int, stop: int, length: int) -> tuple[int, int]:
    """The span of the tokens from `first` up to `stop`, with the blanks on both sides."""
    start = tokens[first - 1].end if first else 0
    return start, tokens[stop].start if stop < len(tokens) else length
