"""Several defenses, each in its place."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from robustkit.core.errors import InputError
from robustkit.defenses.base import Data, Defense, Plain, Pretraining, Smoothing, Step

D = TypeVar("D", bound=Defense)


class Lineup(NamedTuple):
    defenses: Sequence[Defense]
    pretraining: Pretraining | None
    data: Sequence[Data]
    step: Step | None
    smoothing: Smoothing | None

    @property
    def is_plain(self) -> bool:
        return isinstance(self.defenses[0], Plain)

    @property
    def only_pretrains(self) -> bool:
        return list(self.defenses) == [self.pretraining]


def line_up(defenses: Sequence[Defense]) -> Lineup:
    if len(defenses) > 1 and any(isinstance(each, Plain) for each in defenses):
        raise InputError("--defense none stands alone. Leave it out, or the others.")
    return Lineup(
        defenses,
        _only([each for each in defenses if isinstance(each, Pretraining)], "pretrain"),
        [each for each in defenses if isinstance(each, Data)],
        _only([each for each in defenses if isinstance(each, Step)], "replace the training step"),
        _only([each for each in defenses if isinstance(each, Smoothing)], "smooth the model"),
    )


def _only(claimants: list[D], place: str) -> D | None:
    if len(claimants) > 1:
        first, second, *_ = (each.name for each in claimants)
        raise InputError(f"{first} and {second} both {place}. Choose one of them.")
    return next(iter(claimants), None)
