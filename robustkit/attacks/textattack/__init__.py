"""The bridge to TextAttack, an optional dependency that is imported only when it is used."""

from importlib import import_module
from typing import Any

from robustkit.attacks.recipes import Recipe
from robustkit.attacks.textattack.errors import cause
from robustkit.core.errors import InputError
from robustkit.models import load_model

PREFIX = "textattack:"


def textattack_recipe(name: str) -> Recipe:
    """Wrap one of TextAttack's recipes, such as `textattack:pwws`, to run under our referee."""
    _require_textattack(name)
    from robustkit.attacks.textattack.search import TextAttackSearch

    return Recipe(name, None, TextAttackSearch(name.removeprefix(PREFIX)))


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
    _require_textattack("textattack_wrapper")
    from robustkit.attacks.textattack.wrapper import TextAttackWrapper

    return TextAttackWrapper(load_model(model, **options))


def _require_textattack(by: str) -> None:
    try:
        import_module("textattack")
    except ImportError as error:
        raise InputError(
            f"{by} needs TextAttack. Run: pip install 'robustkit[textattack]' ({cause(error)})"
        ) from error
    except Exception as error:  # it loads corpora as it is imported
        raise InputError(f"{by} cannot import TextAttack. {cause(error)}") from error
