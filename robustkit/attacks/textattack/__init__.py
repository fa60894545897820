"""The bridge to TextAttack, an extra that is imported only when the bridge is crossed."""

from importlib import import_module
from typing import Any

from robustkit.attacks.engine.recipe import Recipe
from robustkit.attacks.textattack.errors import cause
from robustkit.core.errors import InputError
from robustkit.models import load_model

PREFIX = "textattack:"


def textattack_recipe(name: str) -> Recipe:
    """TextAttack's own recipe, such as `textattack:pwws`, under our referee."""
    _require_textattack(name)
    from robustkit.attacks.textattack.search import TextAttackSearch

    return Recipe(name, None, TextAttackSearch(name.removeprefix(PREFIX)))


def textattack_wrapper(model: Any, **options: Any) -> Any:
    """A TextAttack `ModelWrapper` for whatever `load_model` takes, with the same options."""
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
