"""OpenAI-style moderation, whose server applies thresholds of its own."""

from collections.abc import Sequence
from typing import Any

from robustkit.models.served.connection import Connection
from robustkit.models.served.formats.base import (
    Prediction,
    WireFormat,
    WrongShape,
    as_number,
    at,
    one_each,
)
from robustkit.text.names import fold, match_label
from robustkit.text.words import Fields

_SIDES = ("unflagged", "flagged")


class Moderation(WireFormat):
    """If `--positive` names categories, each is a label that fires when the server says so.

    Otherwise there are two classes. `flagged` decides between them, and the largest category's
    score guides the search.
    """

    name, route, takes_model = "openai-moderation", "/v1/moderations", True

    def connect(self, connection: Connection, pairs: bool, labels: Sequence[str]) -> None:
        super().connect(connection, pairs, labels)
        self._sides: Sequence[str] = self.options.labels or _SIDES
        if len(self.options.positive) == 1 and not self.options.labels:
            # Data that calls its rows ham and spam needs no --labels beside --positive spam.
            (positive,) = self.options.positive
            others = {fold(each): each for each in labels if fold(each) != fold(positive)}
            if len(others) <= 1 and match_label(positive, _SIDES) is None:
                self._sides = (*(others.values() or _SIDES[:1]), positive)
        if len(self._sides) != len(_SIDES):
            self._sides = _SIDES

    def body(self, texts: Sequence[Fields]) -> Any:
        model = {"model": self.options.model} if self.options.model else {}
        return model | {"input": [text for (text,) in texts]}

    def read(self, reply: Any, texts: int) -> list[Prediction]:
        return list(map(self._prediction, one_each(at(reply, "results"), texts)))

    def _prediction(self, result: Any) -> Prediction:
        given = at(result, "category_scores")
        if not isinstance(given, dict):
            raise WrongShape("its category_scores have no names")
        scores = {name: as_number(score) for name, score in given.items() if score is not None}
        positive = set(map(fold, self.options.positive))
        if positive & set(map(fold, scores)):
            self.outputs = "multilabel"
            return Prediction(
                scores, [name for name in scores if _truth(result, "categories", name)]
            )
        self.outputs, self.classes, top = (
            "probabilities",
            self._sides,
            max(scores.values(), default=0),
        )
        sides = dict(zip(self._sides, (1 - top, top), strict=True))
        return Prediction(sides, self._sides[_truth(result, "flagged")])


def _truth(result: Any, *keys: str) -> bool:
    if not isinstance(value := at(result, *keys), bool):
        raise WrongShape(f"its {'.'.join(keys)} is not true or false")
    return value
