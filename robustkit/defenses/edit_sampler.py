"""Drawing a threat's edits for training texts, without asking the model."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from random import Random

from robustkit.attacks.constraints import judges_whole_texts
from robustkit.attacks.engine.candidates import CandidatePool
from robustkit.attacks.parts import Resources, identity
from robustkit.attacks.scheduler import Scheduler, Steps
from robustkit.attacks.spaces.base import Candidates, Space
from robustkit.attacks.threats import Threat
from robustkit.core.hashing import seeded
from robustkit.text import Edit, Text, Variant
from robustkit.text.words import Fields

_REMEMBERED = 200_000  # words
_TRIES = 4  # edits that are drawn for each one that the repair should get wrong

_Kind = tuple[Edit, tuple[str, ...]]
"""One of a word's edits, and the new spellings of all that share its span and its kind."""
_Offer = dict[int, list[list[_Kind]]]
"""For each position, the kinds of edit that each member of the threat has there."""


class EditSampler:
    """Each member of a union is drawn equally often, and so is each kind of edit within a member.
    Otherwise a word's fifty typos would crowd out its three synonyms."""

    def __init__(self, threat: Threat, resources: Resources) -> None:
        self._threat, self._model = threat, resources.model
        self._members = [member.widened() for member in threat.space.members()]
        parts = [*self._members, *threat.constraints]
        for part in parts:
            part.prepare(resources)
        self.edit_set = ", ".join(map(identity, [*parts, threat.cap]))
        self._screens = list(filter(judges_whole_texts, threat.constraints))
        self._offers: dict[Fields, _Offer] = {}
        self._words = 0
        self.text = lru_cache(1024)(Text)

    def cap(self, text: Text) -> int:
        """How many words the threat lets an attack change."""
        return int(min(self._threat.cap.limit(len(text.words)), len(text.words)))

    def draw(self, text: Text, count: int, rng: Random) -> Candidates:
        """Draw `count` edits, with replacement, for each word that has any."""

        def one(members: list[list[_Kind]]) -> Edit:
            edit, spellings = rng.choice(rng.choice(members))
            return Edit(*edit[:4], rng.choice(spellings), edit.kind)

        return {p: [one(each) for _ in range(count)] for p, each in self._offer(text).items()}

    def past(self, repair: Callable[[str], str], text: Text, count: int, rng: Random) -> Candidates:
        """Draw the edits that a repair does not undo, as it passes them on to the model."""
        found: Candidates = {}
        for position, edits in self.draw(text, _TRIES * count, rng).items():
            passed = (edit._replace(new=repair(edit.new)) for edit in edits)
            if wrong := [edit for edit in passed if edit.new != edit.old][:count]:
                found[position] = wrong
        return found

    def noised(self, texts: Sequence[Text], rate: float, rng: Random) -> list[Variant]:
        """Edit a share of the words that may change, and at least one, whatever the cap."""

        def edits(text: Text) -> list[Edit]:
            drawn = [edit for (edit,) in self.draw(text, 1, rng).values()]
            return rng.sample(drawn, math.ceil(rate * len(drawn)))

        return self.variants(texts, map(edits, texts))

    def variants(self, texts: Sequence[Text], edits: Iterable[Sequence[Edit]]) -> list[Variant]:
        """Make each text's edits. The last ones are left out until the constraints allow it."""
        return list(Scheduler(32).run(map(self._allowed, texts, edits)))

    def _allowed(self, text: Text, edits: Sequence[Edit]) -> Steps[Variant]:
        edits = _without_overlaps(edits)
        for size in range(len(edits), 0, -1):
            kept = [Variant(text).edit(*edits[:size])]
            for constraint in self._screens:
                kept = yield from constraint.screen(kept)
            if kept:
                return kept[0]
        return Variant(text)

    def _offer(self, text: Text) -> _Offer:
        if (offer := self._offers.get(text.fields)) is None:
            offer = {}
            for found in Scheduler(32).run(self._propose(text, each) for each in self._members):
                for position, edits in found.items():
                    offer.setdefault(position, []).append(_by_kind(edits))
            # Epochs go round all texts, so a cache that evicted old ones would never be hit.
            if self._words < _REMEMBERED:
                self._offers[text.fields] = offer
                self._words += len(offer)
        return offer

    def _propose(self, text: Text, member: Space) -> Steps[Candidates]:
        positions, visible = range(len(text.words)), self._model.visible(text.fields)
        pool = CandidatePool(text, self._threat.constraints, positions, visible, math.inf)
        return pool.add(member, seeded(text.fields))


def _by_kind(edits: Iterable[Edit]) -> list[_Kind]:
    groups: defaultdict[object, list[Edit]] = defaultdict(list)
    for edit in edits:
        groups[edit[:3], edit.kind].append(edit)
    return [(group[0], tuple(edit.new for edit in group)) for group in groups.values()]


def _without_overlaps(edits: Iterable[Edit]) -> list[Edit]:
    """A threat of the user's own may have edits that reach into the next word."""
    kept: list[Edit] = []
    for edit in edits:
        if not any(
            o.field == edit.field and o.start < edit.end and edit.start < o.end for o in kept
        ):
            kept.append(edit)
    return kept
