"""How favourable an English word is, by TextBlob's sentiment lexicon."""

from collections.abc import Iterable
from functools import lru_cache

from textblob.en import sentiment

from robustkit.lexicon.grammar import analyses
from robustkit.lexicon.protected import is_negation
from robustkit.lexicon.wordnet import rude_words
from robustkit.text.words import lookup_form

_SCOPE = 3  # the words after a negation whose polarity it reverses


@lru_cache(maxsize=65_536)
def polarity(word: str) -> float:
    """Return a word's polarity from -1 to 1, as the mean over its senses.

    A form that the lexicon lacks takes the polarity of its lemma. The lexicon has about 2,900
    words, most of them adjectives and adverbs, and any other word gets 0.
    """
    word = lookup_form(word)
    for form in (word, *(reading.lemma for reading in analyses(word, ""))):
        if form in sentiment:
            return float(sentiment[form][None][0])
    return 0.0


def overall_polarity(words: Iterable[str]) -> float:
    """Sum the polarities of a text's words, reversing those that closely follow a negation."""
    total, negated = 0.0, 0
    for word in words:
        total += -polarity(word) if negated else polarity(word)
        negated = _SCOPE if is_negation(lookup_form(word)) else max(negated - 1, 0)
    return total


@lru_cache(maxsize=65_536)
def is_neutral(word: str) -> bool:
    """Whether a lower-case word has no polarity, negates nothing and is not rude."""
    return not (is_negation(word) or polarity(word) or word in rude_words())
