"""The search of `transforms`: every kind of obfuscation on every row, at rising strength."""

from collections.abc import Iterable, Iterator

from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.model_requests import Steps
from robustkit.attacks.padding import padding_for
from robustkit.attacks.resources import Resources
from robustkit.attacks.searches.base import Search
from robustkit.attacks.searches.rankings import ByUnknown, rank_by_weight
from robustkit.attacks.spaces.obfuscations import OBFUSCATIONS
from robustkit.models.base import Ability
from robustkit.text import Edit, Variant

_EXTENTS = (1, 3, None)  # how many of the most important words are edited; None means all
# Only this many of the longest words are ranked, because ranking a whole long text would cost more
# than the attack.
_PROBES = 40


class EachObfuscation(Search):
    """Tries each kind of obfuscation until its first flip, and then still tries the next kind."""

    own_edits = True
    IDENTITY = "EachTrick()"

    @property
    def needs(self) -> frozenset[Ability]:
        return frozenset({Ability.LABELS})

    def prepare(self, resources: Resources) -> None:
        self._ranked = Ability.SCORES in resources.model.abilities
        self._padding = padding_for(resources.language)
        self._overflow = resources.overflow

    def run(self, referee: Referee) -> Steps[None]:
        everything = referee.candidates
        order = sorted(everything, key=lambda position: -len(referee.text.words[position].text))
        if self._ranked:
            referee.candidates = {position: everything[position] for position in order[:_PROBES]}
            order[:_PROBES] = rank_by_weight((yield from ByUnknown().weigh(referee)))
        for kind in OBFUSCATIONS:
            forms = [[edit for edit in everything[p] if edit.kind == kind] for p in order]
            yield from _until_flip(referee, _rewrites(referee, list(filter(None, forms))))
        yield from _until_flip(referee, self._padded(referee))
        if self._overflow:
            hidden = referee.start.variant.edit(Edit(0, 0, 0, "", self._overflow, "overflow"))
            yield from _until_flip(referee, [hidden])

    def _padded(self, referee: Referee) -> Iterator[Variant]:
        """Pad only the first text of a pair, since padding a hypothesis would change the label."""
        start, end = referee.start.variant, len(referee.text.fields[0])
        for count in range(1, len(self._padding) + 1):
            padding = "".join(self._padding[:count])
            after = padding[-1].isspace() * " " + padding.rstrip()
            yield start.edit(Edit(0, end, end, "", after, "padding"))
            yield start.edit(Edit(0, 0, 0, "", padding, "padding"))


def _rewrites(referee: Referee, forms: list[list[Edit]]) -> Iterator[Variant]:
    """Yield variants of rising strength.

    `forms` lists each word's edits, lightest first, with the words in order of importance.
    """
    forms = forms[: int(min(len(forms), referee.max_edits))]
    for extent in _EXTENTS:
        for strength in range(max(map(len, forms), default=0)):
            chosen = (each[min(strength, len(each) - 1)] for each in forms[:extent])
            yield referee.start.variant.edit(*chosen)


def _until_flip(referee: Referee, variants: Iterable[Variant]) -> Steps[None]:
    for variant in variants:
        yield from referee.score([variant], stop=False)
        if (yield from referee.submit([variant], stop=False)):
            return
