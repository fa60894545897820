"""How favourable an English word is, by TextBlob's sentiment lexicon."""

from functools import lru_cache

from textblob.en import sentiment

from robustkit.lexicon.grammar import analyses
from robustkit.text.words import lookup_form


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
