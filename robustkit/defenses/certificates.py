"""Certified radii: how many words any attack can change without changing a smoothed prediction."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from robustkit.core.hashing import seeded
from robustkit.models.wrappers.smoothed import Noise, Smoothed, count_votes
from robustkit.runs.settings import Count
from robustkit.runs.stats import clopper_pearson
from robustkit.text import Text
from robustkit.text.words import Fields

_AT_ONCE = 1000  # noised copies scored in one call


@dataclass(frozen=True)
class Certifier:
    """The parameters that `--set certify.KEY` changes."""

    draws: Count = 1000
    """The number of noised copies from which the vote share is bounded."""
    alpha: Annotated[float, Field(gt=0, lt=0.5)] = 0.001
    """The chance that one row's certificate is wrong."""

    def certify(self, model: Smoothed, text: Fields, seed: int) -> dict[str, Any]:
        """Certify one text, and return the fields of its record.

        The class is chosen on one sample of copies and its vote share is bounded on another. Using
        one sample for both would make the bound too high.
        """
        rng = np.random.default_rng(seeded(seed, text).getrandbits(64))
        chosen = int(count_votes(model.copies([text], model.noise.draws, rng)).argmax())
        counts = (min(_AT_ONCE, self.draws - done) for done in range(0, self.draws, _AT_ONCE))
        votes = sum(int((model.copies([text], n, rng).argmax(-1) == chosen).sum()) for n in counts)
        lower = clopper_pearson(votes, self.draws, self.alpha)
        return {
            "prediction": model.classes[chosen],
            "votes": votes,
            "lower": lower,
            "radius": radius(model.noise, Text(text), lower),
        }


def radius(noise: Noise, text: Text, lower: float) -> int | None:
    """Return how many words can change while the class keeps over half of the votes.

    `lower` is the lower bound on the class's vote share. None means that the model abstains.
    """
    if lower <= 0.5:
        return None
    return sum(1 for _ in takewhile(lambda shift: lower - shift > 0.5, noise.shifts(text)))
