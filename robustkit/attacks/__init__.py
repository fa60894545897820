"""The attack engine. A recipe names a space, constraints and a search; the run gives it a goal."""

from robustkit.attacks.constraints import Cap, Constraint
from robustkit.attacks.engine.recipe import Recipe, Search
from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.searches.fitted import FittedSearch
from robustkit.attacks.spaces.base import WordSpace
from robustkit.attacks.textattack import textattack_wrapper
from robustkit.attacks.threats import Threat
from robustkit.text.kinds import Kind

__all__ = [
    "Cap",
    "Constraint",
    "FittedSearch",
    "Kind",
    "Recipe",
    "Referee",
    "Search",
    "Threat",
    "WordSpace",
    "textattack_wrapper",
]
