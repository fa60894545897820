"""One interface to every kind of model, in abilities."""

from robustkit.models.base import Ability, Model
from robustkit.models.loading import load_model

__all__ = ["Ability", "Model", "load_model"]
