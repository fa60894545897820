"""Universal triggers (Wallace et al., 2019): one short phrase, put in front of every row."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.engine.victim import GRADIENT_COST, Victim
from robustkit.attacks.goals import Predict
from robustkit.attacks.padding import added
from robustkit.attacks.parts import Resources
from robustkit.attacks.scheduler import Steps
from robustkit.attacks.searches.base import Search
from robustkit.attacks.searches.rankings import rank_by_weight
from robustkit.core.errors import InputError
from robustkit.models.base import Ability, NotALabel
from robustkit.models.logits import Array
from robustkit.text import Text, Variant
from robustkit.text.languages import ENGLISH
from robustkit.text.words import Fields


def triggered(text: Text, field: int | None, phrase: str) -> Variant:
    return added(text, field or 0, phrase, "trigger", in_front=True)


@dataclass(frozen=True)
class Trigger(Search):
    """Tries the `phrase` on a row. Without one, the run first fits a phrase of at most `words`
    words on `rows` other rows."""

    words: int
    rows: int
    phrase: str | None

    own_edits = True
    swaps = frozenset({"trigger"})
    IDENTITY = "Trigger(words={words}, rows={rows}, phrase={phrase})"

    @property
    def needs(self) -> frozenset[Ability]:
        return frozenset({Ability.LABELS if self.phrase else Ability.SCORES})

    def prepare(self, resources: Resources) -> None:
        if self.phrase is None:
            resources.require_language("its neutral words", ENGLISH)

    def run(self, referee: Referee) -> Steps[None]:
        if self.phrase is None:
            raise InputError("trigger has no phrase. Only robustkit attack can fit one.")
        if referee.editable and self.phrase:
            yield from referee.score([triggered(referee.text, referee.field, self.phrase)])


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


class FittedPhrase(NamedTuple):
    phrase: str
    flips: int
    """How many of the rows that it was fitted on it flips."""


@dataclass
class TriggerFitter:
    """Finds a phrase that leads the `texts` to the `goal`.

    `embeddings` are the victim's for the `words`, or None if it offers no gradients. With
    `neutral_alone`, a word that by itself is confidently of a wanted class is left out, since
    adding it would really change the label.
    """

    victim: Victim
    texts: Sequence[Text]
    field: int | None
    goal: Predict
    words: Sequence[str]
    embeddings: Array | None
    neutral_alone: bool
    max_added: float
    queries: int = 0

    def __post_init__(self) -> None:
        self._values: dict[Phrase, list[float]] = {}
        self._is_usable: dict[str, bool] = {}

    def fit(self, length: int) -> Steps[FittedPhrase]:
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
        return FittedPhrase(" ".join(beam[0]), sum(value > 0 for value in self._values[beam[0]]))

    def _fits(self, phrase: Phrase) -> bool:
        return len(set(phrase)) == len(phrase) and len(" ".join(phrase)) + 1 <= self.max_added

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
        requests = [(self._fields(text, probed), self.goal) for text in texts]
        self.queries += GRADIENT_COST * len(requests)
        direction = np.zeros(self.embeddings.shape[1])
        for spans, values in (yield from self.victim.gradients.ask(requests)):
            inside = [
                token
                for token, span in enumerate(spans)
                if span and span[0] == (self.field or 0) and span[1] < end and start < span[2]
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
                values = yield from self._ask([(word,) * width for word in new])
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
        return [phrases[index] for index in rank_by_weight(dict(enumerate(means)))]

    def _score(self, phrases: Sequence[Phrase], rows: int) -> Steps[None]:
        """Extend each phrase's objectives to the first `rows` texts."""
        known = {phrase: self._values.setdefault(phrase, []) for phrase in phrases}
        due = [(p, text) for p, values in known.items() for text in self.texts[len(values) : rows]]
        values = yield from self._ask([self._fields(text, phrase) for phrase, text in due])
        for (phrase, _), value in zip(due, values, strict=True):
            known[phrase].append(value)

    def _ask(self, texts: Sequence[Fields]) -> Steps[list[float]]:
        self.queries += len(texts)
        answers = yield from self.victim.search.ask_tolerating(NotALabel, texts)
        labelled = [each for each in answers if not isinstance(each, NotALabel)]
        values = iter(self.goal.objective(np.array(labelled)) if labelled else ())
        return [-_SURE if isinstance(each, NotALabel) else next(values) for each in answers]

    def _fields(self, text: Text, phrase: Phrase) -> Fields:
        return triggered(text, self.field, " ".join(phrase)).fields if phrase else text.fields
