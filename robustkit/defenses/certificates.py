"""How many words of a text can change, whatever the attack, while a smoothed answer stands."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from robustkit.core.hashing import seeded
from robustkit.models.wrappers.smoothing.model import Smoothed, count_votes
from robustkit.models.wrappers.smoothing.noise import Noise
from robustkit.runs.settings import Count
from robustkit.runs.stats import clopper_pearson
from robustkit.text import Fields, Text

_AT_ONCE = 1000  # copies


@dataclass(frozen=True)
class Certifier:
    """What `--set certify.KEY` changes."""

    draws: Count = 1000
    alpha: Annotated[float, Field(gt=0, lt=0.5)] = 0.001
    """The chance that one row's certificate is wrong."""

    def certify(self, model: Smoothed, text: Fields, seed: int) -> dict[str, Any]:
        """The class is chosen on one sample and bounded on another, or the bound would flatter."""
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
    """The most words that leave the class over half of the votes; None to abstain."""
    if lower <= 0.5:
        return None
    return sum(1 for _ in takewhile(lambda shift: lower - shift > 0.5, noise.shifts(text)))
