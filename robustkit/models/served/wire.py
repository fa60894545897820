"""What every wire format provides, and the shapes in which servers give one text's answer."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from robustkit.core.errors import InputError, count
from robustkit.core.redaction import quoted
from robustkit.models.options import LoadOptions
from robustkit.models.served.connection import Connection, Refused
from robustkit.text.words import Fields

Label = str | int | bool
_CLOSE = 2e-3  # leaves room for a server that computes in half precision


class Prediction(NamedTuple):
    """A server's answer about one text. It has scores, a label, or both."""

    scores: dict[str, float] | list[float] | None = None
    """By class name, or in the order of the model's outputs."""
    label: Label | list[str] | None = None
    """The server's own decision: one class, or all the labels that fire."""
    said: str | None = None
    """A chat model's reply, if it is none of the labels."""

    def is_close_to(self, other: "Prediction") -> bool:
        ours, theirs = _by_key(self.scores), _by_key(other.scores)
        return (self.label, ours.keys()) == (other.label, theirs.keys()) and all(
            math.isclose(ours[key], theirs[key], rel_tol=_CLOSE, abs_tol=_CLOSE) for key in ours
        )


def _by_key(scores: Any) -> dict[Any, float]:
    return scores if isinstance(scores, dict) else dict(enumerate(scores or ()))


class WrongShape(Exception):
    """A reply is not what its format promises. The message says what is missing."""


class WireFormat:
    """Writes requests and reads replies. A subclass overrides `read`, and mostly `body`."""

    name: ClassVar[str]
    route: str = ""
    """The path that is added to the URL, unless it ends with it already."""
    batch_size = 32
    """The most texts in a request."""
    takes_model = takes_pairs = False
    outputs: str | None = None
    """What the scores are, if the format says."""
    label_decides = True
    """False where a reply's label only names its largest score."""

    def __init__(self, options: LoadOptions) -> None:
        self.options = options
        self.classes: Sequence[str] = ()
        """The names of the model's outputs in order, if the server lists them."""
        self.identity: list[object] = [self.name, options.api_model]
        """What is known of the model and of the way it is asked."""
        self.notes: list[str] = []
        self.batch_size = options.batch_size or self.batch_size
        if options.api_model and not self.takes_model:
            raise InputError(f"--api {self.name} names no model. Leave out --api-model.")

    def path(self, given: str) -> str:
        """The request's path, from the URL's own. That may hold the start of the route."""
        steps, given = self.route.split("/"), given.rstrip("/") if self.route else given
        shared = next(n for n in range(len(steps), 0, -1) if given.endswith("/".join(steps[:n])))
        return "/".join([given, *steps[shared:]]) or "/"

    def connect(self, connection: Connection, pairs: bool, labels: Sequence[str]) -> None:
        """Learn what the server says about itself. `labels` are the data's."""
        if pairs and not self.takes_pairs:
            raise InputError(f"--api {self.name} takes single texts. Give one --text-column.")

    def body(self, texts: Sequence[Fields]) -> Any:
        """The request's JSON. By default it has the shape that OpenAI gave its own."""
        model = {"model": self.options.api_model} if self.options.api_model else {}
        return model | {"input": [text for (text,) in texts]}

    def read(self, reply: Any, texts: int) -> list[Prediction]:
        """One prediction for each text, from the reply's JSON."""
        raise NotImplementedError

    def adapt(self, refusal: Refused) -> bool:
        """Change the requests after the trial call was refused. Return whether to try again."""
        return False


def at(value: Any, *keys: str | int) -> Any:
    """The part of a reply that the keys lead to."""
    for key in keys:
        try:
            if isinstance(value, str):
                raise TypeError
            value = value[key]
        except (KeyError, IndexError, TypeError):
            raise WrongShape(f"it has no {'.'.join(map(str, keys))}") from None
    return value


def one_each(items: Any, texts: int) -> list[Any]:
    if not isinstance(items, list) or len(items) != texts:
        raise WrongShape(f"it is not a list of {count(texts, 'answer')}, one for each text")
    return items


def as_prediction(value: Any) -> Prediction:
    """Read a label, scores in any usual shape, or the top `{label, score}` alone."""
    match value:
        case str() | bool() | int():
            return Prediction(label=value)
        case [{"label": _, "score": _}, _, *_]:
            return Prediction(as_scores(value))
        case {"label": str() | bool() | int() as label}:
            return Prediction(label=label)
        case [only]:
            return as_prediction(only)
        case dict() if len(value) == 1:
            return as_prediction(*value.values())
    return Prediction(as_scores(value))


def as_scores(value: Any) -> dict[str, float] | list[float]:
    """Read one number, a list of them, a table by class, or a list of `{label, score}`."""
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        named = {str(at(item, "label")): at(item, "score") for item in value}
        if len(named) < len(value):
            raise WrongShape("it scores one label twice for a text")
        value = named
    if isinstance(value, dict) and value:
        return {name: as_number(score) for name, score in value.items()}
    return list(map(as_number, value if isinstance(value, list) and value else [value]))


def as_number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e308:
        raise WrongShape(f"it has {quoted(value, 40)} in place of a score")
    return float(value)
