"""SemAttack's typo and knowledge spaces (Wang et al., 2022), in English and Chinese."""

from collections.abc import Iterator, Sequence
from random import Random

from robustkit.attacks.parts import Resources
from robustkit.attacks.scheduler import Steps, at_once
from robustkit.attacks.spaces.base import Candidates, Space
from robustkit.attacks.spaces.synonyms import swaps
from robustkit.attacks.spaces.typos import typos
from robustkit.lexicon import chinese, grammar
from robustkit.lexicon.wordnet import fitting_synonyms
from robustkit.text import Edit, Text
from robustkit.text.languages import CHINESE, ENGLISH, is_chinese
from robustkit.text.words import Word


class Typos(Space):
    """Keyboard typos in alphabetic words, and characters that sound or look alike in Chinese."""

    IDENTITY = "Typos()"

    def prepare(self, resources: Resources) -> None:
        resources.require_language("its typo space", ENGLISH, CHINESE)

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        return at_once({p: list(_typo_edits(text.words[p], rng)) for p in positions})


def _typo_edits(word: Word, rng: Random) -> Iterator[Edit]:
    if is_chinese(word.text):
        return (Edit.of(word, new, kind) for kind, new in chinese.typos(word.text))
    return (Edit.of(word, new, "typo") for new in typos(word.text, rng))


class Knowledge(Space):
    """Wordnet synonyms in the word's part of speech and, in English, its inflection."""

    swaps = frozenset({"synonym"})
    IDENTITY = "Knowledge()"

    def prepare(self, resources: Resources) -> None:
        resources.require_language("its knowledge space", ENGLISH, CHINESE)

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        tags = grammar.tags(text, last=max(positions, default=0))
        return at_once({p: _synonyms(text.words[p], tags[p]) for p in positions})


def _synonyms(word: Word, tag: str) -> list[Edit]:
    if is_chinese(word.text):
        return swaps(word, chinese.synonyms(word.text), "synonym")
    return swaps(word, fitting_synonyms(word.text.lower(), tag), "synonym")
