"""The engine, which runs a recipe on a row. Most searches need only the names given here."""

from robustkit.attacks.engine.confirmation import TIE, Scored, best_of
from robustkit.attacks.engine.recipe import Search
from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.parts import Resources
from robustkit.attacks.scheduler import Steps

__all__ = ["TIE", "Referee", "Resources", "Scored", "Search", "Steps", "best_of"]
