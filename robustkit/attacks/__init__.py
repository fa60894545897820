"""The attack engine. A recipe names a space, rules and a search; the run gives it a goal."""

from robustkit.attacks.base import Cap, Constraint, Space, WordSpace
from robustkit.attacks.engine.recipe import Recipe, Search
from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.engine.scored import Scored, best_of
from robustkit.attacks.resources import Resources
from robustkit.attacks.steps import Steps
from robustkit.attacks.textattack import textattack_wrapper
from robustkit.attacks.threats import Threat

__all__ = [
    "Cap",
    "Constraint",
    "Recipe",
    "Referee",
    "Resources",
    "Scored",
    "Search",
    "Space",
    "Steps",
    "Threat",
    "WordSpace",
    "best_of",
    "textattack_wrapper",
]
