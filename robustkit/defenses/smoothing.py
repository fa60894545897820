"""Randomized smoothing, by masks (Zeng et al., 2021) or by synonyms (Ye et al., 2020)."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from robustkit.attacks.spaces.synonyms import SynonymTable
from robustkit.core.errors import InputError, listing
from robustkit.defenses.base import Kit, Smoothing
from robustkit.lexicon.stop_words import is_stop_word
from robustkit.lexicon.vectors import read_vectors
from robustkit.models.wrappers.smoothed import Masking, Swapping
from robustkit.runs.settings import Count, FilePath
from robustkit.text import Text
from robustkit.text.words import lookup_form


@dataclass
class RanMask(Smoothing):
    """Votes over copies with most words masked. Certifies any replacement of a few words."""

    name = "ranmask"

    rate: Annotated[float, Field(gt=0, lt=1)] = 0.7
    """The share of a text's words that each copy masks."""
    draws: Count = 100
    """The number of noised copies that vote on one prediction."""

    def prepare(self, kit: Kit) -> None:
        tokenizer = kit.model.tokenizer.raw
        if not (token := tokenizer.mask_token or tokenizer.unk_token):
            raise InputError(
                f"ranmask needs a mask token, and {kit.model.name} has none. "
                "Choose another model or defense."
            )
        self.noise = Masking(rate=self.rate, token=token, draws=self.draws)


_Link = tuple[str, str, float]


@dataclass
class Safer(Smoothing):
    """Votes over copies whose words are replaced by random synonyms. Certifies such swaps."""

    name = "safer"

    cosine: Annotated[float, Field(gt=0, lt=1)] = 0.8
    """Two words are synonyms if their vectors' cosine is over this. --synonyms overrides it."""
    vectors: FilePath | None = None
    """A file of word vectors to use in place of the default ones."""
    size: Annotated[int, Field(ge=2)] = 100
    """The most words from which one word's replacement is sampled."""
    draws: Count = 100
    """The number of noised copies that vote on one prediction."""

    def prepare(self, kit: Kit) -> None:
        links: Iterable[_Link]
        uncovered = []
        spaces = (getattr(member, "space", member) for member in kit.threat.space.members())
        if space := next((space for space in spaces if isinstance(space, SynonymTable)), None):
            source = space.source
            uncovered = [w for w, each in space.synonyms.items() if not all(map(_is_plain, each))]
            links = ((w, lookup_form(s), 1.0) for w, each in space.synonyms.items() for s in each)
        else:
            own = read_vectors(Path(self.vectors).expanduser()) if self.vectors else None
            vectors = replace(kit.resources, vectors=own).word_vectors()
            source = f"{vectors.source}, at a cosine over {self.cosine}"
            links = _without_stop_words(vectors.pairs(self.cosine))
        synonyms = _graph(links)
        if not synonyms:
            raise InputError(
                f"safer finds no one-word synonyms in {source}. List some with --synonyms."
            )
        self.noise = Swapping(
            synonyms=synonyms, uncovered=uncovered, source=source, size=self.size, draws=self.draws
        )
        if uncovered:
            kit.notes.append(
                f"safer draws only lower-case single words. No text with {listing(uncovered, 5)} "
                f"can be certified against all of {source}."
            )
        kit.sources.append(synonyms)


def _without_stop_words(pairs: Iterable[_Link]) -> Iterator[_Link]:
    for word, other, cosine in pairs:
        if not (is_stop_word(word) or is_stop_word(other)):
            yield word, other, round(max(1 - cosine, 1e-4), 4)


def _graph(links: Iterable[_Link]) -> dict[str, dict[str, float]]:
    """Build the symmetric synonym graph.

    It keeps only single words, because a certificate counts words by their position.
    """
    graph: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for word, other, distance in links:
        if word != other and _is_one_word(word) and _is_one_word(other):
            graph[word][other] = graph[other][word] = distance
    return {word: dict(sorted(graph[word].items())) for word in sorted(graph)}


def _is_plain(synonym: str) -> bool:
    return _is_one_word(synonym) and synonym == lookup_form(synonym)


def _is_one_word(string: str) -> bool:
    return [word.text for word in Text((string,)).words] == [string]
