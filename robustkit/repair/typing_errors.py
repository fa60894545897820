"""How unlikely it is that one spelling was typed for another, as a cost in powers of ten."""

import re
from itertools import permutations

_VOWELS = frozenset("aeiouy")
_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_PLACES = {
    key: (row, at + row / 2) for row, keys in enumerate(_ROWS) for at, key in enumerate(keys)
}
_NEAR = frozenset(
    a + b
    for a, b in permutations(_PLACES, 2)
    if abs(_PLACES[a][0] - _PLACES[b][0]) <= 1 and abs(_PLACES[a][1] - _PLACES[b][1]) <= 1
)
_SOUNDS = ("aeiouy", "ckq", "csz", "mn", "dt", "bp", "fv", "gj", "ts")
_SAME_SOUND = frozenset(a + b for group in _SOUNDS for a, b in permutations(group, 2))

_DOUBLED, _SWAPPED = 0.8, 1.7
_LOST_VOWEL, _LOST = 1.3, 2.0
_ADDED_NEAR, _ADDED = 2.7, 3.1
_NEAR_KEY, _SOUND, _OTHER = 2.3, 2.4, 3.3  # a letter in another's place
FIRST_LETTER, _LAST = 0.9, 0.3  # on top, for a wrong first or last letter
_STRETCHED, _SINGLE = 0.2, 0.6  # a long run, and on top if the word has the letter only once
CHEAPEST_ERROR = _DOUBLED

_RUN = re.compile(r"(.)\1*")
_REPEAT = re.compile(r"(.)(?=\1)")


def without_repeats(word: str) -> str:
    return _REPEAT.sub("", word)


def is_one_error(typed: str, word: str) -> bool:
    """Whether one letter is added, lost or replaced, or two neighbours are swapped."""
    at = 0
    while at < len(word) and typed[at : at + 1] == word[at]:
        at += 1
    own, wanted = typed[at:], word[at:]
    return wanted in (own[1:], wanted[:1] + own, wanted[:1] + own[1:], own[1::-1] + own[2:])


def repetition_cost(typed: str, word: str) -> float:
    """The cost between two spellings that differ only in how often they repeat letters."""
    runs = zip(_RUN.finditer(typed), _RUN.finditer(word), strict=True)
    lengths = [(len(a[0]), len(b[0])) for a, b in runs if a[0] != b[0]]
    lost = sum(own < wanted for own, wanted in lengths)
    # Whoever stretches one letter readily doubles others.
    first = _STRETCHED if any(own > 2 for own, _ in lengths) else _DOUBLED
    added = len(lengths) - lost
    singles = sum(own > 2 and wanted == 1 for own, wanted in lengths)
    return lost * _DOUBLED + singles * _SINGLE + (first + (added - 1) * _STRETCHED if added else 0)


def typing_cost(typed: str, word: str) -> float:
    """A weighted Damerau-Levenshtein distance, in which the usual slips cost least."""
    start, typed_end, word_end = 0, len(typed), len(word)
    while start < min(typed_end, word_end) and typed[start] == word[start]:
        start += 1
    while min(typed_end, word_end) > start and typed[typed_end - 1] == word[word_end - 1]:
        typed_end, word_end = typed_end - 1, word_end - 1
    losses = [_lost(word, at) for at in range(start, word_end)]
    row = [0.0]
    for loss in losses:
        row.append(row[-1] + loss)
    earlier = row
    for i in range(start, typed_end):
        added, letter = _added(typed, i), typed[i]
        new = [row[0] + added]
        for column, loss in enumerate(losses):
            j = start + column
            cost = min(
                row[column] + _replaced(letter, word[j]), row[column + 1] + added, new[-1] + loss
            )
            if column and i > start and letter == word[j - 1] and typed[i - 1] == word[j]:
                cost = min(cost, earlier[column - 1] + _SWAPPED)
            new.append(cost)
        earlier, row = row, new
    return row[-1] + FIRST_LETTER * (typed[0] != word[0]) + _LAST * (typed[-1] != word[-1])


def _beside(word: str, at: int) -> str:
    return word[max(at - 1, 0) : at] + word[at + 1 : at + 2]


def _lost(word: str, at: int) -> float:
    if word[at] in _beside(word, at):
        return _DOUBLED
    return _LOST_VOWEL if word[at] in _VOWELS else _LOST


def _added(typed: str, at: int) -> float:
    letter, beside = typed[at], _beside(typed, at)
    if letter in beside:
        return _DOUBLED
    is_usual = letter in _VOWELS or any(letter + other in _NEAR for other in beside)
    return _ADDED_NEAR if is_usual else _ADDED


def _replaced(typed: str, wanted: str) -> float:
    if typed == wanted:
        return 0.0
    pair = typed + wanted
    return _NEAR_KEY if pair in _NEAR else _SOUND if pair in _SAME_SOUND else _OTHER
