"""Spaces of whole-word substitutes: from WordNet, from word vectors and from the user's table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

from robustkit.attacks.model_requests import Steps, at_once
from robustkit.attacks.resources import Resources
from robustkit.attacks.spaces.base import Candidates, Space, WordSpace
from robustkit.core.hashing import fingerprint
from robustkit.lexicon import chinese, grammar
from robustkit.lexicon.synonyms import synonyms
from robustkit.text import Edit, Text
from robustkit.text.languages import CHINESE, ENGLISH, is_chinese
from robustkit.text.words import Word, copy_case, lookup_form


def swaps(word: Word, others: Iterable[str], kind: str) -> list[Edit]:
    """Make edits that replace a word with each of `others`, in the word's letter case.

    Numbers and single letters get no edits. The senses of a single letter are symbols, such as I
    for iodine.
    """
    if not _is_word(word.text):
        return []
    same_script = (o for o in others if is_chinese(o) == is_chinese(word.text))
    usable = (o for o in same_script if o.lower() != word.text.lower() and _is_word(o))
    return [Edit.of(word, copy_case(word.text, other), kind) for other in usable]


def _is_word(string: str) -> bool:
    return is_chinese(string) or (len(string) > 1 and any(map(str.isalpha, string)))


class WordNet(Space):
    """One-word WordNet synonyms, in the letter case of the word that they replace.

    Edits of kind `synonym` also have the word's inflection. Edits of kind `lemma` keep the form
    that WordNet lists. Chinese words get their synonyms from the Chinese Open Wordnet.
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


@dataclass
class Neighbours(Space):
    """Proposes the `count` nearest words by word vector, if their cosine is at least `cosine`."""

    count: int
    cosine: float = 0.0
    vectors: str | None = field(default=None, init=False)

    swaps = frozenset({"neighbour"})
    IDENTITY = "Neighbours(count={count}, cosine={cosine}, vectors={vectors})"

    def prepare(self, resources: Resources) -> None:
        self.vectors, self._neighbours = resources.neighbourhood()

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        found = yield from self._neighbours.ask([text.words[p].text.lower() for p in positions])
        return {
            position: swaps(
                text.words[position],
                (word for word, cosine in nearest[: self.count] if cosine >= self.cosine),
                "neighbour",
            )
            for position, nearest in zip(positions, found, strict=True)
        }


class SynonymTable(WordSpace):
    """Synonyms from the user's table.

    `synonyms` is keyed by `lookup_form`, and `source` names it.
    """

    kind = "synonym"
    swaps = frozenset({kind})
    IDENTITY = "Listed({_fingerprint!s})"

    def __init__(self, synonyms: Mapping[str, Sequence[str]], source: str = "a table") -> None:
        self.synonyms, self.source = synonyms, source
        self._fingerprint = fingerprint({w: sorted(s) for w, s in synonyms.items() if s})

    def replacements(self, word: str, rng: Random) -> Iterator[str]:
        # Sorted, so that a run does not depend on the order in which the file lists them.
        return (copy_case(word, new) for new in sorted(self.synonyms.get(lookup_form(word), ())))
