"""The bridge to TextAttack, an optional dependency that is imported only when it is used."""

import re
from importlib import import_module
from typing import Any

from robustkit.attacks.engine.recipe import Recipe
from robustkit.core.errors import InputError, describe
from robustkit.models import load_model


def cause(error: BaseException) -> str:
    """Describe an error on one line. nltk's own message would fill a screen."""
    if isinstance(error, LookupError) and (name := re.search(r"download\('(.*?)'\)", str(error))):
        return f"nltk's {name[1]} is missing. Run: python -m nltk.downloader {name[1]}"
    return f"{describe(error):.400}"


def failing_class(error: BaseException) -> str | None:
    """Return the class name of the first TextAttack object in the error's traceback."""
    trace = error.__traceback__
    while trace is not None:
        kind = type(trace.tb_frame.f_locals.get("self"))
        if kind.__module__.startswith("textattack."):
            return kind.__name__
        trace = trace.tb_next
    return None


PREFIX = "textattack:"


def textattack_recipe(name: str) -> Recipe:
    """Wrap one of TextAttack's recipes, such as `textattack:pwws`, to run under our referee."""
    _require_textattack(name)
    from robustkit.attacks.textattack.bridge import TextAttackSearch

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
    from robustkit.attacks.textattack.bridge import TextAttackWrapper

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
