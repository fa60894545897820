"""Smoothing by random masks (Zeng et al., 2021)."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from robustkit.core.errors import InputError
from robustkit.defenses.base import Kit, Smoothing
from robustkit.models.wrappers.smoothed import Masking
from robustkit.runs.settings import Count


@dataclass
class RanMask(Smoothing):
    """Votes over copies with most words masked. Certifies any replacement of a few words."""

    name = "ranmask"

    rate: Annotated[float, Field(gt=0, lt=1)] = 0.7
    """The share of a text's words that each copy masks."""
    draws: Count = 100
    """The number of noised copies that vote on one prediction."""

    def prepare(self, kit: Kit) -> None:
        tokenizer = kit.model.tokenizer.raw
        if not (token := tokenizer.mask_token or tokenizer.unk_token):
            raise InputError(
                f"ranmask needs a mask token, and {kit.model.name} has none. "
                "Choose another model or defense."
            )
        self.noise = Masking(rate=self.rate, token=token, draws=self.draws)
