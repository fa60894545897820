"""The words that `append` and `trigger` may add: common ones, and those typical of a class."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from itertools import chain, zip_longest

from robustkit.attacks.constraints import KeepPayload
from robustkit.lexicon.grammar import part_of_speech
from robustkit.lexicon.neutral import is_neutral
from robustkit.lexicon.tables import lines
from robustkit.text import Text
from robustkit.text.spans import SpanSet
from robustkit.text.words import Fields

_READ = 2000  # characters of each text
_LONGEST = 20  # characters of a word
_LEAST_TEXTS = 2  # a word in fewer texts is likely a name or a misspelling
_PRIOR = 0.5  # texts
_TYPICAL = 2.0  # the z-score from which the data ties a word to a class


class NeutralWords:
    """Neutral English words, which say nothing for or against a thing and negate nothing.

    They are the common words of WordNet's example sentences, and words of the `examples`, each a
    text with its class if it has one.

    A word that is typical of a class carries that label, as `gem` or `refund` does. Such words are
    used only `for_detector`, since harmless words do not make a positive text harmless.
    """

    def __init__(self, examples: Iterable[tuple[Fields, int | None]], for_detector: bool) -> None:
        self._for_detector = for_detector
        self._texts: Counter[int | None] = Counter()
        self._counts: defaultdict[int | None, Counter[str]] = defaultdict(Counter)
        for fields, label in examples:
            self._texts[label] += 1
            self._counts[label].update(_words(tuple(field[:_READ] for field in fields)))

    def toward(self, wanted: Collection[int], count: int) -> list[str]:
        """The `count` words to try for the classes, commonest first. For a detector, they take
        turns with the words that are most typical of the classes."""
        scores = self._typicality(wanted)
        if self._for_detector:
            typical = sorted((w for w in scores if scores[w] > 0), key=lambda w: -scores[w])
            words: Iterable[str] = chain.from_iterable(zip_longest(typical, _common_english()))
        else:
            words = (
                word
                for word in _common_english()
                if scores.get(word, 0.0) < _TYPICAL and part_of_speech(word) != "JJ"
            )
        chosen: dict[str, None] = {}
        for word in filter(None, words):
            if len(chosen) == count:
                break
            if is_neutral(word):
                chosen[word] = None
        return list(chosen)

    def _typicality(self, wanted: Collection[int]) -> dict[str, float]:
        """Each word's z-score of the log-odds ratio (Monroe et al., 2008). If no text is of those
        classes, its share of the texts."""
        inside = sum((self._counts[label] for label in wanted), Counter())
        rest = [label for label in self._texts if label not in wanted]
        outside = sum((self._counts[label] for label in rest), Counter())
        within = sum(self._texts[label] for label in wanted)
        without = self._texts.total() - within

        def z_score(word: str) -> float:
            a, b = inside[word] + _PRIOR, outside[word] + _PRIOR
            ratio = a / (within + 2 * _PRIOR - a) / (b / (without + 2 * _PRIOR - b))
            return math.log(ratio) / math.sqrt(1 / a + 1 / b)

        seen = sorted(word for word, n in (inside or outside).items() if n >= _LEAST_TEXTS)
        return {word: z_score(word) if inside else outside[word] / without for word in seen}


def _words(fields: Fields) -> set[str]:
    text = Text(fields)
    payload = SpanSet(KeepPayload().protected_spans(text))
    words = (word.text.lower() for word in text.words if not payload.touches(*word[:3]))
    return {word for word in words if word.isalpha() and _is_word_like(word)}


def _is_word_like(word: str) -> bool:
    return len(word) <= _LONGEST and (len(word) > 1 or not word.isascii() or word in "ai")


@cache
def _common_english() -> tuple[str, ...]:
    """The words that WordNet's examples write in lower case, commonest first."""
    counts = Counter(word for line in lines("examples.txt.gz") for word in line.split())
    words = (w for w, n in counts.items() if n >= _LEAST_TEXTS and w.isalpha() and w.islower())
    return tuple(sorted(filter(_is_word_like, words), key=lambda word: (-counts[word], word)))
