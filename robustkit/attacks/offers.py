"""The edits that are on offer for one row, and whether a search has tried all that they allow."""

from collections.abc import Collection, Container, Iterable, Sequence
from itertools import combinations
from random import Random

from robustkit.attacks import enumeration
from robustkit.attacks.parts import Candidates, Recipe, Space
from robustkit.attacks.scheduler import Steps
from robustkit.text import Edit, Fields, Text


class Offers:
    """`editable` are the positions that may change, and `candidates` all edits offered so far."""

    def __init__(
        self, text: Text, recipe: Recipe, positions: Collection[int], visible: Sequence[int]
    ) -> None:
        self._text, self._rules = text, recipe.rules
        self._unprotected = [
            position
            for position in positions
            if not any(rule.protects(text.words[position]) for rule in recipe.rules)
        ]
        self.editable: set[int] = set()
        self.candidates: Candidates = {}
        self.reach(visible)

    def reach(self, visible: Sequence[int]) -> bool:
        """Let the words that start within so many characters of each field change. Returns
        whether any of them is new."""
        words, before = self._text.words, len(self.editable)
        self.editable |= {p for p in self._unprotected if words[p].start < visible[words[p].field]}
        return len(self.editable) > before

    def add(self, space: Space, rng: Random) -> Steps[Candidates]:
        """Offer the edits of a space that the rules permit, and return them."""
        proposed = yield from space.propose(self._text, sorted(self.editable), rng)
        added = {
            position: kept
            for position, edits in sorted(proposed.items())
            if (kept := _distinct(filter(self._permitted, edits)))
        }
        self.candidates = {
            position: _distinct([*self.candidates.get(position, ()), *added.get(position, ())])
            for position in sorted({*self.candidates, *added})
        }
        return added

    def are_all_in(self, tried: Container[Fields], cap: float) -> bool:
        """Whether every text that the candidates allow within the cap has been tried."""
        if cap > 1 and any(map(_can_combine, self.candidates.values())):
            return False  # the enumeration takes one edit at each word, and would miss such texts
        return all(v.fields in tried for v in enumeration.every(self._text, self.candidates, cap))

    def _permitted(self, edit: Edit) -> bool:
        return edit.new != edit.old and all(rule.permits(edit) for rule in self._rules)


def _distinct(edits: Iterable[Edit]) -> list[Edit]:
    """By span and text: `not ` before a word and `not ` behind it are two edits."""
    return list({(edit.span, edit.new): edit for edit in edits}.values())


def _can_combine(edits: Sequence[Edit]) -> bool:
    """Whether two of a word's edits leave each other's span alone."""
    spans = sorted({edit.span for edit in edits})
    return any(a[0] != b[0] or a[2] <= b[1] for a, b in combinations(spans, 2))
