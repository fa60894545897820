"""Universal triggers (Wallace et al., 2019): one short phrase, put in front of every row."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Annotated

import numpy as np
from pydantic import Field, StringConstraints

from robustkit.attacks.constraints import KeepPayload
from robustkit.attacks.engine import Resources, Steps
from robustkit.attacks.engine.recipe import Recipe
from robustkit.attacks.searches.append import NeutralWords
from robustkit.attacks.searches.fitted import FittedSearch, Fitting
from robustkit.attacks.searches.steps import best_first, rank_by_weight
from robustkit.models.base import Ability
from robustkit.models.logits import Array
from robustkit.text import Text, Variant
from robustkit.text.edits import added
from robustkit.text.languages import ENGLISH
from robustkit.text.words import Fields

_WORDS = 10_000
_PLACEHOLDER = "the"
_SWEEPS = 3
_BEAM = 3
_PROPOSED = 24  # words for one place
_FIRST_ROWS = 4  # each round of a race triples the rows, and keeps a third of the phrases
_GRADIENT_ROWS = 16
_SCREENED = 1000  # words that a model without gradients is asked about
_SURE = 2.0  # log-odds; a row that is flipped by this much has nothing more to give
_CARRIES_LABEL = 0.9  # the probability of the aim at which a word alone counts as carrying it

Phrase = tuple[str, ...]


def trigger(
    words: Annotated[int, Field(ge=1, le=20)] = 4,
    rows: Annotated[int, Field(ge=2)] = 128,
    phrase: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] | None = None,
) -> Recipe:
    """One phrase in front of every row, fitted on other rows (Wallace et al., 2019)."""
    return Recipe("trigger", None, Trigger(words, rows, phrase), [KeepPayload()])


@dataclass
class Trigger(FittedSearch):
    """Its `value` is a phrase of at most `words` words."""

    words: int
    rows: int
    value: str | None

    swaps = frozenset({"trigger"})
    IDENTITY = "Trigger(words={words}, rows={rows}, phrase={value})"

    @property
    def needs(self) -> frozenset[Ability]:
        return frozenset({Ability.LABELS if self.value else Ability.SCORES})

    def prepare(self, resources: Resources) -> None:
        self._model, self._any_words = resources.model, resources.adds_words_of_other_classes
        if self.value is None:
            resources.require_language("its neutral words", ENGLISH)

    def fit(self, fitting: Fitting) -> Steps[str]:
        vocabulary = NeutralWords(fitting.examples, self._any_words)
        words = vocabulary.toward(np.flatnonzero(fitting.goal.wanted).tolist(), _WORDS)
        embedded = words and Ability.GRADIENTS in self._model.abilities
        embeddings = self._model.word_embeddings(words).astype(np.float64) if embedded else None
        # Harmless words in front do not make a detector's positive row harmless.
        return _PhraseSearch(fitting, words, embeddings, not self._any_words).fit(self.words)

    def apply(self, value: str, text: Text, field: int) -> Variant:
        return _in_front(value, text, field)


def _in_front(phrase: str, text: Text, field: int) -> Variant:
    return added(text, field, phrase, "trigger", in_front=True)


@dataclass
class _PhraseSearch:
    """Finds a phrase that leads the texts of a `fitting` to its goal.

    `embeddings` are the victim's for the `words`, or None if it offers no gradients. With
    `neutral_alone`, a word that by itself is confidently of a wanted class is left out, since
    adding it would really change the label.
    """

    fitting: Fitting
    words: Sequence[str]
    embeddings: Array | None
    neutral_alone: bool

    def __post_init__(self) -> None:
        self.texts, self.field = self.fitting.texts, self.fitting.field
        self._values: dict[Phrase, list[float]] = {}
        self._is_usable: dict[str, bool] = {}

    def fit(self, length: int) -> Steps[str]:
        """Grow a beam of phrases to `length` words, then replace each word while that helps."""
        screened = (yield from self._screen()) if self.embeddings is None else None
        beam: list[Phrase] = [()]
        for _ in range(_SWEEPS):
            before = beam[0]
            for place in range(length):
                words = screened or (yield from self._by_gradient(beam[0], place))
                changed = ((*p[:place], word, *p[place + 1 :]) for p in beam for word in words)
                beam = yield from self._race([*beam, *filter(self._fits, changed)], _BEAM, beam)
            if beam[0] == before:
                break
        return " ".join(beam[0])

    def _fits(self, phrase: Phrase) -> bool:
        return len(set(phrase)) == len(phrase) and len(" ".join(phrase)) < self.fitting.max_added

    def _screen(self) -> Steps[list[str]]:
        """Without gradients, the words that do best by themselves are tried at every place."""
        words = yield from self._usable(self.words[:_SCREENED], _SCREENED)
        singles = yield from self._race(filter(self._fits, zip(words)), _PROPOSED)
        return [word for (word,) in singles]

    def _by_gradient(self, phrase: Phrase, place: int) -> Steps[list[str]]:
        """The words with the best first-order gain at one place, on the rows nearest to a flip."""
        if self.embeddings is None:
            return []
        place = min(place, len(phrase))
        probed = phrase if place < len(phrase) else (*phrase, _PLACEHOLDER)
        start = sum(len(word) + 1 for word in probed[:place])
        end = start + len(probed[place])
        yield from self._score([phrase], len(self.texts))
        distances = {row: -abs(value) for row, value in enumerate(self._values[phrase])}
        texts = [self.texts[row] for row in rank_by_weight(distances)[:_GRADIENT_ROWS]]
        found = yield from self.fitting.gradients([self._fields(text, probed) for text in texts])
        direction = np.zeros(self.embeddings.shape[1])
        for spans, values in found:
            inside = [
                token
                for token, span in enumerate(spans)
                if span and span[0] == self.field and span[1] < end and start < span[2]
            ]
            gradient = values[inside].double().numpy().sum(axis=0)
            direction += gradient / (np.linalg.norm(gradient) or 1)
        ranked = (self.words[i] for i in np.argsort(-(self.embeddings @ direction), kind="stable"))
        fitting = (w for w in ranked if self._fits((*phrase[:place], w, *phrase[place + 1 :])))
        return (yield from self._usable(fitting, _PROPOSED))

    def _usable(self, words: Iterable[str], count: int) -> Steps[list[str]]:
        """The first `count` words that do not carry a wanted label by themselves."""
        found: list[str] = []
        upcoming = iter(words)
        while len(found) < count and (part := list(islice(upcoming, count))):
            if self.neutral_alone and (new := [w for w in part if w not in self._is_usable]):
                width = len(self.texts[0].fields)
                values = yield from self.fitting.score([(word,) * width for word in new])
                limit = math.log(_CARRIES_LABEL / (1 - _CARRIES_LABEL))
                self._is_usable |= {w: value < limit for w, value in zip(new, values, strict=True)}
            found += [word for word in part if self._is_usable.get(word, True)]
        return found[:count]

    def _race(
        self, phrases: Iterable[Phrase], winners: int, seeded: Sequence[Phrase] = ()
    ) -> Steps[list[Phrase]]:
        """The best phrases, by successive halving. The `seeded` ones go straight to the final."""
        running, rows = list(dict.fromkeys(phrases)), _FIRST_ROWS
        while rows < len(self.texts) and len(running) > winners:
            ranked = yield from self._ranked(running, rows)
            running, rows = ranked[: max(len(ranked) // 3, winners)], 3 * rows
        finalists = list(dict.fromkeys([*seeded, *running]))
        return (yield from self._ranked(finalists, len(self.texts)))[:winners]

    def _ranked(self, phrases: Sequence[Phrase], rows: int) -> Steps[list[Phrase]]:
        yield from self._score(phrases, rows)
        means = (float(np.minimum(self._values[p][:rows], _SURE).mean()) for p in phrases)
        return [phrases[index] for index in best_first(means)]

    def _score(self, phrases: Sequence[Phrase], rows: int) -> Steps[None]:
        """Extend each phrase's objectives to the first `rows` texts."""
        known = {phrase: self._values.setdefault(phrase, []) for phrase in phrases}
        due = [(p, text) for p, values in known.items() for text in self.texts[len(values) : rows]]
        values = yield from self.fitting.score([self._fields(text, phrase) for phrase, text in due])
        for (phrase, _), value in zip(due, values, strict=True):
            known[phrase].append(value)

    def _fields(self, text: Text, phrase: Phrase) -> Fields:
        return _in_front(" ".join(phrase), text, self.field).fields if phrase else text.fields
