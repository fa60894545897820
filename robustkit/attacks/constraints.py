"""Rules that need no helper model."""

from dataclasses import dataclass
from functools import partial

from rapidfuzz.distance import Levenshtein

from robustkit.attacks.base import Rule
from robustkit.attacks.resources import Resources
from robustkit.lexicon.grammar import part_of_speech
from robustkit.lexicon.stopwords import is_stop_word
from robustkit.lexicon.synonyms import are_antonyms
from robustkit.text import Edit, Variant, Word
from robustkit.text.languages import ENGLISH


class KeepStopWords(Rule):
    """Function words and negations stay, in any letter case."""

    IDENTITY = "KeepStopWords()"

    def protects(self, word: Word) -> bool:
        return is_stop_word(word.text)


@dataclass(frozen=True)
class SamePartOfSpeech(Rule):
    """A word is swapped within its class. With `loose`, nouns and verbs are one class."""

    loose: bool

    IDENTITY = "SamePartOfSpeech(loose={loose})"

    def prepare(self, resources: Resources) -> None:
        resources.require_language("its parts of speech", ENGLISH)
        part_of_speech("loads")

    def permits(self, edit: Edit) -> bool:
        classes = {part_of_speech(edit.old), part_of_speech(edit.new)}
        return len(classes) == 1 or (self.loose and classes == {"NN", "VB"})


class NoAntonyms(Rule):
    """No word is swapped for one that WordNet opposes to it."""

    IDENTITY = "NoAntonyms()"

    def permits(self, edit: Edit) -> bool:
        return not are_antonyms(edit.old.lower(), edit.new.lower())


@dataclass(frozen=True)
class MaxDistance(Rule):
    """At most this Levenshtein distance from the original, in code points."""

    characters: int

    IDENTITY = "MaxDistance(characters={characters})"

    def allows(self, variant: Variant) -> bool:
        # The cutoff keeps the cost linear in the text's length.
        distance = partial(Levenshtein.distance, score_cutoff=self.characters)
        return sum(map(distance, variant.text.fields, variant.fields)) <= self.characters
