"""A probability that is given by its log-odds."""

import math
from typing import Self

_LARGEST = 30.0  # log-odds whose probability is still clearly under 1 as a float


class LogOdds(float):
    """It is written as `logit:50`. An overconfident model may need a threshold that no float can
    tell from 0 or 1, so `exact` keeps the log-odds themselves."""

    PREFIX = "logit:"
    exact: float

    @classmethod
    def parse(cls, written: str) -> Self:
        exact = float(written.strip().removeprefix(cls.PREFIX))
        if not math.isfinite(exact):
            raise ValueError("its log-odds must be finite")
        found = cls(1 / (1 + math.exp(-max(min(exact, _LARGEST), -_LARGEST))))
        found.exact = exact
        return found

    def __repr__(self) -> str:
        return f"{self.PREFIX}{self.exact!r}"
