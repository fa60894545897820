"""The search of `transforms`: every kind of obfuscation on every row, at rising strength."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from robustkit.attacks.engine import Resources, Search, Steps
from robustkit.attacks.engine.referee import MANY_EDITS, Referee
from robustkit.attacks.searches.steps import (
    ByUnknown,
    first_flip,
    minimize_flip,
    rank_by_weight,
    shortest_prefix,
)
from robustkit.attacks.spaces.base import Candidates, of_kinds
from robustkit.attacks.spaces.kinds import UsualForms
from robustkit.models.base import Ability
from robustkit.text import Variant
from robustkit.text.edits import added
from robustkit.text.languages import CHINESE, ENGLISH

_EXTENTS = (1, 3, None)  # how many of the most important words are edited; None means all
# Only this many of the longest words are ranked, because ranking a whole long text would cost more
# than the attack.
_PROBES = 40


_PADDING = {
    ENGLISH: [
        "Sent from my phone. ",
        "This was written on a Tuesday. The file is in the second folder. ",
        "The office opens at nine. The form has two pages. A copy goes to the archive. "
        "The train leaves from platform four. The meeting is in the room down the hall. ",
    ],
    CHINESE: [
        "发自我的手机。",
        "今天是星期二。文件在第二个文件夹里。",
        "办公室九点开门。表格有两页。副本存入档案。火车从四号站台出发。会议在走廊尽头的房间举行。",
    ],
}


def padding_for(language: str) -> list[str]:
    """Return the padding sentences for a language, shortest first."""
    return _PADDING.get(language, _PADDING[ENGLISH])


@dataclass
class EachObfuscation(Search):
    """Tries each of the `kinds` until its first flip, and then still tries the next kind.

    The kinds in `apart` are tried last. Their flips count only if a model reads the text.
    """

    kinds: tuple[str, ...]
    apart: tuple[str, ...] = ()

    own_edits = minimal = True
    IDENTITY = "EachTrick(kinds={kinds}, apart={apart})"
    needs = frozenset({Ability.LABELS})

    def prepare(self, resources: Resources) -> None:
        self._ranked = resources.has_scores
        self._counts_all = resources.is_read_by_model
        self._padding = padding_for(resources.language)
        self._overflow, self._hidden = resources.overflow, UsualForms(self.apart)

    def run(self, referee: Referee) -> Steps[None]:
        if not referee.editable:
            return
        everything = referee.candidates
        order = sorted(everything, key=lambda position: -len(referee.text.words[position].text))
        if self._ranked:
            referee.candidates = {position: everything[position] for position in order[:_PROBES]}
            order[:_PROBES] = rank_by_weight((yield from ByUnknown().weigh(referee)))
        best = None
        for kind in self.kinds:
            if forms := of_kinds({p: everything[p] for p in order}, [kind]):
                best = yield from _try_kind(referee, forms, best)
            if best and not referee.by_kind:
                return
        if "padding" in self.kinds:
            yield from _until_flip(referee, self._padded(referee))
        if "overflow" in self.kinds and self._overflow:
            yield from _until_flip(referee, [self._overflow.around(referee.text)])
        if not (referee.by_kind or self._counts_all):
            return
        hidden = {p: self._hidden.edits(referee.text.words[p], referee.rng) for p in order}
        for kind in self.apart:
            variants = _rewrites(referee, of_kinds(hidden, [kind]))
            if self._counts_all:
                yield from _until_flip(referee, variants)
                continue
            for variant in variants:
                if (yield from referee.try_apart(variant)):
                    break

    def _padded(self, referee: Referee) -> Iterator[Variant]:
        """Pad only the first text of a pair, since padding a hypothesis would change the label."""
        for count in range(1, len(self._padding) + 1):
            for in_front in (False, True):
                yield added(referee.text, 0, "".join(self._padding[:count]), "padding", in_front)


def _try_kind(referee: Referee, forms: Candidates, best: Variant | None) -> Steps[Variant | None]:
    """Find a flip of one kind, and return the less conspicuous of it and the `best` so far.

    `forms` lists each word's edits, lightest first, with the words in order of importance. The
    words that the best flip needed are tried first, which usually saves minimising again.
    """
    needed = {p: each for p, each in forms.items() if best and p in best.positions}
    tries = chain(_rewrites(referee, needed, extents=[None]), _rewrites(referee, forms))
    if not (flip := (yield from _until_flip(referee, tries))):
        return best
    if not (best and flip.positions == best.positions):
        edits = dict(zip(sorted(flip.positions), flip.edits, strict=True))
        flip = yield from shortest_prefix(referee, [edits[p] for p in forms if p in edits])
    if len(flip.edits) <= MANY_EDITS and (
        best is None or referee.conspicuousness(best.edits).visible
    ):
        flip = yield from minimize_flip(referee, flip)
        for position in sorted(flip.positions):
            flip = (yield from first_flip(referee, [flip.edit(forms[position][0])])) or flip
    yield from referee.submit([flip], stop=False)
    return min(best or flip, flip, key=lambda each: referee.conspicuousness(each.edits))


def _rewrites(
    referee: Referee, forms: Candidates, extents: Iterable[int | None] = _EXTENTS
) -> Iterator[Variant]:
    """Yield variants of rising strength, each with as many edits as the limits allow."""
    lists = list(forms.values())[: int(min(len(forms), referee.max_edits))]
    for extent in extents:
        for strength in range(max(map(len, lists), default=0)):
            chosen = (each[min(strength, len(each) - 1)] for each in lists[:extent])
            yield referee.start.variant.edit(*referee.within_added(chosen))


def _until_flip(referee: Referee, variants: Iterable[Variant]) -> Steps[Variant | None]:
    for variant in variants:
        yield from referee.score([variant], stop=False)
        if (yield from referee.submit([variant], stop=False)):
            return variant
    return None
