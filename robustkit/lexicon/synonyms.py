"""WordNet's synonyms and antonyms, for words as they are inflected."""

from functools import lru_cache

from robustkit.lexicon import wordnet
from robustkit.lexicon.grammar import PARTS_OF_SPEECH, Analysis, analyses, inflect


@lru_cache(maxsize=8192)
def synonyms(word: str, tag: str) -> tuple[tuple[str, bool], ...]:
    """List a lower-case word's one-word synonyms, each with whether it has the word's inflection.

    All senses and parts of speech count, except those in which the word is a name or a symbol. For
    example, `begin` is not read as Menachem Begin.
    """
    return _synonyms(word, analyses(word, tag))


@lru_cache(maxsize=8192)
def fitting_synonyms(word: str, tag: str) -> tuple[str, ...]:
    """Return the synonyms that have the word's inflection and its tag's part of speech.

    If that part of speech has no synonyms, those of every part of speech are used.
    """
    every = analyses(word, tag)
    tagged = [reading for reading in every if reading.pos == PARTS_OF_SPEECH.get(tag[:2])]
    return tuple(new for new, fits in _synonyms(word, tagged) or _synonyms(word, every) if fits)


def _synonyms(word: str, taken_as: list[Analysis]) -> tuple[tuple[str, bool], ...]:
    listed = [
        (other, form)
        for lemma, pos, form in taken_as
        for sense in wordnet.senses(lemma, pos)
        if lemma in sense
        for other in sense
        if len(other) > 1 and "." not in other
    ]
    found = {inflect(other, form): True for other, form in listed}
    found |= {other: False for other, _ in listed if other not in found}
    return tuple((new, fits) for new, fits in found.items() if new and new.lower() != word)


@lru_cache(maxsize=8192)
def are_antonyms(word: str, other: str) -> bool:
    """Whether WordNet lists two lower-case words as antonyms, under any analysis of them."""
    lemmas = {lemma for lemma, _, _ in analyses(other, "")}
    return any(
        lemmas.intersection(wordnet.antonyms(lemma, pos)) for lemma, pos, _ in analyses(word, "")
    )
