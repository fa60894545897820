"""Searching a threat of disguises, whose words have too many forms to try them all."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from robustkit.attacks.engine.referee import MANY_EDITS, Referee
from robustkit.attacks.model_requests import Steps
from robustkit.attacks.searches.minimize import first_flip
from robustkit.text import Edit, Variant
from robustkit.text.edits import how_conspicuous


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


def restyle(referee: Referee, flip: Variant) -> Steps[None]:
    """Disguise the flip's words by each kind alone, and then each word as lightly as possible.

    The first gives the results by kind. The referee saves the least conspicuous of all the flips.
    """
    forms = {p: by_kind(referee.candidates[p]) for p in sorted(flip.positions)}
    for kind in dict.fromkeys(kind for kinds in forms.values() for kind in kinds):
        for strength in (0, -1):
            edits = (kinds[kind][strength] for kinds in forms.values() if kind in kinds)
            other = referee.start.variant.edit(*edits)
            if referee.left <= len(flip.edits):  # those are for checking that it is minimal
                return
            yield from referee.score([other], stop=False)
            if (yield from referee.submit([other], stop=False)):
                flip = min(flip, other, key=lambda each: how_conspicuous(each.edits))
                break
    if len(flip.edits) <= MANY_EDITS:
        yield from _lighten(referee, flip, forms)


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
