"""One interface to every kind of model. Each model declares the abilities that it offers."""

from robustkit.models.base import Ability, Model, TokenValues
from robustkit.models.loading import load_model

__all__ = ["Ability", "Model", "TokenValues", "load_model"]
