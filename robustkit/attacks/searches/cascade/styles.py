"""Searching a threat of disguises, whose words have too many forms to try them all."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from robustkit.attacks.engine.referee import MANY_EDITS, Referee
from robustkit.attacks.model_requests import Steps
from robustkit.attacks.searches.minimize import first_flip
from robustkit.attacks.spaces.base import Candidates
from robustkit.text import Edit, Variant
from robustkit.text.edits import how_conspicuous

_STRENGTHS = 3  # the lightest forms of a kind that are tried, beside the heaviest
_MORE_WORDS = 20  # that a kind may disguise beside the words of the first flip


def by_kind(edits: Iterable[Edit]) -> dict[str, list[Edit]]:
    kinds = defaultdict(list)
    for edit in edits:
        kinds[edit.kind].append(edit)
    return dict(kinds)


def one_of_each_kind(edits: Iterable[Edit], examples: Mapping[str, Edit]) -> list[Edit]:
    """For each kind, the heaviest form in the style of that kind's example, or else the heaviest.

    A filter may undo `p.r.i.z.e` but not `pr*ize`, and then does the same for other words.
    """
    chosen = []
    for kind, forms in by_kind(edits).items():
        style = _style(examples[kind]) if kind in examples else None
        chosen.append(next((e for e in reversed(forms) if _style(e) == style), forms[-1]))
    return chosen


def _style(edit: Edit) -> tuple[frozenset[str], bool]:
    """The characters that an edit brings in, and whether it lengthens the word by several."""
    return frozenset(edit.new) - frozenset(edit.old), len(edit.new) - len(edit.old) > 1


def restyle(referee: Referee, flip: Variant, weights: Mapping[int, float]) -> Steps[None]:
    """Look for a flip by each kind alone, and then disguise each word as lightly as possible.

    The first gives the results by kind. The referee saves the least conspicuous of all the flips.
    `weights` gives the words' importance, as far as it is known.
    """
    needed, words = sorted(flip.positions), referee.text.words
    others = referee.candidates.keys() - flip.positions
    order = sorted(others, key=lambda p: (-weights.get(p, -math.inf), -len(words[p].text), p))
    room = int(min(referee.max_edits - len(needed), _MORE_WORDS))
    forms = {p: by_kind(referee.candidates[p]) for p in (*needed, *order[:room])}
    for kind in dict.fromkeys(kind for kinds in forms.values() for kind in kinds):
        of_kind = {p: kinds[kind] for p, kinds in forms.items() if kind in kinds}
        for other in _of_one_kind(referee, of_kind, needed):
            if referee.left <= len(forms):  # those are for checking that the flip is minimal
                return
            yield from referee.score([other], stop=False)
            if (yield from referee.submit([other], stop=False)):
                flip = min(flip, other, key=lambda each: how_conspicuous(each.edits))
                break
    if len(flip.edits) <= MANY_EDITS:
        yield from _lighten(referee, flip, forms)


def _of_one_kind(referee: Referee, forms: Candidates, needed: list[int]) -> Iterator[Variant]:
    """Disguise the `needed` words in forms of rising strength, and then all the words."""
    for strength in (*range(_STRENGTHS), -1):
        chosen = (forms[p][min(strength, len(forms[p]) - 1)] for p in needed if p in forms)
        yield referee.start.variant.edit(*chosen)
    for strength in (0, -1):
        chosen = (each[strength] for each in forms.values())
        yield referee.start.variant.edit(*referee.within_added(chosen))


def _lighten(
    referee: Referee, flip: Variant, forms: Mapping[int, Mapping[str, list[Edit]]]
) -> Steps[None]:
    for position, edit in zip(sorted(flip.positions), flip.edits, strict=True):
        now = how_conspicuous([edit])
        lighter = [e[0] for e in forms[position].values() if how_conspicuous(e[:1]) < now]
        if referee.left <= len(flip.edits) + len(lighter):
            break
        lighter.sort(key=lambda each: how_conspicuous([each]))
        found = yield from first_flip(referee, map(flip.edit, lighter))
        if found and (yield from referee.submit([found], stop=False)):
            flip = found
