"""The attack engine. A recipe names a space, constraints and a search; the run gives it a goal."""

from robustkit.attacks.base import Cap, Constraint, WordSpace
from robustkit.attacks.engine.recipe import Recipe, Search
from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.textattack import textattack_wrapper
from robustkit.attacks.threats import Threat

__all__ = [
    "Cap",
    "Constraint",
    "Recipe",
    "Referee",
    "Search",
    "Threat",
    "WordSpace",
    "textattack_wrapper",
]
