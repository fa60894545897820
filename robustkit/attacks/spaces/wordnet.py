"""WordNet synonyms in every sense: the loose set of the literature."""

from collections.abc import Sequence
from random import Random

from robustkit.attacks.base import Candidates, Space
from robustkit.attacks.engine.scheduler import Steps, at_once
from robustkit.attacks.resources import Resources
from robustkit.attacks.spaces.synonyms import swaps
from robustkit.lexicon import chinese, grammar
from robustkit.lexicon.synonyms import synonyms
from robustkit.text import Edit, Text, Word
from robustkit.text.languages import CHINESE, ENGLISH


class WordNet(Space):
    """One-word synonyms in the letter case of the word they replace.

    Those of kind `synonym` have its inflection too; those of kind `lemma` are as in WordNet.
    Chinese words take theirs from the Chinese Open Wordnet.
    """

    swaps = frozenset({"synonym", "lemma"})
    _chinese = False
    IDENTITY = "WordNet()"

    def prepare(self, resources: Resources) -> None:
        resources.require_language("its wordnet", ENGLISH, CHINESE)
        self._chinese = resources.language == CHINESE
        grammar.tags(Text(("The tagger and the tables load on first use",)))
        synonyms("loads", "VBZ")

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        if self._chinese:
            words = {position: text.words[position] for position in positions}
            return at_once(
                {p: swaps(w, chinese.synonyms(w.text), "synonym") for p, w in words.items()}
            )
        tags = grammar.tags(text, last=max(positions, default=0))
        return at_once({p: _swaps(text.words[p], tags[p]) for p in positions})


def _swaps(word: Word, tag: str) -> list[Edit]:
    found = synonyms(word.text.lower(), tag)
    inflected, bare = ([other for other, fits in found if fits == each] for each in (True, False))
    return swaps(word, inflected, "synonym") + swaps(word, bare, "lemma")
