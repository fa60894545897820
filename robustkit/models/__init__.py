"""One interface to every kind of model. Each model declares the abilities that it offers."""

from robustkit.models.base import Ability, Model
from robustkit.models.loading import load_model
from robustkit.models.outputs import TokenValues

__all__ = ["Ability", "Model", "TokenValues", "load_model"]
