"""The search of `tricks`: the pilot's best tricks on every row, and more on a row that holds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from robustkit.attacks.engine import Referee, Resources, Scored, Search, Steps
from robustkit.attacks.engine.referee import in_chunks
from robustkit.attacks.searches.steps import ByDeletion, best_first, minimize_flip, rank_by_weight
from robustkit.attacks.tricks.base import Message, Trick
from robustkit.attacks.tricks.draw import draw_styles, draw_tricks
from robustkit.attacks.tricks.styles import Style
from robustkit.attacks.tricks.surroundings import (
    LONG,
    SURROUND,
    Harmless,
    Surrounding,
    for_a_model,
)
from robustkit.core.hashing import seeded
from robustkit.models.base import Ability
from robustkit.runs.attack.records import Pilot
from robustkit.text import Edit, Variant
from robustkit.text.kinds import KINDS

DRAWS = 400
SEARCH_QUERIES = 600
"""The budget beyond the drawn tricks. The limits below keep a row that holds within it."""

_RANKED = 40  # of the longest words
_BEST_STYLES, _EXTENTS = 24, (1, 3, 8)  # they are tried on so many of the most important words
_GREEDY_WORDS, _GREEDY_STYLES = 12, 8
_TRIED_ROWS, _COPIES = 24, (1, 2, 4, 8)  # harmless rows
_REBUILDING = 120  # queries
_LENGTHS = (4800, 2400, 1200, 600, 300)  # characters that a model may still take

_Edits = dict[int, Edit | None]
"""The edit of each word, by its position."""


@dataclass
class Tricks(Search):
    """Tries `draws` tricks of the `classes`, which the run's seed draws."""

    draws: int
    classes: tuple[str, ...]
    pilot: Pilot | None = field(default=None, repr=False)
    """Without one, every row gets the tricks in the order in which they were drawn."""

    own_edits = minimal = True
    IDENTITY = "DrawnTricks(revision=1, draws={draws}, classes={classes})"
    needs = frozenset({Ability.LABELS})

    def prepare(self, resources: Resources) -> None:
        self._language, self._has_scores = resources.language, resources.has_scores
        self._counts_hidden, overflow = resources.is_read_by_model, resources.overflow
        self._harmless = Harmless(resources.harmless(), resources.language)
        lengths = [*LONG, *(n for n in [overflow.characters if overflow else 0] if n > 2 * LONG[1])]
        self._longest = _longest_taken(resources, self._harmless, 2 * lengths[-1] + _LENGTHS[2])
        rng = seeded(resources.seed, "tricks")
        drawn = draw_tricks(rng, self._language, self._harmless, self.classes, lengths)
        every = [*for_a_model(self._counts_hidden), *islice(drawn, self.draws)]
        if overflow and SURROUND in self.classes:
            name = f"{overflow.characters:,} characters of padding around the message"
            every.insert(0, Surrounding(name, "overflow", *overflow))
        self.tricks = {trick.name: trick for trick in every}

    def is_counted(self, trick: Trick) -> bool:
        return self._counts_hidden or KINDS[trick.kind].reader == "person"

    def variants(self, referee: Referee, tricks: Iterable[Trick]) -> Iterator[Variant]:
        """What each trick makes of the row. If the model would refuse that, it is the original."""
        message = _message(referee)
        for trick in tricks:
            variant = message.variant(referee.within_added(trick.edits(message)))
            is_taken = trick.kind == "overflow" or sum(map(len, variant.fields)) <= self._longest
            yield variant if is_taken else referee.start.variant

    def run(self, referee: Referee) -> Steps[None]:
        shared = [self.tricks[name] for name in (self.pilot.tricks if self.pilot else ())]
        flips: list[Variant] = []
        for trick, variant in zip(shared, self.variants(referee, shared), strict=True):
            if not referee.by_kind and (flips or not self.is_counted(trick)):
                break  # the tricks that count come first
            if not self.is_counted(trick):
                yield from referee.try_apart(variant)
            elif (yield from referee.try_trick(trick.name, variant)):
                flips.append(variant)
        if not flips:
            flips += filter(None, [(yield from self._search(referee))])
        # Added text cannot be trimmed word by word, so the smallest flip is sought among the rest.
        disguised = [v for v in flips if all(edit.old for edit in v.edits)] or flips
        for flip in sorted(disguised, key=lambda each: referee.conspicuousness(each.edits))[:1]:
            yield from referee.submit([(yield from minimize_flip(referee, flip))])

    def _search(self, referee: Referee) -> Steps[Variant | None]:
        """Try every other trick, of the pilot's best kinds first, and then adapt to the row."""
        ranks = {kind: at for at, kind in enumerate(self.pilot.kinds if self.pilot else ())}
        tricks = [trick for trick in self.tricks.values() if self.is_counted(trick)]
        tricks.sort(key=lambda trick: ranks.get(trick.kind, len(ranks)))
        row = _RowSearch(referee, _message(referee), self._longest)
        values = yield from row.attempt(self.variants(referee, tricks))
        if row.flip:
            return row.flip
        ranked = (tricks[index] for index in best_first(values))
        styles = list(islice((each for each in ranked if isinstance(each, Style)), _BEST_STYLES))
        # No other row meets these, so no defense can have learned them from a saved run.
        fresh = draw_styles(referee.rng, self._language, self.classes)
        if styles and row.message.words:
            yield from row.disguise(styles, fresh, self._has_scores)
        if self._has_scores and SURROUND in self.classes and not row.flip:
            yield from row.surround(self._harmless)
        return row.flip


def _message(referee: Referee) -> Message:
    place = referee.protected, referee.field or 0, referee.max_edits
    return Message(referee.text, referee.editable, *place)


def _longest_taken(resources: Resources, harmless: Harmless, wanted: int) -> float:
    """A service may refuse a long text, which then does not get through, and is no error."""
    example = next((fields for fields, _ in resources.examples()), ("",))
    filler = " ".join(harmless.rows)
    for length in (wanted, *_LENGTHS):
        text = (filler + " ") * (length // len(filler) + 1)
        try:
            resources.model.logits([(text[:length], *example[1:])])
        except (Exception, SystemExit):
            continue
        if length < wanted:
            resources.note("longest text", f"{length:,} characters, as the model refuses more")
            return length
        break
    return float("inf")


class _RowSearch:
    """The steps that use the model's answers on one row. Each ends at the first `flip`."""

    def __init__(self, referee: Referee, message: Message, longest: float) -> None:
        self.referee, self.message, self._longest = referee, message, longest
        self.flip: Variant | None = None
        self._words: _Edits = {}
        """The best disguise so far."""
        self._best = referee.start

    def attempt(self, variants: Iterable[Variant]) -> Steps[list[float]]:
        """Each variant's objective, as far as the first flip. One that is not allowed gets the
        original's."""
        referee, values = self.referee, list[float]()
        for chunk in in_chunks(variants):
            if self.flip:
                break
            taken = (v for v in chunk if sum(map(len, v.fields)) <= self._longest)
            found = {r.variant.key: r for r in (yield from referee.score(taken, stop=False))}
            values += [found.get(variant.key, referee.start).value for variant in chunk]
            for result in found.values():
                if not self.flip and (yield from referee.submit([result.variant], stop=False)):
                    self.flip = result.variant
                self._keep_if_best(result)
        return values

    def _keep_if_best(self, result: Scored) -> None:
        spans = [self.message.text.positions(*edit.span) for edit in result.variant.edits]
        if result.beats(self._best) and all(len(span) == 1 for span in spans):
            self._best = result
            self._words = dict(zip((span[0] for span in spans), result.variant.edits, strict=True))

    def disguise(self, best: Sequence[Style], fresh: Iterator[Style], scores: bool) -> Steps[None]:
        """A model may fire on a text that is disguised throughout, so try the words that matter."""
        referee, message, order = self.referee, self.message, self.message.words
        if scores:
            referee.candidates = {position: [] for position in order[:_RANKED]}
            order = [*rank_by_weight((yield from ByDeletion().weigh(referee))), *order[_RANKED:]]
        yield from self.attempt(
            message.variant(style.edit(message, position) for position in order[:extent])
            for extent in _EXTENTS
            for style in best
        )
        for position in order[:_GREEDY_WORDS] if scores else ():
            styles = [*best[:_GREEDY_STYLES], *islice(fresh, _GREEDY_STYLES)]
            edits = [None, *(style.edit(message, position) for style in styles)]
            others = [edit for place, edit in self._words.items() if place != position]
            yield from self.attempt(message.variant([*others, edit]) for edit in edits)
        if not self.flip:
            yield from self._rebuild(order, [*best, *islice(fresh, _BEST_STYLES)])

    def _rebuild(self, order: list[int], styles: Sequence[Style]) -> Steps[None]:
        """Delete every word, and put them back in halves. A word that makes the model fire again
        takes the first style under which it does not. This needs no scores, and finds its way where
        any one of several words is enough to fire."""
        referee, message, last = self.referee, self.message, self.referee.queries + _REBUILDING
        edits: _Edits = {p: Edit.of(message.text.words[p], "", "probe") for p in order}

        def keeps(change: _Edits) -> Steps[bool]:
            (value,) = yield from referee.probe([message.variant((edits | change).values())])
            edits.update(change if value > 0 else {})
            return value > 0

        groups = [order] if (yield from keeps({})) else None
        while groups and referee.queries < last:
            if (yield from keeps(dict.fromkeys(group := groups.pop()))):
                continue
            if half := len(group) // 2:
                groups += [group[half:], group[:half]]
                continue
            for style in styles:
                if (yield from keeps({group[0]: style.edit(message, group[0])})):
                    break
            else:
                return
        if groups == []:
            yield from self.attempt([message.variant(edits.values())])

    def surround(self, harmless: Harmless) -> Steps[None]:
        """Find the harmless rows that help most, and put them around the best disguise."""
        message, rng = self.message, self.referee.rng

        def among(rows: Sequence[str], side: str, words: Iterable[Edit | None]) -> Variant:
            around = harmless.around([*rows[::-1], *rows], side, harmless.stop)
            return message.variant([*words, *around.edits(message)])

        rows = rng.sample(harmless.rows, min(_TRIED_ROWS, len(harmless.rows)))
        values = yield from self.attempt(among([row], "on each side of", ()) for row in rows)
        best = [rows[index] for index in best_first(values)]
        yield from self.attempt(
            among(chosen, side, words)
            for copies in _COPIES
            for chosen in (best[:copies], best[:1] * copies)
            for side in ("before", "on each side of", "around and between the sentences of")
            for words in ((), list(self._words.values()))
        )
