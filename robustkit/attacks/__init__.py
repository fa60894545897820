"""The attack engine. A recipe names a space, constraints and a search; the run gives it a goal."""

from typing import Any

from robustkit.attacks.constraints import Cap, Constraint
from robustkit.attacks.engine.recipe import Recipe, Search
from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.searches.fitted import FittedSearch
from robustkit.attacks.spaces.base import WordSpace
from robustkit.attacks.textattack import require_textattack
from robustkit.attacks.threats import Threat
from robustkit.models import load_model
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


def textattack_wrapper(model: Any, **options: Any) -> Any:
    """Wrap a model so that TextAttack's own attacks can run on it.

    Args:
        model: Anything that `robustkit.models.load_model` accepts, such as a checkpoint name, a
            function or a pipeline.
        **options: Keyword arguments for `load_model`, such as `labels` or `device`.

    Returns:
        A TextAttack `ModelWrapper`. Calling it on a list of texts gives probabilities
        [text, class]. Its `get_grad` works if the model offers gradients.

    Raises:
        InputError: If TextAttack is not installed or cannot be imported.
    """
    require_textattack("textattack_wrapper")
    from robustkit.attacks.textattack.bridge import TextAttackWrapper

    return TextAttackWrapper(load_model(model, **options))
