"""The named attacks. A function's parameters are what `--set NAME.KEY=VALUE` changes.

`docs/attacks.md` says where each departs from its paper, and why.
"""

from collections.abc import Callable

from pydantic import PositiveInt

from robustkit.attacks.parts import Recipe
from robustkit.attacks.rules import KeepStopWords, MaxDistance
from robustkit.attacks.searches.greedy import Greedy
from robustkit.attacks.searches.rankings import ByUnknown, ByWeightedSaliency
from robustkit.attacks.searches.stages import HoldingBack
from robustkit.attacks.spaces.characters import RandomTypos
from robustkit.attacks.spaces.wordnet import WordNet
from robustkit.core.registry import Registry

ATTACKS: Registry[Callable[..., Recipe]] = Registry(
    "attack",
    {
        "pwws": f"{__name__}:pwws",
        "deepwordbug": f"{__name__}:deepwordbug",
    },
)


def pwws(shortlist: PositiveInt = 3) -> Recipe:
    """WordNet synonyms, in order of weighted saliency (Ren et al., 2019)."""
    search = HoldingBack(
        "lemma",
        first=Greedy(ByWeightedSaliency(), passes=(shortlist,)),
        then=Greedy(ByWeightedSaliency(), passes=(shortlist, None)),
    )
    return Recipe("pwws", WordNet(), search, [KeepStopWords()])


def deepwordbug(max_distance: PositiveInt = 30) -> Recipe:
    """One typo in each of the words that matter most (Gao et al., 2018)."""
    rules = [KeepStopWords(), MaxDistance(max_distance)]
    return Recipe("deepwordbug", RandomTypos(), Greedy(ByUnknown()), rules)
