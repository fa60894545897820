"""Rules that need no helper model."""

from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from robustkit.attacks.parts import Rule
from robustkit.lexicon.stopwords import is_stop_word
from robustkit.text import Variant, Word


class KeepStopWords(Rule):
    """Function words and negations stay, in any letter case."""

    def protects(self, word: Word) -> bool:
        return is_stop_word(word.text)


@dataclass(frozen=True)
class MaxDistance(Rule):
    """At most this Levenshtein distance from the original, in code points."""

    characters: int

    def allows(self, variant: Variant) -> bool:
        distances = map(Levenshtein.distance, variant.text.fields, variant.fields)
        return sum(distances) <= self.characters
