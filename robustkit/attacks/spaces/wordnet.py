"""WordNet synonyms in every sense: the loose set of the literature."""

from collections.abc import Sequence
from random import Random

from robustkit.attacks.parts import Candidates, Space
from robustkit.attacks.scheduler import Steps, at_once
from robustkit.lexicon import grammar
from robustkit.lexicon.synonyms import synonyms
from robustkit.text import Edit, Text, Word, copy_case


class WordNet(Space):
    """One-word synonyms in the letter case of the word they replace.

    Those of kind `synonym` have its inflection too; those of kind `lemma` are as in WordNet.
    """

    def prepare(self) -> None:
        grammar.tags(Text(("The tagger and the tables load on first use",)))
        synonyms("loads", "VBZ")

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        tags = grammar.tags(text)
        return at_once({p: _swaps(text.words[p], tags[p]) for p in positions})


def _swaps(word: Word, tag: str) -> list[Edit]:
    if len(word.text) == 1:  # a letter's senses are symbols: I for iodine, A for a vitamin
        return []
    return [
        Edit.of(word, copy_case(word.text, other), "synonym" if inflected else "lemma")
        for other, inflected in synonyms(word.text.lower(), tag)
    ]
