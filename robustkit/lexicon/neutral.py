"""Words that can be added to a text without saying anything for or against its subject."""

from functools import lru_cache

from robustkit.lexicon.polarity import polarity
from robustkit.lexicon.protected import is_negation
from robustkit.lexicon.wordnet import rude_words


@lru_cache(maxsize=65_536)
def is_neutral(word: str) -> bool:
    """Whether a lower-case word has no polarity, negates nothing and is not rude."""
    return not (is_negation(word) or polarity(word) or word in rude_words())
